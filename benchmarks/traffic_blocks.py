"""Counting how often threads that run in lockstep enter each block of a kernel, by running its CUDA form on a CPU."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

_MOST_VISITS = 2**26  # between two tallies; pages that are never written cost nothing
_MOST_DEPTH = 64


@dataclass(frozen=True)
class Block:
    """Lines of a kernel's source that run together, since no branch lies between them."""

    first: int
    lines: list[str]


def split_blocks(source: str) -> list[Block]:
    """The blocks of the loop over envs. The source has a statement to a line, and braces at the ends of lines."""
    lines = source.rstrip().split("\n")
    start = lines.index("EACH_GROUP {") + 1
    blocks = [Block(start, [])]
    for number, line in enumerate(lines[start:-1], start):
        blocks[-1].lines.append(line)
        if line.startswith("}") or line.endswith(("{", "break;", "continue;")):
            blocks.append(Block(number + 1, []))
    return blocks


def blocks_by_line(source: str) -> dict[int, int]:
    """For each line of the loop over envs, counted from 0 in the source, the block that it runs as often as."""
    return {
        number: index + (line.startswith(("for ", "while ")) and line.endswith("{"))  # a loop's test, as its body
        for index, block in enumerate(split_blocks(source))
        for number, line in enumerate(block.lines, block.first)
    }


class Visits:
    """A log of every entry of an env into a block, with a hash of the trip that each loop around it is on."""

    def __init__(self) -> None:
        self._log = np.zeros((_MOST_VISITS, 3), np.uint64)  # env, block, trips
        self._count = np.zeros(1, np.int64)

    def logging(self, source: str) -> str:
        """The source, changed to write to this log, which must outlive the kernel. It must run on one thread."""
        blocks = split_blocks(source)
        *before, opening = source.split("\n")[: blocks[0].first]
        lines = [*before, self._declarations(), opening]
        depth = 0
        for index, block in enumerate(blocks):
            lines.append(f"visit(env, {index}, path[{depth}]);")
            for line in block.lines:
                lines.append(line)
                depth += line.endswith("{") - line.startswith("}")
                if line.endswith("{"):
                    lines.append(f"path[{depth}] = path[{depth - 1}] * 0x9e3779b97f4a7c15ull + ++trips[{depth}];")
                elif line.startswith("}"):
                    lines.append(f"trips[{depth + 1}] = 0;")
        return "\n".join([*lines, "}", ""])

    def _declarations(self) -> str:
        return f"""u64 path[{_MOST_DEPTH}] = {{}}, trips[{_MOST_DEPTH}] = {{}};
auto visit = [](u64 env, u64 block, u64 path) {{
    const i64 at = (*(i64*){self._count.ctypes.data}ull)++;
    if (at >= {_MOST_VISITS}) return;
    u64* const row = (u64*){self._log.ctypes.data}ull + 3 * at;
    row[0] = env, row[1] = block, row[2] = path;
}};"""

    def clear(self) -> None:
        self._count[0] = 0

    def tally(self, together: int, blocks: int) -> NDArray[np.int64]:
        """The entries into each block, summed over groups of `together` consecutive envs.

        A group enters a block once for all its envs that do so on the same trips, and meets again at the block's end.
        """
        if self._count[0] > _MOST_VISITS:
            raise OverflowError(f"more than {_MOST_VISITS:,} blocks were entered in one step; count fewer envs")
        env, block, path = self._log[: self._count[0]].T
        # One word sorts many times faster than three. The block is kept whole, in the remainder.
        entry = (path * np.uint64(0xD6E8FEB86659FD93) >> np.uint64(32) << np.uint64(12)) + env // np.uint64(together)
        ordered = np.sort(entry * np.uint64(blocks) + block)
        distinct = ordered[np.append(True, ordered[1:] != ordered[:-1])]  # `np.unique` hashes, which is far slower
        return np.bincount((distinct % np.uint64(blocks)).astype(np.int64), minlength=blocks)
