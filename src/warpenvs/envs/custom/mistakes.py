"""Checks for what a user's rules may do in good faith, and a kernel would silently ignore."""

import difflib
import pickle
import random
import re
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from warpenvs.compiler import TraceError
from warpenvs.envs.custom import Task

_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_FROM_GYMNASIUM = {
    "step": "Split it into apply_action, reward, terminated, update and observe",
    "truncated": "Episodes are truncated by max_episode_steps alone",
    "observation_space": "The space follows from what observe returns",
}
# By words of NumPy's errors that hide their cause, what to write instead.
_ADVICE = {
    "are valid indices|used as indices": "If the index depends on the state, write `np.choose(i, rows)` for `rows[i]`",
    "with a sequence": "Write `np.hstack` to join vectors, and `np.zeros_like(traced)` for an array to fill",
    "loop of ufunc|for the input types|'DType' object": "Write `np.hstack([a, b])` for `np.array([a, b])` or `[a, b]`",
    "Cannot cast ufunc": "Write `a = a + b` for `a += b` where `a` is a float array",
}


def check_members(rules: type[Task]) -> None:
    """Refuse methods that are meant to be called and never would be."""
    methods = [name for name, member in vars(Task).items() if callable(member)]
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


def _contents(value: Any, depth: int = 3) -> list[Any]:
    """The objects that it holds, and bytes for what changes in place."""
    if isinstance(value, _GENERATORS):
        return [value, pickle.dumps(value)]
    if isinstance(value, np.ndarray):
        return [value, value.tobytes()]
    if depth and isinstance(value, (dict, list, tuple, set, deque)):
        members = value.values() if isinstance(value, dict) else value
        return [value, *[each for member in members for each in _contents(member, depth - 1)]]
    return [value]


def _attributes(rules: Task) -> dict[str, list[Any]]:
    shared = {name: value for base in type(rules).__mro__[::-1] for name, value in vars(base).items()}
    return {
        name: _contents(value)
        for name, value in (shared | vars(rules)).items()
        if not name.startswith("__") and not isinstance(shared.get(name), cached_property)
    }


def _differs(before: list[Any], after: list[Any]) -> bool:
    pairs = zip(before, after, strict=False)
    return len(before) != len(after) or not all(a is b or (type(a) is type(b) is bytes and a == b) for a, b in pairs)


def _global_streams() -> tuple[Any, ...]:
    return random.getstate(), pickle.dumps(np.random.get_state())


@contextmanager
def traced_once(rules: Task, method: str) -> Iterator[None]:
    """Around a call of a method that becomes part of the kernel."""
    label, before, streams = f"{type(rules).__name__}.{method}", _attributes(rules), _global_streams()
    try:
        yield
    except (AttributeError, IndexError, TypeError, ValueError) as error:
        for words, advice in _ADVICE.items():
            if re.search(words, str(error)):
                raise TraceError(f"in {label}: {error}. {advice}.") from error
        raise
    drawing = "so every env and episode would get one value. Draw from the rng of reset, apply_action or update."
    if _global_streams() != streams:
        raise ValueError(f"{label} draws from np.random or random, but runs only once, {drawing}")
    for name, contents in _attributes(rules).items():
        if _differs(before.get(name, []), contents):
            if isinstance(contents[0], _GENERATORS):
                raise ValueError(f"{label} draws from self.{name}, but runs only once, {drawing}")
            advice = "Set constants in setup(), and declare what changes in variables()."
            raise ValueError(f"{label} sets self.{name}, but runs only once. {advice}")
