"""Step a batch of envs under a scripted policy."""

import argparse
from typing import Any

from rich import progress

from warpenvs.cli.arguments import add_machine, add_settings, config_of, overrides
from warpenvs.cli.output import print_json, print_table, progress_display


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source", metavar="CONFIG_OR_TASK", help="a TOML file, a task such as Ant-v5, or a saved folder"
    )
    add_machine(parser, num_envs="4096")
    counts = {
        "--steps": "of each env, over all builds; default: 1000",
        "--episodes": "in all, as the limit in place of steps",
        "--seed": "default: 0",
        "--rebuild": "the first build; default: 0",
        "--num-rebuilds": "default: 1",
        "--max-episode-steps": "default: the task's; -1 for none",
    }
    add_settings(parser, counts)
    parser.add_argument(
        "--policy", help="random (the default), zero, controller, module:function, a training run, or recorded actions"
    )
    parser.add_argument("--save", metavar="DIR", help="write the trajectories to a new folder")
    parser.add_argument("--minari", metavar="ID", help="export them as a new Minari dataset, such as ant/random-v0")
    parser.add_argument("--video", metavar="FILE", help="write an .mp4, .mkv, .mov or .gif")
    parser.add_argument("--video-envs", type=int, nargs="+", metavar="I", help="the envs in it, as a grid; default: 0")


def run(arguments: argparse.Namespace) -> None:
    from warpenvs.run.config import RolloutConfig, load_config
    from warpenvs.run.rollouts.runner import Rollout
    from warpenvs.run.rollouts.trajectories import is_saved_run

    if is_saved_run(arguments.source):
        config = load_config(arguments.source, **overrides(arguments, RolloutConfig))
    else:
        config = config_of(arguments, RolloutConfig)
    rollout = Rollout(config)
    with progress_display(
        progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn()
    ) as display:
        bar = display.add_task(config.task, total=sum(rollout.limits))
        summary = rollout.run(lambda amount: display.advance(bar, amount))
    if arguments.json:
        print_json(summary)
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
    print_table(["build", "", "episodes", "mean", "std", "min", "max"], rows, (0, 1))
    if summary.diverged or summary.contact_overflows:
        print(f"{summary.diverged:,} episodes diverged; {summary.contact_overflows:,} steps overflowed their contacts")
    print(f"{summary.steps_per_second:,.0f} steps/s")
