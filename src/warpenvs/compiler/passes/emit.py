"""From a simplified trace to C++, one statement per node, in the terms of prelude.h."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import numpy as np

from warpenvs.compiler.passes.parts import CLOSING, OPENING, Name, Outliner, announcing
from warpenvs.compiler.passes.simplify import simplify
from warpenvs.compiler.trace.control import MAX_LANES
from warpenvs.compiler.trace.graph import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT,
    WORD,
    Block,
    Column,
    DType,
    Node,
    Trace,
    declared,
    walk,
)
from warpenvs.compiler.trace.interface import ARRAY_WORDS

TYPES = {BOOL: "b8", INT: "i32", FLOAT32: "f32", FLOAT64: "f64", WORD: "u64"}

# {f} is the suffix of C's float32 functions.
EXPRESSIONS = {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "div": "{0} / {1}",
    "neg": "-{0}",
    "fma": "FMA(fma{f}, {0}, {1}, {2})",
    "fms": "FMA(fma{f}, {0}, {1}, -{2})",
    "fnma": "FMA(fma{f}, -{0}, {1}, {2})",
    "abs": "MATH(abs, fabs{f})({0})",
    "sqrt": "MATH(sqrt, sqrt{f})({0})",
    "floor": "MATH(floor, floor{f})({0})",
    "rint": "MATH(rint, rint{f})({0})",
    "lt": "{0} < {1}",
    "le": "{0} <= {1}",
    "eq": "{0} == {1}",
    "and": "{0} & {1}",
    "or": "{0} | {1}",
    "xor": "{0} ^ {1}",
    "not": "!{0}",
    "scramble": "scramble({0}, {1})",
    "exponent": "exponent_of({0})",
    "mantissa": "mantissa_of({0})",
    "present": "env + LANE_INDEX < num_envs",
    "env": "env + LANE_INDEX",
    "running": "{0}",
    "resume": "{0}",
    "only_threads_skip": "ONLY_THREADS_SKIP({0})",
}

AS_THREADS = -1  # as `lanes`: CUDA's form of a kernel on a CPU too, which is how tests run that form

# A CPU thread's stack may be as small as a few megabytes. Past the first size, columns past the second go to the heap.
_MOST_STACK_BYTES, _LARGE_COLUMN_BYTES = 2 << 20, 2 << 10
_ALLOCATE_LARGE = """struct Heap { void* block = malloc(sizeof(Large) + 128); ~Heap() { free(block); } } heap;
Large& large = *(Large*)(((u64)heap.block + 127) & ~127ULL);"""
# CUDA reserves a stack for every thread that the device could hold, however few envs there are. So past this many
# bytes, the longest columns go to a workspace that is sized by the launch.
_MOST_CUDA_STACK_BYTES = 1536


@dataclass(frozen=True)
class Emitted:
    source: str  # the body of the whole kernel
    workspace: int  # the bytes that each CUDA thread needs
    caller: str  # the body for SIMD lanes, which calls the long parts
    parts: list[str]  # for each of those, the body of a kernel that gives its address


def prelude(lanes: int | None) -> str:
    return f"#define REQUESTED_LANES {lanes or 0}\n" + files(__package__).joinpath("prelude.h").read_text(
        encoding="utf-8"
    )


def emit(trace: Trace, lanes: int | None) -> Emitted:
    """`lanes` is the CPU's SIMD width; None leaves it to the machine that compiles."""
    emitter = _Emitter(simplify(trace), trace.root)
    natives = {node.data.name: node.data.source for node in walk(trace.root.nodes) if node.op == "call"}
    lines = list(emitter.block(trace.root))
    large = ["#if !defined(AS_THREADS)", "struct Large {", *emitter.large, "};", _ALLOCATE_LARGE, "#endif"]

    def preamble(body: list[str]) -> list[str]:
        text = "\n".join(body)
        sources = dict.fromkeys(source for name, source in natives.items() if f"{name}(" in text)
        return [prelude(lanes), *sources]

    def kernel(body: list[str]) -> str:
        start = [f"#define WORKSPACE_BYTES {emitter.workspace}", *preamble(body), *(large if emitter.large else ())]
        return "\n".join([*start, "EACH_GROUP {", *body, "}", ""])

    source = kernel(lines)
    outliner = Outliner(emitter.names)
    calling = lines if lanes == AS_THREADS else outliner.calling(lines)
    parts = [announcing(preamble(body), body) for body in outliner.parts]
    return Emitted(source, emitter.workspace, kernel(calling) if parts else source, parts)


def literal(value: Any, dtype: DType) -> str:
    if dtype == BOOL:
        return "true" if value else "false"
    if dtype in (INT, WORD):
        return f"(({TYPES[dtype]}){int(value)}LL)"
    with np.errstate(over="ignore"):
        number = np.float32(value) if dtype == FLOAT32 else np.float64(value)
    if math.isfinite(number):
        return f"({float(number)!r}{'f' if dtype == FLOAT32 else ''})"
    return f"(({TYPES[dtype]})BITS(f32, {np.float32(number).view(np.uint32):#x}u))"


def _type(dtype: DType, uniform: bool) -> str:
    return TYPES[dtype] if uniform else f"v{TYPES[dtype]}"


def _bytes(column: Column, lanes: int) -> int:
    if column.constants is not None or column.address is not None:
        return 0
    rows = column.rows if column.lane_limit is None else min(column.rows, lanes * column.lane_limit)
    return rows * (8 if column.dtype in (FLOAT64, WORD) else 4) * (1 if column.uniform else lanes)


def _moved_to_workspace(columns: set[Column], root: Block) -> set[Column]:
    """A column of one row is a variable, which the C++ compiler keeps in a register if it can."""
    arrays = [x for x in declared(walk(root.nodes)) if x in columns and x.rows > 1 and not x.owners]
    arrays.sort(key=lambda column: _bytes(column, 1))
    totals = itertools.accumulate(_bytes(column, 1) for column in arrays)
    return {column for column, total in zip(arrays, totals, strict=True) if total > _MOST_CUDA_STACK_BYTES}


def _offsets(block: Block, moved: set[Column], start: int = 0) -> Iterator[tuple[Column, int]]:
    """In the workspace. As on a stack, two blocks share their bytes unless one is inside the other."""
    for column in (x for x in declared(block.nodes) if x in moved):
        yield column, start
        start += _bytes(column, 1)
    for node in block.nodes:
        if node.body is not None:
            yield from _offsets(node.body, moved, start)


class _Emitter:
    def __init__(self, columns: set[Column], root: Block) -> None:
        self._needed = columns
        fits_stack = sum(_bytes(column, MAX_LANES) for column in columns) <= _MOST_STACK_BYTES
        large = (x for x in columns if _bytes(x, MAX_LANES) >= _LARGE_COLUMN_BYTES)
        self._on_heap = set() if fits_stack else set(large)
        self.large: list[str] = []  # the declarations that are not on a CPU's stack
        moved = _moved_to_workspace(columns, root) | {column for column in self._on_heap if not column.owners}
        self._offsets = dict(_offsets(root, moved))
        self.workspace = max((start + _bytes(x, 1) for x, start in self._offsets.items()), default=0)  # a CUDA thread's
        self._names: dict[Column, str] = {}
        self.names: dict[str, Name] = {}  # of all values and columns
        self._statements: dict[str, Callable[[Node], Iterator[str]]] = {
            "declare": lambda node: self._declare([node.data]),
            "declare_later": lambda node: self._declare(node.data),
            "load": self._load,
            "lookup": self._lookup,
            "store": self._store,
            "read": self._read,
            "write": self._write,
            "if": self._if,
            "for": self._for,
            "part": self._part,
            "leave": self._leave,
            "call": self._call,
            "libm": self._call,
            "floordiv": self._call,
        }

    def block(self, block: Block) -> Iterator[str]:
        for node in block.nodes:
            if node.op in self._statements:
                yield from self._statements[node.op](node)
            else:
                yield self._define(node, self._expression(node))

    def _define(self, node: Node, expression: str) -> str:
        kind = _type(node.dtype, node.uniform)
        return self._named(node, kind, f"{kind} v{node.id} = {expression};")

    def _define_by_lane(self, node: Node, expression: str) -> str:
        kind = _type(node.dtype, False)
        return self._named(node, kind, f"{kind} v{node.id}; EVERY_LANE LANE(v{node.id}) = {expression};")

    def _named(self, node: Node, kind: str, declaration: str) -> str:
        self.names[f"v{node.id}"] = Name(kind, declaration)
        return declaration

    def _operand(self, node: Node, uniform: bool, dtype: DType | None = None) -> str:
        """A node's result as the given type, in every lane unless `uniform`."""
        dtype = node.dtype if dtype is None else dtype
        text = literal(node.data, dtype) if node.op == "const" else f"v{node.id}"
        if node.op != "const" and dtype != node.dtype:
            text = f"({text} & 1)" if node.dtype == BOOL else text
            text = f"(({TYPES[dtype]}){text})" if node.uniform else f"CONVERT({text}, v{TYPES[dtype]})"
        return f"SPLAT_{TYPES[dtype]}({text})" if node.uniform and not uniform else text

    def _in_lane(self, node: Node) -> str:
        return self._operand(node, True) if node.uniform else f"LANE(v{node.id})"

    def _condition(self, mask: Node, dtype: DType, uniform: bool = False) -> str:
        text = self._operand(mask, uniform)
        return f"WIDE({text})" if dtype == FLOAT64 and not uniform else text

    def _expression(self, node: Node) -> str:
        args = [self._operand(arg, node.uniform) for arg in node.args]
        if node.op == "select":
            return f"{self._condition(node.args[0], node.dtype, node.uniform)} ? {args[1]} : {args[2]}"
        if node.op == "cast":
            return self._operand(node.args[0], node.uniform, node.dtype)
        if node.op == "index":
            return f"v{node.data.id}"
        if node.op == "first":
            return f"FIRST({args[0]}, {args[1]})"
        if node.op == "any":
            return f"ANY({args[0]})"
        if node.op == "parameter":
            word = f"words[{node.data}]"
            return f"({TYPES[node.dtype]})" + (f"BITS(f64, {word})" if node.dtype in (FLOAT32, FLOAT64) else word)
        text = EXPRESSIONS[node.op].format(*args, f="f" if node.dtype == FLOAT32 else "")
        compares_wide = node.dtype == BOOL and not node.uniform and node.args and node.args[0].dtype == FLOAT64
        return f"COMPARED({text})" if compares_wide else text

    def _declare(self, columns: list[Column]) -> Iterator[str]:
        for column in columns:
            if column in self._needed:
                name = self._names[column] = f"m{len(self._names)}"
                kind = _type(column.dtype, column.uniform)
                line = self._declaration(column, kind, name)
                is_constant = column.constants is not None
                self.names[name] = Name(kind, line, max(column.rows, 1), is_constant, column in self._on_heap)
                yield line

    def _declaration(self, column: Column, kind: str, name: str) -> str:
        rows = str(max(column.rows, 1))
        if column.lane_limit is not None and column.lane_limit < column.rows:
            # Two to spare, or a record's columns would lie a power of two apart, and compete for one cache set.
            rows = f"{column.lane_limit} * LANES < {rows} ? {column.lane_limit} * LANES + 2 : {rows}"
        declaration = f"{kind} {name}[{rows}]"
        if column.constants is not None:
            values = ", ".join(literal(x, column.dtype) for x in column.constants)
            # CUDA has no constant expression for infinity or NaN, and a static array takes no other kind.
            storage = "const" if "BITS" in values else "static const"
            return f"{storage} {declaration} = {{{values}}};"
        if column in self._on_heap:
            self.large.append(f"{declaration};")
            declaration = f"{kind}* const {name} = large.{name}"
        if column.owners:
            return f"OWNERS({name}, {declaration})"
        if column in self._offsets:
            return f"MOVED({TYPES[column.dtype]}, {name}, {self._offsets[column]}, {declaration})"
        return f"{declaration};"

    def _cell(self, column: Column, row: Node) -> str:
        if column.address is not None:
            word, first = column.address
            return f"STATE({TYPES[column.dtype]}, {word}, {first if column.rows == 1 else self._in_lane(row)})"
        return f"{self._names[column]}[{self._in_lane(row)}]"

    def _load(self, node: Node) -> Iterator[str]:
        column = node.data
        row = node.args[0]
        cell = self._cell(column, row)
        if row.uniform:
            yield self._define(node, cell)
            return
        item = f"LANE({cell})" if not column.uniform else f"TRUTH({cell})" if column.dtype == BOOL else cell
        yield self._define_by_lane(node, item)

    def _lookup(self, node: Node) -> Iterator[str]:
        word, width, item = node.data
        cell = f"((const {TYPES[node.dtype]}*)words[{word}])[(i64){self._in_lane(node.args[0])} * {width} + {item}]"
        yield self._define(node, cell) if node.uniform else self._define_by_lane(node, cell)

    def _store(self, node: Node) -> Iterator[str]:
        column = node.data
        row, value, *mask = node.args
        cell = self._cell(column, row)
        text = self._operand(value, column.uniform, column.dtype)
        if not row.uniform:
            lanes = f"EACH_LANE(v{mask[0].id})" if mask else "EVERY_LANE"
            yield f"{lanes} LANE({cell}) = LANE({text});"
        elif mask:
            yield f"STORE_MASKED({cell}, {self._condition(mask[0], column.dtype)}, {text})"
        else:
            yield f"{cell} = {text};"

    def _read(self, node: Node) -> Iterator[str]:
        column, word, default = node.data
        kind = TYPES[column.dtype]
        absent = literal(default, column.dtype)
        call = f"READ({kind}, {self._names[column]}, {column.rows}, {{}}, v{node.args[0].id}, SPLAT_{kind}({absent}))"
        yield self._on_array(call, node, column, word)

    def _write(self, node: Node) -> Iterator[str]:
        column, word = node.data
        call = f"WRITE_{TYPES[column.dtype]}({self._names[column]}, {column.rows}, {{}}, v{node.args[0].id})"
        yield self._on_array(call, node, column, word)

    def _on_array(self, call: str, node: Node, column: Column, word: int) -> str:
        """The call lacks its word. For a later part of the rows, it gets words of its own, with the address moved."""
        if len(node.args) == 1:
            return call.format(word)
        address, *others = (f"words[{word + k}]" for k in range(ARRAY_WORDS))
        moved = f"{address} ? {address} + (i64){self._operand(node.args[1], True)} * {column.rows} * {others[1]} : 0"
        return f"{{ const u64 own[] = {{{moved}, {', '.join(others)}}}; const u64* words = own; {call.format(0)} }}"

    def _body(self, opening: str, node: Node, closing: str = "}") -> Iterator[str]:
        assert node.body is not None
        yield opening
        yield from self.block(node.body)
        yield closing

    def _if(self, node: Node) -> Iterator[str]:
        test = node.args[0]
        yield from self._body(f"if ({self._operand(test, True) if test.uniform else f'ANY(v{test.id})'}) {{", node)

    def _for(self, node: Node) -> Iterator[str]:
        index = f"v{node.id}"
        yield "#pragma unroll 1"
        opening = f"for (i32 {index} = 0; {index} < {self._operand(node.args[0], True)}; ++{index}) {{"
        yield from self._body(self._named(node, "i32", opening), node)

    def _part(self, node: Node) -> Iterator[str]:
        yield from self._body(OPENING, node, CLOSING)

    def _leave(self, node: Node) -> Iterator[str]:
        running, mask = node.args
        yield f"v{running.id} = v{mask.id}; if (!ANY(v{mask.id})) break;"

    def _call(self, node: Node) -> Iterator[str]:
        """A scalar function, lane by lane; or a `Native` that takes them whole."""
        if node.op == "call" and node.data.whole:
            yield f"{node.data.name}({', '.join(self._operand(arg, arg.uniform) for arg in node.args[1:])});"
            return
        if node.op == "call":
            name = node.data.name
            lanes = f"EACH_LANE(v{node.args[0].id})"
            args = node.args[1:]
        else:
            suffix = "f" if node.dtype == FLOAT32 else ""
            name = "floor_divide" if node.op == "floordiv" else f"::{node.data}{suffix}"
            lanes = "EVERY_LANE"
            args = node.args
        call = f"{name}({', '.join(map(self._in_lane, args))})"
        if node.op == "call" and node.data.result is None:
            yield f"{lanes} {call};"
        elif node.uniform:
            yield self._define(node, call)
        else:
            yield self._define(node, f"SPLAT_{TYPES[node.dtype]}(0)")
            yield f"{lanes} LANE(v{node.id}) = {f'TRUTH({call})' if node.dtype == BOOL else call};"
