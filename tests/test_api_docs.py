"""The API reference lists every public name, and the docstrings that it shows describe every parameter."""

import inspect
import pkgutil
import re
from pathlib import Path

import pytest

PAGES = sorted((Path(__file__).parents[1] / "docs" / "api").glob("*.md"))
LISTED = [name for page in PAGES for name in re.findall(r"^::: (\S+)$", page.read_text(), re.MULTILINE)]

MODULES = ["", ".quat", ".rng", ".physics", ".adapters", ".data", ".run"]
ADAPTERS = [f"warpenvs.adapters.{trainer}.make_vec_env" for trainer in ("sb3", "cleanrl", "rsl_rl")]
ENVS = ["warpenvs.envs.vector.WarpVectorEnv", "warpenvs.envs.single.WarpEnv"]
# Users are handed these, so their constructors are internal.
HANDED_OUT = [
    "warpenvs.envs.base.BaseEnv",
    "warpenvs.envs.snapshot.Snapshot",
    *(f"warpenvs.task.views.{kind}View" for kind in ("Joint", "Part", "Body", "Equality", "Contact")),
]
EXPORTED_AND_HANDED_OUT = ["warpenvs.Sim", "warpenvs.Rng", "warpenvs.physics.Contacts", "warpenvs.physics.Rollouts"]


def public_names():
    modules = [pkgutil.resolve_name(f"warpenvs{suffix}") for suffix in MODULES]
    exported = [f"{module.__name__}.{name}" for module in modules for name in module.__all__]
    return exported + ADAPTERS + ENVS + HANDED_OUT


def is_described(name, docstring):
    return re.search(rf"^ +\**{name}: \S", docstring, re.MULTILINE) is not None


def undescribed_parameters(function, docstring):
    names = [name for name in inspect.signature(function).parameters if name != "self"]
    return [name for name in names if not is_described(name, docstring)]


def function_gaps(label, function):
    if not function.__doc__:
        return [f"{label} has no docstring"]
    return [f"{label} does not describe {name}" for name in undescribed_parameters(function, function.__doc__)]


def own_members(cls):
    """The public ones that warpenvs defines, less the overrides that leave their description to Gymnasium."""
    ours = [base for base in cls.__mro__ if base.__module__.startswith("warpenvs")]
    theirs = {name for base in cls.__mro__ if base not in ours for name in vars(base)}
    members = {name: member for base in reversed(ours) for name, member in vars(base).items()}
    for name, member in members.items():
        is_public = not name.startswith("_") or name == "__call__"
        is_abstract = getattr(member, "__isabstractmethod__", False)
        if is_public and not is_abstract and (name not in theirs or member.__doc__):
            yield name, member


def class_gaps(label, cls):
    if not cls.__doc__:
        return [f"{label} has no docstring"]
    gaps = member_gaps(label, cls)
    if inspect.isfunction(cls.__init__) and label not in HANDED_OUT + EXPORTED_AND_HANDED_OUT:
        gaps += [f"{label} does not describe {name}" for name in undescribed_parameters(cls.__init__, cls.__doc__)]
    return gaps


def member_gaps(label, cls):
    gaps = []
    for name, member in own_members(cls):
        if isinstance(member, property):
            if not member.__doc__ and not is_described(name, cls.__doc__):
                gaps.append(f"{label}.{name} has no docstring")
        elif inspect.isfunction(member) or isinstance(member, staticmethod):
            gaps += function_gaps(f"{label}.{name}", getattr(cls, name))
    return gaps


def test_the_reference_lists_the_public_names_and_no_others():
    listed = set()
    for name in LISTED:
        if name.removeprefix("warpenvs") in MODULES:
            listed |= {f"{name}.{member}" for member in pkgutil.resolve_name(name).__all__}
        else:
            listed.add(name)
    assert listed == set(public_names())


@pytest.mark.parametrize("name", public_names())
def test_docstrings_describe_every_member_and_parameter(name):
    public = pkgutil.resolve_name(name)
    if inspect.isclass(public):
        assert class_gaps(name, public) == []
    else:
        assert function_gaps(name, getattr(public, "func", public)) == []  # a Warp function keeps Python's there
