"""Recording a dataset: which scenes are left to do, and by whom."""

import errno
import itertools
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from warpenvs.checks import checked_count
from warpenvs.compiler.runtime.device import resolve_device
from warpenvs.compiler.runtime.launch import MAX_ENVS
from warpenvs.data import layout
from warpenvs.data.record.integrity import check_asset, check_scene
from warpenvs.data.record.movi_source import ThrownScenes
from warpenvs.data.record.recorded_scene import Source, scene_seed
from warpenvs.data.record.robot_source import Policy, RobotScenes
from warpenvs.data.record.staging import Folder, claimed
from warpenvs.data.record.writing import catalog, split_was_edited, write_asset, write_scene
from warpenvs.envs.building import build_task
from warpenvs.envs.vector import WarpVectorEnv
from warpenvs.tasks.movi.system import FreeBodies

VERSION = 1

_CPU_BATCH, _CUDA_BATCH = 64, 4096  # scenes of up to `_BATCH_FRAMES` frames; of longer ones, fewer
_BATCH_FRAMES = 512


@dataclass(frozen=True)
class Plan:
    task: str
    out: Path
    scenes: int
    seed: int
    frames: int
    layout: str
    keywords: dict[str, Any] = field(default_factory=dict)
    policy_name: str | None = None
    policy: Policy | None = None  # None for random actions
    # What follows changes no scene.
    num_envs: int | None = None
    device: str = "auto"
    threads: int | None = None
    rank: int = 0
    ranks: int = 1

    @property
    def share(self) -> range:
        return range(self.rank, self.scenes, self.ranks)


@dataclass
class RecordingSummary:
    """Of this process's share, but for the last two."""

    recorded: int = 0
    resumed: int = 0  # scenes that were there already
    diverged: int = 0
    contact_overflows: int = 0
    complete: bool = False  # every scene is there, and so are the files that describe them
    split_kept: bool = False  # the split file had been edited, and so was not written


class Recorder:
    """Checks all that it can before it writes anything."""

    def __init__(self, plan: Plan) -> None:
        checked_count(plan.scenes, "scenes", 1, 2**31)
        checked_count(plan.seed, "seed", 0, 2**63)
        checked_count(plan.frames, "frames", 2, 100_000)  # a frame's folder has five digits
        self._plan = plan
        self._source = _source(plan)
        usual = _CUDA_BATCH if resolve_device(plan.device).is_cuda else _CPU_BATCH
        usual = max(1, usual * _BATCH_FRAMES // max(plan.frames, _BATCH_FRAMES))
        batch = usual if plan.num_envs is None else checked_count(plan.num_envs, "num_envs", 1, MAX_ENVS)
        self._envs = WarpVectorEnv(
            task=plan.task,
            num_envs=max(1, min(batch, len(plan.share))),
            device=plan.device,
            threads=plan.threads,
            seed=plan.seed,
            autoreset_mode="Disabled",
            max_episode_steps=-1,
            observation="flat" if isinstance(self._source, RobotScenes) else "state",
            **plan.keywords,
        )
        if isinstance(self._source, RobotScenes):
            self._source.require_nominal(self._envs._engine.program.own.set_by_reset)
        self._manifest = {
            "version": VERSION,
            "task": plan.task.rpartition(":")[2],
            **{name: getattr(plan, name) for name in ("seed", "frames", "layout")},
            "settings": self._source.settings(),
            "assets": {asset.name: asset.digest for asset in self._source.assets},
        }

    def run(self, advance: Callable[[], None] = lambda: None) -> RecordingSummary:
        """`advance` is told of each scene of this process's share."""
        plan = self._plan
        summary = RecordingSummary()
        try:
            with closing(self._envs), claimed(plan.out, self._manifest) as folder:
                self._check(folder)
                for asset in self._source.assets:
                    if not folder.has(name := layout.asset_folder(asset.name)):
                        with folder.publishing(name) as draft:
                            write_asset(draft, asset)
                pending = self._pending(folder, summary, advance)
                while scenes := list(itertools.islice(pending, self._envs.num_envs)):
                    self._record(folder, scenes, summary, advance)
                # Whichever rank finishes last finds them all, so no rank waits for another to record.
                summary.complete = all(folder.has(layout.scene_folder(scene)) for scene in range(plan.scenes))
                if summary.complete:
                    summary.split_kept = _describe(folder)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            kept = "The finished scenes are whole; make room and run the same command to resume."
            raise OSError(error.errno, f"cannot write to {plan.out}: {error.strerror}. {kept}") from None
        return summary

    def _check(self, folder: Folder) -> None:
        """Raise if what is there is not whole. It is the user's to delete, since they may have added files to it."""
        faults = {}
        for name, check in self._checks(folder):
            try:
                check(folder.root / name)
            except (ValueError, RuntimeError, FileNotFoundError, NotADirectoryError) as error:
                faults[name] = str(error)
        if faults:
            advice = f"to record what is damaged again, delete it from {folder.root} and run the same command"
            raise ValueError(f"{next(iter(faults.values()))}; {advice}: {' '.join(faults)}")

    def _checks(self, folder: Folder) -> Iterator[tuple[str, Callable[[Path], None]]]:
        """For each asset that is there, and each scene that is this rank's: its folder's name, and its check."""
        plan = self._plan
        source = self._source
        for asset in source.assets:
            if folder.has(name := layout.asset_folder(asset.name)):
                yield name, partial(check_asset, asset=asset)
        for scene in folder.scenes():
            if scene % plan.ranks == plan.rank:
                # Past those asked for, a scene may have been brought from another recording.
                seed = scene_seed(plan.seed, scene) if scene < plan.scenes else None
                yield layout.scene_folder(scene), partial(check_scene, seed=seed, arrays=source.arrays)

    def _pending(self, folder: Folder, summary: RecordingSummary, advance: Callable[[], None]) -> Iterator[int]:
        for scene in self._plan.share:
            if folder.has(layout.scene_folder(scene)):
                summary.resumed += 1
                advance()
            else:
                yield scene

    def _record(
        self, folder: Folder, scenes: list[int], summary: RecordingSummary, advance: Callable[[], None]
    ) -> None:
        seeds = [scene_seed(self._plan.seed, scene) for scene in scenes]
        seeds += seeds[-1:] * (self._envs.num_envs - len(seeds))
        for scene, recorded in zip(scenes, self._source.simulate(self._envs, seeds, self._plan.frames), strict=False):
            with folder.publishing(layout.scene_folder(scene)) as draft:
                write_scene(draft, recorded, self._source, self._manifest)
            summary.recorded += 1
            summary.diverged += recorded.diverged
            summary.contact_overflows += recorded.contact_overflow
            advance()


def _describe(folder: Folder) -> bool:
    """Write the files that list the scenes. Returns whether an edited split file was kept."""
    with folder.lock():
        scenes = folder.scenes()  # also past those asked for, or a smaller request would drop them from the splits
        files = catalog(folder.root, scenes)
        edited = folder.has(layout.SPLIT_FILE) and split_was_edited(folder.root, scenes)
        if edited:
            del files[layout.SPLIT_FILE]
        for name, pieces in files.items():
            with folder.publishing(name) as draft, open(draft, "w", encoding="utf-8") as file:
                file.writelines(pieces)
    return edited


def _source(plan: Plan) -> Source:
    try:
        task = build_task(plan.task, plan.keywords, ())
    except TypeError as error:
        raise ValueError(error) from None
    if task.system.mj_model is not None:
        return RobotScenes(task, plan.policy_name or "random", plan.policy)
    if not isinstance(task.system, FreeBodies):
        raise ValueError(f"{plan.task} has no bodies to record; `warpenvs rollout --save` stores its observations")
    if plan.policy_name is not None:
        raise ValueError(f"{plan.task} is recorded without forces, and takes no policy")
    return ThrownScenes(task.system.settings, task.keywords)
