"""Start-up time and memory, each in a new process: python benchmarks/footprint.py [TASK ...]"""

import os
import statistics
import subprocess
import sys
import tempfile
import time

from warpenvs.envs.registry import TASKS

START = """
import sys, gymnasium, warpenvs
envs = gymnasium.make_vec(f"warpenvs/{sys.argv[1]}", 1024, device="cpu")
envs.reset(seed=0)
envs.step(envs.action_space.sample())
"""

MEMORY = """
import resource, sys, gymnasium, mujoco, warp, warpenvs
def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
imports = peak()
from warpenvs.compiler.runtime.device import start_warp
start_warp()
started = peak()
envs = gymnasium.make_vec(f"warpenvs/{sys.argv[1]}", 65536, device="cpu")
result = envs.reset(seed=0)
for _ in range(20):
    result = envs.step(envs.action_space.sample())
print(peak() - started, started - imports)
"""


def run(code: str, task: str, cache: str) -> tuple[float, str]:
    """The seconds from starting Python to its exit, and what it printed."""
    start, environment = time.perf_counter(), os.environ | {"WARP_CACHE_PATH": cache}
    output = subprocess.check_output([sys.executable, "-c", code, task], env=environment, text=True)
    return time.perf_counter() - start, output


def main() -> None:
    print("| Task | Cold start | Warm start | 65,536 envs, cold | 65,536 envs, warm |\n|---|---|---|---|---|")
    for task in sys.argv[1:] or TASKS:
        with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
            cold, warm = run(START, task, first)[0], statistics.median(run(START, task, first)[0] for _ in range(3))
            (cold_bytes, _), (warm_bytes, warp_bytes) = (map(int, run(MEMORY, task, second)[1].split()) for _ in "12")
        print(f"| {task} | {cold:.1f} s | {warm:.1f} s | {cold_bytes / 1e6:.0f} MB | {warm_bytes / 1e6:.0f} MB |")
    print(f"Starting Warp, before that: {warp_bytes / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
