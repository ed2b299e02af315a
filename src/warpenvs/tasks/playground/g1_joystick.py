"""Unitree's G1 humanoid follows a velocity command."""

from typing import Any

import numpy as np

from warpenvs import Rng, Sim, Tunable
from warpenvs.tasks.playground.joystick import Joystick

SIDES = ("left", "right")
UPRIGHT = np.array([0.073, 0, 1])  # the torso's z axis in the keyframe, if it faces along x


class G1JoystickFlatTerrain(Joystick):
    """An action is the 29 servos' offsets from a pose with bent knees.

    Pushes come at an interval that each reset draws. An episode ends when the torso turns over, or the feet touch.
    `state` (103) is what the robot can sense, with noise. `privileged_state` (216) adds the truth, for a critic.
    The reward is the weighted terms times `dt`.
    """

    xml_file = "locomotion/g1/xmls/scene_mjx_feetonly_flat_terrain.xml"
    frame_skip = 10
    keyframe = "knees_bent"
    feet = ("left_foot", "right_foot")
    imu = "imu_in_pelvis"

    command_limits = Tunable([1.0, 0.5, 1.0], range=(0, 2))
    command_steps = Tunable(501, range=(50, 1000))  # between commands
    push_interval = Tunable([5.0, 10.0], range=(1, 20))  # s, the least and the most
    push_magnitude = Tunable([0.1, 2.0], range=(0, 4))  # m/s, likewise
    max_foot_height = Tunable(0.15, range=(0.03, 0.3))  # m
    base_height_target = Tunable(0.5, range=(0.3, 0.8))  # m
    max_contact_force = Tunable(500.0, range=(100, 1000))  # N

    tracking_lin_vel_scale = Tunable(1.0)
    tracking_ang_vel_scale = Tunable(0.75)
    lin_vel_z_scale = Tunable(0.0)
    ang_vel_xy_scale = Tunable(-0.15)
    orientation_scale = Tunable(-2.0)
    base_height_scale = Tunable(0.0)
    torques_scale = Tunable(0.0)
    action_rate_scale = Tunable(0.0)
    energy_scale = Tunable(0.0)
    dof_acc_scale = Tunable(0.0)
    feet_clearance_scale = Tunable(0.0)
    feet_air_time_scale = Tunable(2.0)
    feet_slip_scale = Tunable(-0.25)
    feet_height_scale = Tunable(0.0)
    feet_phase_scale = Tunable(1.0)
    stand_still_scale = Tunable(-1.0)
    alive_scale = Tunable(0.0)
    termination_scale = Tunable(-100.0)
    collision_scale = Tunable(-0.1)
    contact_force_scale = Tunable(-0.01)
    joint_deviation_knee_scale = Tunable(-0.1)
    joint_deviation_hip_scale = Tunable(-0.25)
    dof_pos_limits_scale = Tunable(-1.0)
    pose_scale = Tunable(-0.1)

    def setup(self) -> None:
        super().setup()
        middle = self.model.jnt_range[1:].mean(axis=1, keepdims=True)
        self.soft_range = middle + self.soft_joint_pos_limit_factor * (self.model.jnt_range[1:] - middle)

    def variables(self) -> dict[str, Any]:
        torso = dict.fromkeys(("torso_up", "torso_linvel", "torso_angvel"), np.zeros(3))
        others = {"joint_vel": np.zeros(self.model.nu), "gait_frequency": 0.0, "push_steps": 1}
        return super().variables() | torso | others

    def sense(self, sim: Sim) -> None:
        super().sense(sim)
        torso = sim.site("imu_in_torso")
        sim.vars.torso_up = torso.xmat[:, 2]
        sim.vars.torso_linvel = torso.linvel
        sim.vars.torso_angvel = torso.angvel
        sim.vars.joint_vel = sim.qvel[6:]

    def draw_command(self, rng: Rng) -> Any:
        return self.command_limits * rng.uniform(-1, 1, 3) * (rng.random() >= 0.1)

    def reset(self, sim: Sim, rng: Rng) -> None:
        sim.qpos[7:] *= rng.uniform(0.5, 1.5, self.model.nu)
        sim.ctrl = sim.qpos[7:]
        super().reset(sim, rng)
        sim.vars.gait_frequency = rng.uniform(1.25, 1.5)
        sim.vars.command = self.draw_command(rng)
        sim.vars.push_steps = np.maximum(np.rint(rng.uniform(*self.push_interval) / self.dt).astype(int), 1)

    def apply_action(self, sim: Sim, action: Any, rng: Rng) -> None:
        super().apply_action(sim, action, rng)
        # Here and not in `update`, since Playground observes before it draws a command.
        due = (sim.steps > 0) & (sim.steps % self.command_steps == 0)
        sim.vars.command = np.where(due, self.draw_command(rng), sim.vars.command)
        heading = rng.uniform(0, 2 * np.pi)
        push = rng.uniform(*self.push_magnitude) * np.hstack([np.cos(heading), np.sin(heading)])
        sim.qvel[:2] += np.where((sim.steps + 1) % sim.vars.push_steps == 0, push, 0)

    def gait_cycles(self, sim: Sim) -> Any:
        """Of each foot. It should be highest at whole numbers, and on the ground halfway between."""
        return np.maximum(sim.steps - 1, 0) * self.dt * sim.vars.gait_frequency + np.array([0, 0.5])

    def gait_reward(self, sim: Sim) -> Any:
        rise = np.abs(2 * (self.gait_cycles(sim) % 1) - 1)
        heights = self.max_foot_height * rise**2 * (3 - 2 * rise)
        drifts = np.linalg.norm(sim.vars.world_linvel[:2]) > 0.1
        turns = np.abs(sim.vars.world_angvel[2]) > 0.1
        moving = drifts | turns | (np.linalg.norm(sim.vars.command) > 0.01)
        return np.exp(-np.sum((sim.vars.foot_heights - heights) ** 2) / 0.01) * moving

    def deviation(self, sim: Sim, joint: str) -> Any:
        """Of both sides' joints from the keyframe."""
        places = [self.model.joint(f"{side}_{joint}_joint").qposadr[0] - 7 for side in SIDES]
        return np.sum(np.abs(self.posture(sim)[places]))

    def reward(self, sim: Sim, action: Any) -> dict[str, Any]:
        hands = [sim.contact(f"{side}_hand_collision", f"{side}_thigh").found for side in SIDES]
        foot_forces = np.abs(np.hstack([sim.sensor(f"{foot}_force")[2] for foot in self.feet]))
        hips = self.deviation(sim, "hip_yaw") + self.deviation(sim, "hip_roll") * (sim.vars.command[1] <= 0.1)
        terms = self.shared_terms(sim, self.soft_range) | {
            "lin_vel_z": sim.vars.world_linvel[2] ** 2 + sim.vars.torso_linvel[2] ** 2,
            "ang_vel_xy": np.sum(sim.vars.torso_angvel[:2] ** 2),
            "orientation": np.sum((sim.vars.torso_up - UPRIGHT) ** 2),
            "base_height": (sim.qpos[2] - self.base_height_target) ** 2,
            "torques": np.sum(np.abs(sim.vars.torques)),
            "dof_acc": np.sum(((sim.qvel[6:] - sim.vars.joint_vel) / self.model.opt.timestep) ** 2),
            "feet_clearance": self.clearance_cost(sim, self.max_foot_height),
            "feet_air_time": np.sum(np.minimum(sim.vars.air_time - 0.2, 0.3) * self.landing(sim)),
            "feet_slip": np.linalg.norm(sim.vars.world_linvel[:2]) * np.sum(self.touching(sim)),
            "feet_height": self.peak_cost(sim, self.max_foot_height),
            "feet_phase": self.gait_reward(sim),
            "alive": 1.0,
            "collision": hands[0] | hands[1],
            "contact_force": np.sum(np.maximum(foot_forces - self.max_contact_force, 0)),
            "joint_deviation_knee": self.deviation(sim, "knee"),
            "joint_deviation_hip": 4 * hips,  # Playground's broadcasting counts each four times
            "pose": np.sum(self.posture(sim) ** 2),
        }
        return self.weighted(terms, self.dt)

    def terminated(self, sim: Sim) -> Any:
        return sim.contact(*self.feet).found | (sim.vars.torso_up[2] < 0)

    def observe(self, sim: Sim) -> dict[str, Any]:
        noisy = self.noisy(sim)
        phases = 2 * np.pi * self.gait_cycles(sim)
        state = np.hstack(
            [noisy[:9], sim.vars.command, noisy[9:], sim.vars.last_action, np.cos(phases), np.sin(phases)]
        )
        feet = [self.touching(sim), sim.vars.foot_velocities.ravel(), sim.vars.air_time]
        privileged = np.hstack([state, self.clean(sim, "accelerometer_pelvis"), sim.qpos[2], sim.vars.torques, *feet])
        return {"state": state, "privileged_state": privileged}
