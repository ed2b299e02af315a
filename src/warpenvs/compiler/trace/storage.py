"""Memory inside a kernel: variables, arrays, tables and bounded lists, each of records.

A record is a scalar, or any nesting of arrays, tuples, lists, dicts and dataclasses of scalars. Each of its scalars
gets a column of its own, and a column that is never read costs nothing.
"""

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, Generic, TypeVar

import numpy as np

from warpenvs.compiler.trace.arrays import array
from warpenvs.compiler.trace.control import repeat, when
from warpenvs.compiler.trace.graph import FLOAT32, INT, Block, Column, DType, Node, TraceError, current
from warpenvs.compiler.trace.scalar import (
    Bool,
    Int,
    Real,
    Value,
    clip,
    common_dtype,
    dtype_of,
    node,
    same,
    select,
    traced,
)

T = TypeVar("T")
U = TypeVar("U")


def map_record(function: Callable[..., Any], record: Any, *others: Any) -> Any:
    """Apply `function` to the corresponding scalars of records of one shape."""
    if isinstance(record, np.ndarray):
        if any(np.shape(other) != record.shape for other in others):
            raise TraceError(f"expected an array of shape {record.shape}, got {[np.shape(x) for x in others]}")
        columns = zip(*[np.asarray(x, dtype=object).flat for x in (record, *others)], strict=True)
        return array([function(*scalars) for scalars in columns]).reshape(record.shape)
    if isinstance(record, (list, tuple)):
        return type(record)(map_record(function, *parts) for parts in zip(record, *others, strict=True))
    if isinstance(record, dict):
        return {key: map_record(function, part, *[x[key] for x in others]) for key, part in record.items()}
    if dataclasses.is_dataclass(record) and not isinstance(record, (type, Column)):
        return type(record)(**map_record(function, vars(record), *map(vars, others)))
    return function(record, *others)


def leaves(record: Any) -> list[Any]:
    """Its scalars, in order."""
    found: list[Any] = []
    map_record(found.append, record)
    return found


def declare(dtype: DType, rows: int, **options: Any) -> Column:
    column = Column(dtype, rows, **options)
    Node("declare", data=column)
    return column


def load(column: Column, row: Int) -> Value:
    index = node(row, INT)
    return Value("load", (index,), column.dtype, column.uniform and index.uniform, column)


def store(column: Column, row: Int, value: Real, mask: Node | None = None) -> None:
    operands = (node(row, INT), node(value, column.dtype))
    Node("store", operands if mask is None else (*operands, mask), data=column)


def _checked(index: Int, rows: int) -> tuple[Int, Bool]:
    """An index that is safe to use, and whether it is the one that was asked for."""
    if dtype_of(index) != INT:
        raise TraceError(f"an index must be an int, got {index!r}. Write `cast(index, INT)`.")
    if not traced(index) and not 0 <= index < rows:
        raise IndexError(f"index {index} is out of range for {rows} rows")
    safe = clip(index, 0, rows - 1)
    return safe, safe == index


@dataclasses.dataclass(frozen=True)
class Scope:
    """Where memory was declared. While the same lanes are running, a store to it needs no mask."""

    block: Block = dataclasses.field(default_factory=lambda: current().block)
    mask: Node = dataclasses.field(default_factory=lambda: current().mask)

    def sees(self, value: Value) -> bool:
        """Whether the value was made outside any loop or condition that this scope contains."""
        block: Block | None = self.block
        while block is not None and block is not value.block:
            block = block.parent
        return block is not None

    def ahead(self) -> AbstractContextManager[None]:
        """From inside a loop in this scope, trace what runs once before it: memory that outlasts a trip, say."""
        self.check()
        return current().before(self.block, self.mask)

    def check(self) -> None:
        if not self.block.open:
            raise TraceError("memory was used outside the block that declared it. Declare it before that block.")


class Place(Generic[T]):
    """One mutable record. Assignments reach the running lanes only."""

    def __init__(self, columns: Any, scope: Scope, row: Int = 0, valid: Bool = True) -> None:
        self._columns = columns
        self._scope = scope
        self._row = row
        self._valid = valid

    def get(self) -> T:
        self._scope.check()
        return map_record(lambda column: load(column, self._row), self._columns)

    def set(self, record: T) -> None:
        self._scope.check()
        if not traced(self._valid):
            map_record(self._store, self._columns, record)
            return
        with when(self._valid):
            map_record(self._store, self._columns, record)

    def add(self, record: T) -> None:
        self.set(map_record(lambda old, change: old + change, self.get(), record))

    def _store(self, column: Column, value: Real) -> None:
        if column.dtype < FLOAT32 and dtype_of(value) > column.dtype:
            raise TraceError(
                f"{value!r} does not fit in memory of type {column.dtype.name.lower()}. "
                "Give that memory a first value of the wider type, such as 0.0."
            )
        mask = current().mask
        store(column, self._row, value, None if mask is self._scope.mask else mask)


class Variable(Place[T]):
    """A mutable record, with the shape and types of its first value."""

    def __init__(self, record: T) -> None:
        super().__init__(map_record(lambda x: declare(dtype_of(x), 1), record), Scope())
        self.set(record)


class Array(Generic[T]):
    """Mutable records, indexed by an int that may be traced and may differ by lane.

    An index out of range reads the nearest row and writes nothing.
    """

    def __init__(self, records: Sequence[T]) -> None:
        self._rows = len(records)
        self._scope = Scope()
        self._columns = map_record(lambda *column: declare(common_dtype(column), self._rows), *records)
        for index, record in enumerate(records):
            self[index].set(record)

    @classmethod
    def blank(cls, like: T, rows: int) -> "Array[T]":
        """Rows shaped like the record. Set one before getting it."""
        made = cls.__new__(cls)
        made._rows = rows
        made._scope = Scope()
        made._columns = map_record(lambda x: declare(dtype_of(x), rows), like)
        return made

    @classmethod
    def over(cls, column: Column, scope: Scope) -> "Array[Real]":
        """The scalars of memory that is already declared."""
        made: Array[Real] = Array.__new__(Array)
        made._rows = column.rows
        made._scope = scope
        made._columns = column
        return made

    def at(self, index: Int) -> Place[T]:
        """For inner loops, with no check: the index must be in range in every lane, running or not."""
        return Place(self._columns, self._scope, index)

    def __len__(self) -> int:
        return self._rows

    def __getitem__(self, index: Int) -> Place[T]:
        return Place(self._columns, self._scope, *_checked(index, self._rows))


class _Rows(Generic[T]):
    """Immutable records. A column that holds one value throughout, or repeats another, is not read from memory."""

    def __init__(self) -> None:
        self._scope = Scope()
        self._layout: Any = None
        self._shared: dict[tuple[Any, ...], Column] = {}

    def _source(self, values: Sequence[Real], make: Callable[[], Column]) -> Any:
        if all(same(x, values[0]) for x in values) and (not traced(values[0]) or self._scope.sees(values[0])):
            return values[0]
        key = tuple(("traced", x.id) if traced(x) else (dtype_of(x), x) for x in values)
        if key not in self._shared:
            self._shared[key] = make()
            self._shared[key].frozen = True
        return self._shared[key]

    def _read(self, row: Int) -> T:
        self._scope.check()
        loaded = {column: load(column, row) for column in self._shared.values()}
        return map_record(lambda x: loaded[x] if isinstance(x, Column) else x, self._layout)


def _is_uniform(values: Sequence[Real]) -> bool:
    return all(not traced(x) or x.uniform for x in values)


class Table(_Rows[T]):
    """Immutable records, indexed like an `Array`. Iterating over a table is a loop in the kernel.

    Each column has the common type of its values, and at least the type `least`.
    """

    def __init__(self, records: Sequence[T], least: DType = DType.BOOL) -> None:
        super().__init__()
        self._rows = len(records)
        self._least = least
        if self._rows:
            self._layout = map_record(lambda *values: self._source(values, lambda: self._column(values)), *records)

    def _column(self, values: Sequence[Real]) -> Column:
        column = declare(common_dtype(values, self._least), self._rows, uniform=_is_uniform(values))
        if any(map(traced, values)):
            for row, value in enumerate(values):
                store(column, row, value)
        else:
            column.constants = list(values)
        return column

    def __len__(self) -> int:
        return self._rows

    def __getitem__(self, index: Int) -> T:
        return self._read(_checked(index, self._rows)[0])

    def at(self, index: Int) -> T:
        """As `Array.at`."""
        return self._read(index)

    def numbered(self) -> Iterator[tuple[Int, T]]:
        for index in repeat(self._rows) if self._rows else ():
            yield index, self._read(index)

    def __iter__(self) -> Iterator[T]:
        for _, record in self.numbered():
            yield record


class List(_Rows[T]):
    """Records that lanes append under their own conditions, and then loop over in order.

    Lanes that push together share a slot, which keeps the index uniform. The `limit` counts each lane's own records,
    so whether an env overflows does not depend on its neighbours.
    """

    def __init__(self, limit: int | None = None) -> None:
        super().__init__()
        self._limit = self._lane_bound = limit
        self._declarations = Node("declare_later", data=[])
        self._pushed: list[T] = []
        self._was_read = False
        self._most = 0.0  # pushes that can happen
        self._wanted = Variable[Int](0)
        self._slots = declare(INT, 1, uniform=True)
        store(self._slots, 0, 0)
        self._columns: Any = None
        self._owners = self._column(DType.BOOL)
        self._owners.owners = True

    @classmethod
    def following(cls, source: "List[Any]") -> "List[T]":
        """For at most one push in each trip of one loop over `source`, so that it needs no more memory than that."""
        made = cls()
        made._lane_bound = made._owners.lane_limit = source._lane_bound
        return made

    def _column(self, dtype: DType) -> Column:
        column = Column(dtype, self._rows, lane_limit=self._lane_bound)
        self._declarations.data.append(column)
        return column

    @property
    def _rows(self) -> int:
        return int(min(self._most, 2**20))

    @property
    def overflow(self) -> Bool:
        """Whether this lane pushed past the limit, and lost those records."""
        self._settle()
        return np.False_ if self._limit is None or self._most <= self._limit else self._wanted.get() > self._limit

    def push(self, record: T) -> None:
        self._scope.check()
        if self._was_read:
            raise TraceError("a `List` cannot grow once it has been read. Push to a second list.")
        trips = 1.0
        block = current().block
        while block is not self._scope.block and block.parent is not None:
            trips = trips * block.trips
            block = block.parent
        self._most += trips
        if self._most > 2**20 and self._lane_bound is None:
            raise TraceError("this `List` has no bound. Give it a `limit`, or give the loops around `push` a `most`.")
        if self._columns is None:
            self._columns = map_record(lambda _: self._column(DType.BOOL), record)
        self._pushed.append(map_record(lambda x: x, record))  # a copy, as the caller may go on to change its arrays
        self._wanted.add(1)
        if self._limit is not None and (self._most > self._limit or trips > 1):
            with when(self._wanted.get() <= self._limit):
                self._append(record)
        else:
            self._append(record)

    def _append(self, record: T) -> None:
        slot = load(self._slots, 0)

        def put(column: Column, value: Real) -> None:
            # A column's type is settled by the first read. The emitter converts what is stored.
            dtype = dtype_of(value) if traced(value) or not isinstance(value, float) else DType.FLOAT64
            Node("store", (slot, node(value, dtype)), data=column)

        map_record(put, self._columns, record)
        Node("store", (slot, current().mask), data=self._owners)
        store(self._slots, 0, slot + 1)

    def _settle(self) -> None:
        settled = self._was_read
        self._was_read = True
        if settled or not self._pushed:
            return

        def source(column: Column, *values: Real) -> Any:
            column.dtype = common_dtype(values)
            column.uniform = _is_uniform(values)
            return self._source(values, lambda: column)

        self._layout = map_record(source, self._columns, *self._pushed)
        for column in self._declarations.data:
            column.rows = self._rows

    def beside(self, like: U) -> Callable[[Int], Place[U]]:
        """Mutable memory for each slot, shaped like the record given. Set a slot's before getting it."""
        self._settle()
        columns = map_record(lambda x: self._column(dtype_of(x)), like)
        return lambda slot: Place(columns, self._scope, slot)

    def at(self, slot: Int) -> T:
        """The record in a slot that the running lanes own. A list has the slots of one that it follows in full."""
        self._settle()
        return self._read(slot)

    def slots(self) -> Iterator[tuple[Int, T]]:
        """Loop over the running lanes' records, each with its slot."""
        self._settle()
        if not self._pushed:
            return
        for slot in repeat(load(self._slots, 0), most=self._rows if self._most < math.inf else None):
            with when(load(self._owners, slot)):
                yield slot, self._read(slot)

    def sorted_by(self, key: Callable[[T], Int]) -> Callable[[], Iterator[T]]:
        """Sort once by a uniform key, for any number of loops over the records. Ties stay as they were pushed."""
        self._settle()
        if not self._pushed:
            return lambda: iter(())
        if not _is_uniform([key(self._read(0))]):
            raise TraceError("a `List` can be sorted only by a key that is the same in every lane")
        count = load(self._slots, 0)
        order = self._column(INT)
        order.uniform = True
        for slot in repeat(count):
            own = key(self._read(slot))
            place = declare(INT, 1, uniform=True)
            store(place, 0, 0)
            for other in repeat(count):
                theirs = key(self._read(other))
                store(place, 0, load(place, 0) + select(other < slot, theirs <= own, theirs < own))
            store(order, load(place, 0), slot)

        def in_order() -> Iterator[T]:
            for place in repeat(count, most=self._rows):
                slot = load(order, place)
                with when(load(self._owners, slot)):
                    yield self._read(slot)

        return in_order

    def __iter__(self) -> Iterator[T]:
        for _, record in self.slots():
            yield record
