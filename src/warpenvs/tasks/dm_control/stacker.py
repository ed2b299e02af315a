"""An arm that piles up boxes until one is at a target."""

from typing import Any

import mujoco
import numpy as np

from warpenvs import Rng, Sim
from warpenvs.tasks.dm_control.arm import Arm
from warpenvs.tasks.dm_control.parts import distance, until_clear
from warpenvs.tasks.dm_control.scores import bell, short_of


class StackerStack4(Arm):
    xml_file = "stacker.xml"

    _boxes: tuple[str, ...] = ("box0", "box1", "box2", "box3")

    def reset(self, sim: Sim, rng: Rng) -> None:
        target = self.model.body("target")

        def place() -> None:
            self.scatter_arm(sim, rng)
            z = (1 + 2 * rng.integers(len(self._boxes))) * self.model.geom("target").size[0]
            sim.set_parameter("body_pos", np.hstack([rng.uniform(-0.37, 0.37), target.pos[1], z]), of="target")
            places = rng.uniform([0.1, 0, 0], [0.3, 0.7, 2 * np.pi], (len(self._boxes), 3))
            for box, values in zip(self._boxes, places, strict=True):
                for axis, value in zip("xzy", values, strict=True):
                    sim.joint(f"{box}_{axis}").qpos = value

        until_clear(sim, place)

    def surroundings(self, sim: Sim) -> dict[str, Any]:
        return {
            "box_pos": np.stack([self.pose(sim, box) for box in self._boxes]),
            "box_vel": np.hstack([sim.joint(f"{box}_{axis}").qvel for box in self._boxes for axis in "xyz"]),
            "target_pos": sim.body("target").xpos[::2],
        }

    def score(self, sim: Sim, action: Any) -> Any:
        target = sim.site("target")
        nearest = np.hstack([distance(sim.site(box), target) for box in self._boxes]).min()
        released = bell(short_of(distance(sim.site("grasp"), target), 0.1), 0.01)
        return bell(nearest, 2 * self.model.geom("target").size[0]) * released


class StackerStack2(StackerStack4):
    _boxes = ("box0", "box1")

    def edit(self, spec: mujoco.MjSpec) -> None:
        for name in ("box2", "box3"):
            spec.delete(spec.body(name))
