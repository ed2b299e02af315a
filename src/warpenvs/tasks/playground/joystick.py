"""What the legged robots that follow a velocity command share."""

from typing import Any

import numpy as np

from warpenvs import Rng, Sim, Tunable
from warpenvs.tasks.playground.base import PlaygroundTask


class Joystick(PlaygroundTask):
    """The first joint is the trunk's free joint, and each other has a position servo.

    Playground observes before it closes a step's books. So `last_action` is the action before the one just taken,
    `last_contact` is as old, and a foot's `air_time` still counts in the step in which it lands.
    """

    feet: tuple[str, ...] = ()  # each names a geom and a site
    imu: str = ""  # a site on the trunk
    action_scale = Tunable(0.5, range=(0, 1))  # rad
    tracking_sigma = Tunable(0.25, range=(0.05, 1))  # the squared error at which a tracking term falls to 1/e
    noise_level = Tunable(1.0, range=(0, 2))  # times each of these half-widths of uniform noise
    noise_linvel: float = 0.1  # m/s
    noise_gyro: float = 0.2  # rad/s
    noise_gravity: float = 0.05
    noise_joint_pos: float = 0.03  # rad
    noise_joint_vel: float = 1.5  # rad/s
    soft_joint_pos_limit_factor: float = 0.95

    def setup(self) -> None:
        self.pose = self.model.key(self.keyframe).qpos[7:].copy()
        widths = [self.noise_linvel, self.noise_gyro, self.noise_gravity, self.noise_joint_pos, self.noise_joint_vel]
        self.noise_widths = np.repeat(widths, [3, 3, 3, self.model.nu, self.model.nu])

    def variables(self) -> dict[str, Any]:
        feet = len(self.feet)
        return dict.fromkeys(("linvel", "gyro", "gravity", "world_linvel", "world_angvel"), np.zeros(3)) | {
            "foot_heights": np.zeros(feet),
            "foot_velocities": np.zeros((feet, 3)),
            "torques": np.zeros(self.model.nu),
            "command": np.zeros(3),  # forwards and sideways in m/s, and turning in rad/s
            "action": np.zeros(self.model.nu),
            "last_action": np.zeros(self.model.nu),
            "contact": np.zeros(feet, bool),
            "last_contact": np.zeros(feet, bool),
            "air_time": np.zeros(feet),  # s
            "swing_peak": np.zeros(feet),  # m
            "noise": np.zeros_like(self.noise_widths),
        }

    def sense(self, sim: Sim) -> None:
        imu = sim.site(self.imu)
        sim.vars.linvel = imu.linvel @ imu.xmat
        sim.vars.gyro = imu.angvel @ imu.xmat
        sim.vars.gravity = -imu.xmat[2]
        sim.vars.world_linvel = imu.linvel
        sim.vars.world_angvel = imu.angvel
        sim.vars.foot_heights = np.hstack([sim.site(foot).xpos[2] for foot in self.feet])
        sim.vars.foot_velocities = np.stack([sim.site(foot).linvel for foot in self.feet])
        sim.vars.torques = sim.actuator_force

    def reset(self, sim: Sim, rng: Rng) -> None:
        sim.qpos[:2] += rng.uniform(-0.5, 0.5, 2)
        heading = rng.uniform(-3.14, 3.14)
        sim.qpos[3:7] = np.cos(heading / 2), 0, 0, np.sin(heading / 2)
        sim.qvel[:6] = rng.uniform(-0.5, 0.5, 6)
        sim.vars.noise = self.draw_noise(rng)
        self.sense(sim)

    def draw_noise(self, rng: Rng) -> Any:
        return self.noise_level * rng.uniform(-self.noise_widths, self.noise_widths)

    def apply_action(self, sim: Sim, action: Any, rng: Rng) -> None:
        sim.ctrl = self.pose + self.action_scale * action
        sim.every_timestep(lambda _: self.sense(sim))
        sim.vars.last_action = sim.vars.action
        sim.vars.action = action
        sim.vars.last_contact = sim.vars.contact
        sim.vars.air_time = np.where(sim.vars.contact, 0, sim.vars.air_time) + self.dt
        sim.vars.swing_peak = np.where(sim.vars.contact, 0, sim.vars.swing_peak)

    def update(self, sim: Sim, action: Any, rng: Rng) -> None:
        sim.vars.contact = self.touching(sim)
        sim.vars.swing_peak = self.swing_peak(sim)
        sim.vars.noise = self.draw_noise(rng)

    def info(self, sim: Sim) -> dict[str, Any]:
        return {"command": sim.vars.command}

    def touching(self, sim: Sim) -> Any:
        return np.hstack([sim.contact("floor", foot).found for foot in self.feet])

    def landing(self, sim: Sim) -> Any:
        was_in_the_air = sim.vars.air_time > 1.5 * self.dt
        return was_in_the_air & self.touching(sim)

    def swing_peak(self, sim: Sim) -> Any:
        return np.maximum(sim.vars.swing_peak, sim.vars.foot_heights)

    def posture(self, sim: Sim) -> Any:
        return sim.qpos[7:] - self.pose

    def joints(self, sim: Sim) -> Any:
        return np.hstack([self.posture(sim), sim.qvel[6:]])

    def noisy(self, sim: Sim) -> Any:
        """The trunk's nine readings, and then the joints'."""
        return np.hstack([sim.vars.linvel, sim.vars.gyro, sim.vars.gravity, self.joints(sim)]) + sim.vars.noise

    def clean(self, sim: Sim, accelerometer: str) -> Any:
        notes = sim.vars
        trunk = [notes.gyro, sim.sensor(accelerometer), notes.gravity, notes.linvel, notes.world_angvel]
        return np.hstack([*trunk, self.joints(sim)])

    def shared_terms(self, sim: Sim, soft_range: Any) -> dict[str, Any]:
        command = sim.vars.command
        angles = sim.qpos[7:]
        return {
            "tracking_lin_vel": np.exp(-np.sum((command[:2] - sim.vars.linvel[:2]) ** 2) / self.tracking_sigma),
            "tracking_ang_vel": np.exp(-((command[2] - sim.vars.gyro[2]) ** 2) / self.tracking_sigma),
            "dof_pos_limits": np.sum(np.abs(angles - np.clip(angles, *soft_range.T))),
            "stand_still": np.sum(np.abs(self.posture(sim))) * (np.linalg.norm(command) < 0.01),
            "termination": 1.0 * self.terminated(sim),
            "action_rate": np.sum((sim.vars.action - sim.vars.last_action) ** 2),
            "energy": np.sum(np.abs(sim.qvel[6:] * sim.vars.torques)),
        }

    def clearance_cost(self, sim: Sim, height: Any) -> Any:
        """For feet that move at any other height."""
        speeds = np.linalg.norm(sim.vars.foot_velocities[:, :2], axis=1)
        return np.sum(np.abs(sim.vars.foot_heights - height) * np.sqrt(speeds))

    def peak_cost(self, sim: Sim, height: Any) -> Any:
        """For feet that land from a swing of any other height."""
        return np.sum((self.swing_peak(sim) / height - 1) ** 2 * self.landing(sim))
