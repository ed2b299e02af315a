"""Checking the values that users pass by name, with errors that say what would have been right.

A value is converted by its annotation, or passed through a `Check`. `Annotated[int, between(1, 9)]` does both.
"""

import dataclasses
import difflib
import math
import numbers
import os
import types
import typing
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, NoReturn, TypeVar

import numpy as np

T = TypeVar("T")
Check = Callable[[Any, str], Any]  # from a value and its name to the value to keep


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
    if typing.get_origin(hint) is Annotated:
        hint, check = typing.get_args(hint)
        return optional(check)(convert(keyword, value, hint), keyword)
    kinds = [_KINDS[option] for option in (typing.get_args(hint) if isinstance(hint, types.UnionType) else [hint])]
    for _, accepts, canonical in kinds:
        if accepts(value):
            return canonical(value)
    raise TypeError(
        f"{keyword} must be {' or '.join(words for words, _, _ in kinds if words != 'None')}, got {value!r}"
    )


def checked_count(value: Any, name: str, low: int, high: int) -> int:
    """`value` as an int within inclusive bounds, or an error that names it."""
    if _is_bool(value) or not isinstance(value, (int, np.integer)):
        raise TypeError(f"{name} must be an int, got {value!r}")
    return between(low, high)(int(value), name)


def suggestion(wrong: str, known: Iterable[str]) -> str:
    """A sentence, led by a space, that names the nearest known word; or nothing if none is near."""
    return "".join(f" Did you mean {near!r}?" for near in difflib.get_close_matches(wrong, list(known), n=1))


def alternatives(wrong: Any, known: Iterable[str]) -> str:
    """What follows an error about an unknown name: a suggestion, and all the names that there are."""
    names = list(known)
    return f"{suggestion(str(wrong), names)} It has: {', '.join(names)}."


def check_names(owner: str, kind: str, given: Iterable[Any], known: Iterable[str], error: type[Exception]) -> None:
    """As in "Ant-v5 has no keyword 'sped'"."""
    names = list(known)
    for name in given:
        if name not in names:
            raise error(f"{owner} has no {kind} {name!r}.{alternatives(name, names)}")


def refuse(name: str, wanted: str, value: Any) -> NoReturn:
    raise ValueError(f"{name} must be {wanted}, got {value!r}")


def option(default: Any, check: Check) -> Any:
    return dataclasses.field(default=default, metadata={"check": check})


def parse(kind: type[T], given: Any, name: str = "") -> T:
    """`kind` is a dataclass of `option`s."""
    if given is not None and not isinstance(given, Mapping):
        refuse(name, "a mapping of options", given)
    fields: dict[str, Any] = kind.__dataclass_fields__  # type: ignore[attr-defined]
    prefix = f"{name}." if name else ""
    values = {}
    for key, value in (given or {}).items():
        if key not in fields:
            close = difflib.get_close_matches(str(key), fields, 1)
            advice = f"did you mean {close[0]}?" if close else f"the options are {', '.join(fields)}"
            raise ValueError(f"unknown option {prefix}{key}; {advice}")
        values[key] = fields[key].metadata["check"](value, prefix + key)
    return kind(**values)


def group(kind: type) -> Any:
    return option(kind(), lambda value, name: parse(kind, value, name))


def ignored(value: Any, name: str) -> None:
    return None


def flag(value: Any, name: str) -> bool:
    return (
        bool(value)
        if isinstance(value, (numbers.Integral, np.bool_)) and value in (0, 1)
        else refuse(name, "a bool", value)
    )


def path(value: Any, name: str) -> str | None:
    if not isinstance(value, (str, os.PathLike, type(None))):
        refuse(name, "a path", value)
    return os.path.abspath(value) if value else None  # workers may start after the working directory has changed


def integer(least: int) -> Check:
    def check(value: Any, name: str) -> int:
        if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
            refuse(name, f"an integer of at least {least}", value)
        return int(value)

    return check


def number(low: float = -math.inf, high: float = math.inf, strict: bool = False) -> Check:
    """`strict` leaves out the bounds themselves."""
    span = f"({low:g}, {high:g})" if strict else f"[{low:g}, {high:g}]"

    def check(value: Any, name: str) -> float:
        real = float(value) if isinstance(value, numbers.Real) and not isinstance(value, bool) else math.nan
        if not (math.isfinite(real) and (low < real < high if strict else low <= real <= high)):
            refuse(name, f"a finite number in {span}", value)
        return real

    return check


def between(low: float, high: float) -> Check:
    """For a value that is known to be a number. The bounds are included."""
    words = " to ".join(f"{bound:g}" if isinstance(bound, float) else str(bound) for bound in (low, high))
    return lambda value, name: value if low <= value <= high else refuse(name, f"from {words}", value)


def positive(value: Any, name: str) -> Any:
    return value if value > 0 else refuse(name, "positive", value)


def choice(choices: Iterable[str]) -> Check:
    known = tuple(choices)
    return lambda value, name: value if value in known else refuse(name, f"one of {', '.join(known)}", value)


def optional(check: Check) -> Check:
    return lambda value, name: None if value is None else check(value, name)


def several(check: Check, length: int | None = None) -> Check:
    def check_each(value: Any, name: str) -> tuple[Any, ...]:
        listed = isinstance(value, Iterable) and not isinstance(value, (str, Mapping))
        items = list(value) if listed else []
        if not items or length not in (None, len(items)):
            refuse(name, f"a list of {length or 'one or more'} values", value)
        return tuple(check(item, f"each of {name}") for item in items)

    return check_each


def interval(check: Check) -> Check:
    def check_order(value: Any, name: str) -> tuple[Any, Any]:
        low, high = several(check, 2)(value, name)
        return (low, high) if low <= high else refuse(name, "[low, high], in that order", value)

    return check_order
