import math
from dataclasses import dataclass

import numpy as np

from warpenvs.compiler import Bool, Real, Vector
from warpenvs.envs.mujoco_task import MujocoSim, squared
from warpenvs.render.view import Orbit
from warpenvs.tasks.gymnasium.locomotion import HealthyLocomotion, strictly_within


@dataclass(frozen=True)
class BodySenses:
    """What both humanoid tasks observe beyond qpos and qvel, and report of their tendons."""

    include_cinert_in_observation: bool = True
    include_cvel_in_observation: bool = True
    include_qfrc_actuator_in_observation: bool = True
    include_cfrc_ext_in_observation: bool = True

    def senses(self, sim: MujocoSim) -> list[Vector]:
        optional = [
            (self.include_cinert_in_observation, sim.data.cinert[1:]),
            (self.include_cvel_in_observation, sim.data.cvel[1:]),
            (self.include_qfrc_actuator_in_observation, sim.data.qfrc_actuator[6:]),
            (self.include_cfrc_ext_in_observation, sim.data.cfrc_ext[1:]),
        ]
        return [values.ravel() for wanted, values in optional if wanted]

    def tendons(self, sim: MujocoSim) -> dict[str, Vector]:
        return {"tendon_length": sim.data.ten_length, "tendon_velocity": sim.data.ten_velocity}


@dataclass(frozen=True)
class Humanoid(BodySenses, HealthyLocomotion):
    """Make a humanoid walk along x.

    Action: 17 joint torques in [-0.4, 0.4].
    Observation: qpos without x and y (22), qvel (23), cinert (130), cvel (78), qfrc_actuator (17), cfrc_ext (78).
    Reward: 1.25 times the speed of the centre of mass, plus 5 while healthy, less 0.1 |action|^2, and less
        5e-7 |cfrc_ext|^2 clipped to `contact_cost_range`.
    Start: the model's pose at rest, with uniform noise of 0.01 on both. Contacts read zero.
    End: when it is not healthy, which is when the torso's height is not strictly inside `healthy_z_range`.
    """

    floor_axes, info_in_action_dtype = "xy", ()
    orbit = Orbit(distance=4.0, elevation=-20.0, lookat=(0.0, 0.0, 2.0), trackbodyid=1)

    xml_file: str = "humanoid.xml"
    frame_skip: int = 5
    forward_reward_weight: float = 1.25
    reset_noise_scale: float = 0.01
    contact_cost_weight: float = 5e-7
    contact_cost_range: tuple[float, float] = (-math.inf, 10.0)
    healthy_reward: float = 5.0
    healthy_z_range: tuple[float, float] = (1.0, 2.0)  # m

    def remember(self, sim: MujocoSim) -> Vector:
        return sim.data.subtree_com[0, :2]

    def healthy(self, sim: MujocoSim) -> Bool:
        return strictly_within(sim.qpos[2], self.healthy_z_range)

    def observe(self, sim: MujocoSim) -> Vector:
        return np.concatenate([super().observe(sim), *self.senses(sim)])

    def reward(self, sim: MujocoSim, action: Vector) -> dict[str, Real]:
        cost = np.clip(self.contact_cost_weight * squared(sim.data.cfrc_ext), *self.contact_cost_range)
        return {**super().reward(sim, action), "reward_contact": -cost}

    def info(self, sim: MujocoSim) -> dict[str, Real]:
        return super().info(sim) | self.tendons(sim)
