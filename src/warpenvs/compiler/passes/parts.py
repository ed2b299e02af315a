"""Cutting the long parts out of a kernel, so that a CPU compiles and caches each on its own.

A part becomes a function whose text depends on nothing around it. The kernel calls it through a table of addresses, and
hands it the values and the memory that it uses in a `Frame`.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from warpenvs.compiler.trace.interface import PARTS_WORD, WORDS

OPENING, CLOSING = "/* part */ {", "} /* part */"
_LEAST_KERNEL_LINES = 6000  # a shorter kernel is soon compiled, and would feel the cost of the calls
_LEAST_LINES = 100  # a shorter part compiles in the time that a module of its own would add
_FOR_THREADS = re.compile(r"^(?:MOVED|OWNERS)\(.*, (.*)\)$", re.MULTILINE)  # its offsets depend on the whole kernel
_NAME = re.compile(r"\b[vm]\d+\b")


@dataclass(frozen=True)
class Name:
    """What a value or a column is, to code that is apart from its declaration."""

    type: str  # of the value, or of a row
    declaration: str  # its line
    rows: int | None = None  # None for a value
    is_constant: bool = False
    is_on_heap: bool = False


class Outliner:
    """`parts` gets the body of each function, in the order of the table."""

    def __init__(self, names: Mapping[str, Name]) -> None:
        self._names = names
        self.parts: list[list[str]] = []

    def calling(self, lines: Sequence[str]) -> list[str]:
        """The lines, with a call in place of each long part."""
        if len(lines) < _LEAST_KERNEL_LINES:
            return list(lines)
        levels: list[list[str]] = [[]]
        for line in lines:
            if line == OPENING:
                levels.append([])
            elif line == CLOSING:
                inner = levels.pop()
                levels[-1] += ["{", *(self._call(inner) if len(inner) >= _LEAST_LINES else inner), "}"]
            else:
                levels[-1].append(line)
        return levels[0]

    def _call(self, lines: list[str]) -> Iterator[str]:
        used = {name: self._names[name] for name in _NAME.findall("\n".join(lines))}
        # The heap is the kernel's, since allocating it is too slow to do for each call.
        on_heap = dict.fromkeys(each.declaration for each in used.values() if each.is_on_heap)
        own = set(lines)
        outer = {name: each for name, each in used.items() if each.is_on_heap or each.declaration not in own}
        constants = [each.declaration for each in outer.values() if each.is_constant]
        given = {name: each for name, each in outer.items() if not each.is_constant}
        # A variable is copied in and out, so that both sides can keep it in a register.
        variables = [name for name, each in given.items() if each.rows == 1]

        members = "".join(f"{each.type}{'*' * _is_array(each)} {name}; " for name, each in given.items())
        frame = f"struct Frame {{ wp::vec_t<{WORDS}, wp::uint64> words; {members}}};"
        body = [
            frame,
            "Frame& frame = *(Frame*)given;",
            *(_taken(name, each) for name, each in given.items()),
            *constants,
            *(line for line in lines if line not in on_heap),
            *(f"frame.{name} = {name}[0];" for name in variables),
        ]
        self.parts.append(_renumbered(_FOR_THREADS.sub(r"\1;", "\n".join(body))))

        yield from (line for line in on_heap if line in own)
        yield frame
        yield f"Frame frame = {{words, {', '.join(name + '[0]' * (x.rows == 1) for name, x in given.items())}}};"
        yield f"((void (**)(void*, i32))words[{PARTS_WORD}])[{len(self.parts) - 1}](&frame, env);"
        yield from (f"{name}[0] = frame.{name};" for name in variables)


def announcing(preamble: Sequence[str], body: Sequence[str]) -> str:
    """The source of a kernel that only writes the address of a part's function to where its first word points."""
    opening = [
        "void (*part)(void*, int) = [](void* given, int env) {",
        f"const auto words = *(const wp::vec_t<{WORDS}, wp::uint64>*)given;",
    ]
    return "\n".join([*opening, *preamble, *body, "};", "*(void**)words[0] = (void*)part;", ""])


def _is_array(name: Name) -> bool:
    return name.rows not in (None, 1)


def _taken(name: str, kind: Name) -> str:
    if kind.rows == 1:
        return f"{kind.type} {name}[1] = {{frame.{name}}};"
    return f"{kind.type}{'*' * _is_array(kind)} const {name} = frame.{name};"


def _renumbered(text: str) -> list[str]:
    """In the order of their first use, since the tracer's numbers count all that came before."""
    numbers: dict[str, int] = {}
    return _NAME.sub(lambda x: f"{x[0][0]}{numbers.setdefault(x[0], len(numbers))}", text).split("\n")
