"""Checkpoints: all that a training run needs to go on as if it had never stopped, in one file with no pickle."""

import dataclasses
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from warpenvs.checks import checked_count
from warpenvs.envs.registry import stored_task
from warpenvs.envs.snapshot import Snapshot
from warpenvs.files import blaming, read_archive, require_keys, write_archive
from warpenvs.run.config import config_from
from warpenvs.run.train import CHECKPOINT
from warpenvs.run.train.config import TrainConfig
from warpenvs.run.train.ppo import EPISODE_SUMS, LOSSES, Agent, Learner

VERSION = 1
COLUMNS = ("steps", "seconds", *EPISODE_SUMS, *LOSSES)  # of the history; the first two are running totals
# By TensorBoard's tag, a number for each of the last iterations: a resumed task may have gained a term.
Series = dict[str, list[float]]
_MOMENTS = ("step", "exp_avg", "exp_avg_sq")
_NEVER_NEGATIVE = ("/step", "/exp_avg_sq", "variance", "count")  # the ends of arrays' names
# Every config that was stored has these. A default in place of a lost one would give another policy, or another run.
_KEYS = """
    task num_envs seed rebuild max_episode_steps keywords randomize variation total_steps num_rebuilds rollout_steps
    epochs minibatches learning_rate anneal gamma gae_lambda clip value_weight entropy_weight max_grad_norm hidden
    activation initial_std
"""


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    settings: dict[str, Any]  # of the config
    envs: dict[str, Any]  # the header of their snapshot
    arrays: dict[str, NDArray[Any]]  # by "part/name", with the envs of all ranks
    tags: list[str] = field(default_factory=list)  # of the arrays "series/0" and on

    @classmethod
    def of(cls, learner: Learner, history: list[list[float]], series: Series, folder: Path) -> "Checkpoint":
        """Every rank must call this."""
        snapshot = learner.envs.snapshot()
        adam = learner.adam_state()
        gather = learner.ranks.concatenate
        parts = {
            "agent": learner.agent.state_dict(),
            "return_scale": learner.return_scale.state_dict(),
            "optimizer": {
                f"{name}/{moment}": value
                for name, parameter in learner.agent.named_parameters()
                for moment, value in adam.get(parameter, {}).items()
            },
            "envs": {name: gather(rows) for name, rows in snapshot._arrays.items()},
            "episodes": {"running": gather(learner.running)},
        }
        arrays = {
            f"{part}/{name}": x.cpu().contiguous().numpy() for part, named in parts.items() for name, x in named.items()
        }
        arrays["history"] = np.reshape(history, (-1, len(COLUMNS)))
        arrays |= {f"series/{k}": np.array(values, float) for k, values in enumerate(series.values())}
        header = snapshot._header | {"num_envs": learner.config.num_envs}
        return cls(folder / CHECKPOINT, settings_of(learner.config), header, arrays, list(series))

    @classmethod
    def read(cls, folder: str | os.PathLike[str]) -> "Checkpoint":
        """From a run's folder, or from the file itself."""
        path = Path(folder).expanduser()
        path = path if path.is_file() else path / CHECKPOINT
        if not path.is_file():
            raise FileNotFoundError(f"{os.fspath(folder)} holds no training run: there is no {path}")
        header, arrays = read_archive(path, "checkpoint", VERSION)
        with blaming(path):
            require_keys(header["config"], _KEYS.split(), "its config")
            require_keys(header["envs"], ["rebuild"], "its envs' header")
            if not isinstance(header["config"]["task"], str):
                raise ValueError(f"its task must be a string, got {header['config']['task']!r}")
            checked_count(header["envs"]["rebuild"], "its rebuild", 0, 2**31 - 1)
            _check_numbers(arrays)
            _check_history(arrays["history"])
            tags = header.get("series", [])
            _check_series(tags, arrays)
        return cls(path, header["config"], header["envs"], arrays, tags)

    def write(self) -> None:
        """Only what could be read again takes the place of an old checkpoint."""
        try:
            _check_numbers(self.arrays)
        except ValueError as error:
            raise ValueError(f"training is no longer finite, and {self.path} is left as it was: {error}") from None
        header = {"config": self.settings, "envs": self.envs, "series": self.tags}
        write_archive(self.path, "checkpoint", VERSION, header, self.arrays)

    @property
    def task(self) -> str:
        """As it is stored, with any module."""
        return self.settings["task"]

    def config(self, **overrides: Any) -> TrainConfig:
        """The run's config, less its machine."""
        with blaming(self.path):
            settings = self.settings | {"task": stored_task(self.task, self.path), "device": "auto", "threads": None}
        try:
            return config_from(settings | overrides, TrainConfig)
        except (ValueError, TypeError) as error:
            with blaming(self.path):  # only if the mistake is the file's own
                config_from(settings, TrainConfig)
            raise ValueError(error) from None

    @property
    def history(self) -> list[list[float]]:
        return self.arrays["history"].tolist()

    @property
    def series(self) -> Series:
        return {tag: self.arrays[f"series/{k}"].tolist() for k, tag in enumerate(self.tags)}

    def load_agent(self, agent: Agent) -> None:
        with blaming(self.path):
            agent.load_state_dict(self._part("agent"))

    def load(self, learner: Learner) -> None:
        """The number of ranks, and the device, may differ from those that wrote it."""
        self.load_agent(learner.agent)
        share = learner.ranks.share(learner.config.num_envs)
        with blaming(self.path):
            learner.return_scale.load_state_dict(self._part("return_scale"))
            if len(self.arrays["history"]):  # Adam has no state before its first step
                named = learner.agent.named_parameters()
                learner.load_adam_state(
                    {each: {x: self._moment(name, x, each) for x in _MOMENTS} for name, each in named}
                )
            running = self._array("episodes/running", (learner.config.num_envs, *learner.running.shape[1:]))
            learner.running.copy_(running[share.start : share.stop])
            snapshot = Snapshot(self.envs, {name: rows.numpy() for name, rows in self._part("envs").items()})
            learner.observation = learner.envs.restore(snapshot, source=np.array(share))

    def _moment(self, name: str, moment: str, parameter: torch.Tensor) -> torch.Tensor:
        """Fused Adam takes it for granted that a moment lies in memory as its parameter does."""
        shape = () if moment == "step" else tuple(parameter.shape)
        return self._array(f"optimizer/{name}/{moment}", shape).to(parameter).contiguous()

    def _array(self, name: str, shape: tuple[int, ...]) -> torch.Tensor:
        if self.arrays[name].shape != shape:
            raise ValueError(f"its {name} has shape {self.arrays[name].shape}, and this run needs {shape}")
        return torch.tensor(self.arrays[name])

    def _part(self, part: str) -> dict[str, torch.Tensor]:
        named = {name.partition("/"): array for name, array in self.arrays.items()}
        return {name: torch.tensor(array) for (first, _, name), array in named.items() if first == part}


def settings_of(config: TrainConfig) -> dict[str, Any]:
    """A model's paths are made absolute, so that the run can be used from any folder."""
    settings = dataclasses.asdict(config)
    keywords = settings["keywords"]
    for name in ("xml_file", "package_dir"):
        if keywords.get(name) and (path := Path(keywords[name]).expanduser()).exists():
            keywords[name] = str(path.absolute())
    return settings


def _check_numbers(arrays: dict[str, NDArray[Any]]) -> None:
    for name, array in arrays.items():
        if name.startswith("envs/"):  # `restore` checks them
            continue
        if array.dtype.kind not in "iuf" or not np.isfinite(array).all():
            raise ValueError(f"its {name} must be finite numbers")
        if name.endswith(_NEVER_NEGATIVE) and (array < 0).any():
            raise ValueError(f"its {name} must not be negative")


def _check_series(tags: Any, arrays: dict[str, NDArray[Any]]) -> None:
    if not isinstance(tags, list) or not all(isinstance(tag, str) for tag in tags):
        raise ValueError(f"its series must be a list of names, got {tags!r}")
    for k, tag in enumerate(tags):
        if arrays[f"series/{k}"].ndim != 1 or len(arrays[f"series/{k}"]) > len(arrays["history"]):
            raise ValueError(f"its series {tag!r} does not fit its history")


def _check_history(history: NDArray[Any]) -> None:
    if history.shape[1:] != (len(COLUMNS),):
        raise ValueError("its history has other columns")
    if (history[:, :2] <= 0).any():
        raise ValueError("its history's steps and seconds must be positive")
