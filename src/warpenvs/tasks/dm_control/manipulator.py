"""An arm that brings a ball or a peg to a target, which may lie in a cup or a slot."""

from typing import Any

import mujoco
import numpy as np

from warpenvs import Rng, Sim
from warpenvs.tasks.dm_control.arm import Arm
from warpenvs.tasks.dm_control.parts import distance, until_clear
from warpenvs.tasks.dm_control.scores import bell, beyond

_PROPS = ("ball", "target_ball", "cup", "peg", "target_peg", "slot")
_IN_HAND, _AT_TARGET, _ANYWHERE = range(3)


class ManipulatorBringBall(Arm):
    xml_file = "manipulator.xml"

    _prop = "ball"
    _holder: str | None = None  # what stands at the target

    def fixtures(self) -> list[str]:
        return [f"target_{self._prop}", *filter(None, [self._holder])]

    def edit(self, spec: mujoco.MjSpec) -> None:
        for name in _PROPS:
            if name not in (self._prop, *self.fixtures()):
                spec.delete(spec.body(name))

    def reset(self, sim: Sim, rng: Rng) -> None:
        joints = [sim.joint(f"{self._prop}_{axis}") for axis in "xzy"]
        tilt = np.pi / 3 if self._holder else np.pi

        def place() -> None:
            self.scatter_arm(sim, rng)
            target = x, z, angle = rng.uniform([-0.4, 0.1, -tilt], [0.4, 0.4, tilt])
            for name in self.fixtures():
                sim.set_parameter("body_pos", np.hstack([x, self.model.body(name).pos[1], z]), of=name)
                sim.set_parameter("body_quat", np.hstack([np.cos(angle / 2), 0.0, np.sin(angle / 2), 0.0]), of=name)

            grasp = sim.site("grasp")
            held = np.hstack([grasp.xpos[::2], np.pi - np.arctan2(grasp.xmat[2, 0], grasp.xmat[0, 0])])
            start = rng.choice(3, p=[0.1, 0.1, 0.8])
            placed = np.hstack([np.where(start == _IN_HAND, held, target), joints[0].qvel])
            *places, joints[0].qvel = rng.draw_if(
                start == _ANYWHERE, lambda: rng.uniform([-0.5, 0, 0, -5], [0.5, 0.7, 2 * np.pi, 5]), placed
            )
            for joint, value in zip(joints, places, strict=True):
                joint.qpos = value

        until_clear(sim, place, undo=False)  # in dm_control, a prop keeps the speed of a rejected throw

    def surroundings(self, sim: Sim) -> dict[str, Any]:
        return {
            "object_pos": self.pose(sim, self._prop),
            "object_vel": np.hstack([sim.joint(f"{self._prop}_{axis}").qvel for axis in "xzy"]),
            "target_pos": self.pose(sim, f"target_{self._prop}"),
        }

    def meet(self, sim: Sim, first: str, second: str) -> Any:
        return bell(beyond(distance(sim.site(first), sim.site(second)), 0.01), 0.02)

    def score(self, sim: Sim, action: Any) -> Any:
        return self.meet(sim, "ball", "target_ball")


class ManipulatorInsertBall(ManipulatorBringBall):
    _holder = "cup"


class ManipulatorBringPeg(ManipulatorBringBall):
    _prop = "peg"

    def score(self, sim: Sim, action: Any) -> Any:
        held = self.meet(sim, "peg_grasp", "grasp") + self.meet(sim, "peg_pinch", "pinch")
        brought = self.meet(sim, "peg", "target_peg") + self.meet(sim, "peg_tip", "target_peg_tip")
        return np.maximum(brought / 2, held / 6)


class ManipulatorInsertPeg(ManipulatorBringPeg):
    _holder = "slot"
