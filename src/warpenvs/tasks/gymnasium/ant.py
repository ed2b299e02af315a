from typing import Any

import numpy as np

from warpenvs import Sim
from warpenvs.render.view import Orbit
from warpenvs.tasks.gymnasium.base import squared
from warpenvs.tasks.gymnasium.locomotion import HealthyLocomotion


class Ant(HealthyLocomotion):
    """Make a four-legged robot run along x.

    Action: 8 joint torques in [-1, 1].
    Observation: qpos without x and y (13), qvel (14), then each body's contact torque and force, clipped (78).
    Reward: the main body's speed along x, plus 1 while healthy, less 0.5 |action|^2 and 5e-4 |clipped contacts|^2.
    Start: the model's pose with uniform noise of 0.1, and normal velocities of scale 0.1. Contacts read zero.
    End: when it is not healthy, which is when the torso's height leaves `healthy_z_range`, bounds included.
    """

    floor_axes = "xy"
    normal_velocities = True
    orbit = Orbit(distance=4.0)

    xml_file: str = "ant.xml"
    frame_skip: int = 5
    ctrl_cost_weight: float = 0.5
    contact_cost_weight: float = 5e-4
    main_body: int | str = 1
    healthy_z_range: tuple[float, float] = (0.2, 1.0)  # m
    contact_force_range: tuple[float, float] = (-1.0, 1.0)
    include_cfrc_ext_in_observation: bool = True

    def position(self, sim: Sim) -> Any:
        return sim.body(self.main_body).xpos[:2]

    def contact_forces(self, sim: Sim) -> Any:
        return np.clip(sim.cfrc_ext, *self.contact_force_range)

    def healthy(self, sim: Sim) -> Any:
        low, high = self.healthy_z_range
        return (low <= sim.qpos[2]) & (sim.qpos[2] <= high)

    def observe(self, sim: Sim) -> Any:
        contacts = self.contact_forces(sim)[1:].ravel() if self.include_cfrc_ext_in_observation else np.zeros(0)
        return np.concatenate([super().observe(sim), contacts])

    def observation_structure(self) -> dict[str, int]:
        contacts = 6 * (self.model.nbody - 1) * self.include_cfrc_ext_in_observation
        return super().observation_structure() | {"cfrc_ext": contacts}

    def reward(self, sim: Sim, action: Any) -> dict[str, Any]:
        cost = self.contact_cost_weight * squared(self.contact_forces(sim))
        return {**super().reward(sim, action), "reward_contact": -cost}
