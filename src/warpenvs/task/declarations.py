"""What a task declares as inputs of its kernel, or as outliving a reset. Importing this loads neither Warp nor MuJoCo.

A declaration may belong to a class, and so to many envs. Each env has its own values, in `inputs.py`.
"""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

from warpenvs.checks import convert

if TYPE_CHECKING:
    from warpenvs.task.inputs import InputReader

# Of the rule that is running, if one is.
current_reader: ContextVar[InputReader | None] = ContextVar("reader", default=None)

_KIND_WORDS = {"b": "bools", "i": "ints", "f": "numbers"}
KINDS_TAKEN = {"b": "b", "i": "iu", "f": "fiu"}


def numbers(what: str, given: Any) -> NDArray[Any]:
    """A read-only copy, as bools, int64, float32 or float64."""
    try:
        values = np.array(given)
    except (TypeError, ValueError):
        values = np.array(None)
    if values.dtype.kind not in "biuf" or not values.size:
        raise TypeError(f"{what} must be one or more numbers or bools, got {given!r}")
    if values.dtype.kind in "iu":
        if values.min() < -(2**31) or values.max() >= 2**31:
            raise ValueError(f"{what} must fit in ints of 32 bits, got {values.min()} to {values.max()}")
        values = values.astype(np.int64)
    elif values.dtype.kind == "f" and values.dtype != np.float32:
        values = values.astype(np.float64)
    values.flags.writeable = False
    return values


def converted(what: str, given: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    """As `numbers`, in a type that must hold them. So 2.0 may be an int, and 0 or 1 a bool."""
    values = numbers(what, given)
    with np.errstate(invalid="ignore", over="ignore"):
        result = values.astype(dtype)
    if values.dtype.kind not in KINDS_TAKEN[dtype.kind] and not np.array_equal(result, values):
        advice = "Declare it with floats, such as 1.0, for it to hold any number."
        raise TypeError(f"{what} holds {_KIND_WORDS[dtype.kind]}, got {given!r}. {advice}")
    return numbers(what, result)


class Tunable:
    """A keyword of a task that the env's `set_tunable` can change later, without compiling anything.

    Declare it as a class attribute. In rules it reads as a number, a bool or an array, which all envs of a batch share.
    Test it with `np.where`, not `if`. Reading it in `setup`, or elsewhere outside a rule, raises `TypeError`.

    Args:
        default: The first value, which also fixes the shape and the kind. Write `1.0` for one that is not always whole.
        range: The ends of its slider in the viewer. It does not limit the value.
    """

    def __init__(self, default: ArrayLike, range: tuple[float, float] | None = None) -> None:
        values = numbers("a Tunable's default", default)
        self.default = converted("a Tunable's default", values, np.dtype(float)) if values.dtype.kind == "f" else values
        self.range: tuple[float, float] | None = convert("a Tunable's range", range, tuple[float, float] | None)

    def __repr__(self) -> str:
        return f"Tunable({self.default.tolist()})"

    def _label(self, task: Any) -> str:
        owner = type(task)
        name = next(name for name in dir(owner) if inspect.getattr_static(owner, name) is self)
        return f"{owner.__name__}.{name}"

    def __get__(self, task: Any, owner: type | None = None) -> Any:
        if task is None:
            return self
        if (reader := current_reader.get()) is None:
            raise TypeError(
                f"{self._label(task)} is a Tunable, and what is worked out from it here would not follow set_tunable. "
                "Read it in a method that takes sim, or make it a plain keyword."
            )
        return reader.tunable(self)

    def __set__(self, task: Any, value: Any) -> NoReturn:
        raise TypeError(f"{self._label(task)} is a Tunable, which only a keyword or the env's set_tunable can change")


@dataclass(frozen=True)
class Persistent:
    """Marks an entry of `Task.variables` that resets and rebuilds leave as it is, such as a curriculum's level.

    Args:
        first: The variable's value when the env is built.
    """

    first: ArrayLike


class TaskTable:
    """An array of any length that all envs share, and that rules may index by the state, such as a motion clip.

    Make it in `setup`, as `warpenvs.Table(array)`, and keep it in an attribute, whose name it takes. Its size adds
    nothing to the time of compiling, and the env's `set_table` replaces its numbers.

    Rules index it by slices, ints and arrays of ints, and get a copy. A negative index counts from the end, and one
    past either end takes the nearest entry. Indexing it outside a rule raises `TypeError`.

    Args:
        array: Floats, ints or bools, with at least one axis. They are copied.
    """

    def __init__(self, array: ArrayLike) -> None:
        self._first = numbers("a Table", array)
        if not self._first.ndim:
            raise ValueError(f"a Table needs rows, got the number {array!r}. For one number, use a Tunable.")

    def __repr__(self) -> str:
        return f"<Table of {self.dtype} with the shape {self.shape}>"

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the array. It is a constant, as is `len(table)`."""
        return self._first.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the entries, which is bool, int64, float32 or float64."""
        return self._first.dtype

    def __len__(self) -> int:
        return len(self._first)

    def __iter__(self) -> Iterator[Any]:
        return (self[row] for row in range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        """A copy, as NumPy indexes by ints, arrays of them and slices. Past an end, it is the nearest entry."""
        if (reader := current_reader.get()) is None:
            raise TypeError(
                "what is worked out from a Table here would not follow set_table. "
                "Read it in a method that takes sim, or use the array that it was made from."
            )
        return reader.entries(self, index)

    def __setitem__(self, index: Any, value: Any) -> NoReturn:
        raise TypeError("all envs share a Table, so only the env's set_table can change it. Keep state in sim.vars.")

    def __array__(self, *args: Any, **options: Any) -> NoReturn:
        raise TypeError(
            "a Table can only be indexed. Write `table[i]` for a row, or `table[:]` for all of a small one."
        )
