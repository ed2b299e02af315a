"""Checking what users pass by name: a task's constructor keywords, and the options of `reset`."""

import copy
import difflib
import math
import numbers
import os
import types
import typing
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from warpenvs.envs.registry import suggestion
from warpenvs.envs.task import Task

MAX_STATE = 1e10  # beyond it an env has diverged, as in MuJoCo


def given_keywords(arguments: dict[str, Any]) -> dict[str, Any]:
    """From a constructor's `locals()` on its first line, a copy of the keywords that would call it again."""
    named = {name: value for name, value in arguments.items() if name not in ("self", "keywords", "__class__")}
    return copy.deepcopy({**named, **arguments["keywords"], "device": str(named["device"])})


def _is_bool(value: Any) -> bool:
    return isinstance(value, (bool, np.bool_))


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not _is_bool(value)


def _is_range(value: Any) -> bool:
    is_pair = isinstance(value, (tuple, list, np.ndarray)) and len(value) == 2
    return is_pair and all(map(_is_number, value)) and value[0] <= value[1]


def _is_int_list(value: Any) -> bool:
    return isinstance(value, (tuple, list)) and bool(value) and all(map(_KINDS[int][1], value))


# For each annotation: its name in errors, the values that it takes, and their canonical form.
_KINDS: dict[Any, tuple[str, Callable[[Any], bool], Callable[[Any], Any]]] = {
    bool: ("True or False", lambda x: _is_bool(x) or (_is_number(x) and x in (0, 1)), bool),
    int: ("an int", lambda x: _is_number(x) and (isinstance(x, numbers.Integral) or float(x).is_integer()), int),
    float: ("a finite number", lambda x: _is_number(x) and math.isfinite(x), float),
    str: ("a string", lambda x: isinstance(x, (str, os.PathLike)), os.fspath),
    type(None): ("None", lambda x: x is None, lambda x: x),
    dict[str, Any]: ("a table", lambda x: isinstance(x, Mapping), dict),
    tuple[int, ...]: ("a list of ints", _is_int_list, lambda x: tuple(map(int, x))),
    tuple[float, float]: ("a pair of numbers, the lower first", _is_range, lambda x: tuple(map(float, x))),
}


def convert(keyword: str, value: Any, hint: Any) -> Any:
    kinds = [_KINDS[option] for option in (typing.get_args(hint) if isinstance(hint, types.UnionType) else [hint])]
    for _, accepts, canonical in kinds:
        if accepts(value):
            return canonical(value)
    raise TypeError(
        f"{keyword} must be {' or '.join(words for words, _, _ in kinds if words != 'None')}, got {value!r}"
    )


def reset_options(task: Task[Any], options: Any, env_options: Iterable[str] = ()) -> dict[str, float]:
    """The task's options for one reset. `env_options` are those that the caller handles itself."""
    if options is not None and not isinstance(options, Mapping):
        raise TypeError(f"options must be a dict or None, got {type(options).__name__}")
    chosen, known = dict(task.reset_options), [*task.reset_options, *env_options]
    for name, value in (options or {}).items():
        if name in chosen:
            chosen[name] = _option_value(name, value)
        elif name not in known:
            # Gymnasium ignores options that a task does not know, but a misspelt mask would reset every env.
            if "mask" in str(name) or difflib.get_close_matches(str(name), known, cutoff=0.8):
                raise ValueError(f"there is no reset option {name!r}.{suggestion(str(name), known)}")
            warnings.warn(f"{task.name} ignores the reset option {name!r}", stacklevel=3)
    task.check_reset_options(**chosen)
    return chosen


def _option_value(name: str, value: Any) -> float:
    try:
        if abs(number := float(value)) <= MAX_STATE:
            return number
    except (TypeError, ValueError):
        pass
    raise ValueError(f"the reset option {name!r} must be a number of at most {MAX_STATE:g} in size, got {value!r}")
