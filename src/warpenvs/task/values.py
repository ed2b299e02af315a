"""Named arrays that a rule reads and assigns as attributes."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from warpenvs.checks import alternatives
from warpenvs.compiler import FLOAT32, FLOAT64, Bool, map_record
from warpenvs.compiler.strict import elements, kind_of_all, objects
from warpenvs.compiler.trace.scalar import dtype_of, node, same
from warpenvs.task.arithmetic import Arithmetic


def fitted(name: str, value: Any, like: Any) -> Any:
    """The value in the shape of `like`, and of its kind if that holds it."""
    value = elements(value, kind_of_all(value, like))
    shape = elements(like).shape
    if value.size != 1 and value.shape != shape[max(len(shape) - value.ndim, 0) :]:
        raise ValueError(f"{name} has the shape {shape}, and cannot take a value of shape {value.shape}")
    return np.broadcast_to(value.reshape(()) if value.size == 1 else value, shape)


def one_bool(test: str, returned: Any, arithmetic: Arithmetic) -> Bool:
    """What the function that `test` names has returned, lowered."""
    values = objects(returned)
    if values.size != 1 or values.item() is None or kind_of_all(values) != "b":
        raise ValueError(f"{test} must return one bool. Join several with |, & or np.any.")
    return arithmetic.lower(values, "b").item()


class Values:
    """Named values as attributes. One keeps its shape when it is assigned, and no other name can be."""

    __slots__ = ("_arithmetic", "_values")
    _label: ClassVar[str] = "sim.vars"

    def __init__(self, values: Mapping[str, Any], arithmetic: Arithmetic, kind: str | None = None) -> None:
        self._arithmetic = arithmetic
        self._values = {name: arithmetic.lift(value, kind) for name, value in values.items()}

    def _unknown(self, name: str) -> AttributeError:
        known = [each for each in (*self._values, *dir(type(self))) if each[0] != "_"]
        return AttributeError(f"{self._label} has no {name!r}.{alternatives(name, known)}")

    def __getattr__(self, name: str) -> Any:
        if name[0] == "_" or name not in self._values:
            raise AttributeError(name) if name[0] == "_" else self._unknown(name)
        return self._values[name]

    def _assign(self, name: str, value: Any) -> None:
        self._values[name] = value

    def __setattr__(self, name: str, value: Any) -> None:
        if name[0] == "_" and hasattr(type(self), name):
            super().__setattr__(name, value)
        elif name in self._values:
            self._assign(name, self._arithmetic.lift(fitted(f"{self._label}.{name}", value, self._values[name])))
        else:
            raise AttributeError(f"{self._label}.{name} cannot be set") if name in dir(self) else self._unknown(name)


def precise(values: Any) -> Any:
    """Lowered values with their floats in float64, so that memory that starts as they do rounds nothing."""
    return map_record(lambda x: node(x, FLOAT64) if dtype_of(x) >= FLOAT32 else x, values)


def unchanged(before: list[Any], after: list[Any]) -> bool:
    return all(same(old, new) or (_is_nan(old) and _is_nan(new)) for old, new in zip(before, after, strict=True))


def _is_nan(x: Any) -> bool:
    return isinstance(x, float) and x != x
