"""A mass that is pushed over a plane to its middle."""

from typing import Any

import numpy as np

from warpenvs import Rng, Sim
from warpenvs.tasks.dm_control.base import SuiteTask
from warpenvs.tasks.dm_control.parts import distance, scatter_joints, unit
from warpenvs.tasks.dm_control.scores import bell, beyond, thrift


class PointMassEasy(SuiteTask):
    xml_file = "point_mass.xml"

    def reset(self, sim: Sim, rng: Rng) -> None:
        scatter_joints(sim, rng)

    def sense(self, sim: Sim) -> dict[str, Any]:
        return {"position": sim.qpos, "velocity": sim.qvel}

    def score(self, sim: Sim, action: Any) -> Any:
        size = self.model.geom("target").size[0]
        return bell(beyond(distance(sim.geom("pointmass"), sim.geom("target")), size), size) * thrift(action)


class PointMassHard(PointMassEasy):
    """Each motor pushes along a direction that is drawn for the episode, and is not observed."""

    def variables(self) -> dict[str, Any]:
        return super().variables() | {"directions": np.eye(2)}

    def reset(self, sim: Sim, rng: Rng) -> None:
        def direction() -> Any:
            return unit(rng.standard_normal(2))

        super().reset(sim, rng)
        first = direction()
        sim.vars.directions = np.stack([first, rng.redraw_until(direction, lambda other: abs(first @ other) <= 0.9)])

    def drive(self, sim: Sim, action: Any) -> None:
        sim.qfrc_applied = (self.model.actuator_gear[:, 0] * action) @ sim.vars.directions
