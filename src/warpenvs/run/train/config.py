"""The config of a training run."""

import math
from dataclasses import dataclass, field
from typing import Annotated, Any

from warpenvs.checks import between, choice, positive, refuse, several
from warpenvs.run.config import BuildCount, EnvConfig, EnvCount
from warpenvs.run.train.schedules import Points, check_tunables, checked_schedule
from warpenvs.task.built import BuiltTask

ACTIVATIONS = ("tanh", "relu", "elu")
_Count = Annotated[int, between(1, 2**62)]
_Positive = Annotated[float, positive]
_Share = Annotated[float, between(0, 1)]
_NotNegative = Annotated[float, between(0, math.inf)]


def _group_names(value: Any, key: str) -> tuple[str, ...] | None:
    """One name stands for a list of it."""
    if value is None:
        return None
    names = [value] if isinstance(value, str) else value
    if not (isinstance(names, (list, tuple)) and names and all(isinstance(name, str) for name in names)):
        refuse(key, "a list of the names of one or more groups", value)
    return tuple(sorted({*names}))


@dataclass(frozen=True)
class TrainConfig(EnvConfig):
    """PPO on a batch of envs. `num_envs` and `total_steps` count those of all ranks together."""

    num_envs: EnvCount = 256
    total_steps: _Count = 5_000_000  # rounded up to whole iterations
    num_rebuilds: BuildCount = 1  # the iterations are shared out over this many builds
    rollout_steps: _Count = 32  # of each env, per iteration
    epochs: _Count = 5
    minibatches: _Count = 8  # per epoch
    learning_rate: _Positive = 1e-3
    anneal: bool = True  # the learning rate falls linearly to zero
    gamma: _Share = 0.99
    gae_lambda: _Share = 0.95
    clip: _Positive = 0.2
    value_weight: _NotNegative = 1.0
    entropy_weight: _NotNegative = 0.0
    max_grad_norm: _Positive = 1.0
    # The layers of the actor, and of the critic.
    hidden: Annotated[tuple[int, ...], several(between(1, 2**14))] = (64, 64)
    activation: Annotated[str, choice(ACTIVATIONS)] = "tanh"
    initial_std: _Positive = 0.5  # of continuous actions, in half-widths of their range
    checkpoint_seconds: _NotNegative = 30.0
    # The groups of the observation that each network reads; None for all.
    actor_groups: tuple[str, ...] | None = field(default=None, metadata={"check": _group_names})
    critic_groups: tuple[str, ...] | None = field(default=None, metadata={"check": _group_names})
    # By tunable, the values that training gives it. Scoring keeps the task's own.
    schedule: dict[str, Points] = field(default_factory=dict, hash=False, metadata={"check": checked_schedule})

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.iterations < self.num_rebuilds:
            raise ValueError(f"{self.iterations} iterations are too few for {self.num_rebuilds} rebuilds")

    def _check_against(self, task: BuiltTask) -> None:
        super()._check_against(task)
        check_tunables(self.schedule, task)

    @property
    def batch_size(self) -> int:
        return self.num_envs * self.rollout_steps

    @property
    def iterations(self) -> int:
        return -(-self.total_steps // self.batch_size)
