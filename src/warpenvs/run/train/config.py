"""The config of a training run."""

import math
from dataclasses import dataclass

from warpenvs.compiler.launch import checked_count
from warpenvs.run.config import EnvConfig

_COUNTS = ("total_steps", "rollout_steps", "epochs", "minibatches")
_POSITIVE = ("learning_rate", "clip", "max_grad_norm", "initial_std")
_RANGES = {
    "gamma": (0, 1),
    "gae_lambda": (0, 1),
    "value_weight": (0, math.inf),
    "entropy_weight": (0, math.inf),
    "checkpoint_seconds": (0, math.inf),
}
_ACTIVATIONS = ("tanh", "relu", "elu")


@dataclass(frozen=True)
class TrainConfig(EnvConfig):
    """PPO on a batch of envs. `num_envs` and `total_steps` count those of all ranks together."""

    num_envs: int = 256
    total_steps: int = 5_000_000  # rounded up to whole iterations
    num_rebuilds: int = 1  # the iterations are shared out over this many builds
    rollout_steps: int = 32  # of each env, per iteration
    epochs: int = 5
    minibatches: int = 8  # per epoch
    learning_rate: float = 1e-3
    anneal: bool = True  # the learning rate falls linearly to zero
    gamma: float = 0.99
    gae_lambda: float = 0.95
    clip: float = 0.2
    value_weight: float = 1.0
    entropy_weight: float = 0.0
    max_grad_norm: float = 1.0
    hidden: tuple[int, ...] = (64, 64)  # the layers of the actor, and of the critic
    activation: str = "tanh"
    initial_std: float = 0.5  # of continuous actions, in half-widths of their range
    checkpoint_seconds: float = 30.0

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in _COUNTS:
            checked_count(getattr(self, name), name, 1, 2**62)
        for width in self.hidden:
            checked_count(width, "each of hidden", 1, 2**14)
        for name in _POSITIVE:
            if getattr(self, name) <= 0:
                raise ValueError(f"{name} must be positive, got {getattr(self, name)}")
        for name, (low, high) in _RANGES.items():
            if not low <= getattr(self, name) <= high:
                raise ValueError(f"{name} must be from {low} to {high}, got {getattr(self, name)}")
        if self.activation not in _ACTIVATIONS:
            raise ValueError(f"activation must be one of {', '.join(_ACTIVATIONS)}, got {self.activation!r}")
        if self.iterations < self.num_rebuilds:
            raise ValueError(f"{self.iterations} iterations are too few for {self.num_rebuilds} rebuilds")

    @property
    def batch_size(self) -> int:
        return self.num_envs * self.rollout_steps

    @property
    def iterations(self) -> int:
        return -(-self.total_steps // self.batch_size)
