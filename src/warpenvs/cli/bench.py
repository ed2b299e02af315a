"""Compare env steps per second with other libraries."""

import argparse

from warpenvs.cli.arguments import add_machine
from warpenvs.cli.output import print_json, print_table, status_line
from warpenvs.envs.registry import TASKS, task_name

_OTHER_LIBRARIES = ["gymnasium", "envpool", "mujoco-warp", "mujoco-rollout"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_machine(parser, num_envs="1024; for resets, 10000")
    parser.add_argument("tasks", nargs="*", metavar="TASK", help="default: all")
    parser.add_argument("--against", nargs="*", choices=_OTHER_LIBRARIES, default=_OTHER_LIBRARIES, help="default: all")
    parser.add_argument("--resets", action="store_true", help="compare masked and indexed resets instead")
    parser.add_argument("--rounds", type=int, default=5, metavar="N", help="default: %(default)s")
    parser.add_argument("--seconds", type=float, default=1.0, help="per library and round; default: %(default)s")


def _bench_resets(arguments: argparse.Namespace, device: str) -> None:
    from warpenvs.run.bench.resets import bench_resets

    if arguments.tasks:
        raise ValueError("--resets takes no task; it resets HalfCheetah-v5")
    num_envs = 10_000 if arguments.num_envs is None else arguments.num_envs
    with status_line("timing resets"):
        results = bench_resets(num_envs, device, arguments.threads, arguments.rounds, arguments.seconds)
    if arguments.json:
        print_json(results)
        return
    rows = [
        [
            f"{each.percent}% of {num_envs:,}",
            f"{each.masked_microseconds:,.0f}",
            f"{each.indexed_microseconds:,.0f}",
            f"{each.speedup:.1f}x",
        ]
        for each in results
    ]
    print_table(["reset", "masked, us", "indexed, us", "speed-up"], rows)


def _device(given: str) -> str:
    from warpenvs.compiler.runtime.device import resolve_device

    if resolve_device(given).is_cpu:
        return "cpu"
    from warpenvs.envs.outputs.torch_output import TorchOutput

    return TorchOutput.buffers(given).device.alias  # on CUDA the outputs are tensors, so torch has a say


def run(arguments: argparse.Namespace) -> None:
    tasks = [task_name(task) for task in arguments.tasks or TASKS]
    from warpenvs.compiler.runtime.pool import available_cores
    from warpenvs.run.bench.baselines import Setting
    from warpenvs.run.bench.throughput import bench, check_length

    check_length(arguments.rounds, arguments.seconds)
    device = _device(arguments.device or "auto")
    if arguments.resets:
        _bench_resets(arguments, device)
        return
    threads = available_cores() if arguments.threads is None else arguments.threads
    num_envs = 1024 if arguments.num_envs is None else arguments.num_envs
    results = []
    with status_line("starting") as show:
        for task in tasks:
            setting = Setting(task, num_envs, threads, device)
            results += bench(setting, arguments.against, arguments.rounds, arguments.seconds, show)
    if arguments.json:
        print_json(results)
        return
    rows = []
    for each in results:
        measured = each.steps_per_second is not None
        figures = (
            [f"{each.num_envs:,}", f"{each.steps_per_second:,.0f}", f"{each.speedup:.1f}x"] if measured else ["-"] * 3
        )
        rows.append([each.task, each.library, *figures, each.how])
    print_table(["task", "library", "envs", "steps/s", "speed-up", "how"], rows, (0, 1, 5))
