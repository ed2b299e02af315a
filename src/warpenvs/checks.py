"""Checking the values that users pass by name, with errors that say what would have been right."""

import difflib
import math
import numbers
import os
import types
import typing
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np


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


def suggestion(wrong: str, known: Iterable[str]) -> str:
    """A sentence, led by a space, that names the nearest known word; or nothing if none is near."""
    return "".join(f" Did you mean {near!r}?" for near in difflib.get_close_matches(wrong, list(known), n=1))
