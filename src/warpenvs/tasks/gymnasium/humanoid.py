import math
from typing import Any

import mujoco
import numpy as np

from warpenvs import Sim
from warpenvs.render.view import Orbit
from warpenvs.tasks.gymnasium.base import squared
from warpenvs.tasks.gymnasium.locomotion import HealthyLocomotion, strictly_within


class BodySenses:
    """What both humanoid tasks observe beyond qpos and qvel, and report of their tendons."""

    include_cinert_in_observation: bool = True
    include_cvel_in_observation: bool = True
    include_qfrc_actuator_in_observation: bool = True
    include_cfrc_ext_in_observation: bool = True

    def senses(self, sim: Sim) -> list[Any]:
        optional = [
            (self.include_cinert_in_observation, sim.cinert[1:]),
            (self.include_cvel_in_observation, sim.cvel[1:]),
            (self.include_qfrc_actuator_in_observation, sim.qfrc_actuator[6:]),
            (self.include_cfrc_ext_in_observation, sim.cfrc_ext[1:]),
        ]
        return [values.ravel() for wanted, values in optional if wanted]

    def sense_structure(self, model: mujoco.MjModel) -> dict[str, int]:
        return {
            "cinert": 10 * (model.nbody - 1) * self.include_cinert_in_observation,
            "cvel": 6 * (model.nbody - 1) * self.include_cvel_in_observation,
            "qfrc_actuator": (model.nv - 6) * self.include_qfrc_actuator_in_observation,
            "cfrc_ext": 6 * (model.nbody - 1) * self.include_cfrc_ext_in_observation,
            "ten_length": 0,
            "ten_velocity": 0,
        }

    def tendons(self, sim: Sim) -> dict[str, Any]:
        return {"tendon_length": sim.ten_length, "tendon_velocity": sim.ten_velocity}


class Humanoid(BodySenses, HealthyLocomotion):
    """Make a humanoid walk along x.

    Action: 17 joint torques in [-0.4, 0.4].
    Observation: qpos without x and y (22), qvel (23), cinert (130), cvel (78), qfrc_actuator (17), cfrc_ext (78).
    Reward: 1.25 times the speed of the centre of mass, plus 5 while healthy, less 0.1 |action|^2, and less
        5e-7 |cfrc_ext|^2 clipped to `contact_cost_range`.
    Start: the model's pose at rest, with uniform noise of 0.01 on both. Contacts read zero.
    End: when it is not healthy, which is when the torso's height is not strictly inside `healthy_z_range`.
    """

    floor_axes = "xy"
    info_in_action_dtype = ()
    orbit = Orbit(distance=4.0, elevation=-20.0, lookat=(0.0, 0.0, 2.0), trackbodyid=1)

    xml_file: str = "humanoid.xml"
    frame_skip: int = 5
    forward_reward_weight: float = 1.25
    reset_noise_scale: float = 0.01
    contact_cost_weight: float = 5e-7
    contact_cost_range: tuple[float, float] = (-math.inf, 10.0)
    healthy_reward: float = 5.0
    healthy_z_range: tuple[float, float] = (1.0, 2.0)  # m

    def position(self, sim: Sim) -> Any:
        return sim.body(0).subtree_com[:2]

    def healthy(self, sim: Sim) -> Any:
        return strictly_within(sim.qpos[2], self.healthy_z_range)

    def observe(self, sim: Sim) -> Any:
        return np.concatenate([super().observe(sim), *self.senses(sim)])

    def observation_structure(self) -> dict[str, int]:
        return super().observation_structure() | self.sense_structure(self.model)

    def reward(self, sim: Sim, action: Any) -> dict[str, Any]:
        cost = np.clip(self.contact_cost_weight * squared(sim.cfrc_ext), *self.contact_cost_range)
        return {**super().reward(sim, action), "reward_contact": -cost}

    def info(self, sim: Sim) -> dict[str, Any]:
        return super().info(sim) | self.tendons(sim)
