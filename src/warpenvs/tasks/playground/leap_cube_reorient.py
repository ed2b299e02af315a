"""The LEAP hand turns a cube to match a goal."""

from typing import Any

import numpy as np

from warpenvs import Rng, Sim, Tunable, quat
from warpenvs.tasks.playground.base import PlaygroundTask

JOINTS = 16  # of the hand, each with a position servo; the cube's free joint comes after them
FINGERTIPS = ("th", "if", "mf", "rf")


def closeness(error: Any, bound: float, margin: float) -> Any:
    """1 up to the bound, then falling in a line that passes 0.1 a margin further out, and stops at 0."""
    return np.clip(1 - 0.9 * (error - bound) / margin, 0, 1)


class LeapCubeReorient(PlaygroundTask):
    """An action moves the servos' targets. A goal that is met spins away. An episode ends when the cube falls.

    `state` (57) is what the robot can sense, with noise. `privileged_state` (128) adds the truth, for a critic.
    The reward is the weighted terms times `dt`, and `success_reward` for each step in which the goal is met.
    Playground observes before it closes a step's books, so the action in `state` is the one before that just taken.
    """

    xml_file = "manipulation/leap_hand/xmls/scene_mjx_cube.xml"
    frame_skip = 5
    keyframe = "home"

    action_scale = Tunable(0.5, range=(0, 1))  # rad
    ema_alpha = Tunable(1.0, range=(0, 1))  # the new targets' share, against the old ones'
    success_threshold = Tunable(0.1, range=(0, 1))  # rad
    noise_level = Tunable(1.0, range=(0, 2))  # times each of these three
    noise_joint_pos: float = 0.05  # rad, the half-width of uniform noise
    noise_cube_pos: float = 0.02  # m, likewise
    noise_cube_ori: float = 0.1  # the standard deviation of each entry of the quaternion

    success_reward = Tunable(100.0)
    orientation_scale = Tunable(5.0)
    position_scale = Tunable(0.5)
    termination_scale = Tunable(-100.0)
    hand_pose_scale = Tunable(-0.5)
    action_rate_scale = Tunable(-0.001)
    joint_vel_scale = Tunable(0.0, range=(-1, 0))
    energy_scale = Tunable(-0.001)

    def setup(self) -> None:
        self.pose = self.model.key(self.keyframe).qpos[:JOINTS].copy()

    def variables(self) -> dict[str, Any]:
        return dict.fromkeys(("cube_pos", "cube_linvel", "cube_angvel"), np.zeros(3)) | {
            "cube_quat": np.array([1.0, 0, 0, 0]),
            "fingertips": np.zeros(3 * len(FINGERTIPS)),
            "torques": np.zeros(JOINTS),
            "actions": np.zeros((3, JOINTS)),  # the latest first
            "goal_spin": np.zeros(3),  # rad/s, about the goal's own axes
            "success_count": 0,
            "joint_noise": np.zeros(JOINTS),
            "place_noise": np.zeros(3),
            "quat_noise": np.zeros(4),
        }

    def sense(self, sim: Sim) -> None:
        sim.vars.cube_pos = sim.sensor("cube_position")
        sim.vars.cube_quat = sim.sensor("cube_orientation")
        sim.vars.cube_linvel = sim.sensor("cube_linvel")
        sim.vars.cube_angvel = sim.sensor("cube_angvel")
        sim.vars.fingertips = np.hstack([sim.sensor(f"{tip}_tip_position") for tip in FINGERTIPS])
        sim.vars.torques = sim.actuator_force

    def reset(self, sim: Sim, rng: Rng) -> None:
        sim.ctrl = np.clip(self.pose + rng.normal(0, 0.1, JOINTS), *self.model.actuator_ctrlrange.T)
        sim.qpos[:JOINTS] = sim.ctrl
        sim.qpos[-7:-4] += rng.uniform(-0.01, 0.01, 3)
        sim.qpos[-4:] = quat.random(rng)
        sim.body("goal").mocap_quat = quat.random(rng)
        self.draw_noise(sim, rng)
        self.sense(sim)

    def draw_noise(self, sim: Sim, rng: Rng) -> None:
        sim.vars.joint_noise = self.noise_level * self.noise_joint_pos * rng.uniform(-1, 1, JOINTS)
        sim.vars.place_noise = self.noise_level * self.noise_cube_pos * rng.uniform(-1, 1, 3)
        sim.vars.quat_noise = self.noise_level * self.noise_cube_ori * rng.standard_normal(4)

    def apply_action(self, sim: Sim, action: Any, rng: Rng) -> None:
        targets = np.clip(sim.ctrl + self.action_scale * action, *self.model.actuator_ctrlrange.T)
        sim.ctrl += self.ema_alpha * (targets - sim.ctrl)
        sim.every_timestep(lambda _: self.sense(sim))
        sim.vars.actions = np.vstack([action, sim.vars.actions[:2]])
        # Here and not in `update`, since a step observes the goal that it was judged by.
        goal = sim.body("goal")
        goal.mocap_quat = quat.normalize(quat.multiply(goal.mocap_quat, quat.from_rotvec(sim.vars.goal_spin * self.dt)))

    def angle_to_goal(self, sim: Sim) -> Any:
        return quat.angle(sim.vars.cube_quat, sim.body("goal").xquat)

    def succeeded(self, sim: Sim) -> Any:
        return self.angle_to_goal(sim) < self.success_threshold

    def to_palm(self, sim: Sim) -> Any:
        return sim.site("grasp_site").xpos - sim.vars.cube_pos

    def reward(self, sim: Sim, action: Any) -> dict[str, Any]:
        speeds = sim.qvel[:JOINTS]
        changes = np.diff(sim.vars.actions, axis=0)
        terms = {
            "orientation": closeness(self.angle_to_goal(sim), 0.2, np.pi),
            "position": closeness(np.linalg.norm(self.to_palm(sim)), 0.02, 0.05),
            "termination": self.terminated(sim),
            "hand_pose": np.sum((sim.qpos[:JOINTS] - self.pose) ** 2),
            "action_rate": np.sum(changes[0] ** 2 + (changes[0] - changes[1]) ** 2),
            "joint_vel": np.sum((speeds / 4) ** 2),
            "energy": np.sum(np.abs(speeds * sim.vars.torques)),
        }
        return self.weighted(terms, self.dt) | {"reward_success": self.success_reward * self.succeeded(sim)}

    def info(self, sim: Sim) -> dict[str, Any]:
        return {"success": self.succeeded(sim), "success_count": sim.vars.success_count + self.succeeded(sim)}

    def terminated(self, sim: Sim) -> Any:
        return sim.vars.cube_pos[2] < -0.05

    def update(self, sim: Sim, action: Any, rng: Rng) -> None:
        succeeded = self.succeeded(sim)
        sim.vars.success_count += succeeded
        sim.vars.goal_spin = np.where(succeeded, rng.uniform(2, 10, 3), 0.8 * sim.vars.goal_spin)
        self.draw_noise(sim, rng)

    def turn_from_goal(self, sim: Sim, orientation: Any) -> Any:
        """The last two rows of its matrix."""
        turn = quat.multiply(orientation, quat.inverse(sim.body("goal").xquat))
        return quat.to_matrix(quat.normalize(turn))[1:].ravel()

    def observe(self, sim: Sim) -> dict[str, Any]:
        notes = sim.vars
        angles = sim.qpos[:JOINTS] + notes.joint_noise
        seen_place = self.to_palm(sim) - notes.place_noise
        seen_turn = self.turn_from_goal(sim, notes.cube_quat + notes.quat_noise)
        state = np.hstack([angles, angles - sim.ctrl, seen_place, seen_turn, notes.actions[1]])
        hand = [sim.qpos[:JOINTS], sim.qvel[:JOINTS], notes.fingertips]
        truth = [self.to_palm(sim), self.turn_from_goal(sim, notes.cube_quat), notes.cube_linvel, notes.cube_angvel]
        push = np.zeros(12)  # Playground's direction of a push on the cube, and its force; EnvPool has no pushes
        return {"state": state, "privileged_state": np.hstack([state, *hand, *truth, push])}
