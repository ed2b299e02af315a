"""A finger of two joints, beside a body on a hinge."""

from typing import Any

import mujoco
import numpy as np

from warpenvs import Rng, Sim
from warpenvs.tasks.dm_control.base import SuiteTask
from warpenvs.tasks.dm_control.parts import scatter_joints, sensors, until_clear


class _Finger(SuiteTask):
    xml_file = "finger.xml"
    frame_skip = 2

    def reset(self, sim: Sim, rng: Rng) -> None:
        until_clear(sim, lambda: scatter_joints(sim, rng))

    def from_hinge(self, sim: Sim, site: str) -> Any:
        return (sim.site(site).xpos - sim.body("spinner").xpos)[::2]

    def sense(self, sim: Sim) -> dict[str, Any]:
        return {
            "position": np.hstack([sim.qpos[:2], self.from_hinge(sim, "tip")]),
            "velocity": sim.qvel,
            "touch": np.log1p(sensors(sim, ["touchtop", "touchbottom"])),
        }


class FingerSpin(_Finger):
    speed: float = 15.0  # rad/s

    def edit(self, spec: mujoco.MjSpec) -> None:
        spec.joint("hinge").damping[0] = 0.03
        for name in ("target", "tip"):
            spec.site(name).rgba[3] = 0

    def score(self, sim: Sim, action: Any) -> Any:
        return 1.0 * (sim.joint("hinge").qvel[0] <= -self.speed)


class FingerTurnEasy(_Finger):
    target_size: float = 0.07  # m

    def edit(self, spec: mujoco.MjSpec) -> None:
        spec.site("target").size[0] = self.target_size

    def reset(self, sim: Sim, rng: Rng) -> None:
        angle = rng.uniform(-np.pi, np.pi)
        offset = self.model.geom("cap1").size.sum() * np.hstack([np.sin(angle), 0.0, np.cos(angle)])
        sim.set_parameter("site_pos", self.model.body("spinner").pos + offset, of="target")
        super().reset(sim, rng)

    def gap(self, sim: Sim) -> Any:
        return np.linalg.norm(self.from_hinge(sim, "target") - self.from_hinge(sim, "tip")) - self.target_size

    def sense(self, sim: Sim) -> dict[str, Any]:
        return super().sense(sim) | {"target_position": self.from_hinge(sim, "target"), "dist_to_target": self.gap(sim)}

    def score(self, sim: Sim, action: Any) -> Any:
        return 1.0 * (self.gap(sim) <= 0)


class FingerTurnHard(FingerTurnEasy):
    target_size = 0.03
