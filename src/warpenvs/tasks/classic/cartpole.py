import math
from collections.abc import Mapping
from typing import ClassVar

import numpy as np
from gymnasium import spaces

from warpenvs import Rng, Sim
from warpenvs.compiler import Bool, Int, Real, Vector
from warpenvs.tasks.classic.base import ClassicTask, bounded


class CartPole(ClassicTask):
    """Balance a pole on a cart. qpos is the cart's position and the pole's angle from upright.

    Action: 0 pushes left, 1 right.
    Observation: position, velocity, angle, angular velocity.
    Reward: 1 for every step, the one that ends the episode included. With `sutton_barto_reward`: -1 at the end, else 0.
    Start: each of the four uniform between the reset options `low` and `high`.
    End: when the cart is past 2.4 m, or the pole past 12 degrees.
    """

    reset_options: ClassVar[Mapping[str, float]] = {"low": -0.05, "high": 0.05}
    state_order = (0, 2, 1, 3)
    positive = ("masscart", "masspole", "length")
    signed = ("gravity", "force_mag")
    dt = tau = 0.02
    render_fps = 50
    gravity = 9.8
    masscart = 1.0
    masspole = 0.1
    length = 0.5  # m, from the hinge to the pole's middle
    force_mag = 10.0
    total_mass = masscart + masspole
    polemass_length = masspole * length
    kinematics_integrator = "euler"
    x_threshold = 2.4
    theta_threshold_radians = math.radians(12)

    sutton_barto_reward: bool = False

    def action_space(self) -> spaces.Discrete:
        return spaces.Discrete(2)

    def observation_space(self, size: int) -> spaces.Box:
        high = np.array([2 * self.x_threshold, np.inf, 2 * self.theta_threshold_radians, np.inf])
        return bounded(-high, high)

    def reset(self, sim: Sim, rng: Rng, **options: Real) -> None:
        sim.qpos, sim.qvel = rng.uniform(options["low"], options["high"], (2, 2)).T

    def advance(self, qpos: Vector, qvel: Vector, ctrl: Real) -> tuple[Vector, Vector]:
        sine, cosine = np.sin(qpos[1]), np.cos(qpos[1])
        mass = self.masscart + self.masspole
        moment = self.masspole * self.length
        drive = (np.where(ctrl == 1, self.force_mag, -self.force_mag) + moment * qvel[1] ** 2 * sine) / mass
        angular = (self.gravity * sine - cosine * drive) / (self.length * (4 / 3 - self.masspole / mass * cosine**2))
        return qpos + self.dt * qvel, qvel + self.dt * np.hstack([drive - moment / mass * angular * cosine, angular])

    def observe(self, sim: Sim) -> Vector:
        return np.stack([sim.qpos, sim.qvel], axis=1).ravel()

    def reward(self, sim: Sim, action: Int) -> Real:
        if self.sutton_barto_reward:
            return np.where(self.terminated(sim), -1.0, 0.0)
        return np.where(self.terminated(sim) & self.has_terminated(sim), 0.0, 1.0)

    def terminated(self, sim: Sim) -> Bool:
        return (abs(sim.qpos) > (self.x_threshold, self.theta_threshold_radians)).any()
