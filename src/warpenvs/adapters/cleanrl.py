"""A batch in the form that CleanRL's scripts read, which is that of Gymnasium 0.29's `SyncVectorEnv`."""

import numbers
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv, VectorWrapper
from gymnasium.wrappers.vector import RecordVideo

from warpenvs.adapters.episodes import EpisodeStatistics
from warpenvs.adapters.factory import same_step_batch
from warpenvs.adapters.infos import final_infos
from warpenvs.adapters.normalize import NormalizeObservation, NormalizeReward
from warpenvs.checks import convert
from warpenvs.compiler.runtime.buffers import checked, to_numpy

__all__ = ["make_vec_env"]

_BOUND = 10.0  # of normalised observations and rewards


def make_vec_env(
    id: str,
    num_envs: int = 1,
    *,
    capture_video: bool = False,
    run_name: str = "",
    clip_actions: bool = False,
    normalize: bool = False,
    gamma: float = 0.99,
    **kwargs: Any,
) -> VectorEnv[Any, Any, Any]:
    """Make the envs that a CleanRL script builds with `SyncVectorEnv([make_env(...)])`.

    Args:
        id: A task's name, with or without "warpenvs/".
        num_envs: The number of envs.
        capture_video: Whether to record env 0, on Gymnasium's schedule of episodes.
        run_name: The folder for those videos, under `videos/`.
        clip_actions: Whether to clip actions to their bounds, so that the reward does not penalise the excess.
        normalize: Whether to normalise observations and rewards, and clip both to between -10 and 10.
        gamma: The discount with which rewards are normalised.
        **kwargs: The keywords of `gymnasium.make_vec`. `observation` is "flat" by default, and the adapter sets
            `output` and `autoreset_mode` itself.

    Returns:
        A vector env with NumPy output, whose info has `final_info` and `final_observation` as in Gymnasium 0.29.
    """
    clip_actions = convert("clip_actions", clip_actions, bool)
    normalize = convert("normalize", normalize, bool)
    if convert("capture_video", capture_video, bool) and kwargs.setdefault("render_mode", "rgb_array") != "rgb_array":
        raise ValueError(f"capture_video needs render_mode='rgb_array', got {kwargs['render_mode']!r}; leave it out")
    kwargs.setdefault("observation", "flat")  # the scripts' networks take one vector
    envs: VectorEnv[Any, Any, Any] = same_step_batch("CleanRL", id, num_envs, "numpy", kwargs)
    if clip_actions and not isinstance(envs.single_action_space, spaces.Box):
        raise ValueError(f"clip_actions needs continuous actions, and {id} has {envs.single_action_space}")
    if capture_video:
        envs = RecordVideo(envs, f"videos/{run_name}", record_first_only=True)
    envs = EpisodeStatistics(envs)
    if normalize:
        envs = NormalizeReward(NormalizeObservation(envs), gamma)
    return _CleanRLEnvs(envs, clip_actions, normalize)


class _CleanRLEnvs(VectorWrapper[Any, Any, Any, Any, Any]):
    def __init__(self, env: VectorEnv[Any, Any, Any], clip_actions: bool, clip_outputs: bool) -> None:
        super().__init__(env)
        self._clip_actions = clip_actions
        self._clip_outputs = clip_outputs

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        if isinstance(seed, numbers.Integral):  # as the off-policy scripts' `make_env` does, for their first actions
            self.single_action_space.seed(int(seed))
        return self._bounded(observation), info

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        if self._clip_actions:
            space: Any = self.single_action_space
            actions = to_numpy(checked(actions, "actions", (self.num_envs, *space.shape))).clip(space.low, space.high)
        observation, reward, terminated, truncated, info = self.env.step(actions)
        if "final_info" in info:
            ended = np.flatnonzero(info["_final_info"])
            dicts = np.empty(self.num_envs, dtype=object)
            dicts[ended] = final_infos(info, ended)
            final = info.pop("final_obs")
            if self._clip_outputs:
                for env in ended:
                    final[env] = self._bounded(final[env])
            info.update(final_info=dicts, final_observation=final, _final_observation=info.pop("_final_obs"))
            del info["episode"], info["_episode"]
        return self._bounded(observation), self._bounded(reward), terminated, truncated, info

    def _bounded(self, values: Any) -> Any:
        return values.clip(-_BOUND, _BOUND) if self._clip_outputs else values
