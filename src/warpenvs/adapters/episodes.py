"""Episode returns and lengths."""

from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

from warpenvs.adapters.stateful import StatefulWrapper


class EpisodeStatistics(StatefulWrapper):
    """Adds `info["episode"]`, with each ended episode's return `r` and length `l`, and its mask `info["_episode"]`.

    Each is (num_envs,). With NumPy output the keys are there on steps where an episode ended, and with torch output on
    every step.

    Args:
        env: A vector env of warpenvs. Put this wrapper inside any that changes rewards, so that it sees the true ones.
    """

    def __init__(self, env: VectorEnv[Any, Any, Any]) -> None:
        super().__init__(env)
        self._returns = self._zeros(self.num_envs)
        self._lengths = self._zeros(self.num_envs, int)
        self._learnt = {name: self._zeros(()) for name in ("episodes", "return_sum", "length_sum")}

    def totals(self) -> dict[str, float]:
        """Sum up the episodes that ended while the wrapper was not frozen. This reads from the device.

        Returns:
            Their number as "episodes", and the sums "return_sum" and "length_sum".
        """
        return {name: float(total) for name, total in self._learnt.items()}

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        result = self.env.reset(seed=seed, options=options and dict(options))
        self._start_again(self._note_reset(options))
        return result

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(actions)
        counted = self._note_step(terminated | truncated)
        self._returns += self._detached(reward) * counted
        self._lengths += counted
        ended = counted & (terminated | truncated)
        returns = self._xp.where(ended, self._returns, 0.0)
        lengths = self._lengths * ended
        if not self.frozen:
            for total, values in zip(self._learnt.values(), (ended, returns, lengths), strict=True):
                total += values.sum()
        self._start_again(ended)
        if self._xp is not np or ended.any():
            info = {**info, "episode": {"r": self._cast(returns, reward.dtype), "l": lengths}, "_episode": ended}
        return observation, reward, terminated, truncated, info

    def _start_again(self, mask: Any) -> None:
        self._returns *= ~mask
        self._lengths *= ~mask
