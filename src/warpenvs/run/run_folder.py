"""The folder of a training run: who may write to it, and what is written."""

import json
import shutil
from pathlib import Path
from typing import Any

import filelock

from warpenvs.envs.archive import replacing
from warpenvs.run.checkpoint import COLUMNS, FILE, Checkpoint, settings_of
from warpenvs.run.curves import curve, draw_curves
from warpenvs.run.ppo import LOSSES
from warpenvs.run.train_config import TrainConfig

CURVE, _CONFIG, _LOGS = "curve.png", "config.json", "tensorboard"
_FILES = (FILE, CURVE, _CONFIG, _LOGS)
_MAY_CHANGE = ("total_steps", "device", "threads", "checkpoint_seconds")  # when a run is resumed


def earlier_run(folder: Path, config: TrainConfig, resume: bool, overwrite: bool) -> Checkpoint | None:
    """The checkpoint to go on from, if any. Raises if a run is in the way."""
    if resume and overwrite:
        raise ValueError("give --resume or --overwrite, not both")
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{folder} is a file; a run needs a folder")
    if resume and (folder / FILE).exists():
        saved = Checkpoint.read(folder)
        given, stored = (json.loads(json.dumps(settings_of(each))) for each in (config, saved.config()))
        if changed := [key for key in given if given[key] != stored[key] and key not in _MAY_CHANGE]:
            differences = "; ".join(f"{key} is {stored[key]!r}, not {given[key]!r}" for key in changed)
            raise ValueError(f"cannot resume {folder} with another config: its {differences}")
        return saved
    if not overwrite and (taken := [name for name in _FILES if (folder / name).exists()]):
        ways = "--overwrite" if FILE not in taken else "--resume to go on with that run, --overwrite to replace it,"
        raise FileExistsError(f"{folder} already holds {taken[0]}; give {ways} or another folder")
    return None


class RunFolder:
    """Holds the folder's lock until it is closed. The system releases it if the process is killed."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._writer: Any = None
        path.mkdir(parents=True, exist_ok=True)
        self._lock = filelock.FileLock(path / ".lock", blocking=False)
        try:
            self._lock.acquire()
        except filelock.Timeout:
            raise FileExistsError(f"another process is training in {path}") from None

    def start(self, first: Checkpoint, new: bool) -> None:
        from torch.utils.tensorboard import SummaryWriter

        first.write()
        for leftover in (leftover for name in _FILES for leftover in self._path.glob(f".{name}.*.partial")):
            leftover.unlink()
        if new:
            (self._path / CURVE).unlink(missing_ok=True)
        with replacing(self._path / _CONFIG) as file:
            file.write(json.dumps(first.settings, indent=2).encode())
        # Written afresh from the history, since a killed run may have logged more, or less, than it saved.
        shutil.rmtree(self._path / _LOGS, ignore_errors=True)
        self._writer = SummaryWriter(str((self._path / _LOGS).absolute()), flush_secs=5, max_queue=1000)
        for row in first.history:
            self.log(row)

    def log(self, row: list[float]) -> None:
        now = dict(zip(COLUMNS, row, strict=True))
        scalars = {f"losses/{name}": now[name] for name in LOSSES}
        scalars["charts/steps_per_second"] = now["steps"] / now["seconds"]
        if now["episodes"]:
            scalars["charts/episodic_return"] = now["return_sum"] / now["episodes"]
            scalars["charts/episodic_length"] = now["length_sum"] / now["episodes"]
            scalars["charts/diverged"] = now["diverged"]
        for name, value in scalars.items():
            self._writer.add_scalar(name, value, int(now["steps"]))

    def save(self, checkpoint: Checkpoint) -> None:
        checkpoint.write()
        self._writer.flush()
        draw_curves(self._path / CURVE, {checkpoint.settings["task"]: [curve(checkpoint.history)]})

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()
        self._lock.release()
