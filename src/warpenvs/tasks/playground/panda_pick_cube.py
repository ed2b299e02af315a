"""Franka's Panda picks up a box and carries it to a target."""

from typing import Any

import numpy as np

from warpenvs import Rng, Sim, Tunable
from warpenvs.tasks.playground.base import PlaygroundTask

ARM = 7  # joints, before the two fingers' and the box's
HAND_GEOMS = ["left_finger_pad", "right_finger_pad", "hand_capsule"]


class PandaPickCube(PlaygroundTask):
    """An action moves the targets of the arm's seven servos and the gripper's. An episode ends if the box is lost.

    `box_target` pays only once the gripper has come within `reach_radius` of the box's middle. The terms `grasp` and
    `lift` are not Playground's, and have no weight unless a recipe gives them one.
    """

    xml_file = "manipulation/franka_emika_panda/xmls/mjx_single_cube.xml"
    frame_skip = 4
    keyframe = "home"

    action_scale = Tunable(0.04, range=(0, 0.1))  # rad, and m for the gripper
    spread = Tunable(0.2, range=(0, 0.3))  # m: half the side of the square in which the box and the target start
    target_heights = Tunable([0.2, 0.4], range=(0, 0.6))  # m above the box: the least and the most
    reach_radius = Tunable(0.012, range=(0, 0.05))  # m

    gripper_box_scale = Tunable(4.0)
    box_target_scale = Tunable(8.0)
    no_floor_collision_scale = Tunable(0.25)
    robot_target_qpos_scale = Tunable(0.3)
    grasp_scale = Tunable(0.0, range=(0, 4))
    lift_scale = Tunable(0.0, range=(0, 8))

    def setup(self) -> None:
        self.home = self.model.key(self.keyframe).qpos.copy()
        self.box_home = self.home[-7:-4]

    def variables(self) -> dict[str, Any]:
        places = dict.fromkeys(("gripper_pos", "box_pos"), np.zeros(3))
        return places | dict.fromkeys(("gripper_mat", "box_mat"), np.eye(3)) | {"reached_box": False}

    def sense(self, sim: Sim) -> None:
        sim.vars.gripper_pos = sim.site("gripper").xpos
        sim.vars.gripper_mat = sim.site("gripper").xmat
        sim.vars.box_pos = sim.body("box").xpos
        sim.vars.box_mat = sim.body("box").xmat

    def reset(self, sim: Sim, rng: Rng) -> None:
        sim.qpos[-7:-5] += self.spread * rng.uniform(-1, 1, 2)
        offset = np.hstack([self.spread * rng.uniform(-1, 1, 2), rng.uniform(*self.target_heights)])
        sim.body("mocap_target").mocap_pos = self.box_home + offset
        self.sense(sim)

    def apply_action(self, sim: Sim, action: Any, rng: Rng) -> None:
        sim.ctrl = np.clip(sim.ctrl + self.action_scale * action, *self.model.actuator_ctrlrange.T)
        sim.every_timestep(lambda _: self.sense(sim))

    def to_box(self, sim: Sim) -> Any:
        return sim.vars.box_pos - sim.vars.gripper_pos

    def to_target(self, sim: Sim) -> Any:
        return sim.body("mocap_target").xpos - sim.vars.box_pos

    def turn_to_target(self, sim: Sim) -> Any:
        """The difference between the first two rows of their matrices."""
        return (sim.body("mocap_target").xmat - sim.vars.box_mat)[:2].ravel()

    def reached_box(self, sim: Sim) -> Any:
        return sim.vars.reached_box | (np.linalg.norm(self.to_box(sim)) < self.reach_radius)

    def reward(self, sim: Sim, action: Any) -> dict[str, Any]:
        reach = np.linalg.norm(self.to_box(sim))
        miss = 0.9 * np.linalg.norm(self.to_target(sim)) + 0.1 * np.linalg.norm(self.turn_to_target(sim))
        around_box = reach < self.model.geom("box").size[0]
        closing = 1 - sim.ctrl[ARM] / self.model.actuator_ctrlrange[ARM, 1]
        terms = {
            "gripper_box": 1 - np.tanh(5 * reach),
            "box_target": (1 - np.tanh(5 * miss)) * self.reached_box(sim),
            "no_floor_collision": ~sim.contact("floor", HAND_GEOMS).found,
            "robot_target_qpos": 1 - np.tanh(np.linalg.norm(sim.qpos[:ARM] - self.home[:ARM])),
            "grasp": around_box * closing,
            "lift": around_box * np.tanh(15 * (sim.vars.box_pos[2] - self.box_home[2])),
        }
        return self.weighted(terms)

    def info(self, sim: Sim) -> dict[str, Any]:
        return {"box_height": sim.vars.box_pos[2], "target_distance": np.linalg.norm(self.to_target(sim))}

    def terminated(self, sim: Sim) -> Any:
        return np.any(np.abs(sim.vars.box_pos) > 1) | (sim.vars.box_pos[2] < 0)

    def update(self, sim: Sim, action: Any, rng: Rng) -> None:
        sim.vars.reached_box = self.reached_box(sim)

    def observe(self, sim: Sim) -> Any:
        poses = [sim.vars.gripper_pos, sim.vars.gripper_mat[1:].ravel(), sim.vars.box_mat[1:].ravel()]
        aims = [self.to_box(sim), self.to_target(sim), self.turn_to_target(sim)]
        return np.hstack([sim.qpos, sim.qvel, *poses, *aims, sim.ctrl - sim.qpos[: self.model.nu]])
