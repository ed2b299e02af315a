"""Passes over a finished trace: dead code, code motion, fused multiply-adds, and the order of instructions."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator

from warpenvs.compiler.trace.graph import DECLARATIONS, FLOAT32, Block, Column, Node, Trace, walk

_BLOCKS = {"if", "for", "part"}
_EFFECTS = {"store", "read", "write", "call", "leave", "running", "resume", *DECLARATIONS, *_BLOCKS}


def simplify(trace: Trace) -> set[Column]:
    """Rewrite the trace in place, and return the columns that it still needs."""
    live, columns = _liveness(trace)
    _sink(live)
    _fuse(live)
    _schedule(trace.root, _liveness(trace)[0])
    return columns


def work(block: Block) -> float:
    """A rough count of the instructions that one group of lanes runs, for deciding whether threads pay."""
    # Loops whose length is decided at run time, or that lanes leave, mostly run a few times.
    trips = block.trips if block.trips <= 64 and not any(node.op == "leave" for node in block.nodes) else 2
    return trips * sum(1 if node.body is None else work(node.body) for node in block.nodes)


def _written(node: Node) -> Column | None:
    return node.data if node.op == "store" else node.data[0] if node.op == "read" else None


def _liveness(trace: Trace) -> tuple[dict[int, Node], set[Column]]:
    """The nodes that reach an output, the state or a native call, and the columns that they pass through."""
    writers = defaultdict(list)
    exits = defaultdict(list)
    owners = {}
    todo = []
    for node in _reachable(trace.root):
        if node.body is not None:
            owners[node.body] = node
        elif node.op == "leave":
            exits[node.block].append(node)
        elif (column := _written(node)) is not None and column.address is None:
            writers[column].append(node)
        elif node.op in ("store", "write", "call"):
            todo.append(node)

    live: dict[int, Node] = {}
    columns: set[Column] = set()
    while todo:
        node = todo.pop()
        if node.id in live:
            continue
        live[node.id] = node
        todo += node.args
        if node.block in owners:
            todo.append(owners[node.block])
        if node.body is not None:
            todo += exits[node.body]
        column = node.data if node.op == "load" else node.data[0] if node.op == "write" else None
        if column is not None and column not in columns:
            columns.add(column)
            todo += writers[column]
    return live, columns


def _reachable(block: Block) -> Iterator[Node]:
    for node in block.nodes:
        if node.body is not None and node.args[0].op == "const" and not node.args[0].data:
            continue
        yield node
        if node.body is not None:
            yield from _reachable(node.body)


def _sink(live: dict[int, Node]) -> None:
    """Move a value into the innermost condition that holds all its uses, where it is often skipped."""
    conditions = {node.body for node in live.values() if node.op == "if"}
    users: dict[int, list[Block]] = {}  # for each value, the path from the root to the block around all its uses
    sunk: defaultdict[Block, list[Node]] = defaultdict(list)
    for node in sorted(live.values(), key=lambda node: -node.id):
        path = _path(node.block)
        if node.op not in _EFFECTS and node.op != "const" and (node.op != "load" or node.data.frozen):
            path += itertools.takewhile(conditions.__contains__, users[node.id][len(path) :])
            if path[-1] is not node.block:
                node.block = path[-1]
                sunk[node.block].append(node)
        for arg in node.args:
            shared = zip(users.get(arg.id, path), path, strict=False)
            users[arg.id] = [block for block, other in shared if block is other]
    for block, nodes in sunk.items():
        block.nodes[:0] = reversed(nodes)


def _path(block: Block | None) -> list[Block]:
    return [] if block is None else [*_path(block.parent), block]


def _fuse(live: dict[int, Node]) -> None:
    """Fuse a product that is used once into its sum. Deciding this here makes every target round alike."""
    uses = Counter(arg.id for node in live.values() for arg in node.args)
    for node in live.values():
        if node.op not in ("add", "sub") or node.dtype < FLOAT32:
            continue
        for side in (1, 0):
            product = node.args[side]
            if product.op == "mul" and uses[product.id] == 1 and product.block is node.block:
                node.op = "fma" if node.op == "add" else "fnma" if side else "fms"
                node.args = (*product.args, node.args[1 - side])
                break


def _schedule(block: Block, live: dict[int, Node]) -> None:
    """Drop dead nodes, and put each value just before its first use, so that fewer are alive at once."""
    waiting: dict[int, Node] = {}
    loads: defaultdict[Column, list[Node]] = defaultdict(list)
    ordered: list[Node] = []

    def place(wanted: Node) -> None:
        stack = [wanted]
        while stack:
            node = stack[-1]
            operands = [arg for arg in node.args if arg.id in waiting] if node.id in waiting else []
            if operands:
                stack += sorted(operands, key=lambda arg: -arg.id)
            elif waiting.pop(stack.pop().id, None) is not None:
                ordered.append(node)

    for node in block.nodes:
        if node.block is not block or (node.id not in live and node.op not in DECLARATIONS):
            continue
        if node.op not in _EFFECTS:
            waiting[node.id] = node
            if node.op == "load":
                loads[node.data].append(node)
            continue
        if node.body is not None:
            _schedule(node.body, live)
        for inner in walk([node]):
            # A load may not move past a store to its column.
            overwritten = _written(inner)
            for needed in (*inner.args, *(loads.pop(overwritten, ()) if overwritten else ())):
                place(needed)
        ordered.append(node)
    block.nodes = ordered
