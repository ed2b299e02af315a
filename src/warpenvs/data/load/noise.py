"""Noise on training positions, which teaches a model to recover from its own errors."""

import math

import numpy as np
from numpy.typing import NDArray

from warpenvs.data.load.options import Options


class Noise:
    """False if no kind is enabled."""

    def __init__(self, options: Options) -> None:
        first = options.augmentation
        second = options.noise_config
        for kind in ("random_walk", "independent"):
            one, other = getattr(first, kind), getattr(second, kind)
            if one.enable and other.enable and one != other:
                raise ValueError(f"augmentation.{kind} and noise_config.{kind} differ; give only one of them")
        self._walk = (first if first.random_walk.enable else second).random_walk
        self._independent = (first if first.independent.enable else second).independent
        self._dt = second.dt

    def __bool__(self) -> bool:
        return self._walk.enable or self._independent.enable

    def draw(self, shape: tuple[int, ...], epoch: int, rng: np.random.Generator) -> NDArray[np.float32]:
        """Offsets for (frames, vertices, 3) positions. Errors of velocity add up from none at the first frame."""
        offsets = np.zeros(shape, np.float32)
        steps = shape[0] - 1

        def normal(frames: int, deviation: float) -> NDArray[np.float32]:
            return np.float32(deviation) * rng.standard_normal((frames, *shape[1:]), np.float32)

        if self._walk.enable and epoch >= self._walk.start_epoch and steps:
            # The velocity's error is itself a walk, whose deviation reaches `noise_std` at the last step.
            offsets[1:] += normal(steps, self._dt * self._walk.noise_std / math.sqrt(steps)).cumsum(0).cumsum(0)
        if self._independent.enable and self._independent.velocity_noise:
            offsets[1:] += normal(steps, self._dt * self._independent.velocity_noise).cumsum(0)
        if self._independent.enable and self._independent.position_noise:
            offsets += normal(shape[0], self._independent.position_noise)
        return offsets
