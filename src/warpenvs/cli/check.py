"""Compare a model file's physics with MuJoCo's, or a task's rules in its kernel with the same in NumPy."""

import argparse
import functools
import os
from typing import TYPE_CHECKING, Any

from warpenvs.cli.arguments import add_settings
from warpenvs.cli.output import print_json, print_table, printable, status_line
from warpenvs.envs.registry import NAMESPACE, entries, task_name

if TYPE_CHECKING:
    from warpenvs.run.check import Report
    from warpenvs.run.check.steps import Comparison
    from warpenvs.run.check.trials import Trial


_STEPPING_FLAGS = ("states", "substeps", "full_range")
_MODEL_FLAGS = ("features", "package_dir", *_STEPPING_FLAGS)
_TASK_FLAGS = ("steps", "seed", "policy", "set")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL_OR_TASK", help="an MJCF or URDF file, or a task such as module:Id")
    switch: dict[str, Any] = {"action": "store_true", "default": None}
    parser.add_argument("--features", **switch, help="only list what a model needs that is unsupported")
    parser.add_argument("--package-dir", metavar="DIR", help="where a model's package:// paths are looked for first")
    parser.add_argument("--states", type=int, metavar="N", help="of a model, to compare from; default: 1000")
    parser.add_argument("--substeps", type=int, metavar="N", help="timesteps from each; default: 1")
    parser.add_argument(
        "--full-range", **switch, help="draw controls from their whole range; default: near the start's"
    )
    add_settings(parser, {"--steps": "of a task, over all episodes; default: 1000", "--seed": "default: 0"})
    parser.add_argument("--policy", metavar="DIR", help="a training run of the task; default: random actions")


def run(arguments: argparse.Namespace) -> None:
    if _names_a_task(arguments.model):
        _refuse(arguments, _MODEL_FLAGS, f"to {arguments.model}, which is a task")
        _check_task(arguments)
    else:
        _refuse(arguments, _TASK_FLAGS, f"to {arguments.model}, which is a file")
        _check_model(arguments)


def _refuse(arguments: argparse.Namespace, flags: tuple[str, ...], where: str) -> None:
    for flag in _given(arguments, *flags):
        raise ValueError(f"--{flag.replace('_', '-')} does not apply {where}")


def _names_a_task(text: str) -> bool:
    if os.path.exists(text) or text.lower().endswith((".xml", ".urdf")):
        return False
    return ":" in text or text.removeprefix(f"{NAMESPACE}/") in entries()


def _given(arguments: argparse.Namespace, *flags: str) -> dict[str, Any]:
    return {flag: value for flag in flags if (value := getattr(arguments, flag)) is not None}


def _check_task(arguments: argparse.Namespace) -> None:
    from warpenvs.run.agreement import agreement
    from warpenvs.run.config import merged

    task = task_name(arguments.model)
    policy = None
    if arguments.policy is not None:
        from warpenvs.run.train.policy import TrainedPolicy

        policy = TrainedPolicy(arguments.policy, task)
    keywords = functools.reduce(merged, arguments.set or (), policy.keywords if policy else {})
    with status_line("loading") as show:
        try:
            result = agreement(task, keywords, policy=policy, on_progress=show, **_given(arguments, "steps", "seed"))
        except TypeError as error:  # a wrong keyword, or a rule that cannot be traced
            raise ValueError(error) from None
    if arguments.json:
        print_json(result)
    else:
        counts = f"{result.steps:,} steps of {result.episodes:,} episodes, {result.contact_steps:,} of them in contact"
        print(f"{task}: the kernel and NumPy agree for {counts}")
        if result.cut_short:
            print(f"{result.cut_short:,} episodes were cut short, since MuJoCo's physics took a step otherwise")
    if found := result.difference:
        moment = f"step {found.step}" if found.step else "the reset"
        values = f"{found.kernel:.7g} in the kernel and {found.numpy:.7g} in NumPy"
        raise ValueError(f"{task} differs at {moment} of episode {found.episode}, in {found.what}: {values}")
    if not result.steps:
        raise ValueError(f"no step of {task} could be compared; check its model file")


def _check_model(arguments: argparse.Namespace) -> None:
    from warpenvs.run.check import check, check_features

    if arguments.features:
        _refuse(arguments, _STEPPING_FLAGS, "with --features, which steps nothing")
        report = check_features(arguments.model, arguments.package_dir)
    else:
        with status_line("loading") as show:
            report = check(arguments.model, on_progress=show, **_given(arguments, "package_dir", *_STEPPING_FLAGS))
    if arguments.json:
        print_json(report)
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
    elif not report.unsupported:
        print("it can be simulated")
    if report.trials:
        _print_trials(report.trials)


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


def _print_trials(trials: list["Trial"]) -> None:
    print()
    rows = [[x.body, x.trial, str(x.runs), "FAULT" if x.fault else "no fault" if x.runs else "untried"] for x in trials]
    print_table(["free body", "trial", "runs", "against MuJoCo"], rows, text_columns=(0, 1, 3))
    for trial in trials:
        if fault := trial.fault:
            outcome = "diverges" if fault.end is None else f"is at {_point(fault.end)}"
            print(
                f"fault: {printable(trial.body)}, {trial.trial}: from {_point(fault.start)}, it {outcome} "
                f"after {fault.seconds:.2g} s, and at {_point(fault.mujoco_end)} in MuJoCo"
            )


def _point(position: list[float]) -> str:
    return f"({', '.join(f'{x:z.3f}' for x in position)})"
