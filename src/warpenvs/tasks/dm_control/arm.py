"""The planar arm with a gripper, which the manipulator and the stacker share."""

from typing import Any

import numpy as np

from warpenvs import Rng, Sim
from warpenvs.tasks.dm_control.base import SuiteTask
from warpenvs.tasks.dm_control.parts import joint_ranges, sensors

_JOINTS = ("arm_root", "arm_shoulder", "arm_elbow", "arm_wrist", "finger", "fingertip", "thumb", "thumbtip")


class Arm(SuiteTask):
    frame_skip = 10
    fully_observable: bool = True  # whether the hand, the props and the target are observed

    def setup(self) -> None:
        self._joints = [self.model.joint(name).id for name in _JOINTS]  # also their places in qpos and qvel

    def scatter_arm(self, sim: Sim, rng: Rng) -> None:
        sim.qpos[self._joints] = rng.uniform(*joint_ranges(self.model)[self._joints].T)
        sim.joint("finger").qpos = sim.joint("thumb").qpos

    def pose(self, sim: Sim, name: str) -> Any:
        """A body's x and z, and its quaternion's w and y."""
        return np.hstack([sim.body(name).xpos[::2], sim.body(name).xquat[::2]])

    def surroundings(self, sim: Sim) -> dict[str, Any]:
        raise NotImplementedError

    def sense(self, sim: Sim) -> dict[str, Any]:
        angles = sim.qpos[self._joints]
        own = {
            "arm_pos": np.column_stack([np.sin(angles), np.cos(angles)]),
            "arm_vel": sim.qvel[self._joints],
            "touch": np.log1p(sensors(sim, range(self.model.nsensor))),
        }
        return own | {"hand_pos": self.pose(sim, "hand")} | self.surroundings(sim) if self.fully_observable else own
