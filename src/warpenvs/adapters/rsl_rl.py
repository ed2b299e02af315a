"""A batch as an rsl_rl `VecEnv`, on the device and with nothing read back."""

from typing import Any

import torch
from gymnasium import spaces

from warpenvs.adapters.factory import missing_library, same_step_batch
from warpenvs.checks import convert
from warpenvs.compiler.runtime.buffers import checked
from warpenvs.envs.kernel.program import MAX_STEPS
from warpenvs.envs.registry import entry
from warpenvs.envs.vector import WarpVectorEnv

try:
    from rsl_rl.env import VecEnv
    from tensordict import TensorDict
except ModuleNotFoundError as error:
    if not str(error.name).startswith(("rsl_rl", "tensordict")):
        raise
    raise missing_library("rsl-rl-lib", "rsl-rl") from None

__all__ = ["make_vec_env"]


def make_vec_env(id: str, num_envs: int = 1, *, clip_actions: bool = False, **kwargs: Any) -> VecEnv:
    """Make a `VecEnv` for rsl_rl's runners, whose tensors stay on the device.

    The observation is the group "policy", or the task's own groups. With a list as `observation`, each of its names is
    a group.

    Args:
        id: A task's name, with or without "warpenvs/". Its actions must be continuous.
        num_envs: The number of envs.
        clip_actions: Whether to clip actions to their bounds, so that the reward does not penalise the excess.
        **kwargs: The keywords of `gymnasium.make_vec`. The adapter sets `output` and `autoreset_mode` itself.

    Returns:
        The `VecEnv`, already reset. Its `vector_env` is the batch underneath.
    """
    clip_actions = convert("clip_actions", clip_actions, bool)
    cfg = {"id": id, "num_envs": num_envs, "clip_actions": clip_actions, **kwargs}
    return _RslRlVecEnv(same_step_batch("rsl_rl", id, num_envs, "torch", kwargs), cfg)


class _RslRlVecEnv(VecEnv):
    def __init__(self, vector_env: WarpVectorEnv, cfg: dict[str, Any]) -> None:
        space = vector_env.single_action_space
        if not isinstance(space, spaces.Box):
            raise ValueError(f"rsl_rl needs continuous actions, and {cfg['id']} has {space}")
        self.vector_env = vector_env
        self.cfg = cfg
        self.device = torch.device(vector_env.device)
        self.num_envs = vector_env.num_envs
        self.num_actions = space.shape[0]
        limit = cfg.get("max_episode_steps") or entry(vector_env._name).max_episode_steps
        self.max_episode_length = MAX_STEPS if limit == -1 else int(limit)
        self.step_dt = vector_env._task.system.dt  # s
        self._bounds = [torch.tensor(x, device=self.device) for x in (space.low, space.high) if cfg["clip_actions"]]
        vector_env.reset()  # the runners never do

    @property
    def unwrapped(self) -> "_RslRlVecEnv":
        """Where random network distillation looks for `step_dt`."""
        return self

    @property
    def episode_length_buf(self) -> torch.Tensor:
        """The kernel's own step counters, so that writing to them moves each env's time limit."""
        return self.vector_env._engine.state["episode"][0, : self.num_envs]

    @episode_length_buf.setter
    def episode_length_buf(self, steps: torch.Tensor) -> None:
        counters = self.episode_length_buf
        with torch.inference_mode(counters.is_inference()):
            counters.copy_(torch.as_tensor(checked(steps, "episode_length_buf", (self.num_envs,), "iu")))

    def get_observations(self) -> TensorDict:
        return self._groups(self.vector_env._observe())

    def step(self, actions: torch.Tensor) -> tuple[TensorDict, torch.Tensor, torch.Tensor, dict[str, Any]]:
        if self._bounds:
            actions = checked(actions, "actions", (self.num_envs, self.num_actions))
            actions = torch.as_tensor(actions, device=self.device).clamp(*self._bounds)
        observation, reward, terminated, truncated, info = self.vector_env.step(actions)
        extras = {"time_outs": truncated & ~terminated, "final_obs": self._groups(info["final_obs"]), "log": _log(info)}
        return self._groups(observation), reward, info["_final_obs"], extras

    def _groups(self, observation: Any) -> TensorDict:
        parts = observation if isinstance(observation, dict) else {"policy": observation}
        groups = {name: part if part.ndim == 2 else _image(part) for name, part in parts.items()}
        return TensorDict(groups, batch_size=[self.num_envs])

    def close(self) -> None:
        self.vector_env.close()


def _image(pixels: torch.Tensor) -> torch.Tensor:
    """As rsl_rl's convolutions take it: float32, with the channels first. Stacked frames are more channels."""
    if pixels.dtype == torch.uint8:
        return pixels.movedim(-1, -3).flatten(1, -3) / 255
    return (pixels if pixels.ndim == 4 else pixels.unsqueeze(1)).float()


def _log(info: dict[str, Any]) -> dict[str, torch.Tensor]:
    """Each env's numbers from this step. Where an episode ended, `info` itself has those of the next one's start."""
    final, ended = info["final_info"], info["_final_info"]
    names = [name for name, values in final.items() if f"_{name}" in final and values.ndim == 1]
    log = {f"Task/{name}": torch.where(ended, final[name], info[name]) for name in names}
    return log | {"Task/contact_overflow": info["contact_overflow"]}
