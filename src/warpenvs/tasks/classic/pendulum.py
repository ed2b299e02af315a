import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from warpenvs.compiler import Real, Vector, array
from warpenvs.envs.classic_task import ClassicTask, bounded, wrapped
from warpenvs.envs.task import Sim
from warpenvs.rng.generator import Generator


@dataclass(frozen=True)
class Pendulum(ClassicTask):
    """Swing a rod up and hold it there. qpos is its angle from upright.

    Action: a torque, clipped to [-2, 2].
    Observation: the angle's cosine and sine, and the angular velocity, which is clipped to [-8, 8].
    Reward: -(angle^2 + 0.1 velocity^2 + 0.001 torque^2), of the state before the step, the angle taken in [-pi, pi].
    Start: the angle uniform within the reset option `x_init` of upright, and the velocity within `y_init` of rest.
    End: never, but for the time limit.
    """

    reset_options: ClassVar[Mapping[str, float]] = {"x_init": math.pi, "y_init": 1.0}
    reward_type = np.float64
    positive, signed = ("m", "l"), ("g",)
    dt, render_fps = 0.05, 30
    m, l = 1.0, 1.0  # noqa: E741
    max_speed, max_torque = 8.0, 2.0

    g: float = 10.0

    def action_space(self) -> spaces.Box:
        return bounded([-self.max_torque], [self.max_torque])

    def observation_space(self, size: int) -> spaces.Box:
        return bounded([-1, -1, -self.max_speed], [1, 1, self.max_speed])

    def check_reset_options(self, **options: float) -> None:
        if min(options.values()) < 0:
            raise ValueError(f"the reset options x_init and y_init must not be negative, got {options}")

    def reset(self, sim: Sim, rng: Generator, **options: Real) -> None:
        bounds = np.hstack([options["x_init"], options["y_init"]])
        sim.qpos, sim.qvel = np.split(rng.uniform(-bounds, bounds), 2)

    def step(self, sim: Sim, action: Vector) -> None:
        sim.ctrl = np.clip(action, -self.max_torque, self.max_torque)
        acceleration = 1.5 * self.g / self.l * np.sin(sim.qpos) + 3 / (self.m * self.l**2) * sim.ctrl
        sim.qvel = np.clip(sim.qvel + self.dt * acceleration, -self.max_speed, self.max_speed)
        sim.qpos += self.dt * sim.qvel

    def observe(self, sim: Sim) -> Vector:
        return np.concatenate([np.cos(sim.qpos), np.sin(sim.qpos), sim.qvel])

    def remember(self, sim: Sim) -> Vector:
        return array([*sim.qpos, *sim.qvel, sim.ctrl.sum()])

    def reward(self, sim: Sim, action: Vector) -> Real:
        angle, velocity, _ = sim.previous
        return -(wrapped(angle) ** 2 + 0.1 * velocity**2 + 0.001 * sim.ctrl.sum() ** 2)

    def dress(self, reference: Any, previous: NDArray[Any]) -> None:
        reference.last_u = previous[2] or None
