"""A training run's TensorBoard logs, in a folder to which other programs may write too."""

import itertools
from pathlib import Path

from warpenvs.files import writing
from warpenvs.run.train.checkpoint import COLUMNS
from warpenvs.run.train.ppo import LOSSES

_SPEED = "charts/steps_per_second"
_FIRST_TAGS = [*(f"losses/{name}" for name in LOSSES), _SPEED]


class Logs:
    """They start afresh, since a killed run may have logged more, or less, than it saved."""

    def __init__(self, folder: Path) -> None:
        from torch.utils.tensorboard import SummaryWriter

        self._folder = folder
        with writing(folder):
            for path in list(folder.glob("events.out.tfevents.*")):
                if path.is_file() and _is_ours(path):
                    path.unlink()
            self._writer = SummaryWriter(str(folder.absolute()), flush_secs=5, max_queue=1000)

    def add(self, row: list[float], others: dict[str, float]) -> None:
        """A row of the history, and that iteration's other numbers by tag."""
        now = dict(zip(COLUMNS, row, strict=True))
        scalars = {f"losses/{name}": now[name] for name in LOSSES}
        scalars[_SPEED] = now["steps"] / now["seconds"]
        if now["episodes"]:
            scalars["charts/episodic_return"] = now["return_sum"] / now["episodes"]
            scalars["charts/episodic_length"] = now["length_sum"] / now["episodes"]
            scalars["charts/diverged"] = now["diverged"]
        with writing(self._folder):
            for name, value in (scalars | others).items():
                self._writer.add_scalar(name, value, int(now["steps"]))

    def flush(self) -> None:
        with writing(self._folder):
            self._writer.flush()

    def close(self) -> None:
        with writing(self._folder):
            self._writer.close()


def _is_ours(path: Path) -> bool:
    """By how it begins, since every writer names its files alike."""
    from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader  # type: ignore

    events = itertools.islice(LegacyEventFileLoader(str(path)).Load(), 1 + len(_FIRST_TAGS))  # the first is a version
    return [value.tag for event in events for value in event.summary.value] == _FIRST_TAGS
