"""Two links that hang from a pivot, with a motor only between them."""

from typing import Any

import numpy as np

from warpenvs import Rng, Sim
from warpenvs.tasks.dm_control.base import SuiteTask
from warpenvs.tasks.dm_control.parts import distance, scatter_joints
from warpenvs.tasks.dm_control.scores import bell, beyond


class AcrobotSwingup(SuiteTask):
    xml_file = "acrobot.xml"

    def reset(self, sim: Sim, rng: Rng) -> None:
        scatter_joints(sim, rng)

    def sense(self, sim: Sim) -> dict[str, Any]:
        axes = np.stack([sim.body(name).xmat[:, 2] for name in ("upper_arm", "lower_arm")])
        return {"orientations": np.hstack([axes[:, 0], axes[:, 2]]), "velocity": sim.qvel}

    def miss(self, sim: Sim) -> Any:
        return beyond(distance(sim.site("tip"), sim.site("target")), self.model.site("target").size[0])

    def score(self, sim: Sim, action: Any) -> Any:
        return bell(self.miss(sim), 1.0)


class AcrobotSwingupSparse(AcrobotSwingup):
    def score(self, sim: Sim, action: Any) -> Any:
        return 1.0 * (self.miss(sim) <= 0)
