"""Which parts of a recording lie on a path from an input to an output, and the cotangents of those."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from warpenvs.compiler.passes.gradient.rules import CONSTANT, rule_of
from warpenvs.compiler.trace.graph import FLOATS, Block, Column, Node, TraceError
from warpenvs.compiler.trace.scalar import Real, cast, same

Part = Node | Column  # memory is active or not as a whole


def differentiated(nodes: Iterable[Node]) -> Iterator[Node]:
    """As `walk`, but not into the bodies of pull-backs."""
    for node in nodes:
        yield node
        if node.body is not None and node.op != "pull_back":
            yield from differentiated(node.body.nodes)


def target(node: Node) -> Part:
    return node.data if node.op == "store" else node


def sources(node: Node) -> Sequence[Part]:
    """What the derivative of a node's `target` comes from."""
    if node.op == "store":
        return node.args[1:2]
    if node.op == "pull_back":
        return node.args
    if node.dtype not in FLOATS or node.op in CONSTANT:
        return ()
    if node.op == "load":
        return (node.data,)
    if node.op == "slope":
        return node.args[1:]
    return [arg for arg in node.args if arg.dtype in FLOATS]


def active_parts(block: Block, inputs: Sequence[Node], outputs: Sequence[Node]) -> set[Part]:
    """With the conditions and loops around them."""
    earlier = defaultdict[Part, list[Part]](list)
    later = defaultdict[Part, list[Part]](list)
    for node in differentiated(block.nodes):
        if node.op in ("read", "write") or (node.op == "call" and not node.data.is_pure):
            raise TraceError(f"code that is differentiated may run again, so it cannot have a {node.op} with effects")
        for source in sources(node):
            earlier[target(node)].append(source)
            later[source].append(target(node))
    active = _reached(inputs, later) & _reached(outputs, earlier) | {*inputs}
    _add_controls(block, active)
    return active


def _reached(starts: Iterable[Part], edges: Mapping[Part, list[Part]]) -> set[Part]:
    seen = set[Part]()
    todo = list(starts)
    while todo:
        if (part := todo.pop()) not in seen:
            seen.add(part)
            todo += edges.get(part, ())
    return seen


def _add_controls(block: Block, active: set[Part]) -> bool:
    """Returns whether anything in the block is active."""
    found = False
    for node in block.nodes:
        if node.body is not None and node.op != "pull_back" and _add_controls(node.body, active):
            active.add(node)
        found = found or target(node) in active
    return found


class Cotangents:
    """Those of the values of one block, and of the values that it takes from outside.

    A value is *sure* if it reaches an output or memory by a way that no choice cuts. One that is not may be NaN in a
    branch that nothing takes, so there a cotangent of zero must stay zero.
    """

    def __init__(self, active: set[Part]) -> None:
        self._active = active
        self._values: dict[Node, Real] = {}
        self.sure = set[Node]()

    def of(self, node: Node) -> Real:
        return self._values.get(node, 0.0)

    def set(self, node: Node, bar: Real) -> None:
        self._values[node] = bar

    def add(self, node: Any, bar: Real, is_sure: bool) -> None:
        if isinstance(node, Node) and node in self._active and not same(bar, 0):
            self._values[node] = self.of(node) + cast(bar, node.dtype)
            if is_sure:
                self.sure.add(node)

    def spread(self, node: Node, result: Real, operands: Sequence[Real]) -> None:
        """From an operation's cotangent to those of its operands, given the numbers that it took and gave."""
        bar = self.of(node)
        is_sure = node in self.sure
        rule = rule_of(node)
        for place, operand in enumerate(node.args):
            if operand in self._active and rule.partials[place] is not None:
                self.add(operand, rule.share(place, bar, result, operands, is_sure), is_sure and node.op != "select")
