"""Each task's floating-point operations per step, and its share of one core's peak: python benchmarks/arithmetic.py

Operations are counted by a copy of the kernel that adds up, as it runs, those of each block that it enters.
"""

import statistics
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import numpy as np

from warpenvs.cache import Cache
from warpenvs.compiler import FLOAT32, Batch, Call, Interface, Kernel, Variable, repeat
from warpenvs.compiler.passes import emit
from warpenvs.compiler.runtime import kernel
from warpenvs.compiler.runtime.buffers import HostBuffers
from warpenvs.compiler.runtime.device import resolve_device
from warpenvs.compiler.trace.graph import Block
from warpenvs.envs.registry import TASKS
from warpenvs.run.bench.baselines import Setting, ours
from warpenvs.run.bench.throughput import WARM_UP_STEPS
from warpenvs.task.built import BuiltTask

ENVS, STEPS = 1024, 30
COSTS = dict.fromkeys(("add", "sub", "mul", "div", "sqrt"), 1) | dict.fromkeys(("fma", "fms", "fnma"), 2)


def warmed_up(task: str) -> Callable[[], Any]:
    step = ours(Setting(task, ENVS, 1, "cpu")).step
    for _ in range(WARM_UP_STEPS):
        step()
    return step


def operations(task: str, lanes: int | None) -> float:
    """Per env step. With one lane, those that an env needs; with more, also those of lanes that are masked off."""
    total = np.zeros(1, np.int64)

    class Counting(emit._Emitter):
        def block(self, block: Block) -> Iterator[str]:
            count = 0
            for node in block.nodes:
                count += COSTS.get(node.op, 0) * (node.dtype >= FLOAT32 and not node.uniform)
                if node.op == "leave" or node is block.nodes[-1]:
                    yield f"*(volatile i64*){total.ctypes.data}ull += {count} * LANES;"
                    count = 0
                yield from super().block(Block(nodes=[node]))

    with (
        mock.patch.object(emit, "_Emitter", Counting),
        mock.patch.object(BuiltTask, "lanes", lanes),
        mock.patch.object(kernel, "_recent", Cache(1, lambda _: 1)),
    ):
        step = warmed_up(task)
    total[0] = 0
    for _ in range(STEPS):
        step()
    return total[0] / (ENVS * STEPS)


def multiply_adds() -> tuple[Callable[[], Any], float]:
    """A launch of nothing but independent float32 multiply-adds, and their operations."""
    chains, rounds = 12, 4000

    def program(interface: Interface) -> None:
        values = Variable(interface.read("x", FLOAT32, chains))
        for _ in repeat(rounds):
            values.set((values.get() * 0.5 + 0.25) * 0.5 + 0.25)
        interface.write("x", values.get())

    batch = Batch(Kernel("peak", program), ENVS, HostBuffers(resolve_device("cpu")), 1)
    return Call(batch, x=np.ones((ENVS, chains), np.float32)), 4.0 * chains * rounds * ENVS


def seconds(function: Callable[[], Any], count: int) -> float:
    start = time.thread_time()
    for _ in range(count):
        function()
    return (time.thread_time() - start) / count


def main() -> None:
    (saturate, most), peaks = multiply_adds(), []
    print("| Task | Operations needed | Issued | Needed, share of peak | Issued, share of peak |\n" + "|---" * 5 + "|")
    for task in sys.argv[1:] or TASKS:
        counts, step = [operations(task, lanes) for lanes in (1, None)], warmed_up(task)
        rounds = [(ENVS / seconds(step, STEPS // 5), most / seconds(saturate, 3)) for _ in range(5)]
        share, peaks = statistics.median(rate / peak for rate, peak in rounds), peaks + [peak for _, peak in rounds]
        cells = [*[f"{count:,.0f}" for count in counts], *[f"{count * share:.0%}" for count in counts]]
        print(f"| {task} | {' | '.join(cells)} |", flush=True)
    print(f"Peak: {statistics.median(peaks) / 1e9:.0f} billion float32 operations a second")


if __name__ == "__main__":
    main()
