"""One run of a recorded function, or one trip of a loop, and its reverse.

Each active column has a shadow for its cotangents: a load adds to it, and a store takes and clears it. The reverse of
a condition computes its values again, from the few loads that had to be saved. That of a loop runs each trip again, as
a sweep of its own. What no derivative needs of all this is dead code.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from warpenvs.compiler.passes.gradient.activity import Cotangents, Part, differentiated, sources, target
from warpenvs.compiler.passes.gradient.copying import Copies, Rest
from warpenvs.compiler.passes.gradient.trips import Trips
from warpenvs.compiler.trace.graph import DECLARATIONS, Column, Node, TraceError, current, declared, walk
from warpenvs.compiler.trace.scalar import Real, node, pure, same, traced
from warpenvs.compiler.trace.storage import declare, load, store

Lanes = Node | None  # those that are running, unless all are that were when the function began


class Sweep:
    """Making one traces the forward run."""

    def __init__(self, nodes: list[Node], active: set[Part], copies: Copies, shadows: dict[Column, Column]) -> None:
        self._active = active
        self._copies = copies
        self._shadows = shadows
        self._places = {each: place for place, each in enumerate(walk(nodes))}
        self._last_stores = {each.data: place for each, place in self._places.items() if each.op == "store"}
        # Memory that conditions declare must last until their reverse, so all of it is declared here.
        self._memory: list[Column] = Node("declare_later", data=[]).data
        self._cleared: dict[Column, Column] = {}  # shadows whose rows are cleared as they come into use
        self._saved: dict[Node, Column] = {}
        self._conditions: dict[Node, list[Node]] = {}
        self._loops: dict[Node, Trips] = {}
        self._nodes = self._run(nodes, in_condition=False)

    def _is_overwritten(self, column: Column, after: Node) -> bool:
        return self._last_stores.get(column, -1) > self._places[after]

    def _run(self, nodes: list[Node], in_condition: bool) -> list[Node]:
        """Returns the nodes as it ran them."""
        copies = self._copies
        nodes = copies.straightened(nodes)
        for each in nodes:
            if each.op in DECLARATIONS:
                self._declare(declared([each]))
            elif each.op == "if" and each.body is not None and (each in self._active or isinstance(each, Rest)):
                with current().inside(Node("if", (copies.of(each.args[0]),))):
                    self._conditions[each] = self._run(each.body.nodes, in_condition=True)
            elif each.op == "for" and each in self._active:
                self._run_loop(each)
            else:
                copies.copy(each, self._cleared)
                if in_condition and self._cannot_be_repeated(each):
                    self._saved[each] = column = Column(each.dtype, 1, each.uniform)
                    self._memory.append(column)
                    store(column, 0, copies.of(each))
        return nodes

    def _cannot_be_repeated(self, recorded: Node) -> bool:
        return recorded.op == "call" or (recorded.op == "load" and self._is_overwritten(recorded.data, recorded))

    def _declare(self, columns: list[Column]) -> None:
        for column in columns:
            self._copies.latest[column] = replace(column)
            self._memory.append(self._copies.of(column))
            if column not in self._active:
                continue
            self._shadows[column] = shadow = Column(column.dtype, column.rows, lane_limit=column.lane_limit)
            self._memory.append(shadow)
            if column.rows == 1:
                store(shadow, 0, 0.0)
            else:
                self._cleared[column] = shadow

    def _run_loop(self, loop: Node) -> None:
        self._loops[loop] = trips = Trips(loop, self._copies, lambda column: self._is_overwritten(column, loop))
        self._memory += trips.memory
        trips.run(self._cleared)

    def reverse(self, cotangents: Cotangents, lanes: Lanes) -> None:
        """From the cotangents of the block's values, to those of the values that it takes from outside."""
        self._reverse(self._nodes, cotangents, lanes)

    def _reverse(self, nodes: list[Node], cotangents: Cotangents, lanes: Lanes) -> None:
        for each in reversed(nodes):
            if each in self._conditions:
                self._reverse_condition(each, cotangents, lanes)
            elif each in self._loops:
                self._reverse_loop(each, cotangents, lanes)
            elif target(each) not in self._active:
                continue
            elif each.op == "store":
                self._reverse_store(each, cotangents)
            elif each.op == "pull_back":
                self._pull_back(each, cotangents)
            elif same(cotangents.of(each), 0):
                continue
            elif each.op == "load":
                _add(self._shadow(each.data), self._copies.of(each.args[0]), cotangents.of(each), lanes)
            elif each.op != "slope" or each.args[1].op != "pull_back":
                cotangents.spread(each, self._number(each), [self._number(arg) for arg in each.args])

    def _number(self, recorded: Node) -> Real:
        """A constant is a Python number, so that it folds."""
        return recorded.data if recorded.op == "const" else self._copies.of(recorded)

    def _shadow(self, column: Column) -> Column:
        if column not in self._shadows:
            raise TraceError("a function that is differentiated cannot change memory from outside it")
        return self._shadows[column]

    def _reverse_store(self, recorded: Node, cotangents: Cotangents) -> None:
        """Idle lanes pass on a cotangent too, which is dropped where it would leave their block."""
        shadow = self._shadow(recorded.data)
        row, _, *mask = map(self._copies.of, recorded.args)
        bar = load(shadow, row)
        store(shadow, row, 0.0, *mask)
        cotangents.add(recorded.args[1], bar, is_sure=True)

    def _pull_back(self, recorded: Node, cotangents: Cotangents) -> None:
        assert recorded.body is not None
        copies = self._copies
        rule = recorded.data
        inner = list(walk(recorded.body.nodes))
        own = set(declared(inner))
        if any(x.op == "load" and x.data not in own and self._is_overwritten(x.data, recorded) for x in inner):
            raise TraceError("a pull-back reads memory that changes after it")
        for given, output in zip(rule.given, rule.outputs, strict=True):
            copies.latest[given] = type(given)("cast", (node(cotangents.of(output), given.dtype),), given.dtype)
        for each in recorded.body.nodes:
            if each.op != "cotangent":
                copies.copy(each, {})
        for carrier, result in zip(recorded.args, rule.results, strict=True):
            cotangents.add(carrier, copies.of(result) if traced(result) else result, is_sure=True)

    def _reverse_condition(self, condition: Node, outer: Cotangents, lanes: Lanes) -> None:
        copies = self._copies
        nodes = self._conditions[condition]
        test = copies.of(condition.args[0])
        lanes = lanes if test.uniform else test
        with self._totals(nodes, outer) as totals, current().inside(Node("if", (test,))):
            for each in nodes:
                if each in self._saved:
                    copies.latest[each] = load(self._saved[each], 0)
                elif each.body is None and each.op not in ("store", "running", *DECLARATIONS):
                    copies.copy(each, {})
            inner = Cotangents(self._active)
            self._reverse(nodes, inner, lanes)
            for source, total in totals.items():
                _add(total, 0, inner.of(source), lanes)

    def _reverse_loop(self, loop: Node, outer: Cotangents, lanes: Lanes) -> None:
        assert loop.body is not None
        with self._totals(loop.body.nodes, outer) as totals, self._loops[loop].backwards() as (nodes, running):
            lanes = lanes if running is None else running
            inner = Cotangents(self._active)
            Sweep(nodes, self._active, self._copies, self._shadows).reverse(inner, lanes)
            for source, total in totals.items():
                _add(total, 0, inner.of(source), lanes)
        outer.sure |= inner.sure

    @contextmanager
    def _totals(self, nodes: list[Node], outer: Cotangents) -> Iterator[dict[Node, Column]]:
        """Around the reverse of a block: memory for the cotangents of the values that it takes from outside."""
        inner = dict.fromkeys(differentiated(nodes))
        used = (source for each in inner if target(each) in self._active for source in sources(each))
        taken = dict.fromkeys(x for x in used if isinstance(x, Node) and x in self._active and x not in inner)
        totals = {source: declare(source.dtype, 1) for source in taken}
        for source, total in totals.items():
            store(total, 0, outer.of(source))
        yield totals
        for source, total in totals.items():
            outer.set(source, load(total, 0))


def _add(column: Column, row: Real, bar: Real, lanes: Lanes) -> None:
    """In the running lanes. The others may hold NaN, so a product would not do."""
    if same(bar, 0):
        return
    if lanes is not None:
        bar = pure("select", column.dtype, lanes, node(bar, column.dtype), node(0.0, column.dtype))
    store(column, row, load(column, row) + bar)
