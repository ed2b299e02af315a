"""An arm of two links, in a plane."""

from typing import Any

import mujoco
import numpy as np

from warpenvs import Rng, Sim, Tunable
from warpenvs.tasks.dm_control.base import SuiteTask
from warpenvs.tasks.dm_control.parts import distance, scatter_joints
from warpenvs.tasks.dm_control.scores import beyond, hyperbola


class ReacherEasy(SuiteTask):
    xml_file = "reacher.xml"
    target_size: float = 0.05  # m
    near_miss = Tunable(0.0, range=(0, 1))  # what the narrowest miss earns, for a schedule that leads to the target

    def edit(self, spec: mujoco.MjSpec) -> None:
        spec.geom("target").size[0] = self.target_size

    def reset(self, sim: Sim, rng: Rng) -> None:
        scatter_joints(sim, rng)
        angle, radius = rng.uniform([0, 0.05], [2 * np.pi, 0.2])
        place = np.hstack([radius * np.sin(angle), radius * np.cos(angle), self.model.geom("target").pos[2]])
        sim.set_parameter("geom_pos", place, of="target")

    def sense(self, sim: Sim) -> dict[str, Any]:
        offset = sim.geom("target").xpos - sim.geom("finger").xpos
        return {"position": sim.qpos, "to_target": offset[:2], "velocity": sim.qvel}

    def score(self, sim: Sim, action: Any) -> Any:
        touching = self.target_size + self.model.geom("finger").size[0]
        miss = beyond(distance(sim.geom("target"), sim.geom("finger"), axes=2), touching)
        return np.where(miss > 0, self.near_miss * hyperbola(miss, 0.4), 1.0)


class ReacherHard(ReacherEasy):
    target_size = 0.015
