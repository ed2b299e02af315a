from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces

from warpenvs import Rng, Sim
from warpenvs.compiler import Bool, Real, Vector
from warpenvs.tasks.classic.base import ClassicTask, bounded


class MountainCar(ClassicTask):
    """Rock a weak car out of a valley. Time is counted in steps.

    Action: 0, 1 or 2, to push left, not at all, or right.
    Observation: position and velocity, both clipped. The left end is a wall.
    Reward: -1 for every step.
    Start: at rest, uniform between the reset options `low` and `high`.
    End: at or past 0.5, with at least `goal_velocity`.
    """

    reset_options: ClassVar[Mapping[str, float]] = {"low": -0.6, "high": -0.4}
    signed: ClassVar[tuple[str, ...]] = ("force", "gravity")
    dt = 1.0
    render_fps = 30
    min_position = -1.2
    max_position = 0.6
    goal_position = 0.5
    max_speed, force, gravity = 0.07, 0.001, 0.0025

    goal_velocity: float = 0.0

    def action_space(self) -> spaces.Box | spaces.Discrete:
        return spaces.Discrete(3)

    def observation_space(self, size: int) -> spaces.Box:
        return bounded([self.min_position, -self.max_speed], [self.max_position, self.max_speed])

    def reset(self, sim: Sim, rng: Rng, **options: Real) -> None:
        sim.qpos = rng.uniform(options["low"], options["high"], 1)

    def push(self, ctrl: Real) -> Real:
        return (ctrl - 1) * self.force

    def advance(self, qpos: Vector, qvel: Vector, ctrl: Real) -> tuple[Vector, Vector]:
        qvel = np.clip(qvel + self.push(ctrl) - self.gravity * np.cos(3 * qpos), -self.max_speed, self.max_speed)
        qpos = np.clip(qpos + qvel, self.min_position, self.max_position)
        return qpos, np.where((qpos == self.min_position) & (qvel < 0), 0.0, qvel)

    def observe(self, sim: Sim) -> Vector:
        return np.concatenate([sim.qpos, sim.qvel])

    def reward(self, sim: Sim, action: Any) -> Real:
        return -1.0

    def terminated(self, sim: Sim) -> Bool:
        return (sim.qpos[0] >= self.goal_position) & (sim.qvel[0] >= self.goal_velocity)
