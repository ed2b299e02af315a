"""A torso on two legs, in a plane."""

from typing import Any

import numpy as np

from warpenvs import Rng, Sim, Tunable
from warpenvs.tasks.dm_control.base import SuiteTask
from warpenvs.tasks.dm_control.parts import scatter_joints
from warpenvs.tasks.dm_control.scores import bell, short_of


class WalkerStand(SuiteTask):
    xml_file = "walker.xml"
    frame_skip = 10
    speed: float = 0.0  # m/s; at 0, any speed will do
    pace_share = Tunable(5 / 6, range=(0, 1))  # of the reward, that which is lost by standing still

    def reset(self, sim: Sim, rng: Rng) -> None:
        scatter_joints(sim, rng)

    def sense(self, sim: Sim) -> dict[str, Any]:
        orientations = np.hstack([sim.body(body).xmat[0, ::2] for body in range(1, self.model.nbody)])
        return {"orientations": orientations, "height": sim.body("torso").xpos[2], "velocity": sim.qvel}

    def score(self, sim: Sim, action: Any) -> Any:
        torso = sim.body("torso")
        posture = 3 / 4 * bell(short_of(torso.xpos[2], 1.2), 0.6) + (1 + torso.xmat[2, 2]) / 8
        if not self.speed:
            return posture
        pace = np.clip(sim.sensor("torso_subtreelinvel")[0] / self.speed, 0.0, 1.0)
        return posture * (1 - self.pace_share * (1 - pace))


class WalkerWalk(WalkerStand):
    speed = 1.0


class WalkerRun(WalkerStand):
    speed = 8.0
