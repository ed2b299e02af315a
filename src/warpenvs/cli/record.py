"""Simulate scenes, and write them as a multi-object trajectory dataset."""

import argparse
import dataclasses
import functools
import json
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich import progress

from warpenvs.cli.arguments import add_machine, add_settings, count
from warpenvs.cli.output import progress_display
from warpenvs.envs.registry import task_name

if TYPE_CHECKING:
    from warpenvs.data.record.recorder import Plan

PRESETS = {"movi-a": "MoviA-v0", "movi-b": "MoviB-v0", "movi-sphere": "MoviSphere-v0"}

_PREVIEW_FILE = "preview.mp4"
_PREVIEW_SCENES = 4


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="PRESET_OR_TASK", help=f"{', '.join(PRESETS)}, or a task such as Ant-v5")
    parser.add_argument("--out", required=True, metavar="DIR", help="a new folder, or a recording to resume or extend")
    parser.add_argument("--layout", choices=("packed", "frames"), default="packed", help="default: packed")
    for flag, default in {"--scenes": 1200, "--frames": 480, "--seed": 0}.items():
        parser.add_argument(flag, type=count, default=default, metavar="N", help=f"default: {default}")
    add_machine(parser, num_envs="64 scenes at a time on a CPU, 4096 on CUDA")
    add_settings(parser, {})
    parser.add_argument("--mesh", action="append", metavar="PATH", help="one more shape: an .obj file, or an asset")
    parser.add_argument("--policy", help="for a robot: random (the default), zero, module:function, or a run's folder")
    parser.add_argument("--video", nargs="?", const="", metavar="FILE", help=f"a preview; default: DIR/{_PREVIEW_FILE}")


def run(arguments: argparse.Namespace) -> None:
    from warpenvs.data.layout import SPLIT_FILE
    from warpenvs.data.record.recorder import Recorder

    plan = _plan(arguments)
    video = _video_path(arguments.video, plan.out)
    recorder = Recorder(plan)
    columns = progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn()
    with progress_display(*columns) as display:
        bar = display.add_task(arguments.source, total=len(plan.share))
        try:
            summary = recorder.run(lambda: display.advance(bar))
        except KeyboardInterrupt:
            raise KeyboardInterrupt("the same command resumes") from None
        video = video if summary.complete else None
        if video:
            _write_preview(plan, video, display)
    if arguments.json:
        whole = {"task": plan.task, "out": str(plan.out), "scenes": plan.scenes, "rank": plan.rank, "video": video}
        print(json.dumps(whole | dataclasses.asdict(summary)))  # on one line, since each rank prints its own
        return
    rank = f"rank {plan.rank}: " if plan.ranks > 1 else ""
    found = f", and {summary.resumed:,} were there already" if summary.resumed else ""
    print(f"{rank}recorded {summary.recorded:,} scenes in {plan.out}{found}")
    if summary.diverged or summary.contact_overflows:
        print(
            f"{summary.diverged:,} diverged and are cut short; {summary.contact_overflows:,} overflowed their contacts"
        )
    if summary.split_kept:
        print(f"{plan.out / SPLIT_FILE} was edited, and is kept; to list every scene, delete it and run this again")
    if video:
        print(f"preview: {video}")


def _plan(arguments: argparse.Namespace) -> "Plan":
    from warpenvs.data.record.recorder import Plan
    from warpenvs.run.config import merged

    try:
        task = task_name(PRESETS.get(arguments.source.lower(), arguments.source))
    except ValueError as error:
        raise ValueError(f"{error} The presets are: {', '.join(PRESETS)}.") from None
    keywords: dict[str, Any] = functools.reduce(merged, arguments.set or (), {})
    if arguments.mesh:
        keywords = merged(keywords, {"meshes": _named(arguments.mesh)})
    if not arguments.out:
        raise ValueError("--out must name a folder")
    name, policy, keywords = _policy(arguments.policy, task, keywords)
    sizes = arguments.scenes, arguments.seed, arguments.frames
    return Plan(
        task,
        Path(arguments.out).expanduser(),
        *sizes,
        layout=arguments.layout,
        keywords=keywords,
        policy_name=name,
        policy=policy,
        num_envs=arguments.num_envs,
        **_machine(arguments),
    )


def _named(paths: list[str]) -> dict[str, str]:
    """Each mesh under its file's name, less what may not be in an asset's."""
    meshes: dict[str, str] = {}
    for path in paths:
        name = re.sub(r"[^A-Za-z0-9_-]+", "_", Path(os.path.abspath(path)).stem).strip("_-")[:100]
        name = name or f"mesh_{len(meshes)}"
        if name in meshes:
            raise ValueError(f"{meshes[name]} and {path} have one name; give one as --set meshes.NAME=PATH")
        meshes[name] = path
    return meshes


def _policy(name: str | None, task: str, keywords: dict[str, Any]) -> tuple[str | None, Any, dict[str, Any]]:
    """Its name in the recording, the function, and the task's keywords, which start from a trained policy's own."""
    from warpenvs.envs.building import build_task
    from warpenvs.run.config import RolloutConfig, merged
    from warpenvs.run.policies import is_recording, make_policy

    if name is None or name == "random":
        return name, None, keywords
    if name == "controller" or is_recording(name):
        from warpenvs.run.train.policy import TrainedPolicy

        if not Path(name).expanduser().exists():
            raise ValueError(f"the policy must be random, zero, module:function or a run's folder, got {name!r}")
        trained = TrainedPolicy(name, task)
        return trained.name, trained, merged(trained.keywords, keywords)
    try:
        config = RolloutConfig(task, keywords=keywords, policy=name)
        space = build_task(task, keywords, ()).action_space
    except TypeError as error:
        raise ValueError(error) from None
    for_batch = functools.cache(functools.partial(make_policy, config, space))
    for_batch(1)  # so that one which cannot be loaded fails before anything is written
    return name, lambda observations: for_batch(len(observations))(observations), keywords


def _machine(arguments: argparse.Namespace) -> dict[str, Any]:
    """Under `torchrun`, the ranks share out the GPUs, or the cores."""
    from warpenvs.compiler.runtime.device import resolve_device, usable_gpus
    from warpenvs.run.train.ranks import cores_per_rank

    # An env would choose by the size of its batch, and a scene's bits would then depend on that.
    given = arguments.device or "auto"
    device = resolve_device(given).alias
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        return {"device": device, "threads": arguments.threads}
    if given in ("auto", "cuda") and device != "cpu":
        gpus = usable_gpus()
        device = gpus[int(os.environ["LOCAL_RANK"]) % len(gpus)].alias
    threads = cores_per_rank() if arguments.threads is None else arguments.threads
    return {
        "device": device,
        "threads": threads,
        "rank": int(os.environ["RANK"]),
        "ranks": int(os.environ["WORLD_SIZE"]),
    }


def _video_path(given: str | None, out: Path) -> str | None:
    from warpenvs.run.video import check_video

    if given is None:
        return None
    path = Path(given).expanduser() if given else out / _PREVIEW_FILE
    # The dataset's folder may be yet to be made.
    check_video(path.name if path.absolute().parent == out.absolute() and not out.exists() else str(path), (), 0)
    return str(path)


def _write_preview(plan: "Plan", path: str, display: progress.Progress) -> None:
    from warpenvs.compiler.runtime.device import resolve_device
    from warpenvs.data.layout import scene_folder
    from warpenvs.data.record.preview import Preview
    from warpenvs.envs.outputs.numpy_output import numpy_buffers
    from warpenvs.envs.rendering import LazyFrames
    from warpenvs.run.video import Video

    scenes = range(min(plan.scenes, _PREVIEW_SCENES))
    buffers = numpy_buffers(resolve_device(plan.device))
    follow = plan.task not in PRESETS.values()
    previews = [Preview(plan.out / scene_folder(scene), follow, buffers, plan.threads) for scene in scenes]
    video = Video(path, scenes, max(round(previews[0].frame_rate), 1))
    try:
        for frame in display.track(range(plan.frames), description="preview"):
            video.add(LazyFrames(lambda scene, frame=frame: previews[scene].draw(frame), len(scenes)))  # type: ignore[misc]
        video.finish()
    finally:
        video.discard()
