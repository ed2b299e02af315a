"""A pole on a motor that is too weak to lift it in one swing."""

from typing import Any

import numpy as np

from warpenvs import Rng, Sim
from warpenvs.tasks.dm_control.base import SuiteTask
from warpenvs.tasks.dm_control.parts import scatter_joints


class PendulumSwingup(SuiteTask):
    xml_file = "pendulum.xml"

    def reset(self, sim: Sim, rng: Rng) -> None:
        scatter_joints(sim, rng)

    def sense(self, sim: Sim) -> dict[str, Any]:
        return {"orientation": sim.body("pole").xmat[::-2, 2], "velocity": sim.qvel}

    def score(self, sim: Sim, action: Any) -> Any:
        return 1.0 * (sim.body("pole").xmat[2, 2] >= np.cos(np.deg2rad(8)))
