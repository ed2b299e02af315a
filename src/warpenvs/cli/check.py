"""List what a model file needs that is unsupported, or else compare its error and speed with MuJoCo."""

import argparse
import dataclasses
import json
from typing import TYPE_CHECKING

from rich import progress

from warpenvs.cli.output import print_table, printable, progress_display

if TYPE_CHECKING:
    from warpenvs.run.check import Comparison, Report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="an MJCF or URDF file")
    parser.add_argument("--states", type=int, default=1000, metavar="N", help="to compare from; default: %(default)s")
    parser.add_argument("--substeps", type=int, default=1, metavar="N", help="timesteps from each; default: 1")


def run(arguments: argparse.Namespace) -> None:
    from warpenvs.run.check import check

    with progress_display(progress.TimeElapsedColumn()) as display:
        line = display.add_task("loading")
        report = check(
            arguments.model, arguments.states, arguments.substeps, lambda doing: display.update(line, description=doing)
        )
    if arguments.json:
        print(json.dumps(dataclasses.asdict(report), indent=2))
    else:
        _print_report(report)
    if report.unsupported:
        more = f", and {len(report.unsupported) - 1} more" if report.unsupported[1:] else ""
        raise ValueError(f"{report.model} cannot be simulated: {report.unsupported[0]}{more}")


def _print_report(report: "Report") -> None:
    print(f"{printable(report.model)}: {report.dofs} dofs, {report.geoms} geoms")
    for heading, lines in (("unsupported", report.unsupported), ("cannot be read", report.unreadable_sensors)):
        for line in lines:
            print(f"{heading}: {printable(line)}")
    if report.comparison is not None:
        _print_comparison(report.comparison)


def _print_comparison(result: "Comparison") -> None:
    print(f"\n{result.substeps} timestep{'s' * (result.substeps > 1)} from each of {result.states:,} states")
    rows = [
        [name, *("diverged" if value is None else f"{value:.1e}" for value in (errors.median, errors.p90))]
        for name, errors in (("qpos", result.qpos_error), ("qvel", result.qvel_error))
    ]
    print_table(["scaled error", "median", "p90"], rows)
    for count, what in ((result.diverged, "diverged"), (result.overflowed, "had contacts past the capacity")):
        if count:
            print(f"{count:,} of them {what}")
    print(
        f"\nper thread: {result.steps_per_second:,.0f} timesteps/s, {result.speedup:.1f} times mj_step's "
        f"{result.mujoco_steps_per_second:,.0f}; built in {result.build_seconds:.1f} s"
    )
