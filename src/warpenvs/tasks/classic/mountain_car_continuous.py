from dataclasses import dataclass

import numpy as np
from gymnasium import spaces

from warpenvs.compiler import FLOAT32, FLOAT64, Real, Vector, array, cast
from warpenvs.envs.classic_task import bounded
from warpenvs.envs.task import Sim
from warpenvs.tasks.classic.mountain_car import MountainCar


@dataclass(frozen=True)
class MountainCarContinuous(MountainCar):
    """MountainCar with a throttle, and with its state rounded to float32 after each step.

    Action: a push, clipped to [-1, 1].
    Reward: 100 at the goal, less 0.1 action^2, unclipped, for every step.
    End: at or past 0.45, with at least `goal_velocity`.
    """

    signed = ("power", "gravity")
    goal_position, power = 0.45, 0.0015

    def action_space(self) -> spaces.Box:
        return bounded([-1], [1])

    def step(self, sim: Sim, action: Vector) -> None:
        self.roll(sim, np.clip(action[0], -1, 1) * self.power)
        sim.qpos, sim.qvel = (array([cast(x[0], FLOAT32)]) for x in (sim.qpos, sim.qvel))

    def reward(self, sim: Sim, action: Vector) -> Real:
        return 100.0 * self.terminated(sim) - 0.1 * cast(action[0], FLOAT64) ** 2
