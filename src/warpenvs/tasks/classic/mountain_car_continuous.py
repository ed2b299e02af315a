import numpy as np
from gymnasium import spaces

from warpenvs import Sim
from warpenvs.compiler import FLOAT32, FLOAT64, Real, Vector, array, cast
from warpenvs.tasks.classic.base import bounded
from warpenvs.tasks.classic.mountain_car import MountainCar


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

    def push(self, ctrl: Real) -> Real:
        return np.clip(ctrl, -1, 1) * self.power

    def advance(self, qpos: Vector, qvel: Vector, ctrl: Real) -> tuple[Vector, Vector]:
        (position,), (velocity,) = super().advance(qpos, qvel, ctrl)
        return array([cast(position, FLOAT32)]), array([cast(velocity, FLOAT32)])

    def reward(self, sim: Sim, action: Vector) -> Real:
        return 100.0 * self.terminated(sim) - 0.1 * cast(action[0], FLOAT64) ** 2
