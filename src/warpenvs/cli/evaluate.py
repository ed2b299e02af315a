"""Score a trained policy."""

import argparse
from typing import TYPE_CHECKING, Any

from rich import progress

from warpenvs.cli.arguments import add_machine, count
from warpenvs.cli.output import print_json, progress_display

if TYPE_CHECKING:
    from warpenvs.run.train.evaluation import Score

_EPISODES = 50


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="of a training run")
    parser.add_argument("--reference", action="store_true", help="on Gymnasium or dm_control; others on C MuJoCo")
    parser.add_argument("--video", metavar="FILE", help="write the first episode to an .mp4, .mkv, .mov or .gif")
    parser.add_argument("--episodes", type=count, default=_EPISODES, metavar="N", help="default: %(default)s")
    parser.add_argument("--seed", type=count, default=0, metavar="N", help="of the first episode; default: 0")
    add_machine(parser)


def run(arguments: argparse.Namespace) -> None:
    options = {name: getattr(arguments, name) for name in ("episodes", "seed", "reference", "video", "threads")}
    score = scored(arguments.folder, device=arguments.device or "auto", **options)
    if arguments.json:
        print_json(score)
    else:
        print_score(score, arguments.video)


def scored(folder: str, episodes: int = _EPISODES, **options: Any) -> "Score":
    from warpenvs.run.train.evaluation import evaluate

    with progress_display(progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeElapsedColumn()) as display:
        bar = display.add_task("episodes", total=episodes)
        return evaluate(folder, episodes=episodes, watch=lambda ended: display.update(bar, completed=ended), **options)


def print_score(score: "Score", video: str | None) -> None:
    print(f"{score.task} on {score.env}, after {score.trained_steps:,} steps of training, {score.episodes:,} episodes")
    print(
        f"return {score.mean_return:,.1f}, standard error {score.standard_error:,.1f}; length {score.mean_length:,.1f}"
    )
    if video:
        print(f"video: {video}")
