"""Checks for what a user's rules may do in good faith, and a kernel would silently ignore."""

import copy
import difflib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import mujoco
import numpy as np

from warpenvs.compiler import TraceError
from warpenvs.physics.importer import fingerprint
from warpenvs.task.contract import Task
from warpenvs.task.outside import nothing_kept_outside

_FROM_GYMNASIUM = {
    "step": "Split it into apply_action, reward, terminated, update and observe",
    "observation_space": "The space follows from what observe returns",
}
_MODEL_ADVICE = "Change the model in edit(), or for each env with randomize= or sim.set_parameter"
# By words of NumPy's errors that hide their cause, what to write instead.
_ADVICE = {
    "are valid indices|used as indices": "If the index depends on the state, write `np.choose(i, rows)` for `rows[i]`",
    "with a sequence": "Write `np.hstack` to join vectors, and `np.zeros_like(traced)` for an array to fill",
    "cannot become a Python number": f"A model's arrays cannot take one either. {_MODEL_ADVICE}",
    "loop of ufunc|for the input types": "Write `np.hstack([a, b])` for `np.array([a, b])` or `[a, b]`",
    "Cannot cast ufunc": "Write `a = a + b` for `a += b` where `a` is a float array",
}


def check_members(rules: type[Task]) -> None:
    """Refuse methods that are meant to be called and never would be."""
    # Tasks of release 0.1.0 may have a keyword called `truncated`, or a helper called `truncate`.
    methods = [name for name, member in vars(Task).items() if callable(member) and name != "truncated"]
    for name in methods:
        if not callable(getattr(rules, name)):
            raise TypeError(f"{rules.__name__}.{name} must be a method")
    unused = [name for name in methods if getattr(rules, name) is getattr(Task, name)]
    for name in dir(rules):
        if name in _FROM_GYMNASIUM and callable(getattr(rules, name)):
            raise TypeError(f"envs never call {rules.__name__}.{name}. {_FROM_GYMNASIUM[name]}.")
        near = name not in methods and name[0] != "_" and difflib.get_close_matches(name, unused, 1, 0.92)
        if near and callable(getattr(rules, name)):
            raise TypeError(f"envs never call {rules.__name__}.{name}. Did you mean {near[0]!r}? If not, rename it.")


def set_up(rules: Task) -> None:
    """Run `setup`, for which it is too late to change what the model and `dt` came from."""

    def settled() -> dict[str, Any]:
        names = ("xml_file", "frame_skip", "dt", "model")
        return {name: getattr(rules, name) for name in names} | {"model.opt.timestep": rules.model.opt.timestep}

    before = settled()
    rules.setup()
    for name, value in settled().items():
        if value != before[name]:
            advice = "Use a class attribute or a keyword for xml_file and frame_skip, and edit() for the model."
            raise ValueError(f"{type(rules).__name__}.setup changes self.{name}, which is too late. {advice}")
    if "action_space" in vars(rules):
        raise TypeError(f"{type(rules).__name__}.action_space must be a method")


def _changed_fields(before: mujoco.MjModel, after: mujoco.MjModel) -> list[str]:
    return [
        f"{prefix}{name}"
        for prefix, old, new in (("model.", before, after), ("model.opt.", before.opt, after.opt))
        for name in dir(old)
        if name[0] != "_"
        and isinstance(getattr(old, name), (np.ndarray, int, float))
        and not np.array_equal(getattr(old, name), getattr(new, name), equal_nan=True)
    ]


@contextmanager
def model_unchanged(rules: Task, method: str) -> Iterator[None]:
    """The kernel has its own copy of the model's numbers by the time that a rule runs."""
    before = copy.copy(rules.model)
    yield
    if fingerprint(before) != fingerprint(rules.model):
        fields = ", ".join(_changed_fields(before, rules.model)) or "the model"
        raise ValueError(f"{type(rules).__name__}.{method} changes {fields}, which has no effect. {_MODEL_ADVICE}.")


@contextmanager
def traced_once(rules: Task, method: str) -> Iterator[None]:
    """Around a call of a method that becomes part of the kernel."""
    label = f"{type(rules).__name__}.{method}"
    with nothing_kept_outside(rules, label):
        try:
            yield
        except (AttributeError, IndexError, TypeError, ValueError) as error:
            for words, advice in _ADVICE.items():
                if re.search(words, str(error)):
                    raise TraceError(f"in {label}: {str(error).rstrip('.')}. {advice}.") from error
            raise
