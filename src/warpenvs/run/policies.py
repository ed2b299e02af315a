"""Scripted policies."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray


def random_actions(space: Space[Any], num_envs: int, seed: int) -> Callable[[], NDArray[Any]]:
    """Draws a batch of uniform actions from a single env's space, several times faster than `sample`."""
    # With a spawn key, because `default_rng(seed)` is the stream of env 0.
    rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(0, 0)))
    if isinstance(space, spaces.Discrete):
        return lambda: rng.integers(space.n, size=num_envs)
    assert isinstance(space, spaces.Box)
    return lambda: space.low + (space.high - space.low) * rng.random((num_envs, *space.shape), dtype=np.float32)
