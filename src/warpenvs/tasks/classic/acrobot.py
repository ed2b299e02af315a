import math
from collections.abc import Mapping
from typing import ClassVar

import numpy as np
from gymnasium import spaces

from warpenvs import Rng, Sim
from warpenvs.compiler import FLOAT32, Bool, Int, Real, Vector, array, cast
from warpenvs.tasks.classic.base import ClassicTask, bounded, wrapped


class Acrobot(ClassicTask):
    """Swing up a two-link chain that is driven at its middle joint only. qpos is zero when it hangs straight down.

    Action: 0, 1 or 2, for a torque of -1, 0 or 1.
    Observation: each angle's cosine and sine, then the two velocities, which are clipped.
    Reward: -1 for every step but the one that ends the episode.
    Start: angles and velocities uniform between the reset options `low` and `high`, rounded to float32.
    End: when the tip is more than one link's length above the pivot.
    """

    reset_options: ClassVar[Mapping[str, float]] = {"low": -0.1, "high": 0.1}
    state_order = (0, 1, 2, 3)
    positive = ("LINK_LENGTH_1", "LINK_MASS_1", "LINK_MASS_2", "LINK_COM_POS_1", "LINK_COM_POS_2", "LINK_MOI")
    signed = ("gravity",)
    dt = 0.2
    render_fps = 15
    gravity = 9.8
    LINK_LENGTH_1 = LINK_LENGTH_2 = LINK_MASS_1 = LINK_MASS_2 = LINK_MOI = 1.0
    LINK_COM_POS_1 = LINK_COM_POS_2 = 0.5
    torque_noise_max = 0.0
    book_or_nips = "book"
    MAX_VEL_1 = 4 * math.pi
    MAX_VEL_2 = 9 * math.pi

    def action_space(self) -> spaces.Discrete:
        return spaces.Discrete(3)

    def observation_space(self, size: int) -> spaces.Box:
        high = np.array([1, 1, 1, 1, self.MAX_VEL_1, self.MAX_VEL_2])
        return bounded(-high, high)

    def reset(self, sim: Sim, rng: Rng, **options: Real) -> None:
        drawn = rng.uniform(options["low"], options["high"], 4)
        sim.qpos, sim.qvel = np.split(array([cast(x, FLOAT32) for x in drawn]), 2)

    def rates(self, state: Vector, torque: Real) -> Vector:
        """The two-link equations of motion, with the 2x2 mass matrix solved by hand."""
        shoulder, elbow, shoulder_rate, elbow_rate = state
        outer = self.LINK_MASS_2 * self.LINK_COM_POS_2
        inner = self.LINK_MASS_1 * self.LINK_COM_POS_1 + self.LINK_MASS_2 * self.LINK_LENGTH_1
        coupling, whirl = (outer * self.LINK_LENGTH_1 * f(elbow) for f in (np.cos, np.sin))
        m22 = outer * self.LINK_COM_POS_2 + self.LINK_MOI
        m11 = self.LINK_MASS_1 * self.LINK_COM_POS_1**2 + self.LINK_MASS_2 * self.LINK_LENGTH_1**2 + self.LINK_MOI
        m11 = m11 + m22 + 2 * coupling
        m12 = m22 + coupling
        weight = self.gravity * outer * np.sin(shoulder + elbow)
        f1 = whirl * elbow_rate * (elbow_rate + 2 * shoulder_rate) - self.gravity * inner * np.sin(shoulder) - weight
        f2 = torque - whirl * shoulder_rate**2 - weight
        accelerations = np.hstack([m22 * f1 - m12 * f2, m11 * f2 - m12 * f1]) * (1 / (m11 * m22 - m12**2))
        return np.concatenate([state[2:], accelerations])

    def advance(self, qpos: Vector, qvel: Vector, ctrl: Real) -> tuple[Vector, Vector]:
        start = np.concatenate([qpos, qvel])
        slopes = [self.rates(start, ctrl - 1.0)]
        for reach in (0.5, 0.5, 1.0):  # one step of classical Runge-Kutta
            slopes.append(self.rates(start + reach * self.dt * slopes[-1], ctrl - 1.0))
        angles, velocities = np.split(start + np.array([1, 2, 2, 1]) * self.dt / 6 @ np.stack(slopes), 2)
        fastest = np.array([self.MAX_VEL_1, self.MAX_VEL_2])
        return wrapped(angles), np.clip(velocities, -fastest, fastest)

    def observe(self, sim: Sim) -> Vector:
        return np.concatenate([np.stack([np.cos(sim.qpos), np.sin(sim.qpos)], axis=1).ravel(), sim.qvel])

    def reward(self, sim: Sim, action: Int) -> Real:
        return np.where(self.terminated(sim), 0.0, -1.0)

    def terminated(self, sim: Sim) -> Bool:
        return -np.cos(np.cumsum(sim.qpos)).sum() > 1
