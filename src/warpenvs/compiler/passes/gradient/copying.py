"""Tracing recorded code again, into the block that is open."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from warpenvs.compiler.trace.control import repeat
from warpenvs.compiler.trace.graph import BOOL, DECLARATIONS, INT, Block, Column, Node, current, declared
from warpenvs.compiler.trace.scalar import Int, Value, node
from warpenvs.compiler.trace.storage import load, store


def move(source: Column, source_row: Int, target: Column, target_row: Int, rows: int) -> None:
    for row in repeat(rows) if rows > 1 else range(rows):
        store(target, target_row + row, load(source, source_row + row))


class Rest(Node):
    """What follows a `leave` in a trip of a loop, as a condition. It belongs to no trace."""

    def __init__(self, mask: Node, nodes: list[Node]) -> None:
        self.op = "if"
        self.args = (mask,)
        self.dtype = BOOL
        self.data = None
        self.body = Block(nodes=nodes)


class Copies:
    """The latest copy of each recorded value and column. A loop stands for its index, and None for unread memory."""

    def __init__(self) -> None:
        self.latest: dict[Node | Column, Any] = {}

    def of(self, recorded: Node | Column) -> Any:
        return self.latest.get(recorded, recorded)

    def straightened(self, nodes: list[Node]) -> list[Node]:
        """One run of a block: with no way out but its end, and with the blocks that always run once spliced in."""
        result: list[Node] = []
        for place, each in enumerate(nodes):
            if each.op == "leave":
                return [*result, Rest(each.args[1], nodes[place + 1 :])]
            if each.body is not None and _runs_once(each):
                self.latest[each] = node(0, INT)
                result += self.straightened(each.body.nodes)
            elif each.body is None or not _never_runs(each):
                result.append(each)
        return result

    def copy(self, recorded: Node, cleared: Mapping[Column, Column]) -> None:
        """With all that it contains. A store to a column among the `cleared` also clears that row of the other."""
        if recorded.op in DECLARATIONS:
            columns = {column: replace(column) for column in declared([recorded])}
            self.latest.update(columns.items())
            Node("declare_later", data=[*columns.values()])
        elif recorded.op == "index":
            self.latest[recorded] = self.latest[recorded.data]
        elif recorded.op == "slope":
            value = self.of(recorded.args[0])
            self.latest[recorded] = value if value.uniform == recorded.uniform else Value("cast", (value,), value.dtype)
        elif recorded.op == "store":
            self._store(recorded, cleared)
        elif recorded.body is None:
            data = self.of(recorded.data) if recorded.op == "load" else recorded.data
            operands = tuple(map(self.of, recorded.args))
            self.latest[recorded] = type(recorded)(recorded.op, operands, recorded.dtype, recorded.uniform, data)
        elif recorded.op != "pull_back" and not _never_runs(recorded):
            with current().inside(control := Node(recorded.op, (self.of(recorded.args[0]),)), recorded.body.trips):
                if recorded.op == "for":
                    self.latest[recorded] = Value("index", (), INT, True, control)
                for each in recorded.body.nodes:
                    self.copy(each, cleared)

    def _store(self, recorded: Node, cleared: Mapping[Column, Column]) -> None:
        operands = tuple(map(self.of, recorded.args))
        if (column := self.of(recorded.data)) is not None:
            Node("store", operands, data=column)
        if recorded.data in cleared:
            store(cleared[recorded.data], operands[0], 0.0)


def _runs_once(control: Node) -> bool:
    if control.op == "pull_back" or control.args[0].op != "const" or control.args[0].data != 1:
        return False
    return control.body is not None and not any(each.op == "resume" for each in control.body.nodes)


def _never_runs(control: Node) -> bool:
    return control.op != "pull_back" and control.args[0].op == "const" and not control.args[0].data
