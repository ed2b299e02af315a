"""What the classic-control tasks share. They state their own equations, and compute in float64."""

import copy
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from warpenvs.compiler import Real, Vector
from warpenvs.compiler.runtime.buffers import Buffers
from warpenvs.envs.window import require_pygame
from warpenvs.physics.adjustable import POSITIVE, Parameter
from warpenvs.task.state import AppliedForces, PhysicalState
from warpenvs.task.system import Advance, System
from warpenvs.tasks.stock import StockTask


class ClassicTask(StockTask):
    """Its constants have the reference's names, and scripts can read them from the env."""

    reward_type: ClassVar[type] = float
    render_fps: ClassVar[int]
    # For each entry of the reference's `state`, its place in qpos followed by qvel.
    state_order: ClassVar[tuple[int, ...]] = (0, 1)
    # The constants that may differ by env: those that must be positive, and those that may be any number.
    positive: ClassVar[tuple[str, ...]] = ()
    signed: ClassVar[tuple[str, ...]] = ()

    def system(self) -> System:
        return Equations(self)

    def advance(self, qpos: Vector, qvel: Vector, ctrl: Real) -> tuple[Vector, Vector]:
        """The equations of motion: qpos and qvel after a step. Here, `self` has one env's constants."""
        raise NotImplementedError

    def check_reset_options(self, **options: float) -> None:
        if options["low"] > options["high"]:
            raise ValueError(f"the reset option low ({options['low']}) must not exceed high ({options['high']})")

    def attributes(self) -> dict[str, Any]:
        names = [name for name in dir(type(self)) if name[0] != "_" and name not in dir(StockTask)]
        return {name: x for name in names if isinstance(x := getattr(self, name), (int, float, str))}

    def prepare_render(self, reference: Any, previous: NDArray[Any]) -> None:
        """Give Gymnasium's env, which draws the frames, what it needs besides `state`."""


class Equations(System):
    """Steps a classic-control task by its own `advance`, under one control."""

    painted = ("qpos", "qvel", "previous")

    def __init__(self, task: ClassicTask) -> None:
        self._task = task
        self.dt = task.dt
        self.state_order = task.state_order
        dofs = len(task.state_order) // 2
        self.initial = PhysicalState(np.zeros(dofs), np.zeros(dofs), ctrl=np.zeros(1))

    def step(self, state: PhysicalState, forces: AppliedForces) -> Advance:
        qpos, qvel = self._task.advance(state.qpos, state.qvel, state.ctrl[0])
        return Advance(replace(state, qpos=qpos, qvel=qvel))

    def parameters(self) -> dict[str, Parameter]:
        least = dict.fromkeys(self._task.positive, POSITIVE) | dict.fromkeys(self._task.signed, -math.inf)
        return {name: Parameter(np.array(float(getattr(self._task, name))), low) for name, low in least.items()}

    def with_parameters(self, values: Mapping[str, Vector], constants: Vector) -> Self:
        changed = super().with_parameters(values, constants)
        changed._task = copy.copy(self._task)
        for name, (value,) in values.items():
            setattr(changed._task, name, value)
        return changed

    @property
    def render_fps(self) -> int:
        return self._task.render_fps

    def painter(self, task_name: str, buffers: Buffers, threads: int | None) -> Callable[..., NDArray[np.uint8]]:
        require_pygame()
        reference: Any = gymnasium.make(task_name, render_mode="rgb_array").unwrapped

        def paint(qpos: NDArray[Any], qvel: NDArray[Any], previous: NDArray[Any]) -> NDArray[np.uint8]:
            reference.state = np.concatenate([qpos, qvel])[list(self.state_order)]
            self._task.prepare_render(reference, previous)
            return reference.render()

        return paint


def bounded(low: Any, high: Any) -> spaces.Box:
    return spaces.Box(np.array(low, dtype=np.float32), np.array(high, dtype=np.float32), dtype=np.float32)


def wrapped(angle: Real) -> Real:
    """The same direction, between -pi and pi."""
    return angle - math.tau * np.rint(angle * (1 / math.tau))
