"""The normal noise that `randomize` puts on an env's actions and observations."""

from collections.abc import Callable, Mapping

import numpy as np

from warpenvs.compiler import Real, Vector, array, narrow
from warpenvs.rng.generator import Generator
from warpenvs.task.built import BuiltTask


class StepNoise:
    def __init__(self, task: BuiltTask, deviations: Mapping[str, Callable[[], Real]], rng: Generator | None) -> None:
        """`deviations` has those of the two that differ by env. The others add nothing to a kernel."""
        self._task = task
        self._deviations = deviations
        self._rng = rng

    def on_action(self, action: Vector) -> Vector:
        return self._added("action_noise", action) if "action_noise" in self._deviations else action

    def on_observation(self, observation: Vector) -> Vector:
        if "observation_noise" not in self._deviations:
            return observation
        space = self._task.conventions.observation_space(len(observation))
        return np.clip(self._added("observation_noise", observation), space.low, space.high)

    def _added(self, name: str, values: Vector) -> Vector:
        assert self._rng is not None
        return array(values) + narrow(self._deviations[name]()) * self._rng.noise(len(values))
