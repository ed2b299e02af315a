"""Train a policy with PPO."""

import argparse
import dataclasses
import os
import sys
from typing import TYPE_CHECKING

from rich import progress

from warpenvs.cli.arguments import add_machine, add_settings, config_of, overrides
from warpenvs.cli.evaluate import print_score, scored
from warpenvs.cli.output import print_json, print_table, progress_display

if TYPE_CHECKING:
    from warpenvs.run.train.training import Trained

_BARS = "▁▂▃▄▅▆▇█"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source", nargs="?", metavar="CONFIG_OR_TASK", help="a TOML file, or a task; with --resume, the run's own"
    )
    parser.add_argument("--out", required=True, metavar="DIR", help="the run's folder")
    parser.add_argument("--resume", action="store_true", help="go on with the run in it, if there is one")
    parser.add_argument("--overwrite", action="store_true", help="replace the run in it")
    parser.add_argument("--video", metavar="FILE", help="then score the policy and film it, as `eval --video` does")
    add_machine(parser, num_envs="256, over all ranks")
    for network in ("actor", "critic"):
        meaning = f"of the observation, that the {network} reads; default: all"
        parser.add_argument(f"--{network}-groups", nargs="+", metavar="GROUP", help=meaning)
    add_settings(parser, {"--seed": "default: 0", "--total-steps": "over all envs; default: 5e6"})


def run(arguments: argparse.Namespace) -> None:
    if not arguments.out:  # as from a shell variable that is not set
        raise ValueError('--out is empty; give "." for the working folder')
    if arguments.source is None and not arguments.resume:
        raise ValueError("give a config file or a task to train on, or --resume")
    # Torch's threads otherwise spin while they wait for each other, which on busy cores takes many times the work.
    if "torch" not in sys.modules:
        os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    from warpenvs.run.train.checkpoint import Checkpoint
    from warpenvs.run.train.config import TrainConfig
    from warpenvs.run.train.curves import curve
    from warpenvs.run.train.training import train
    from warpenvs.run.video import check_video

    if arguments.video is not None:
        check_video(os.path.expanduser(arguments.video), [0], 1, coming=arguments.out)
    if arguments.source is None:
        config = Checkpoint.read(arguments.out).config(**overrides(arguments, TrainConfig))
    else:
        config = config_of(arguments, TrainConfig)
    display = progress_display(progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeRemainingColumn())
    bar = display.add_task(config.task, total=config.iterations)

    def watch(history: list[list[float]]) -> None:
        display.start()  # only now, and so on the first rank alone
        latest = curve(history[-50:], 1).returns
        display.update(bar, completed=len(history))
        if len(latest):
            display.update(bar, description=f"{config.task}, return {latest[0]:,.0f}")

    try:
        result = train(config, arguments.out, resume=arguments.resume, overwrite=arguments.overwrite, watch=watch)
    finally:
        display.stop()
    if result is None:
        return
    report = dataclasses.asdict(result)
    if not arguments.json:
        _print_result(result)
    if arguments.video is not None:
        score = scored(result.out, video=arguments.video, device=result.device, threads=config.threads)
        report["score"] = dataclasses.asdict(score)
        if not arguments.json:
            print_score(score, arguments.video)
    if arguments.json:
        print_json(report)


def _print_result(result: "Trained") -> None:
    from warpenvs.run.train.checkpoint import Checkpoint
    from warpenvs.run.train.curves import curve
    from warpenvs.run.train.folder import CURVE

    ranks = f" and {result.ranks - 1} more" if result.ranks > 1 else ""
    resumed = f", resumed at {result.resumed_at:,}" if result.resumed_at else ""
    print(f"{result.task}: {result.steps:,} steps{resumed}, in {result.seconds:,.0f} s on {result.device}{ranks}")
    if len(returns := curve(Checkpoint.read(result.out).history, 40).returns):
        print(f"return in training: {returns[0]:,.1f} {_sparkline(returns.tolist())} {result.training_return:,.1f}")
    if result.reward_terms:
        rows = [[name, f"{mean:.4g}"] for name, mean in result.reward_terms.items()]
        print_table(["reward term", "mean per step"], rows)
    print(f"learning curve: {os.path.join(result.out, CURVE)}")


def _sparkline(values: list[float]) -> str:
    low = min(values)
    span = max(values) - min(values)
    try:
        _BARS.encode(sys.stdout.encoding or "ascii")
    except UnicodeEncodeError:
        return "to"
    return "".join(_BARS[round((value - low) / (span or 1) * (len(_BARS) - 1))] for value in values)
