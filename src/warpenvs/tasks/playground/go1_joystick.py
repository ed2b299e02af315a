"""Unitree's Go1 follows a velocity command."""

from typing import Any

import mujoco
import numpy as np

from warpenvs import Rng, Sim, Tunable
from warpenvs.tasks.playground.joystick import Joystick

POSE_WEIGHTS = np.tile([1.0, 1.0, 0.1], 4)  # a knee may stray further


class Go1JoystickFlatTerrain(Joystick):
    """An action is the twelve servos' offsets from the standing pose. An episode ends when the trunk turns over.

    `state` (48) is what the robot can sense, with noise. `privileged_state` (123) adds the truth, for a critic.
    The reward is the weighted terms times `dt`. If those add up to less than `min_reward`, `reward_clip` is the rest.
    EnvPool has no kicks, and there are none here unless a recipe gives `kick` a size.
    """

    xml_file = "locomotion/go1/xmls/scene_mjx_feetonly_flat_terrain.xml"
    frame_skip = 5
    keyframe = "home"
    feet = ("FR", "FL", "RR", "RL")
    imu = "imu"
    kp: float = 35.0  # N m/rad
    kd: float = 0.5  # N m s/rad

    command_limits = Tunable([1.5, 0.8, 1.2], range=(0, 3))
    command_chances = Tunable([0.9, 0.25, 0.5], range=(0, 1))  # that a redrawn entry is not zero
    command_seconds = Tunable(5.0, range=(1, 20))  # the mean time between commands
    max_foot_height = Tunable(0.1, range=(0.03, 0.2))  # m
    min_reward = Tunable(0.0, range=(-1, 0))
    kick = Tunable([0.0, 0.0], range=(0, 4))  # m/s and rad/s: the most that one adds to the trunk's velocities
    kick_seconds = Tunable(2.0, range=(0.1, 10))  # the mean time between kicks

    tracking_lin_vel_scale = Tunable(1.0)
    tracking_ang_vel_scale = Tunable(0.5)
    lin_vel_z_scale = Tunable(-0.5)
    ang_vel_xy_scale = Tunable(-0.05)
    orientation_scale = Tunable(-5.0)
    dof_pos_limits_scale = Tunable(-1.0)
    pose_scale = Tunable(0.5)
    termination_scale = Tunable(-1.0)
    stand_still_scale = Tunable(-1.0)
    torques_scale = Tunable(-0.0002)
    action_rate_scale = Tunable(-0.01)
    energy_scale = Tunable(-0.001)
    feet_clearance_scale = Tunable(-2.0)
    feet_height_scale = Tunable(-0.2)
    feet_slip_scale = Tunable(-0.1)
    feet_air_time_scale = Tunable(0.1)

    def edit(self, spec: mujoco.MjSpec) -> None:
        super().edit(spec)
        for actuator in spec.actuators:
            actuator.gainprm[0] = self.kp
            actuator.biasprm[1] = -self.kp
            spec.joint(actuator.target).damping[0] = self.kd

    def variables(self) -> dict[str, Any]:
        return super().variables() | {"steps_until_next_cmd": 0}

    def command_steps(self, rng: Rng) -> Any:
        """Drawn from an exponential distribution."""
        return np.rint(-np.log1p(-rng.random()) * self.command_seconds / self.dt).astype(int)

    def reset(self, sim: Sim, rng: Rng) -> None:
        super().reset(sim, rng)
        sim.vars.command = self.command_limits * rng.uniform(-1, 1, 3)
        sim.vars.steps_until_next_cmd = self.command_steps(rng)

    def apply_action(self, sim: Sim, action: Any, rng: Rng) -> None:
        super().apply_action(sim, action, rng)
        is_kicked = rng.random() < self.dt / self.kick_seconds
        sim.qvel[:6] += np.where(is_kicked, np.repeat(self.kick, 3) * rng.uniform(-1, 1, 6), 0)

    def reward(self, sim: Sim, action: Any) -> dict[str, Any]:
        soft_range = self.soft_joint_pos_limit_factor * self.model.jnt_range[1:]
        moving = np.linalg.norm(sim.vars.command) >= 0.01
        slips = np.sum(sim.vars.foot_velocities[:, :2] ** 2, axis=1) * self.touching(sim)
        terms = self.shared_terms(sim, soft_range) | {
            "lin_vel_z": sim.vars.world_linvel[2] ** 2,
            "ang_vel_xy": np.sum(sim.vars.world_angvel[:2] ** 2),
            "orientation": np.sum(sim.vars.gravity[:2] ** 2),
            "pose": np.exp(-np.sum(POSE_WEIGHTS * self.posture(sim) ** 2)),
            "torques": np.linalg.norm(sim.vars.torques) + np.sum(np.abs(sim.vars.torques)),
            "feet_clearance": self.clearance_cost(sim, self.max_foot_height),
            "feet_height": self.peak_cost(sim, self.max_foot_height) * moving,
            "feet_slip": np.sum(slips) * moving,
            "feet_air_time": np.sum((sim.vars.air_time - 0.1) * self.landing(sim)) * moving,
        }
        rewards = self.weighted(terms, self.dt)
        return rewards | {"reward_clip": np.maximum(self.min_reward - sum(rewards.values()), 0)}

    def terminated(self, sim: Sim) -> Any:
        return sim.vars.gravity[2] > 0

    def update(self, sim: Sim, action: Any, rng: Rng) -> None:
        super().update(sim, action, rng)
        steps_left = sim.vars.steps_until_next_cmd - 1
        due = (steps_left <= 0) | self.terminated(sim)
        drawn = self.command_limits * rng.uniform(-1, 1, 3) * (rng.random(3) < self.command_chances)
        sim.vars.command = np.where(due & (rng.random(3) < 0.5), drawn, sim.vars.command)
        sim.vars.steps_until_next_cmd = np.where(due, self.command_steps(rng), steps_left)

    def observe(self, sim: Sim) -> dict[str, Any]:
        state = np.hstack([self.noisy(sim), sim.vars.last_action, sim.vars.command])
        feet = [sim.vars.last_contact, sim.vars.foot_velocities.ravel(), sim.vars.air_time]
        push = np.zeros(4)  # Playground's force on the trunk and whether it is on; EnvPool has no pushes
        privileged = np.hstack([state, self.clean(sim, "accelerometer"), sim.vars.torques, *feet, push])
        return {"state": state, "privileged_state": privileged}


class Go1JoystickRoughTerrain(Go1JoystickFlatTerrain):
    """The same on a height field, 20 m across and 5 cm high. Heights in the reward are the world's."""

    xml_file = "locomotion/go1/xmls/scene_mjx_feetonly_rough_terrain.xml"
