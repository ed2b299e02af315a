"""The whole check of a GPU, in a clone: python benchmarks/gpu_check.py --out report.json

It runs the `gpu` tests, and then measures throughput, masked against indexed resets, memory, and last MuJoCo Warp,
which takes longest to compile. Each task's part is a process of its own, so that one which fails or runs out of time
loses none of the others' results.
"""

import argparse
import contextlib
import json
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import warp as wp

from warpenvs.cli.output import print_table
from warpenvs.compiler.runtime.device import resolve_device

ROOT = Path(__file__).parent.parent
TIMES_MUJOCO_WARP, ANT_STEPS_PER_SECOND = 5, 20e6  # the targets, on an H100
PARTS = ["tests", "throughput", "resets", "memory", "comparison", "sweep"]

# What the device as a whole loses, since the driver reserves the threads' stacks outside any allocator.
MEMORY = """
import json, resource, sys, gymnasium, torch, warp, warpenvs
from warpenvs.compiler.runtime.device import resolve_device
task, count, device = sys.argv[1], int(sys.argv[2]), resolve_device(sys.argv[3])
def used():
    warp.synchronize_device(device)
    return -device.free_memory if device.is_cuda else 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
torch.zeros(1, device=device.alias)
before = used()
envs = gymnasium.make_vec(f"warpenvs/{task}", count, device=device.alias, output="torch")
result = envs.reset(seed=0)
for _ in range(3):
    result = envs.step(torch.zeros(envs.action_space.shape, device=device.alias))
print(json.dumps([{"task": task, "num_envs": count, "megabytes": (used() - before) / 1e6}]))
"""


def parts(arguments: argparse.Namespace, device: str) -> list[tuple[str, list[str]]]:
    """Each with Python's arguments, the most telling first."""
    timing = ["--json", "--device", device, "--rounds", "3", "--seconds", str(arguments.seconds)]
    bench, sizes = ["-m", "warpenvs", "bench", *timing], list(map(str, arguments.num_envs))
    batches = [[*bench, task, "--num-envs", size] for size in sizes for task in arguments.tasks]
    pytest = ["-m", "pytest", "-n", str(arguments.workers), "tests/cuda", "-m"]
    return [
        ("tests", [*pytest, "gpu and not slow"]),
        *[("throughput", [*command, "--against"]) for command in batches],
        ("resets", [*bench, "--resets", "--num-envs", sizes[-1]]),
        *[("memory", ["-c", MEMORY, task, sizes[-1], device]) for task in arguments.tasks],
        *[("comparison", [*command, "--against", "mujoco-warp"]) for command in batches],
        ("sweep", [*pytest, "gpu and slow"]),
    ]


def printed_rows(output: str) -> list[dict[str, Any]] | None:
    """The JSON list among what else a part printed: MuJoCo Warp's kernels write their warnings to stdout."""
    for start in re.finditer(r"^\[\s*\{", output, re.MULTILINE):
        with contextlib.suppress(ValueError):
            return json.JSONDecoder().raw_decode(output, start.start())[0]
    return None


def check(arguments: argparse.Namespace) -> dict[str, Any]:
    device, start = resolve_device(arguments.device), time.monotonic()
    report: dict[str, Any] = {"version": 1, "device": device.name, "is_gpu": device.is_cuda, "warp": wp.__version__}
    report |= {"tests": None, "sweep": None, "throughput": [], "resets": [], "memory": [], "problems": []}
    chosen = [part for part in parts(arguments, device.alias) if part[0] in arguments.parts]
    for index, (name, command) in enumerate(chosen, start=1):
        print(f"{time.monotonic() - start:4.0f} s: {name}", file=sys.stderr)
        # No part but the last may take more than half of what is left, or the rest would have none.
        allowed = (arguments.minutes * 60 - (time.monotonic() - start)) / (1 if index == len(chosen) else 2)
        try:
            done = subprocess.run([sys.executable, *command], cwd=ROOT, capture_output=True, text=True, timeout=allowed)
        except subprocess.TimeoutExpired:
            report["problems"].append(f"{name} did not finish in {allowed:.0f} s")
            continue
        is_tests = name in ("tests", "sweep")
        if is_tests:
            report[name] = done.stdout.strip().rpartition("\n")[2].strip("= ")
        rows = [] if is_tests else printed_rows(done.stdout)
        if done.returncode or rows is None:
            report["problems"].append(f"{name} failed: {(done.stdout + done.stderr)[-3000:]}")
        elif name == "comparison":  # warpenvs' own rows are there already
            report["throughput"] += [row for row in rows if row["library"] == "mujoco-warp"]
        elif rows:
            report[name] += rows
    return report | {"targets": targets(report), "seconds": time.monotonic() - start}


def targets(report: dict[str, Any]) -> dict[str, Any]:
    """A figure is None unless it was measured on a GPU."""
    rows = [row for row in report["throughput"] if report["is_gpu"] and row["steps_per_second"]]
    graphed, theirs = (
        {(row["task"], row["num_envs"]): row["steps_per_second"] for row in rows if row["library"] == library}
        for library in ("warpenvs-graph", "mujoco-warp")
    )
    ratios = [graphed[batch] / rate for batch, rate in theirs.items() if batch in graphed]
    ants = [row["steps_per_second"] for row in rows if row["task"] == "Ant-v5" and "warpenvs" in row["library"]]
    return {
        "least times MuJoCo Warp": {"target": TIMES_MUJOCO_WARP, "measured": min(ratios, default=None)},
        "most Ant steps per second": {"target": ANT_STEPS_PER_SECOND, "measured": max(ants, default=None)},
    }


def show(report: dict[str, Any]) -> None:
    def cell(value: Any) -> str:
        return "unmeasured" if value is None else f"{value:,.1f}" if isinstance(value, float) else str(value)

    print(f"{report['device']}\ntests: {cell(report['tests'])}\nsweep: {cell(report['sweep'])}")
    goals = [{"figure": name, **figures} for name, figures in report["targets"].items()]
    for rows in filter(None, (report["throughput"], report["resets"], report["memory"], goals)):
        print()
        print_table(list(rows[0]), [list(map(cell, row.values())) for row in rows])
    print(*report["problems"], sep="\n")


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="the JSON file")
    parser.add_argument("--device", default="cuda", help="cpu tries the logic out")
    parser.add_argument("--tasks", nargs="+", default=["HalfCheetah-v5", "Ant-v5", "Humanoid-v5"])
    parser.add_argument("--num-envs", nargs="+", type=int, default=[4096, 65536])
    parser.add_argument("--seconds", type=float, default=0.5, help="per library and round")
    parser.add_argument("--minutes", type=float, default=20, help="for all of it")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS, help="default: all")
    parser.add_argument("--workers", type=int, default=8, help="processes for the tests")
    arguments = parser.parse_args(argv)
    try:
        report = check(arguments)
    except ValueError as error:
        parser.error(str(error))
    arguments.out.write_text(json.dumps(report, indent=2))
    show(report)
    return bool(report["problems"])


if __name__ == "__main__":
    sys.exit(main())
