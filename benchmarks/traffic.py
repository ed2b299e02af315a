"""The instructions and memory traffic of an env step on an H100, with no GPU: python benchmarks/traffic.py [TASK ...]

CUDA's form of a task's kernel runs on the CPU under random actions, and counts how often each block of its source is
entered. Those counts weight the instructions that Warp compiles for sm_90, by their line numbers. The loops that read
the action and write the outputs are left out, as are the slow paths of division. It needs the `bench` extra.
"""

import argparse
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import gymnasium as gym
import numpy as np
import warp as wp
from numpy.typing import NDArray
from robots import find
from traffic_blocks import Visits, blocks_by_line, split_blocks
from traffic_sass import Instruction, Listing, disassemble

from warpenvs.cache import Cache
from warpenvs.compiler import Kernel
from warpenvs.compiler.passes.emit import AS_THREADS
from warpenvs.compiler.runtime import kernel
from warpenvs.envs.building import build_task
from warpenvs.run.policies import random_actions

TASKS = ["HalfCheetah-v5", "Ant-v5", "Humanoid-v5", "Go1"]
ENVS, WARM_UP_STEPS, STEPS = 256, 30, 8
WARP = 32
# Memory moves in sectors of 32 bytes, each with a word of 8 threads. If one of them needs its word, all 8 pay.
SECTOR = 8
STACK_ACCESSES, GLOBAL_ACCESSES = ("LDL", "STL"), ("LD", "ST", "LDG", "STG")
_MOST_IN_A_CALL = 11  # instructions of a run that only passes arguments to a slow path

Entries = dict[int, NDArray[np.float64]]  # into each block in a step, by the number of envs that run in lockstep


def task_and_keywords(name: str) -> tuple[str, dict[str, Any]]:
    if name == "Go1":
        return "Quadruped-v0", {"xml_file": str(find("unitree_go1/scene.xml")), "frame_skip": 10}
    return name, {}


def count_entries(name: str) -> tuple[Kernel, Entries]:
    task, keywords = task_and_keywords(name)
    visits, wrap = Visits(), kernel.wrap

    def wrap_logging(source: str) -> wp.Kernel:
        wrapped = wrap(visits.logging(source))
        wp.set_module_options({"optimization_level": 0}, wrapped.module)  # it runs too briefly to repay more
        return wrapped

    with (
        mock.patch.object(kernel, "wrap", wrap_logging),
        mock.patch.object(type(build_task(task, keywords, ())), "lanes", AS_THREADS),
        mock.patch.object(kernel, "_recent", Cache(1, lambda _: 1)),
    ):
        envs = gym.make_vec(f"warpenvs/{task}", ENVS, device="cpu", **keywords)
    traced = envs.unwrapped._engine.program.kernel
    blocks = len(split_blocks(traced.source))
    entries = {together: np.zeros(blocks) for together in (1, SECTOR, WARP)}
    envs.reset(seed=0)
    draw = random_actions(envs.single_action_space, ENVS, 0)
    for _ in range(WARM_UP_STEPS):
        envs.step(draw())
    for _ in range(STEPS):
        visits.clear()
        envs.step(draw())
        for together, mean in entries.items():
            mean += visits.tally(together, blocks) / (STEPS * ENVS / together)
    return traced, entries


def placed(listing: Listing, source: str) -> Iterator[tuple[Instruction, int]]:
    """The instructions that are counted, each with the block of the source that most of its run comes from."""
    lines, block_of = source.split("\n"), blocks_by_line(source)
    for run in listing.runs:
        if len(run) <= _MOST_IN_A_CALL and any(each.opcode == "CALL" for each in run):
            continue
        main_line = Counter(each.line for each in run).most_common(1)[0][0]
        if main_line is not None and lines[main_line].startswith(("READ", "WRITE")):
            continue
        known = [each for each in run if each.line is not None]
        # A predicated instruction is from a short branch, which the run as a whole is not under.
        voters = [each for each in known if not each.predicated] or known
        votes = Counter(block_of.get(each.line, 0) for each in voters)
        block = votes.most_common(1)[0][0] if votes else 0
        yield from ((each, block) for each in run)


def figures(name: str) -> dict[str, float]:
    traced, entries = count_entries(name)
    listing = disassemble(kernel.wrap(traced.source).module, traced.source)
    counted = list(placed(listing, traced.source))

    def instructions(together: int) -> float:
        return sum(entries[together][block] for _, block in counted)

    def kilobytes(chosen: Callable[[Instruction], bool]) -> float:
        return sum(entries[SECTOR][block] * each.width for each, block in counted if chosen(each)) / 1000

    def spilled(opcode: str) -> int:
        return sum(each.width for run in listing.runs for each in run if each.spill and each.opcode == opcode)

    return {
        "Registers": listing.registers,
        "Stack, B": listing.stack,
        "Workspace, B": traced.workspace,
        "Spill stores in the code, B": spilled("STL"),
        "Spill loads in the code, B": spilled("LDL"),
        "Instructions a step, of a lone env": instructions(1),
        "Instructions a step, of a warp": instructions(WARP),
        "Traffic an env step, KB": kilobytes(lambda each: each.opcode in STACK_ACCESSES + GLOBAL_ACCESSES),
        "Of that, spills": kilobytes(lambda each: each.opcode in STACK_ACCESSES and each.spill),
        "Of that, arrays on the stack": kilobytes(lambda each: each.opcode in STACK_ACCESSES and not each.spill),
        "Of that, workspace, state and tables": kilobytes(lambda each: each.opcode in GLOBAL_ACCESSES),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", metavar="TASK", default=TASKS, help="Go1 is Quadruped-v0 on that robot")
    tasks = parser.parse_args().tasks
    with tempfile.TemporaryDirectory() as cache:
        wp.config.kernel_cache_dir = cache  # a logging kernel holds an address, so it is of no use to a later run
        columns = [figures(task) for task in tasks]
    print(f"| | {' | '.join(tasks)} |\n{'|---' * (1 + len(tasks))}|")
    for row in columns[0]:
        print(f"| {row} | {' | '.join(f'{column[row]:,.0f}' for column in columns)} |")


if __name__ == "__main__":
    main()
