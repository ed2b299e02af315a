"""A humanoid with 21 joints, which starts in any pose in the air."""

from typing import Any

import numpy as np

from warpenvs import Rng, Sim
from warpenvs.tasks.dm_control.base import SuiteTask
from warpenvs.tasks.dm_control.parts import scatter_joints, until_clear
from warpenvs.tasks.dm_control.scores import bell, ramp, short_of, thrift


class HumanoidStand(SuiteTask):
    xml_file = "humanoid.xml"
    frame_skip = 5
    speed: float = 0.0  # m/s, in any direction

    _trunk = "torso"
    _spine = 2  # the trunk's axis that points up when it stands
    _limbs = ("left_hand", "left_foot", "right_hand", "right_foot")

    def reset(self, sim: Sim, rng: Rng) -> None:
        until_clear(sim, lambda: scatter_joints(sim, rng))

    def com_velocity(self, sim: Sim) -> Any:
        return sim.sensor(f"{self._trunk}_subtreelinvel")

    def sense(self, sim: Sim) -> dict[str, Any]:
        trunk = sim.body(self._trunk)
        return {
            "joint_angles": sim.qpos[7:],
            "head_height": sim.body("head").xpos[2],
            "extremities": np.hstack([(sim.body(limb).xpos - trunk.xpos) @ trunk.xmat for limb in self._limbs]),
            "torso_vertical": trunk.xmat[2],
            "com_velocity": self.com_velocity(sim),
            "velocity": sim.qvel,
        }

    def score(self, sim: Sim, action: Any) -> Any:
        tall = bell(short_of(sim.body("head").xpos[2], 1.4), 0.35)
        upright = ramp(short_of(sim.body(self._trunk).xmat[2, self._spine], 0.9), 1.9)
        drift = self.com_velocity(sim)[:2]
        if self.speed:
            pace = (1 + 5 * np.minimum(np.linalg.norm(drift) / self.speed, 1.0)) / 6
        else:
            pace = bell(drift, 2.0).mean()
        return tall * upright * pace * thrift(action)


class HumanoidWalk(HumanoidStand):
    speed = 1.0


class HumanoidRun(HumanoidStand):
    speed = 10.0


class HumanoidRunPureState(HumanoidRun):
    def sense(self, sim: Sim) -> dict[str, Any]:
        return {"position": sim.qpos, "velocity": sim.qvel}
