"""A cup that moves in a plane, with a ball on a string."""

from typing import Any

import numpy as np

from warpenvs import Rng, Sim
from warpenvs.tasks.dm_control.base import SuiteTask
from warpenvs.tasks.dm_control.parts import until_clear


class BallInCupCatch(SuiteTask):
    xml_file = "ball_in_cup.xml"
    frame_skip = 10

    def reset(self, sim: Sim, rng: Rng) -> None:
        def place() -> None:
            sim.joint("ball_x").qpos, sim.joint("ball_z").qpos = rng.uniform([-0.2, 0.2], [0.2, 0.5])

        until_clear(sim, place)

    def sense(self, sim: Sim) -> dict[str, Any]:
        return {"position": sim.qpos, "velocity": sim.qvel}

    def score(self, sim: Sim, action: Any) -> Any:
        room = self.model.site("target").size - self.model.geom("ball").size[0]
        return 1.0 * np.all((abs(sim.site("target").xpos - sim.body("ball").xpos) < room)[::2])
