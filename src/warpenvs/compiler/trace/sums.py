"""Totals of records by row, for when a few rows get something and most get nothing."""

from typing import Generic, TypeVar

from warpenvs.compiler.trace.control import when
from warpenvs.compiler.trace.graph import BOOL, INT, Column, current
from warpenvs.compiler.trace.scalar import Int, Real, dtype_of, node, pure
from warpenvs.compiler.trace.storage import Scope, Variable, declare, load, map_record, store

T = TypeVar("T")


class Sums(Generic[T]):
    """Rows that start at zero without being cleared: each stands for one shared row of zeros until it is added to.

    They cannot be differentiated, since idle lanes store too.
    """

    def __init__(self, like: T, rows: int, zeros_in: Scope) -> None:
        """`zeros_in` is a scope around this one, in which the row of zeros is written once."""
        self._zeros = rows
        with zeros_in.ahead():
            self._columns = map_record(lambda x: declare(dtype_of(x), rows + 1), like)
            map_record(lambda column: store(column, self._zeros, 0), self._columns)
        self._sources = declare(INT, rows, uniform=True)
        for row in range(rows):
            store(self._sources, row, self._zeros)

    def add(self, row: Int, record: T) -> None:
        """The row must be uniform, and in range."""
        source = load(self._sources, row)
        mask = current().mask

        def add_to(column: Column, value: Real) -> None:
            # Idle lanes add zero, which is cheaper than a masked store.
            change = pure("select", column.dtype, mask, node(value, column.dtype), node(0, column.dtype))
            store(column, row, load(column, source) + change)

        map_record(add_to, self._columns, record)
        store(self._sources, row, row)

    def plus(self, row: int, record: T) -> T:
        """A row's total, plus the record."""
        source = load(self._sources, row)
        total = Variable(record)
        # Lanes add the zeros sooner than they branch. A CUDA thread is short of bandwidth, and skips them.
        with when(pure("only_threads_skip", BOOL, source != self._zeros)):
            total.add(map_record(lambda column: load(column, source), self._columns))
        return total.get()
