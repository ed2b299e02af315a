"""What the classic-control tasks share. They state their own equations, and compute in float64."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from warpenvs.compiler import Real, Vector
from warpenvs.envs.task import POSITIVE, Parameter, Sim, Task
from warpenvs.physics.forward import State


@dataclass(frozen=True)
class ClassicTask(Task[Sim]):
    """Its constants have the reference's names, and scripts can read them from the env."""

    reward_type: ClassVar[type] = float
    # For each entry of the reference's `state`, its place in qpos followed by qvel.
    state_order: ClassVar[tuple[int, ...]] = (0, 1)
    # The constants that may differ by env: those that must be positive, and those that may be any number.
    positive: ClassVar[tuple[str, ...]] = ()
    signed: ClassVar[tuple[str, ...]] = ()

    @property
    def initial(self) -> State:
        dofs = len(self.state_order) // 2
        return State(np.zeros(dofs), np.zeros(dofs), np.zeros(0))

    def sim(self, state: State) -> Sim:
        return Sim(state.qpos, state.qvel, state.warm_start)

    def check_reset_options(self, **options: float) -> None:
        if options["low"] > options["high"]:
            raise ValueError(f"the reset option low ({options['low']}) must not exceed high ({options['high']})")

    def attributes(self) -> dict[str, Any]:
        constants = {name: getattr(self, name) for name in dir(type(self)) if not name.startswith("_")}
        return {name: x for name, x in constants.items() if isinstance(x, (int, float, str))} | super().attributes()

    def parameters(self) -> dict[str, Parameter]:
        least = dict.fromkeys(self.positive, POSITIVE) | dict.fromkeys(self.signed, -math.inf)
        return {name: Parameter(np.array(float(getattr(self, name))), low) for name, low in least.items()}

    def with_parameters(self, values: Mapping[str, Vector], constants: Vector) -> Self:
        return self._replacing(**{name: value for name, (value,) in values.items()})

    def to_state(self, qpos: NDArray[Any], qvel: NDArray[Any]) -> NDArray[Any]:
        return np.concatenate([qpos, qvel], axis=-1)[..., self.state_order]

    def dress(self, reference: Any, previous: NDArray[Any]) -> None:
        """Give Gymnasium's env, which draws the frames, what it needs besides `state`."""


def bounded(low: Any, high: Any) -> spaces.Box:
    return spaces.Box(np.array(low, dtype=np.float32), np.array(high, dtype=np.float32), dtype=np.float32)


def wrapped(angle: Real) -> Real:
    """The same direction, between -pi and pi."""
    return angle - math.tau * np.rint(angle * (1 / math.tau))
