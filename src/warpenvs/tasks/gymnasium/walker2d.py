from typing import Any

import numpy as np

from warpenvs import Sim
from warpenvs.render.view import Orbit
from warpenvs.tasks.gymnasium.locomotion import HealthyLocomotion, strictly_within


class Walker2d(HealthyLocomotion):
    """Make a planar biped walk.

    Action: 6 joint torques in [-1, 1].
    Observation: qpos without x (8), then qvel clipped to [-10, 10] (9).
    Reward: the speed of qpos[0] over the step, plus 1 while healthy, less 1e-3 |action|^2.
    Start: the model's pose at rest, with uniform noise of 0.005 on both.
    End: when it is not healthy, which is when the torso's height or pitch is not strictly inside its range.
    """

    floor_axes = "x"
    orbit = Orbit(distance=4.0, elevation=-20.0, lookat=(0.0, 0.0, 1.15), trackbodyid=2)

    xml_file: str = "walker2d_v5.xml"
    frame_skip: int = 4
    ctrl_cost_weight: float = 1e-3
    reset_noise_scale: float = 5e-3
    healthy_z_range: tuple[float, float] = (0.8, 2.0)  # m
    healthy_angle_range: tuple[float, float] = (-1.0, 1.0)  # rad

    def healthy(self, sim: Sim) -> Any:
        height, pitch = sim.qpos[1:3]
        return strictly_within(height, self.healthy_z_range) & strictly_within(pitch, self.healthy_angle_range)

    def observe(self, sim: Sim) -> Any:
        return np.concatenate([self.observed_qpos(sim), np.clip(sim.qvel, -10, 10)])

    def info(self, sim: Sim) -> dict[str, Any]:
        return {**super().info(sim), "z_distance_from_origin": sim.qpos[1] - sim.model.qpos0[1]}
