"""The program being recorded: nodes, in nested blocks."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any


class TraceError(TypeError):
    """Traced code did something that a kernel cannot. The message says what to write instead."""


class DType(IntEnum):
    """The types of traced values. Arithmetic on two of them gives the later one."""

    BOOL = 0
    INT = 1
    FLOAT32 = 2
    FLOAT64 = 3
    WORD = 4  # 64 opaque bits, such as an address or a seed, that only native functions take


BOOL, INT, FLOAT32, FLOAT64, WORD = DType
FLOATS = (FLOAT32, FLOAT64)
DECLARATIONS = ("declare", "declare_later")


@dataclass(eq=False)
class Block:
    """Straight-line code: the whole program, or the body of a condition or a loop."""

    parent: Block | None = None
    trips: float = 1  # the most times that it runs for each run of its parent; inf if only known at run time
    nodes: list[Node] = field(default_factory=list)
    open: bool = True


class Node:
    """One instruction. A `uniform` one has the same result in every lane, and is computed once."""

    __slots__ = ("args", "block", "body", "data", "dtype", "id", "op", "uniform")

    def __init__(
        self, op: str, args: tuple[Node, ...] = (), dtype: DType = BOOL, uniform: bool = False, data: Any = None
    ) -> None:
        trace = current()
        self.op = op
        self.args = args
        self.dtype = dtype
        self.uniform = uniform
        self.data = data
        self.id = len(trace.nodes)
        self.block: Block = trace.root if op == "const" else trace.block
        self.body: Block | None = None
        for arg in args:
            require_open(arg.block)
        trace.nodes.append(self)
        if op != "const":
            self.block.nodes.append(self)


@dataclass(eq=False)
class Column:
    """Memory for `rows` scalars per lane. It lasts for one launch, unless it has an `address`."""

    dtype: DType
    rows: int
    uniform: bool = False
    frozen: bool = False  # nothing is stored after the first load
    constants: list[Any] | None = None  # the contents, if they are known while tracing
    address: tuple[int, int] | None = None  # of persistent state: its argument word, and its row if it has one
    lane_limit: int | None = None  # if no lane fills more rows than this, narrow machines need fewer than `rows`
    owners: bool = False  # it says which lanes own each slot of a `List`, so a lone lane needs no memory for it


def walk(nodes: Iterable[Node]) -> Iterator[Node]:
    """Each, followed by all that its body contains."""
    for node in nodes:
        yield node
        if node.body is not None:
            yield from walk(node.body.nodes)


def declared(nodes: Iterable[Node]) -> list[Column]:
    groups = ([node.data] if node.op == "declare" else node.data for node in nodes if node.op in DECLARATIONS)
    return [column for group in groups for column in group]


class Trace:
    """A recording of what one env does."""

    def __init__(self, real: DType) -> None:
        self.real = real  # the type of a float that nothing else decides
        self.root = self.block = Block()
        self.nodes: list[Node] = []
        self.known: dict[Hashable, Any] = {}  # results so far, for common subexpressions
        self.mask: Node  # the lanes that are running
        self.interface: Any  # the `Interface` of the kernel being traced
        self.unfinished_loops = 0
        self.is_differentiating = False  # whether the code being recorded will be reversed
        self.tape: Any = None  # the `Tape` that is being recorded or played

    @contextmanager
    def recording(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            self.mask = Node("present")
            yield
            if self.unfinished_loops:
                raise TraceError(
                    "`break` and `return` cannot leave a traced loop. "
                    "Write `for index, keep_going in iterate(n)`, and call `keep_going(test)` inside."
                )
        finally:
            self.root.open = False
            _current.reset(token)

    @contextmanager
    def differentiation(self) -> Iterator[None]:
        if self.is_differentiating:
            raise TraceError("a derivative cannot be differentiated")
        self.is_differentiating = True
        try:
            yield
        finally:
            self.is_differentiating = False

    @contextmanager
    def plainly(self) -> Iterator[None]:
        """Record code that is never reversed, and that keeps nothing on a tape."""
        before = self.is_differentiating, self.tape
        self.is_differentiating, self.tape = False, None
        try:
            yield
        finally:
            self.is_differentiating, self.tape = before

    @contextmanager
    def inside(self, node: Node, trips: float = 1) -> Iterator[None]:
        """Record into the body of `node`."""
        block = self.block
        mask = self.mask
        node.body = self.block = Block(block, trips)
        try:
            yield
        finally:
            node.body.open = False
            self.block = block
            self.mask = mask

    @contextmanager
    def before(self, outer: Block, mask: Node) -> Iterator[None]:
        """Record into an outer block, ahead of its loop or condition that is now being recorded."""
        block = self.block
        own_mask = self.mask
        inner = []
        while self.block is not outer and self.block.parent is not None:
            inner.append(self.block)
            self.block.open = False  # so that none of its values is used
            self.block = self.block.parent
        unfinished = [outer.nodes.pop()] if inner else []
        self.mask = mask
        try:
            yield
        finally:
            outer.nodes += unfinished
            for each in inner:
                each.open = True
            self.block = block
            self.mask = own_mask


_current: ContextVar[Trace] = ContextVar("trace")


def current() -> Trace:
    try:
        return _current.get()
    except LookupError:
        raise TraceError(
            "a traced value was used after its kernel was built. Return it from the traced function, "
            "and do not keep it on `self` or in a global."
        ) from None


def differentiating() -> bool:
    """Whether the code being traced will be reversed. What only a derivative needs must be traced only then."""
    trace = _current.get(None)
    return trace is not None and trace.is_differentiating


def require_open(block: Block) -> None:
    if not block.open:
        raise TraceError(
            "a traced value was used outside the `when` block, loop or kernel that made it. "
            "Make a `Variable` before the block, `set` it inside, and `get` it afterwards."
        )
