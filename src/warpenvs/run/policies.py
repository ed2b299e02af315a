"""From a config's `policy` to a function of observations."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray

from warpenvs.checks import suggestion
from warpenvs.envs.registry import import_from_anywhere
from warpenvs.rng import PerEnvSeededRNG
from warpenvs.rng.seeds import POLICY
from warpenvs.run.config import RolloutConfig
from warpenvs.run.controllers import CONTROLLERS
from warpenvs.run.rollouts.trajectories import recorded_actions
from warpenvs.run.train import CHECKPOINT

Policy = Callable[[Any], Any]

_NAMES = ("random", "zero", "controller")
_FUNCTION = re.compile(r"(\w+(?:\.\w+)*):(\w+(?:\.\w+)*)")


def random_actions(space: Space[Any], num_envs: int, seed: int) -> Callable[[], NDArray[Any]]:
    """Draws a batch of uniform actions from one stream, several times faster than `sample`."""
    # With a spawn key, because `default_rng(seed)` is the stream of env 0.
    rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(0, 0)))
    if isinstance(space, spaces.Discrete):
        return lambda: rng.integers(space.n, size=num_envs)
    assert isinstance(space, spaces.Box)
    return lambda: space.low + (space.high - space.low) * rng.random((num_envs, *space.shape), dtype=np.float32)


def is_recording(policy: str) -> bool:
    return policy not in _NAMES and not _FUNCTION.fullmatch(policy)


def is_training_run(policy: str) -> bool:
    """Its folder, or its checkpoint."""
    path = Path(policy)
    return is_recording(policy) and ((path / CHECKPOINT).is_file() or (path.suffix == ".npz" and path.is_file()))


def make_policy(config: RolloutConfig, space: Any, num_envs: int) -> Policy:
    """For one build, from its first step."""
    if config.policy == "random":
        return _random(config, space, num_envs)
    if config.policy == "zero":
        return lambda _: np.zeros((num_envs, *space.shape), space.dtype)
    if config.policy == "controller":
        if config.task not in CONTROLLERS:
            raise ValueError(f"there is no controller for {config.task}, only for {', '.join(CONTROLLERS)}")
        return CONTROLLERS[config.task]
    if found := _FUNCTION.fullmatch(config.policy):
        return _imported(*found.groups())
    return _replay(config, space, num_envs)


def _random(config: RolloutConfig, space: Any, num_envs: int) -> Policy:
    """From a stream per env, so that an episode repeats from its env's seed in a batch of any size."""
    rng = PerEnvSeededRNG(config.seed, num_envs, "cpu", spawn_key=(config.rebuild, POLICY))
    if isinstance(space, spaces.Discrete):
        return lambda _: rng.sample_integer_warp(0, int(space.n), ()).numpy().astype(space.dtype)
    return lambda _: space.low + (space.high - space.low) * rng.sample_uniform_warp(0, 1, space.shape).numpy()


def _imported(module: str, path: str) -> Policy:
    try:
        target: Any = import_from_anywhere(module)
        for name in path.split("."):
            target = getattr(target, name)
    except (ImportError, AttributeError) as error:
        raise ValueError(f"cannot load the policy {module}:{path}: {error}") from None
    if not callable(target):
        raise ValueError(f"the policy {module}:{path} is not a function")
    return target


def recording(config: RolloutConfig) -> NDArray[Any]:
    """The actions for one build, by step."""
    if not Path(config.policy).exists():
        kinds = f"{', '.join(_NAMES)}, module:function, or the path of a training run or of recorded actions"
        raise ValueError(f"there is no policy {config.policy!r}.{suggestion(config.policy, _NAMES)} Give {kinds}.")
    return recorded_actions(Path(config.policy), config.task, config.rebuild)


def _replay(config: RolloutConfig, space: Any, num_envs: int) -> Policy:
    actions = recording(config)
    shape = (num_envs, *space.shape)
    if actions.ndim and actions.shape[1:] == space.shape:
        actions = np.broadcast_to(actions[:, None], (len(actions), *shape))
    if actions.shape[2:] != space.shape or actions.ndim < 2 or actions.shape[1] < num_envs:
        wanted = " or ".join(f"({', '.join(map(str, ('steps', *each)))})" for each in (shape, space.shape))
        raise ValueError(f"the actions in {config.policy} must have shape {wanted}, got {actions.shape}")
    steps = iter(actions)

    def replay(_: Any) -> NDArray[Any]:
        if (step := next(steps, None)) is None:
            raise ValueError(f"the actions in {config.policy} ran out after {len(actions)} steps")
        return step[:num_envs]

    return replay
