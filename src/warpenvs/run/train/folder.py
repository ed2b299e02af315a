"""The folder of a training run: who may write to it, and what is written."""

import json
from dataclasses import replace
from pathlib import Path

import filelock

from warpenvs.envs.registry import is_stored_task
from warpenvs.files import remove_drafts, replacing
from warpenvs.run.train import CHECKPOINT
from warpenvs.run.train.checkpoint import Checkpoint, settings_of
from warpenvs.run.train.config import TrainConfig
from warpenvs.run.train.curves import curve, draw_curves
from warpenvs.run.train.logs import Logs

CURVE = "curve.png"
_CONFIG = "config.json"
_LOGS = "tensorboard"
_FILES = (CHECKPOINT, CURVE, _CONFIG, _LOGS)
_MAY_CHANGE = ("total_steps", "device", "threads", "checkpoint_seconds")  # when a run is resumed


def earlier_run(folder: Path, config: TrainConfig, resume: bool, overwrite: bool) -> Checkpoint | None:
    """The checkpoint to go on from, if any. Raises if a run is in the way."""
    if resume and overwrite:
        raise ValueError("give --resume or --overwrite, not both")
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{folder} is a file; a run needs a folder")
    if resume and (folder / CHECKPOINT).exists():
        saved = Checkpoint.read(folder)
        given, stored = (json.loads(json.dumps(settings_of(each))) for each in (config, saved.config()))
        if is_stored_task(config.task, saved.task):
            stored["task"] = config.task
        if changed := [key for key in given if given[key] != stored[key] and key not in _MAY_CHANGE]:
            differences = "; ".join(f"{key} is {stored[key]!r}, not {given[key]!r}" for key in changed)
            raise ValueError(f"cannot resume {folder} with another config: its {differences}")
        return saved
    if not overwrite and (taken := [name for name in _FILES if (folder / name).exists()]):
        ways = (
            "--overwrite" if CHECKPOINT not in taken else "--resume to go on with that run, --overwrite to replace it,"
        )
        raise FileExistsError(f"{folder} already holds {taken[0]}; give {ways} or another folder")
    return None


class RunFolder:
    """Holds the folder's lock until it is closed. The system releases it if the process is killed."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._logs: Logs | None = None
        self._task = ""
        path.mkdir(parents=True, exist_ok=True)
        self._lock = filelock.FileLock(path / ".lock", blocking=False)
        try:
            self._lock.acquire()
        except filelock.Timeout:
            raise FileExistsError(f"another process is training in {path}") from None

    def start(self, first: Checkpoint, new: bool) -> None:
        # A resumed run may not have needed its task's module, and the next process to load it will.
        self._task = first.task if new else Checkpoint.read(self._path).task
        for name in (CHECKPOINT, CURVE, _CONFIG):
            remove_drafts(self._path / name)
        first = self._named(first)
        first.write()
        if new:
            (self._path / CURVE).unlink(missing_ok=True)
        with replacing(self._path / _CONFIG) as draft:
            draft.write_text(json.dumps(first.settings, indent=2), encoding="utf-8")
        self._logs = Logs(self._path / _LOGS)
        history = first.history
        series = first.series
        for back, row in zip(range(len(history), 0, -1), history, strict=True):
            self.log(row, {tag: values[-back] for tag, values in series.items() if back <= len(values)})

    def _named(self, checkpoint: Checkpoint) -> Checkpoint:
        return replace(checkpoint, settings=checkpoint.settings | {"task": self._task})

    def log(self, row: list[float], others: dict[str, float]) -> None:
        assert self._logs is not None
        self._logs.add(row, others)

    def save(self, checkpoint: Checkpoint) -> None:
        assert self._logs is not None
        self._named(checkpoint).write()
        self._logs.flush()
        draw_curves(self._path / CURVE, {self._task: [curve(checkpoint.history)]})

    def close(self) -> None:
        try:
            if self._logs is not None:
                self._logs.close()
        finally:
            self._lock.release()
