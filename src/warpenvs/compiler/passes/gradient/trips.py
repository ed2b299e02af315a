"""Going back to a loop's trips, from the last to the first.

At the start of each trip, the forward sweep saves the outer memory that the loop both reads and changes. What no
derivative needs of that is dead code. If the loop may run too long for that, its later trips are reached by running it
again from the last one that was saved.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext

from warpenvs.compiler.passes.gradient.copying import Copies, move
from warpenvs.compiler.trace.graph import INT, Column, Node, current, declared, walk
from warpenvs.compiler.trace.scalar import Int, Value, minimum, node
from warpenvs.compiler.trace.storage import declare, load, store

_FEWEST_SAVED = 16  # trips; also of a loop that has no bound to speak of
_MOST_SAVED_ROWS = 16384
_UNBOUNDED = 2**20


class Trips:
    def __init__(self, loop: Node, copies: Copies, is_overwritten_later: Callable[[Column], bool]) -> None:
        assert loop.body is not None
        self._loop = loop
        self._copies = copies
        self._nodes = loop.body.nodes
        self._bound = loop.body.trips
        self._resume = next((each for each in self._nodes if each.op == "resume"), None)
        inner = list(walk(self._nodes))
        own = set(declared(inner))
        loaded = dict.fromkeys(each.data for each in inner if each.op == "load" and each.data not in own)
        stored = dict.fromkeys(each.data for each in inner if each.op == "store" and each.data not in own)
        self._unread = [column for column in stored if column not in loaded]
        changing = [column for column in loaded if column in stored]
        steady = [column for column in loaded if column not in stored and is_overwritten_later(column)]
        for column in (*changing, *steady):
            copies.of(column).lane_limit = None  # all its rows are saved, so all must exist

        affordable = _MOST_SAVED_ROWS // max(sum(column.rows for column in changing), 1)
        self._saved = int(min(self._bound, max(_FEWEST_SAVED, affordable if self._bound < _UNBOUNDED else 0)))
        self._tapes = {x: Column(x.dtype, self._saved * x.rows, x.uniform) for x in changing}
        self._steady = {x: Column(x.dtype, x.rows, x.uniform) for x in steady}
        self._count = Column(INT, 1, uniform=True)  # of the trips that any lane began
        self._begun = Column(INT, 1)  # by each lane

    @property
    def memory(self) -> list[Column]:
        """For the sweep to declare."""
        return [*self._tapes.values(), *self._steady.values(), self._count, self._begun]

    def run(self, cleared: Mapping[Column, Column]) -> None:
        copies = self._copies
        for column, kept in self._steady.items():
            move(copies.of(column), 0, kept, 0, column.rows)
        store(self._count, 0, 0)
        store(self._begun, 0, 0)
        with self._looping(copies.of(self._loop.args[0])) as trip:
            copies.latest[self._loop] = trip
            with current().inside(Node("if", (trip < self._saved,))) if self._saved < self._bound else nullcontext():
                for column, tape in self._tapes.items():
                    move(copies.of(column), 0, tape, trip * column.rows, column.rows)
            for each in self._nodes:
                copies.copy(each, cleared)
                if each is self._resume:
                    store(self._count, 0, trip + 1)
                    store(self._begun, 0, trip + 1, copies.of(each))

    @contextmanager
    def backwards(self) -> Iterator[tuple[list[Node], Node | None]]:
        """A loop in the kernel. It gives one trip's code, ready to be copied, and its lanes if they can leave."""
        copies = self._copies
        outer = {column: copies.of(column) for column in (*self._tapes, *self._steady, *self._unread)}
        count = copies.of(self._loop.args[0]) if self._resume is None else load(self._count, 0)
        with self._looping(count) as back:
            trip = count - 1 - back
            copies.latest.update(self._steady | dict.fromkeys(self._unread))
            saved = minimum(trip, self._saved - 1) if self._saved < self._bound else trip
            for column, tape in self._tapes.items():
                copies.latest[column] = declare(column.dtype, column.rows, uniform=column.uniform)
                move(tape, saved * column.rows, copies.of(column), 0, column.rows)
            if self._saved < self._bound:
                self._run_again(saved, trip)
            copies.latest[self._loop] = trip
            lanes = None
            if self._resume is not None:
                lanes = copies.latest[self._resume] = trip < load(self._begun, 0)
            yield [each for each in self._nodes if each is not self._resume], lanes
        copies.latest.update(outer)

    def _run_again(self, first: Int, last: Int) -> None:
        copies = self._copies
        if self._resume is not None:
            copies.latest[self._resume.args[0]] = Node("running", (first < load(self._begun, 0),))
        with self._looping(last - first) as later:
            copies.latest[self._loop] = first + later
            for each in self._nodes:
                copies.copy(each, {})

    @contextmanager
    def _looping(self, count: Int) -> Iterator[Int]:
        with current().inside(control := Node("for", (node(count, INT),)), self._bound):
            yield Value("index", (), INT, True, control)
