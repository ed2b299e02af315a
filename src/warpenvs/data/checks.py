"""Turning nested mappings of options into dataclasses, or into an error that names the option."""

import dataclasses
import difflib
import math
import os
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral, Real
from typing import Any, NoReturn, TypeVar

import numpy as np

T = TypeVar("T")
Check = Callable[[Any, str], Any]  # from a value and its option's name to the value to keep


def refuse(name: str, wanted: str, value: Any) -> NoReturn:
    raise ValueError(f"{name} must be {wanted}, got {value!r}")


def option(default: Any, check: Check) -> Any:
    return dataclasses.field(default=default, metadata={"check": check})


def parse(kind: type[T], given: Any, name: str = "") -> T:
    """`kind` is a dataclass of `option`s."""
    if given is not None and not isinstance(given, Mapping):
        refuse(name, "a mapping of options", given)
    fields: dict[str, Any] = kind.__dataclass_fields__  # type: ignore[attr-defined]
    prefix, values = f"{name}." if name else "", {}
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
    return bool(value) if isinstance(value, (Integral, np.bool_)) and value in (0, 1) else refuse(name, "a bool", value)


def path(value: Any, name: str) -> str | None:
    if not isinstance(value, (str, os.PathLike, type(None))):
        refuse(name, "a path", value)
    return os.path.abspath(value) if value else None  # workers may start after the working directory has changed


def integer(least: int) -> Check:
    def check(value: Any, name: str) -> int:
        if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
            refuse(name, f"an integer of at least {least}", value)
        return int(value)

    return check


def number(low: float = -math.inf, high: float = math.inf, strict: bool = False) -> Check:
    """`strict` leaves out the bounds themselves."""

    def check(value: Any, name: str) -> float:
        real = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
        if not (math.isfinite(real) and (low < real < high if strict else low <= real <= high)):
            refuse(name, f"a finite number in {'[('[strict]}{low:g}, {high:g}{'])'[strict]}", value)
        return real

    return check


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
