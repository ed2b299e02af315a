"""What a traced program exchanges with the host: its state, arrays and uniform parameters.

All of it travels as one vector of 64-bit words. Names stay on the host, and never reach the generated code.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from warpenvs.compiler.trace.arrays import Vector, array
from warpenvs.compiler.trace.graph import INT, WORD, Column, DType, Node, TraceError, current
from warpenvs.compiler.trace.scalar import Bool, Int, Real, Value, clip, common_dtype, node, pure, same
from warpenvs.compiler.trace.storage import Array, Place, Scope, declare, store

WORDS = 192
# The number of envs and the stride of the state. Then, on a CPU, the address of the threads' work counter and the envs
# in a share; on CUDA, the address of the workspace and the number of threads.
HEADER_WORDS = 4
PARTS_WORD = WORDS - 1  # on a CPU, the address of the table of the kernel's parts
ARRAY_WORDS = 4  # address, stride between envs, stride between an env's items, element type


@dataclass(frozen=True)
class Argument:
    word: int  # the first of its words
    dtype: DType | None = None  # None for an array, whose type is given at launch
    width: int | None = None  # items per env; None for a parameter
    transposed: bool = False  # the array is (items, envs), not (envs, items)
    lookup: DType | None = None  # the element type of a table, which has a fifth word for its number of rows


class Interface:
    """Declares a program's arguments while it is traced."""

    def __init__(self) -> None:
        self.arguments: dict[str, Argument] = {}
        self.states: dict[str, Argument] = {}
        self._words = HEADER_WORDS
        self._scope = Scope()

    def _reserve(self, count: int) -> int:
        self._words += count
        if self._words > PARTS_WORD:
            raise TraceError(f"a kernel's arguments must fit in {PARTS_WORD} words; join some arrays")
        return self._words - count

    def _declare_state(self, name: str, dtype: DType, width: int) -> int:
        if name in self.states:  # a launch would fill only the second one's word
            raise TraceError(f"the state {name!r} is declared twice. Declare it once, and pass it to what needs it.")
        self.states[name] = Argument(self._reserve(1), dtype, width)
        return self.states[name].word

    def state(self, name: str, dtype: DType, width: int) -> Place[Vector]:
        """Values that each env keeps between launches, zero at first."""
        word = self._declare_state(name, dtype, width)
        return Place(array([Column(dtype, 1, address=(word, row)) for row in range(width)]), self._scope)

    def state_array(self, name: str, dtype: DType, width: int) -> Array[Real]:
        """As `state`, for values that are too many to name one by one."""
        return Array.over(Column(dtype, width, address=(self._declare_state(name, dtype, width), 0)), self._scope)

    def opaque_state(self, name: str, width: int) -> Value:
        """The address of an (envs, width) array of 64-bit words that native functions keep between launches."""
        return Value("parameter", (), WORD, True, self._declare_state(name, WORD, width))

    def parameter(self, name: str, dtype: DType) -> Value:
        """A value that all envs share, zero unless a launch gives it."""
        if name not in self.arguments:
            self.arguments[name] = Argument(self._reserve(1), dtype)
        return Value("parameter", (), dtype, True, self.arguments[name].word)

    def _array(self, name: str, width: int, transposed: bool = False) -> int:
        if name not in self.arguments:
            self.arguments[name] = Argument(self._reserve(ARRAY_WORDS), None, width, transposed)
        if self.arguments[name].width != width:
            raise TraceError(f"{name} has {self.arguments[name].width} items in one place and {width} in another")
        return self.arguments[name].word

    def alternatives(self, widths: Mapping[str, int]) -> None:
        """Declare arrays of which a launch gives at most one. They share their words, so read only that one."""
        word = self._reserve(ARRAY_WORDS)
        self.arguments |= {name: Argument(word, None, width) for name, width in widths.items()}

    def address(self, name: str) -> Value:
        """The address of a contiguous array for native functions, or null if the launch gives none."""
        return Value("parameter", (), WORD, True, self._array(name, 1))

    def read(
        self, name: str, dtype: DType, width: int, default: Real = 0, transposed: bool = False, at: Int = 0
    ) -> Vector:
        """This env's row of an array with any strides and numeric type, or `default` if the launch gives none.

        The row may be several of this width, end to end. `at` says which, and must be uniform and in range.
        """
        items = self.read_array(name, dtype, width, default, transposed, at)
        return array([items.at(item).get() for item in range(width)])

    def read_array(
        self, name: str, dtype: DType, width: int, default: Real = 0, transposed: bool = False, at: Int = 0
    ) -> Array[Real]:
        """As `read`, for a loop."""
        column = declare(dtype, width)
        self.read_column(name, column, at, default, transposed)
        return Array.over(column, Scope())

    def read_column(self, name: str, column: Column, at: Int = 0, default: Real = 0, transposed: bool = False) -> None:
        Node("read", _running_at(at), data=(column, self._array(name, column.rows, transposed), default))

    def write_column(self, name: str, column: Column, at: Int = 0, transposed: bool = False) -> None:
        Node("write", _running_at(at), data=(column, self._array(name, column.rows, transposed)))

    def lookup(self, name: str, dtype: DType, width: int, checked: bool = True) -> Callable[[Int], Vector]:
        """A contiguous table that all envs share, as a function from an index to a row; out of range, the nearest.

        For inner loops it need not be `checked`, if the index is in range in every lane, running or not.
        """
        if name not in self.arguments:
            self.arguments[name] = Argument(self._reserve(ARRAY_WORDS + 1), None, width, lookup=dtype)
        word = self.arguments[name].word

        def row(index: Int) -> Vector:
            last = Value("parameter", (), INT, True, word + ARRAY_WORDS) - 1
            index = node(clip(index, 0, last) if checked else index, INT)
            return array([pure("lookup", dtype, index, data=(word, width, item)) for item in range(width)])

        return row

    def write(self, name: str, values: Any, transposed: bool = False, at: Int = 0) -> None:
        """Write the running envs' rows of an array, if the launch gives it. `at` is as for `read`."""
        values = np.asarray(values, dtype=object).ravel()
        if not len(values):
            self._array(name, 0, transposed)
            return
        column = declare(common_dtype(values), len(values))
        for row, value in enumerate(values):
            store(column, row, value)
        self.write_column(name, column, at, transposed)

    @contextmanager
    def writing(self, name: str, dtype: DType, width: int) -> Iterator[Array[Real]]:
        """As `write`, of an array that the block fills, so that its width costs no code."""
        column = declare(dtype, width)
        yield Array.over(column, Scope())
        self.write_column(name, column)

    def selected(self, name: str) -> Bool:
        """This env's entry of a mask, or True if the launch gives none."""
        return self.read(name, DType.BOOL, 1, default=True)[0]

    @property
    def env(self) -> Int:
        """This env's index in the batch."""
        return Value("env", (), INT)


def _running_at(at: Int) -> tuple[Node, ...]:
    return (current().mask,) if same(at, 0) else (current().mask, node(at, INT))
