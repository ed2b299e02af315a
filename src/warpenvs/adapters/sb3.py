"""A batch as a Stable-Baselines3 `VecEnv`."""

import os
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from warpenvs.adapters.episodes import EpisodeStatistics
from warpenvs.adapters.factory import missing_library, same_step_batch
from warpenvs.adapters.infos import env_infos, final_infos
from warpenvs.checks import convert
from warpenvs.envs.goals import GOAL_METHODS, goal_method
from warpenvs.envs.vector import WarpVectorEnv

try:
    from stable_baselines3.common.monitor import Monitor, ResultsWriter
    from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn, tile_images
except ModuleNotFoundError as error:
    if not str(error.name).startswith("stable_baselines3"):
        raise
    raise missing_library("stable-baselines3", "sb3") from None

__all__ = ["make_vec_env"]

_MAX_TILES = 16  # a frame of thousands of envs would take gigabytes
_OF_THE_ENDING = ("episode", "final_obs", "final_info")
_OF_THE_LAST_STEP = (*_OF_THE_ENDING, "diverged", "contact_overflow")
# The keywords of SB3's own `make_vec_env` that have no meaning for a batch, and what to write instead.
_INSTEAD = {
    "start_index": "add it to seed",
    "monitor_kwargs": "the info of an episode's last step already has all of the task's keys",
    **dict.fromkeys(("wrapper_class", "wrapper_kwargs"), "there are no single envs to wrap; use a VecEnvWrapper"),
    **dict.fromkeys(("vec_env_cls", "vec_env_kwargs"), "one kernel steps all envs; threads= sets its CPU threads"),
}


def make_vec_env(
    id: str,
    num_envs: int | None = None,
    *,
    n_envs: int | None = None,
    env_kwargs: dict[str, Any] | None = None,
    monitor_dir: str | os.PathLike[str] | None = None,
    full_infos: bool = False,
    **kwargs: Any,
) -> VecEnv:
    """Make a Stable-Baselines3 `VecEnv` that acts as `DummyVecEnv` over `Monitor` does.

    Args:
        id: A task's name, with or without "warpenvs/".
        num_envs: The number of envs, which is 1 by default.
        n_envs: SB3's name for `num_envs`. Give only one of the two.
        env_kwargs: More of `kwargs`, in SB3's form.
        monitor_dir: A folder for `monitor.csv`, which gets a row for each episode.
        full_infos: Whether to fill every env's info on every step, and not only at an episode's end. This is slow.
        **kwargs: The keywords of `gymnasium.make_vec`, such as `seed`. As in SB3, `render_mode` is "rgb_array" by
            default. The adapter sets `output` and `autoreset_mode` itself.

    Returns:
        The `VecEnv`. Its `vector_env` is the batch underneath.
    """
    if num_envs is not None and n_envs is not None:
        raise TypeError("give num_envs or n_envs, not both")
    env_kwargs = convert("env_kwargs", env_kwargs, dict[str, Any] | None) or {}
    if twice := sorted(env_kwargs.keys() & kwargs.keys()):
        raise TypeError(f"{twice[0]} is given both by itself and in env_kwargs")
    for name, instead in _INSTEAD.items():
        if kwargs.pop(name, None):
            raise TypeError(f"warpenvs' make_vec_env takes no {name}: {instead}")
    count = next(given for given in (num_envs, n_envs, 1) if given is not None)
    keywords = {"render_mode": "rgb_array", **env_kwargs, **kwargs}
    folder = convert("monitor_dir", monitor_dir, str | None)
    full_infos = convert("full_infos", full_infos, bool)
    envs = _Sb3VecEnv(same_step_batch("SB3", id, count, "numpy", keywords), folder, full_infos)
    if (seed := keywords.get("seed")) is not None:
        envs.seed(int(seed))
        envs.action_space.seed(int(seed))
    return envs


class _Sb3VecEnv(VecEnv):
    def __init__(self, vector_env: WarpVectorEnv, monitor_dir: str | None, full_infos: bool) -> None:
        self.vector_env = vector_env  # first, because the base class reads `render_mode` from it
        space: Any = vector_env.single_observation_space
        # SB3's networks cannot read a group of the shape ().
        self._scalars = [name for name, x in space.items() if not x.shape] if isinstance(space, spaces.Dict) else []
        if self._scalars:
            space = spaces.Dict({name: x if x.shape else spaces.flatten_space(x) for name, x in space.items()})
        super().__init__(vector_env.num_envs, space, vector_env.single_action_space)
        self.metadata["render_fps"] = vector_env.metadata["render_fps"]
        self._episodes = EpisodeStatistics(vector_env)
        self._full_infos = full_infos
        self._start_time = time.time()
        self._actions: Any = None
        self._log = None
        if monitor_dir is not None:
            header: dict[str, Any] = {"t_start": self._start_time, "env_id": vector_env.spec and vector_env.spec.id}
            self._log = ResultsWriter(os.path.join(monitor_dir, Monitor.EXT), header)

    def set_options(self, options: list[dict[str, Any]] | dict[str, Any] | None = None) -> None:
        given = options if isinstance(options, (list, tuple)) else [options] * self.num_envs
        if len(given) != self.num_envs:
            raise ValueError(f"options must be one dict, or one for each of {self.num_envs} envs, got {len(given)}")
        each = [convert("options", entry, dict[str, Any] | None) or {} for entry in given]
        if any("reset_mask" in entry for entry in each):
            raise ValueError("a VecEnv resets all of its envs, so it takes no reset_mask")
        super().set_options(each)

    def reset(self) -> Any:
        # A launch has one set of options, so envs are reset in groups that share theirs.
        groups = defaultdict(list)
        for env, options in enumerate(self._options):
            groups[repr(options)].append(env)
        if len(groups) > 1 and not self.vector_env._engine.ready:
            self._episodes.reset()  # a masked reset cannot be the first
        for group in groups.values():
            mask = np.isin(np.arange(self.num_envs), group)
            options = self._options[group[0]] | {"reset_mask": mask}
            observation, info = self._episodes.reset(seed=self._seeds, options=options)
            self._note_starts(info, np.flatnonzero(mask))
        self._reset_seeds()
        self._reset_options()
        return self._with_axes(observation)

    def _with_axes(self, observation: Any) -> Any:
        for name in self._scalars:
            observation[name] = observation[name][..., None]
        return observation

    def _note_starts(self, info: dict[str, Any], envs: NDArray[np.intp]) -> None:
        for env, entries in zip(envs.tolist(), env_infos(info, envs, _OF_THE_LAST_STEP), strict=True):
            self.reset_infos[env] = entries

    def step_async(self, actions: NDArray[Any]) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        observation, reward, terminated, truncated, info = self._episodes.step(self._actions)
        done = terminated | truncated
        infos = self._running_infos(info)
        if len(ended := np.flatnonzero(done)):
            elapsed = round(time.time() - self._start_time, 6)
            for env, entries in zip(ended.tolist(), final_infos(info, ended), strict=True):
                entries["episode"].update(r=round(entries["episode"]["r"], 6), t=elapsed)
                entries["TimeLimit.truncated"] = not terminated[env]
                entries["terminal_observation"] = self._with_axes(info["final_obs"][env])
                infos[env] = entries
                if self._log is not None:
                    self._log.write_row(entries["episode"])
            self._note_starts(info, ended)
        return self._with_axes(observation), reward.astype(np.float32), done, infos

    def _running_infos(self, info: dict[str, Any]) -> list[dict[str, Any]]:
        if self._full_infos:
            dicts = env_infos(info, np.arange(self.num_envs), _OF_THE_ENDING)
            return [entries | {"TimeLimit.truncated": False} for entries in dicts]
        # New ones, even when empty, because wrappers and callbacks write into them.
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        for env in np.flatnonzero(info.get("contact_overflow", ())):
            infos[env]["contact_overflow"] = True
        return infos

    def get_images(self) -> Sequence[Any]:
        return self.vector_env.render()

    def render(self, mode: str | None = None) -> Any:
        if self.render_mode == "rgb_array" and mode in (None, "rgb_array"):
            return tile_images(self.get_images()[:_MAX_TILES])
        return super().render(mode)

    def close(self) -> None:
        self.vector_env.close()
        if self._log is not None:
            self._log.close()

    def _pick(self, values: Sequence[Any], indices: VecEnvIndices) -> list[Any]:
        return [values[env] for env in self._get_indices(int(indices) if isinstance(indices, np.integer) else indices)]

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        if callable(getattr(self.vector_env, attr_name)):
            raise AttributeError(f"{attr_name} is a method of the whole batch; call it on `vector_env`")
        return self._pick(self.vector_env.get_attr(attr_name), indices)

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        if attr_name != "state":
            raise AttributeError(f"{attr_name} cannot be set env by env; see `vector_env.set_parameter`")
        states = self.get_attr("state")
        for env in self._pick(range(self.num_envs), indices):
            states[env] = value
        self.vector_env.set_attr("state", states)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        if method_name == "render":
            return self._pick(self.vector_env.render(*args, **kwargs), indices)
        if method_name == "get_wrapper_attr":
            return self._pick(self.get_attr(*args, **kwargs), indices)
        if method_name in GOAL_METHODS:
            method = goal_method(self.vector_env._task, self.observation_space, method_name)
            return self._pick([method(*args, **kwargs)] * self.num_envs, indices)
        raise AttributeError(f"{method_name} cannot be called env by env; the batch's methods are on `vector_env`")

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        """True for `Monitor`, which tells SB3 to read returns from `info["episode"]`."""
        return self._pick([issubclass(Monitor, wrapper_class)] * self.num_envs, indices)
