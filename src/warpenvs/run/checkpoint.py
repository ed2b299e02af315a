"""Checkpoints: all that a training run needs to go on as if it had never stopped, in one file with no pickle."""

import dataclasses
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from warpenvs.envs.archive import read_archive, write_archive
from warpenvs.envs.snapshot import Snapshot
from warpenvs.run.config import config_from
from warpenvs.run.ppo import EPISODE_SUMS, LOSSES, Agent, Learner, flat
from warpenvs.run.train_config import TrainConfig

FILE, VERSION = "checkpoint.npz", 1
COLUMNS = ("steps", "seconds", *EPISODE_SUMS, *LOSSES)  # of the history; the first two are running totals
_MOMENTS = ("step", "exp_avg", "exp_avg_sq")


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    settings: dict[str, Any]  # of the config
    envs: dict[str, Any]  # the header of their snapshot
    arrays: dict[str, NDArray[Any]]  # by "part/name", with the envs of all ranks

    @classmethod
    def of(cls, learner: Learner, history: list[list[float]], folder: Path) -> "Checkpoint":
        """Every rank must call this."""
        snapshot, gather = learner.envs.snapshot(), learner.ranks.concatenate
        parts = {
            "agent": learner.agent.state_dict(),
            "return_scale": learner.return_scale.state_dict(),
            "optimizer": {
                f"{name}/{moment}": value
                for name, parameter in learner.agent.named_parameters()
                for moment, value in learner.optimizer.state.get(parameter, {}).items()
            },
            "envs": {name: gather(rows) for name, rows in snapshot._arrays.items()},
            "episodes": {"running": gather(learner.running)},
        }
        arrays = {f"{part}/{name}": x.cpu().numpy() for part, named in parts.items() for name, x in named.items()}
        arrays["history"] = np.reshape(history, (-1, len(COLUMNS)))
        header = snapshot._header | {"num_envs": learner.config.num_envs}
        return cls(folder / FILE, settings_of(learner.config), header, arrays)

    @classmethod
    def read(cls, folder: str | os.PathLike[str]) -> "Checkpoint":
        """From a run's folder, or from the file itself."""
        path = Path(folder).expanduser()
        path = path if path.is_file() else path / FILE
        if not path.is_file():
            raise FileNotFoundError(f"{os.fspath(folder)} holds no training run: there is no {path}")
        header, arrays = read_archive(path, "checkpoint", VERSION)
        with _blaming(path):
            if arrays["history"].shape[1:] != (len(COLUMNS),):
                raise ValueError("its history has other columns")
            return cls(path, dict(header["config"]), dict(header["envs"]), arrays)

    def write(self) -> None:
        write_archive(self.path, "checkpoint", VERSION, {"config": self.settings, "envs": self.envs}, self.arrays)

    def config(self, **overrides: Any) -> TrainConfig:
        """The run's config, less its machine."""
        settings = self.settings | {"device": "auto", "threads": None}
        try:
            return config_from(settings | overrides, TrainConfig)
        except (ValueError, TypeError) as error:
            with _blaming(self.path):  # only if the mistake is the file's own
                config_from(settings, TrainConfig)
            raise ValueError(error) from None

    @property
    def history(self) -> list[list[float]]:
        return self.arrays["history"].tolist()

    def load_agent(self, agent: Agent) -> None:
        with _blaming(self.path):
            agent.load_state_dict(self._part("agent"))

    def load(self, learner: Learner) -> None:
        """The number of ranks, and the device, may differ from those that wrote it."""
        self.load_agent(learner.agent)
        share, device = learner.ranks.share(learner.config.num_envs), learner.ranks.device
        with _blaming(self.path):
            learner.return_scale.load_state_dict(self._part("return_scale"))
            if moments := self._part("optimizer"):
                for name, parameter in learner.agent.named_parameters():
                    learner.optimizer.state[parameter] = {x: moments[f"{name}/{x}"].to(device) for x in _MOMENTS}
            learner.running.copy_(self._part("episodes")["running"][share.start : share.stop])
            snapshot = Snapshot(self.envs, {name: rows.numpy() for name, rows in self._part("envs").items()})
            learner.observation = flat(learner.envs.restore(snapshot, source=np.array(share)))

    def _part(self, part: str) -> dict[str, torch.Tensor]:
        named = {name.partition("/"): array for name, array in self.arrays.items()}
        return {name: torch.tensor(array) for (first, _, name), array in named.items() if first == part}


def settings_of(config: TrainConfig) -> dict[str, Any]:
    """A model's path is made absolute, so that the run can be used from any folder."""
    settings = dataclasses.asdict(config)
    keywords = settings["keywords"]
    if "xml_file" in keywords and (path := Path(keywords["xml_file"]).expanduser()).is_file():
        keywords["xml_file"] = str(path.absolute())
    return settings


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, KeyError, RuntimeError) as error:
        reason = f"it has no {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"cannot use {path}: {reason}") from None
