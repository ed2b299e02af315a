import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from gymnasium import spaces

from warpenvs.compiler import Bool, Int, Real, Vector
from warpenvs.envs.task import Sim, Task
from warpenvs.physics.forward import State
from warpenvs.rng.generator import Generator

GRAVITY = 9.8  # m/s^2
CART_MASS, POLE_MASS = 1.0, 0.1  # kg
HALF_LENGTH = 0.5  # m
PUSH = 10.0  # N
MAX_POSITION, MAX_ANGLE = 2.4, math.radians(12)


@dataclass(frozen=True)
class CartPole(Task[Sim]):
    """Balance a pole on a cart, in float64. qpos is the cart's position and the pole's angle from upright.

    Action: 0 pushes left, 1 right.
    Observation: position, velocity, angle, angular velocity.
    Reward: 1 for every step, the one that ends the episode included. With `sutton_barto_reward`: -1 at the end, else 0.
    Start: each of the four uniform between the reset options `low` and `high`.
    End: when the cart is past 2.4 m, or the pole past 12 degrees.
    """

    reset_options: ClassVar[Mapping[str, float]] = {"low": -0.05, "high": 0.05}
    reward_type: ClassVar[type] = float
    initial: ClassVar[State] = State(np.zeros(2), np.zeros(2), np.zeros(0))
    dt: ClassVar[float] = 0.02

    sutton_barto_reward: bool = False

    def action_space(self) -> spaces.Discrete:
        return spaces.Discrete(2)

    def observation_space(self, size: int) -> spaces.Box:
        high = np.array([2 * MAX_POSITION, np.inf, 2 * MAX_ANGLE, np.inf], dtype=np.float32)
        return spaces.Box(-high, high, dtype=np.float32)

    def check_reset_options(self, **options: float) -> None:
        if options["low"] > options["high"]:
            raise ValueError(f"the reset option low ({options['low']}) must not exceed high ({options['high']})")

    def sim(self, state: State) -> Sim:
        return Sim(state.qpos, state.qvel, state.warm_start)

    def reset(self, sim: Sim, rng: Generator, **options: Real) -> None:
        sim.qpos, sim.qvel = rng.uniform(options["low"], options["high"], (2, 2)).T

    def step(self, sim: Sim, action: Int) -> None:
        sine, cosine, mass = np.sin(sim.qpos[1]), np.cos(sim.qpos[1]), CART_MASS + POLE_MASS
        drive = (np.where(action == 1, PUSH, -PUSH) + POLE_MASS * HALF_LENGTH * sim.qvel[1] ** 2 * sine) / mass
        angular = (GRAVITY * sine - cosine * drive) / (HALF_LENGTH * (4 / 3 - POLE_MASS / mass * cosine**2))
        linear = drive - POLE_MASS * HALF_LENGTH / mass * angular * cosine
        sim.qpos += self.dt * sim.qvel
        sim.qvel += self.dt * np.hstack([linear, angular])

    def observe(self, sim: Sim) -> Vector:
        return np.stack([sim.qpos, sim.qvel], axis=1).ravel()

    def reward(self, sim: Sim, action: Int) -> Real:
        if self.sutton_barto_reward:
            return np.where(self.terminated(sim), -1.0, 0.0)
        return np.where(self.terminated(sim) & sim.has_terminated, 0.0, 1.0)

    def terminated(self, sim: Sim) -> Bool:
        return (abs(sim.qpos) > (MAX_POSITION, MAX_ANGLE)).any()
