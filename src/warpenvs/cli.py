"""The `warpenvs` command. Results go to stdout; progress, on a terminal, and errors go to stderr."""

import argparse
import dataclasses
import json
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from gymnasium.error import DependencyNotInstalled
from rich import progress
from rich.console import Console
from rich.table import Column, Table

import warpenvs
from warpenvs.envs.registry import NAMESPACE, TASKS, task_name

_OTHER_LIBRARIES = ["gymnasium", "envpool", "mujoco-warp"]


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # Without abbreviations, since each new flag would break some.
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="warpenvs", description="Gymnasium's tasks on compiled Warp physics.")
    parser.add_argument("--version", action="version", version=warpenvs.__version__)
    commands = parser.add_subparsers(metavar="COMMAND", required=True)

    def command(name: str, run: Any, summary: str, num_envs: int | None = None) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary)
        sub.set_defaults(run=run)
        sub.add_argument("--json", action="store_true", help="print the result as JSON")
        if num_envs:
            sub.add_argument("--num-envs", type=int, default=num_envs, metavar="N", help="default: %(default)s")
            sub.add_argument("--device", default="auto", help="auto (the default), cpu, cuda or cuda:N")
            sub.add_argument("--threads", type=int, metavar="N", help="CPU threads; default: all cores")
        return sub

    command("list", _list, "List the tasks.")
    rollout = command("rollout", _rollout, "Step a batch of envs with random actions.", num_envs=4096)
    rollout.add_argument("task", metavar="TASK", help="such as Ant-v5")
    rollout.add_argument("--steps", type=int, default=1000, metavar="N", help="of each env; default: %(default)s")
    rollout.add_argument("--seed", type=int, default=0, metavar="N", help="default: %(default)s")
    rollout.add_argument("--video", metavar="FILE", help="write an .mp4, .mkv, .mov or .gif")
    rollout.add_argument("--video-envs", type=int, nargs="+", metavar="I", help="the envs in it, as a grid; default: 0")
    bench = command("bench", _bench, "Compare env steps per second with other libraries.", num_envs=1024)
    bench.add_argument("tasks", nargs="*", metavar="TASK", help="default: all")
    bench.add_argument("--against", nargs="*", choices=_OTHER_LIBRARIES, default=_OTHER_LIBRARIES, help="default: all")
    bench.add_argument("--rounds", type=int, default=5, metavar="N", help="default: %(default)s")
    bench.add_argument("--seconds", type=float, default=1.0, help="per library and round; default: %(default)s")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        arguments.run(arguments)
    except (ValueError, OSError, MemoryError, DependencyNotInstalled) as error:
        print(f"warpenvs: {' '.join(str(error).split())}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("warpenvs: interrupted", file=sys.stderr)
        return 130
    return 0


def _progress(*columns: progress.ProgressColumn) -> progress.Progress:
    label = progress.TextColumn("{task.description}", markup=False)
    console, hidden = Console(stderr=True), not sys.stderr.isatty()
    return progress.Progress(label, *columns, console=console, transient=True, disable=hidden, refresh_per_second=4)


def _print_table(headers: Sequence[str], rows: Sequence[Sequence[str]], text_columns: Sequence[int] = (0,)) -> None:
    columns = [Column(name, justify="left" if k in text_columns else "right") for k, name in enumerate(headers)]
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    Console(markup=False, highlight=False, width=None if sys.stdout.isatty() else 200).print(table)


def _list(arguments: argparse.Namespace) -> None:
    tasks = [
        {"id": f"{NAMESPACE}/{name}", "max_episode_steps": entry.max_episode_steps, "summary": entry.summary}
        for name, entry in TASKS.items()
    ]
    if arguments.json:
        print(json.dumps(tasks, indent=2))
    else:
        _print_table(["id", "time limit", "task"], [list(map(str, task.values())) for task in tasks], (0, 2))


def _rollout(arguments: argparse.Namespace) -> None:
    task = task_name(arguments.task)
    from warpenvs.run.rollout import Rollout

    if arguments.video_envs and arguments.video is None:
        raise ValueError("--video-envs needs --video")
    batch = (arguments.num_envs, arguments.steps, arguments.seed, arguments.device, arguments.threads)
    rollout = Rollout(task, *batch, arguments.video, arguments.video_envs or [0])
    with _progress(progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn()) as display:
        bar = display.add_task(task, total=arguments.steps)
        summary = rollout.run(lambda: display.advance(bar))
    if arguments.json:
        print(json.dumps(dataclasses.asdict(summary), indent=2))
        return
    print(f"{task}: {summary.num_envs:,} envs, {summary.steps:,} random steps each, on {summary.device}")
    spreads = {"return": summary.returns, "length": summary.lengths, "return so far": summary.unfinished_returns}
    rows = [
        [name, f"{each.count:,}", *(f"{x:,.1f}" for x in (each.mean, each.std, each.min, each.max))]
        for name, each in spreads.items()
        if each.count
    ]
    _print_table(["", "episodes", "mean", "std", "min", "max"], rows)
    if summary.diverged or summary.contact_overflows:
        print(f"{summary.diverged:,} episodes diverged; {summary.contact_overflows:,} steps overflowed their contacts")
    print(f"{summary.steps_per_second:,.0f} steps/s")


def _bench(arguments: argparse.Namespace) -> None:
    tasks = [task_name(task) for task in arguments.tasks or TASKS]
    from warpenvs.compiler.device import resolve_device
    from warpenvs.compiler.pool import available_cores
    from warpenvs.run.bench import bench
    from warpenvs.run.contenders import Setting

    device = resolve_device(arguments.device).alias
    threads = available_cores() if arguments.threads is None else arguments.threads
    results = []
    with _progress(progress.TimeElapsedColumn()) as display:
        line = display.add_task("starting")
        for task in tasks:
            results += bench(
                Setting(task, arguments.num_envs, threads, device),
                arguments.against,
                arguments.rounds,
                arguments.seconds,
                lambda doing: display.update(line, description=doing),
            )
    if arguments.json:
        print(json.dumps([dataclasses.asdict(result) for result in results], indent=2))
        return
    rows = []
    for each in results:
        measured = each.steps_per_second is not None
        figures = (
            [f"{each.num_envs:,}", f"{each.steps_per_second:,.0f}", f"{each.speedup:.1f}x"] if measured else ["-"] * 3
        )
        rows.append([each.task, each.library, *figures, each.how])
    _print_table(["task", "library", "envs", "steps/s", "speed-up", "how"], rows, (0, 1, 5))
