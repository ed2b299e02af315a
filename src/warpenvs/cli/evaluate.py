"""Score a trained policy."""

import argparse
import dataclasses
import json

from rich import progress

from warpenvs.cli.arguments import add_machine, count
from warpenvs.cli.output import progress_display


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="of a training run")
    parser.add_argument("--reference", action="store_true", help="on Gymnasium or dm_control; others on C MuJoCo")
    parser.add_argument("--video", metavar="FILE", help="write the first episode to an .mp4, .mkv, .mov or .gif")
    parser.add_argument("--episodes", type=count, default=50, metavar="N", help="default: %(default)s")
    parser.add_argument("--seed", type=count, default=0, metavar="N", help="of the first episode; default: 0")
    add_machine(parser)


def run(arguments: argparse.Namespace) -> None:
    from warpenvs.run.train.evaluation import evaluate

    options = {name: getattr(arguments, name) for name in ("episodes", "seed", "reference", "video", "threads")}
    with progress_display(progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeElapsedColumn()) as display:
        bar = display.add_task("episodes", total=arguments.episodes)
        score = evaluate(
            arguments.folder,
            device=arguments.device or "auto",
            watch=lambda ended: display.update(bar, completed=ended),
            **options,
        )
    if arguments.json:
        print(json.dumps(dataclasses.asdict(score), indent=2))
        return
    print(f"{score.task} on {score.env}, after {score.trained_steps:,} steps of training, {score.episodes:,} episodes")
    print(
        f"return {score.mean_return:,.1f}, standard error {score.standard_error:,.1f}; length {score.mean_length:,.1f}"
    )
    if arguments.video:
        print(f"video: {arguments.video}")
