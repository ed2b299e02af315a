"""A fish with a tail and two fins, in a dense fluid."""

from typing import Any

import mujoco

from warpenvs import Rng, Sim
from warpenvs.tasks.dm_control.base import SuiteTask
from warpenvs.tasks.dm_control.parts import distance, unit
from warpenvs.tasks.dm_control.scores import bell, beyond


class _Fish(SuiteTask):
    xml_file = "fish.xml"
    frame_skip = 10

    def reset(self, sim: Sim, rng: Rng) -> None:
        sim.qpos[3:7] = unit(rng.standard_normal(4))
        sim.qpos[7:] = rng.uniform(-0.2, 0.2, self.model.nq - 7)

    def upright(self, sim: Sim) -> Any:
        return sim.body("torso").xmat[2, 2]

    def sense(self, sim: Sim) -> dict[str, Any]:
        return {"joint_angles": sim.qpos[7:], "upright": self.upright(sim), "velocity": sim.qvel}


class FishUpright(_Fish):
    def edit(self, spec: mujoco.MjSpec) -> None:
        spec.geom("target").rgba[3] = 0

    def score(self, sim: Sim, action: Any) -> Any:
        return bell(1 - self.upright(sim), 1.0)


class FishSwim(_Fish):
    def reset(self, sim: Sim, rng: Rng) -> None:
        super().reset(sim, rng)
        sim.set_parameter("geom_pos", rng.uniform([-0.4, -0.4, 0.1], [0.4, 0.4, 0.3]), of="target")

    def sense(self, sim: Sim) -> dict[str, Any]:
        mouth = sim.geom("mouth")
        return super().sense(sim) | {"target": (sim.geom("target").xpos - mouth.xpos) @ mouth.xmat}

    def score(self, sim: Sim, action: Any) -> Any:
        touching = self.model.geom("mouth").size[0] + self.model.geom("target").size[0]
        near = bell(beyond(distance(sim.geom("mouth"), sim.geom("target")), touching), 2 * touching)
        return 7 / 8 * near + (1 + self.upright(sim)) / 16
