"""The scene tasks."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from gymnasium import spaces

from warpenvs import Rng, Sim
from warpenvs.tasks.movi.keywords import SceneKeywords
from warpenvs.tasks.movi.system import FreeBodies
from warpenvs.tasks.stock import StockTask


class MoviA(SceneKeywords, StockTask):
    """Cubes, cylinders and spheres of metal or rubber. Each of `slots` holds a body, or zeros.

    Action: a force in newtons on each slot's centre of mass, clipped to `max_force` along each axis.
    Observation: by slot, `mask`, `pose` (position and quaternion), `velocity` (linear and angular, in the world's
        axes), `physics` (mass, friction, restitution), `shape` (an index into `shape_names`) and `size`.
    Reward: 0.
    Start: the bodies are drawn anew, placed in the air, and thrown towards the middle.
    End: never, but for the time limit.
    """

    def system(self) -> FreeBodies:
        self.check_keywords()
        self.scene = FreeBodies(self)
        return self.scene

    def identity(self, keywords: dict[str, Any]) -> Hashable:
        """The kernel reads the keywords at run time."""
        return MoviA

    def action_space(self) -> spaces.Box:
        return spaces.Box(-self.max_force, self.max_force, (3 * self.slots,), np.float32)

    def observation_space(self, size: int) -> spaces.Box:
        return spaces.Box(-np.inf, np.inf, (size,), np.float32)

    def reset(self, sim: Sim, rng: Rng) -> None:
        sim.qpos, sim.qvel, sim.bodies = self.scene.thrown(rng)

    def observe(self, sim: Sim) -> dict[str, Any]:
        bodies = self.scene.by_slot(sim.bodies)
        used = bodies[:, 2:3] > 0
        return {
            "mask": np.where(used[:, 0], 1.0, 0.0),
            "pose": np.where(used, self.scene.by_slot(sim.qpos), 0.0),
            "velocity": np.where(used, self.scene.by_slot(sim.qvel), 0.0),
            "shape": bodies[:, 0],
            "size": bodies[:, 1],
            "physics": bodies[:, 2:],
        }

    def reward(self, sim: Sim, action: Any) -> float:
        return 0.0


class MoviSphere(MoviA):
    """Spheres only."""

    shapes: str = "sphere"


class MoviB(MoviA):
    """Nine shapes, five of them concave, of any size in the range."""

    has_roving_camera = True

    shapes: str = "cube cylinder sphere cone torus pipe gear cross knot"
    size_steps = 0
