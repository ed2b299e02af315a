"""What a forward kernel keeps for its backward kernel, which traces the same code: a solver's answers, random draws.

Each call of `kept` has a row for every trip of the loops around it, so both kernels find it by the loops' indices.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from warpenvs.compiler.trace.graph import FLOAT32, FLOAT64, INT, Column, DType, Node, TraceError, current
from warpenvs.compiler.trace.interface import Interface
from warpenvs.compiler.trace.scalar import Int, Real, Value, cast, traced
from warpenvs.compiler.trace.slopes import frozen, with_slope
from warpenvs.compiler.trace.storage import declare, load, map_record, store

T = TypeVar("T")

MOST_TRIPS = 1024  # of the loops around a call of `kept`


class _Cell:
    """Where one traced number lies: from a row on, once for each trip."""

    def __init__(self, dtype: DType, row: int) -> None:
        self.dtype = dtype
        self.row = row


def _stored_as(dtype: DType) -> DType:
    return FLOAT64 if dtype in (INT, FLOAT64) else FLOAT32


@dataclass
class TapeLayout:
    """It outlasts the forward kernel's trace. A tape is two arrays, of float32 and of float64."""

    name: str
    widths: dict[DType, int] = field(default_factory=lambda: {FLOAT32: 0, FLOAT64: 0})
    kept: list[Any] = field(default_factory=list)  # the records of `kept` in order, with cells for traced numbers

    @property
    def size(self) -> int:
        """Bytes per env."""
        return 4 * self.widths[FLOAT32] + 8 * self.widths[FLOAT64]

    def arrays(self) -> dict[str, tuple[DType, int]]:
        """By their names as arguments, each one's type and its items per env."""
        return {f"{self.name}_{dtype.name.lower()}": (dtype, width) for dtype, width in self.widths.items() if width}


class Tape:
    """One env's, in a kernel's memory. Declare it outside all the code that uses it."""

    def __init__(self, layout: TapeLayout) -> None:
        self.layout = layout
        self._block = current().block
        self._columns: dict[DType, Column] = {dtype: declare(dtype, width) for dtype, width in layout.widths.items()}
        self._waiting: list[Any] | None = None  # while it is played, the records to come

    def put(self, record: Any, trip: Int = 0, trips: int = 1) -> Any:
        """Returns the record's place, for `get`."""

        def put_one(value: Real) -> Any:
            if not traced(value):
                return value
            column = self._columns[_stored_as(value.dtype)]
            cell = _Cell(value.dtype, column.rows)
            self.layout.widths[column.dtype] = column.rows = column.rows + trips
            store(column, cell.row + trip, value)
            return cell

        return map_record(put_one, record)

    def get(self, place: Any, trip: Int = 0) -> Any:
        def get_one(cell: Any) -> Real:
            if not isinstance(cell, _Cell):
                return cell
            return cast(load(self._columns[_stored_as(cell.dtype)], cell.row + trip), cell.dtype)

        return map_record(get_one, place)

    def write(self, interface: Interface, at: Int = 0) -> None:
        """`at` counts whole tapes, in arrays that hold several."""
        for name, (dtype, _) in self.layout.arrays().items():
            interface.write_column(name, self._columns[dtype], at)

    def read(self, interface: Interface, at: Int = 0) -> None:
        for name, (dtype, _) in self.layout.arrays().items():
            interface.read_column(name, self._columns[dtype], at)

    @contextmanager
    def recording(self) -> Iterator[None]:
        with self._in_use():
            yield

    @contextmanager
    def playing(self) -> Iterator[None]:
        """Around the same code as `recording` was."""
        self._waiting = self.layout.kept[::-1]
        with self._in_use():
            yield
        if self._waiting:
            raise TraceError(_DIFFERS)
        self._waiting = None

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        trace = current()
        trace.tape = self
        try:
            yield
        finally:
            trace.tape = None

    def _loops(self) -> list[tuple[Node, float]]:
        """Those that are open inside the tape's block, each with the most trips that it may take."""
        controls = []
        block = current().block
        while block is not self._block and block.parent is not None:
            controls.append((block.parent.nodes[-1], block.trips))
            block = block.parent
        return [(control, trips) for control, trips in controls if control.op == "for"]

    @property
    def has_room(self) -> bool:
        """For a record from each trip of the loops that are open."""
        return math.prod(trips for _, trips in self._loops()) <= MOST_TRIPS

    def keep(self, compute: Callable[[], T], refusal: str | None) -> T:
        if not self.has_room:
            if refusal is not None:
                raise TraceError(refusal)
            return _computed(compute)
        trip = 0
        trips = 1
        for loop, count in self._loops():
            trip = trip * int(count) + Value("index", (), INT, True, loop)
            trips *= int(count)
        if self._waiting is None:
            record = _computed(compute)
            self.layout.kept.append(self.put(record, trip, max(trips, 1)))
            return record
        if not self._waiting:
            raise TraceError(_DIFFERS)
        return self.get(self._waiting.pop(), trip)


_DIFFERS = "this code did something else when it was traced again for its gradient. It must do the same each time."


def kept(compute: Callable[[], T], refusal: str | None = None) -> T:
    """A record without a derivative, which a backward kernel takes from the tape in place of computing it.

    In loops that may run too long for a tape, it is computed again. If it cannot be, `refusal` says why.
    """
    tape = current().tape
    return _computed(compute) if tape is None else tape.keep(compute, refusal)


def is_taped() -> bool:
    """Whether `kept` would use a tape here."""
    tape = current().tape
    return tape is not None and tape.has_room


def remembered(record: T) -> T:
    """As it is. A backward kernel takes its value from the tape, and so has only its derivative to work out."""
    return with_slope(kept(lambda: record), record)


def _computed(compute: Callable[[], T]) -> T:
    with current().plainly():
        record = compute()
    return frozen(record)
