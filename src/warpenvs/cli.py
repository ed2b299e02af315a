"""The `warpenvs` command. Results go to stdout; progress, on a terminal, and errors go to stderr."""

import argparse
import contextlib
import dataclasses
import functools
import json
import os
import sys
import tomllib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from gymnasium.error import DependencyNotInstalled
from rich import progress
from rich.console import Console
from rich.table import Column, Table

import warpenvs
from warpenvs.envs.registry import NAMESPACE, TASKS, task_name

if TYPE_CHECKING:
    from warpenvs.run.config import RolloutConfig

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

    def command(name: str, run: Any, summary: str, num_envs: str | None = None) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary)
        sub.set_defaults(run=run)
        sub.add_argument("--json", action="store_true", help="print the result as JSON")
        if num_envs:
            sub.add_argument("--num-envs", type=count, metavar="N", help=f"default: {num_envs}")
            sub.add_argument("--device", help="auto (the default), cpu, cuda or cuda:N")
            sub.add_argument("--threads", type=count, metavar="N", help="CPU threads; default: all cores")
        return sub

    command("list", _list, "List the tasks.")
    rollout = command("rollout", _rollout, "Step a batch of envs under a scripted policy.", num_envs="4096")
    rollout.add_argument(
        "source", metavar="CONFIG_OR_TASK", help="a TOML file, a task such as Ant-v5, or a saved folder"
    )
    for flag, meaning in {
        "--steps": "of each env, over all builds; default: 1000",
        "--episodes": "in all, as the limit in place of steps",
        "--seed": "default: 0",
        "--rebuild": "the first build; default: 0",
        "--num-rebuilds": "default: 1",
        "--max-episode-steps": "default: the task's; -1 for none",
    }.items():
        rollout.add_argument(flag, type=count, metavar="N", help=meaning)
    rollout.add_argument(
        "--policy", help="random (the default), zero, controller, module:function, or recorded actions"
    )
    rollout.add_argument("--save", metavar="DIR", help="write the trajectories to a new folder")
    rollout.add_argument("--minari", metavar="ID", help="export them as a new Minari dataset, such as ant/random-v0")
    rollout.add_argument("--video", metavar="FILE", help="write an .mp4, .mkv, .mov or .gif")
    rollout.add_argument("--video-envs", type=int, nargs="+", metavar="I", help="the envs in it, as a grid; default: 0")
    rollout.add_argument("--set", type=_setting, action="append", metavar="KEY=VALUE", help="any key, as TOML")
    bench = command("bench", _bench, "Compare env steps per second with other libraries.", "1024; for resets, 10000")
    bench.add_argument("tasks", nargs="*", metavar="TASK", help="default: all")
    bench.add_argument("--against", nargs="*", choices=_OTHER_LIBRARIES, default=_OTHER_LIBRARIES, help="default: all")
    bench.add_argument("--resets", action="store_true", help="compare masked and indexed resets instead")
    bench.add_argument("--rounds", type=int, default=5, metavar="N", help="default: %(default)s")
    bench.add_argument("--seconds", type=float, default=1.0, help="per library and round; default: %(default)s")
    return parser


def count(text: str) -> int:
    """An int, which may be written as 1e6. argparse puts this function's name in its errors."""
    try:
        return int(text)
    except ValueError:
        if not float(text).is_integer():
            raise
        return int(float(text))


def _setting(text: str) -> dict[str, Any]:
    key, _, value = text.partition("=")
    # A shell strips the quotes from a string.
    for line in (text, f"{key}={json.dumps(value)}"):
        with contextlib.suppress(tomllib.TOMLDecodeError):
            if "=" in text:
                return tomllib.loads(line)
    raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE, such as randomize.mass=[0.8,1.2]")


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


def _config(arguments: argparse.Namespace) -> "RolloutConfig":
    from warpenvs.run.config import RolloutConfig, config_from, load_config, merged
    from warpenvs.run.trajectories import is_saved_run

    flags = {field.name: getattr(arguments, field.name, None) for field in dataclasses.fields(RolloutConfig)}
    overrides = functools.reduce(merged, arguments.set or (), {name: x for name, x in flags.items() if x is not None})
    if arguments.source.endswith(".toml") or os.path.isfile(arguments.source) or is_saved_run(arguments.source):
        return load_config(arguments.source, **overrides)
    try:
        return config_from({"task": arguments.source, **overrides})
    except TypeError as error:
        raise ValueError(error) from None


def _rollout(arguments: argparse.Namespace) -> None:
    from warpenvs.run.runner import Rollout

    config = _config(arguments)
    rollout = Rollout(config)
    with _progress(progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn()) as display:
        bar = display.add_task(config.task, total=sum(rollout.limits))
        summary = rollout.run(lambda amount: display.advance(bar, amount))
    if arguments.json:
        print(json.dumps(dataclasses.asdict(summary), indent=2))
        return
    batch = f"{summary.num_envs:,} envs, {summary.steps:,} steps each"
    print(f"{config.task}: {batch}, policy {config.policy}, on {summary.device}")
    parts: dict[str, Any] = {
        f"rebuild {build.config.rebuild}, seed {build.build_seed}": build for build in summary.rebuilds
    }
    rows = [
        [label, name, f"{each.count:,}", *(f"{x:,.1f}" for x in (each.mean, each.std, each.min, each.max))]
        for label, part in (parts | {"all": summary} if len(parts) > 1 else parts).items()
        for name, each in {
            "return": part.returns,
            "length": part.lengths,
            "return so far": part.unfinished_returns,
        }.items()
        if each.count
    ]
    _print_table(["build", "", "episodes", "mean", "std", "min", "max"], rows, (0, 1))
    if summary.diverged or summary.contact_overflows:
        print(f"{summary.diverged:,} episodes diverged; {summary.contact_overflows:,} steps overflowed their contacts")
    print(f"{summary.steps_per_second:,.0f} steps/s")


def _bench_resets(arguments: argparse.Namespace, device: str) -> None:
    from warpenvs.run.reset_bench import bench_resets

    if arguments.tasks:
        raise ValueError("--resets takes no task; it resets HalfCheetah-v5")
    num_envs = 10_000 if arguments.num_envs is None else arguments.num_envs
    with _progress(progress.TimeElapsedColumn()) as display:
        display.add_task("timing resets")
        results = bench_resets(num_envs, device, arguments.threads, arguments.rounds, arguments.seconds)
    if arguments.json:
        print(json.dumps([dataclasses.asdict(result) for result in results], indent=2))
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
    _print_table(["reset", "masked, us", "indexed, us", "speed-up"], rows)


def _bench(arguments: argparse.Namespace) -> None:
    tasks = [task_name(task) for task in arguments.tasks or TASKS]
    from warpenvs.compiler.device import resolve_device
    from warpenvs.compiler.pool import available_cores
    from warpenvs.run.bench import bench, check_length
    from warpenvs.run.contenders import Setting

    check_length(arguments.rounds, arguments.seconds)
    device = resolve_device(arguments.device or "auto").alias
    if arguments.resets:
        _bench_resets(arguments, device)
        return
    threads = available_cores() if arguments.threads is None else arguments.threads
    results = []
    with _progress(progress.TimeElapsedColumn()) as display:
        line = display.add_task("starting")
        for task in tasks:
            results += bench(
                Setting(task, 1024 if arguments.num_envs is None else arguments.num_envs, threads, device),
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
