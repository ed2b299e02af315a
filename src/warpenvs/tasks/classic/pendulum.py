import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from warpenvs import Rng, Sim
from warpenvs.compiler import Real, Vector
from warpenvs.tasks.classic.base import ClassicTask, bounded, wrapped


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
    positive = ("m", "l")
    signed = ("g",)
    dt = 0.05
    render_fps = 30
    m, l = 1.0, 1.0  # noqa: E741
    max_speed = 8.0
    max_torque = 2.0

    g: float = 10.0

    def action_space(self) -> spaces.Box:
        return bounded([-self.max_torque], [self.max_torque])

    def observation_space(self, size: int) -> spaces.Box:
        return bounded([-1, -1, -self.max_speed], [1, 1, self.max_speed])

    def check_reset_options(self, **options: float) -> None:
        if min(options.values()) < 0:
            raise ValueError(f"the reset options x_init and y_init must not be negative, got {options}")

    def reset(self, sim: Sim, rng: Rng, **options: Real) -> None:
        bounds = np.hstack([options["x_init"], options["y_init"]])
        sim.qpos, sim.qvel = np.split(rng.uniform(-bounds, bounds), 2)

    def apply_action(self, sim: Sim, action: Any, rng: Rng) -> None:
        sim.ctrl = np.clip(action, -self.max_torque, self.max_torque)

    def advance(self, qpos: Vector, qvel: Vector, ctrl: Real) -> tuple[Vector, Vector]:
        acceleration = 1.5 * self.g / self.l * np.sin(qpos) + 3 / (self.m * self.l**2) * ctrl
        qvel = np.clip(qvel + self.dt * acceleration, -self.max_speed, self.max_speed)
        return qpos + self.dt * qvel, qvel

    def observe(self, sim: Sim) -> Vector:
        return np.concatenate([np.cos(sim.qpos), np.sin(sim.qpos), sim.qvel])

    def variables(self) -> dict[str, Any]:
        return {"previous": np.zeros(3)}

    def update(self, sim: Sim, action: Any, rng: Rng) -> None:
        sim.vars.previous = np.concatenate([sim.qpos, sim.qvel, sim.ctrl])

    def reward(self, sim: Sim, action: Vector) -> Real:
        angle, velocity, _ = sim.vars.previous
        return -(wrapped(angle) ** 2 + 0.1 * velocity**2 + 0.001 * sim.ctrl[0] ** 2)

    def prepare_render(self, reference: Any, previous: NDArray[Any]) -> None:
        reference.last_u = previous[2] or None
