"""Running normalisation of observations and rewards."""

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv

from warpenvs.adapters.stateful import StatefulWrapper
from warpenvs.checks import convert
from warpenvs.envs.vector import batch_observations


class _Normalizer(StatefulWrapper):
    """Keeps a mean and a variance in float64, starting from Gymnasium's: 0 and 1, with a weight of 1e-4."""

    def __init__(self, env: VectorEnv[Any, Any, Any], shape: tuple[int, ...], epsilon: float) -> None:
        super().__init__(env)
        self._epsilon = convert("epsilon", epsilon, float)
        if epsilon <= 0:
            raise ValueError(f"epsilon must be positive, got {epsilon}")
        start = {"mean": np.zeros(shape), "variance": np.ones(shape), "count": np.array(1e-4)}
        self._learnt = {name: self._array(values) for name, values in start.items()}

    def _learn(self, rows: Any, mask: Any) -> None:
        """Take in the rows under the mask, which may be none."""
        if self.frozen:
            return
        mean, variance, count = self._learnt.values()
        weights = self._cast(mask, mean.dtype)
        offsets = self._cast(self._detached(rows), mean.dtype) - mean
        total = count + weights.sum()
        shift = weights @ offsets / total
        variance[...] = (count * (variance + shift**2) + weights @ (offsets - shift) ** 2) / total
        mean += shift
        count[...] = total

    def _spread(self) -> Any:
        return (self._learnt["variance"] + self._epsilon) ** 0.5


class NormalizeObservation(_Normalizer):
    """Scales observations, `final_obs` included, to zero mean and unit variance, as float32.

    The running statistics take in each observation of an episode once, the first and the last included, in every
    autoreset mode.

    Args:
        env: A vector env of warpenvs, wrapped or not, whose observations are vectors.
        epsilon: A positive number that is added to the variance before its root is taken.
    """

    def __init__(self, env: VectorEnv[Any, Any, Any], epsilon: float = 1e-8) -> None:
        space = env.single_observation_space
        if not isinstance(space, spaces.Box) or len(space.shape) != 1:
            raise TypeError(f"NormalizeObservation needs observations that are vectors, got {space}")
        super().__init__(env, space.shape, epsilon)
        self.single_observation_space = spaces.Box(-np.inf, np.inf, space.shape, np.float32)
        self.observation_space = batch_observations(self.single_observation_space, self.num_envs)

    def normalize(self, observations: Any) -> Any:
        """Scale other observations by the statistics as they stand, without changing those.

        Args:
            observations: Raw observations of shape (..., size), in the env's output type.

        Returns:
            The scaled observations, as float32.
        """
        return self._cast((observations - self._learnt["mean"]) / self._spread(), self._xp.float32)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options and dict(options))
        self._learn(observation, self._note_reset(options))
        return self.normalize(observation), info

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(actions)
        counted = self._note_step(terminated | truncated)
        # Under next-step autoreset, the step that is not counted gives an episode's first observation.
        self._learn(observation, counted | (self.autoreset_mode == AutoresetMode.NEXT_STEP))
        if "final_obs" in info:
            info = {**info, "final_obs": self._final(info["final_obs"], info["_final_obs"])}
        return self.normalize(observation), reward, terminated, truncated, info

    def _final(self, final: Any, ended: Any) -> Any:
        if self._xp is not np:
            self._learn(final, ended)
            return self.normalize(final)
        rows = np.stack(final[ended])
        final = final.copy()
        self._learn(rows, ended[ended])
        final[ended] = np.fromiter(self.normalize(rows), dtype=object)
        return final


class NormalizeReward(_Normalizer):
    """Divides rewards by the standard deviation of the discounted return so far, which restarts with each episode.

    Args:
        env: A vector env of warpenvs, wrapped or not.
        gamma: The discount, from 0 to 1.
        epsilon: A positive number that is added to the variance before its root is taken.
    """

    def __init__(self, env: VectorEnv[Any, Any, Any], gamma: float = 0.99, epsilon: float = 1e-8) -> None:
        super().__init__(env, (), epsilon)
        self._gamma = convert("gamma", gamma, float)
        if not 0 <= gamma <= 1:
            raise ValueError(f"gamma must be from 0 to 1, got {gamma}")
        self._returns = self._zeros(self.num_envs)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        result = self.env.reset(seed=seed, options=options and dict(options))
        self._returns *= ~self._note_reset(options)
        return result

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(actions)
        counted = self._note_step(terminated | truncated)
        self._returns[...] = self._gamma * self._returns + self._detached(reward) * counted
        self._learn(self._returns, counted)
        self._returns *= ~(terminated | truncated)
        return observation, self._cast(reward / self._spread(), reward.dtype), terminated, truncated, info
