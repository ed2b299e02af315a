import math
from typing import Any

import numpy as np

from warpenvs import Sim
from warpenvs.render.view import Orbit
from warpenvs.tasks.gymnasium.locomotion import strictly_within
from warpenvs.tasks.gymnasium.walker2d import Walker2d


class Hopper(Walker2d):
    """Make a planar robot with one leg hop. Reward and start are Walker2d's.

    Action: 3 joint torques in [-1, 1].
    Observation: qpos without x (5), then qvel clipped to [-10, 10] (6).
    End: as Walker2d, and also when an angle or an unclipped velocity is not strictly inside `healthy_state_range`.
    """

    orbit = Orbit(distance=3.0, elevation=-20.0, lookat=(0.0, 0.0, 1.15), trackbodyid=2)

    xml_file: str = "hopper.xml"
    healthy_state_range: tuple[float, float] = (-100.0, 100.0)
    healthy_z_range: tuple[float, float] = (0.7, math.inf)  # m
    healthy_angle_range: tuple[float, float] = (-0.2, 0.2)  # rad

    def healthy(self, sim: Sim) -> Any:
        state = np.concatenate([sim.qpos[2:], sim.qvel])
        return super().healthy(sim) & strictly_within(state, self.healthy_state_range).all()
