from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces

from warpenvs.compiler import Bool, Real, Vector
from warpenvs.envs.classic_task import ClassicTask, bounded
from warpenvs.envs.task import Sim
from warpenvs.rng.generator import Generator


@dataclass(frozen=True)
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
    dt, render_fps = 1.0, 30
    min_position, max_position, goal_position = -1.2, 0.6, 0.5
    max_speed, force, gravity = 0.07, 0.001, 0.0025

    goal_velocity: float = 0.0

    def action_space(self) -> spaces.Box | spaces.Discrete:
        return spaces.Discrete(3)

    def observation_space(self, size: int) -> spaces.Box:
        return bounded([self.min_position, -self.max_speed], [self.max_position, self.max_speed])

    def reset(self, sim: Sim, rng: Generator, **options: Real) -> None:
        sim.qpos = rng.uniform(options["low"], options["high"], 1)

    def step(self, sim: Sim, action: Any) -> None:
        self.roll(sim, (action - 1) * self.force)

    def roll(self, sim: Sim, push: Real) -> None:
        velocity = np.clip(sim.qvel + push - self.gravity * np.cos(3 * sim.qpos), -self.max_speed, self.max_speed)
        sim.qpos = np.clip(sim.qpos + velocity, self.min_position, self.max_position)
        sim.qvel = np.where((sim.qpos == self.min_position) & (velocity < 0), 0.0, velocity)

    def observe(self, sim: Sim) -> Vector:
        return np.concatenate([sim.qpos, sim.qvel])

    def reward(self, sim: Sim, action: Any) -> Real:
        return -1.0

    def terminated(self, sim: Sim) -> Bool:
        return (sim.qpos[0] >= self.goal_position) & (sim.qvel[0] >= self.goal_velocity)
