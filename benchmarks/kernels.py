"""What each task's kernel takes on an H100, with no GPU: python benchmarks/kernels.py [TASK ...]

It needs NVIDIA's `ptxas`: from the CUDA toolkit, or `pip install nvidia-cuda-nvcc`.
"""

import importlib.metadata
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import warp as wp

from warpenvs.compiler import Kernel
from warpenvs.compiler.device import quiet
from warpenvs.envs.building import build_task
from warpenvs.envs.program import Program
from warpenvs.envs.registry import entries

FIGURES = {
    "Registers": r"Used (\d+) registers",
    "Stack, bytes": r"(\d+) bytes stack frame",
    "Spill stores, bytes": r"(\d+) bytes spill stores",
    "Spill loads, bytes": r"(\d+) bytes spill loads",
}


def ptxas() -> str:
    try:
        return next(str(x.locate()) for x in importlib.metadata.files("nvidia-cuda-nvcc") or () if x.stem == "ptxas")
    except (importlib.metadata.PackageNotFoundError, StopIteration):
        return shutil.which("ptxas") or sys.exit("this needs ptxas: pip install nvidia-cuda-nvcc")


def resources(kernel: Kernel) -> list[int]:
    with tempfile.TemporaryDirectory() as folder, quiet():
        wp.compile_aot_module(kernel.warp_kernel.module, arch=90, module_dir=folder, use_ptx=True)
        command = [ptxas(), "-v", "-arch=sm_90", *Path(folder).glob("*.ptx"), "-o", Path(folder, "kernel.cubin")]
        done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{done.stderr}An older ptxas than Warp's own CUDA cannot read its PTX.")
    return [max(map(int, re.findall(pattern, done.stderr))) for pattern in FIGURES.values()]


def main() -> None:
    print(f"| Task | {' | '.join(FIGURES)} | Workspace, bytes |\n{'|---' * (2 + len(FIGURES))}|")
    for task in sys.argv[1:] or entries():
        kernel = Program(build_task(task, {}, ()), ()).kernel
        figures = [*resources(kernel), kernel.workspace]
        print(f"| {task} | {' | '.join(f'{x:,}' for x in figures)} |", flush=True)


if __name__ == "__main__":
    main()
