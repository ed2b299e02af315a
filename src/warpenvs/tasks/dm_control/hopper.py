"""One leg, in a plane."""

from typing import Any

import numpy as np

from warpenvs import Rng, Sim
from warpenvs.tasks.dm_control.base import SuiteTask
from warpenvs.tasks.dm_control.parts import scatter_joints, sensors
from warpenvs.tasks.dm_control.scores import thrift


class HopperStand(SuiteTask):
    xml_file = "hopper.xml"
    frame_skip = 4

    def reset(self, sim: Sim, rng: Rng) -> None:
        scatter_joints(sim, rng)

    def sense(self, sim: Sim) -> dict[str, Any]:
        touch = np.log1p(sensors(sim, ["touch_toe", "touch_heel"]))
        return {"position": sim.qpos[1:], "velocity": sim.qvel, "touch": touch}

    def stands(self, sim: Sim) -> Any:
        """By how far the torso's centre of mass is above the foot's."""
        torso, foot = (sim.body(x).xpos[2] + sim.body(x).xmat[2] @ self.model.body(x).ipos for x in ("torso", "foot"))
        return torso - foot >= 0.6

    def score(self, sim: Sim, action: Any) -> Any:
        return self.stands(sim) * thrift(action)


class HopperHop(HopperStand):
    speed: float = 2.0  # m/s

    def score(self, sim: Sim, action: Any) -> Any:
        return self.stands(sim) * np.clip(sim.sensor("torso_subtreelinvel")[0] / self.speed, 0.0, 1.0)
