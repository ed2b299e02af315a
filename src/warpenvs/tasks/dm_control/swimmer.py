"""A chain of links that swims to a target, in a plane."""

from typing import Any

import mujoco
import numpy as np

from warpenvs import Rng, Sim
from warpenvs.tasks.dm_control.base import SuiteTask
from warpenvs.tasks.dm_control.parts import scatter_joints
from warpenvs.tasks.dm_control.scores import beyond, long_tail


class SwimmerSwimmer6(SuiteTask):
    xml_file = "swimmer.xml"
    frame_skip = 15
    links: int = 6

    def edit(self, spec: mujoco.MjSpec) -> None:
        """The file has only the head."""
        if self.links < 3:
            raise ValueError(f"links must be at least 3, got {self.links}")
        own = spec.find_default("swimmer")
        link = spec.body("head")
        for number in range(self.links - 1):
            link = link.add_body(name=f"segment_{number}", pos=[0, 0.1, 0])
            for kind in ("visual", "inertial"):
                link.add_geom(spec.find_default(kind), name=f"{kind}_{number}")
            link.add_site(own, name=f"site_{number}")
            link.add_joint(own, name=f"joint_{number}", range=[-360 / self.links, 360 / self.links])
            spec.add_actuator(name=f"motor_{number}", trntype=mujoco.mjtTrn.mjTRN_JOINT, target=f"joint_{number}")
        for name in ("tracking1", "tracking2"):
            spec.camera(name).pos *= self.links / 6

    def reset(self, sim: Sim, rng: Rng) -> None:
        scatter_joints(sim, rng)
        reach = np.where(rng.random() < 0.2, 0.3, 2.0)
        place = rng.uniform(-reach, reach, 2)
        sim.set_parameter("geom_pos", np.hstack([place, self.model.geom("target").pos[2]]), of="target")
        sim.set_parameter("light_pos", np.hstack([place, self.model.light("target_light").pos[2]]), of="target_light")

    def to_target(self, sim: Sim) -> Any:
        return ((sim.geom("target").xpos - sim.geom("nose").xpos) @ sim.body("head").xmat)[:2]

    def sense(self, sim: Sim) -> dict[str, Any]:
        sites = map(sim.site, range(self.model.nsite))
        velocities = [np.hstack([(site.linvel @ site.xmat)[:2], site.angvel[2]]) for site in sites]
        return {"joints": sim.qpos[3:], "to_target": self.to_target(sim), "body_velocities": np.hstack(velocities)}

    def score(self, sim: Sim, action: Any) -> Any:
        size = self.model.geom("target").size[0]
        return long_tail(beyond(np.linalg.norm(self.to_target(sim)), size), 5 * size)


class SwimmerSwimmer15(SwimmerSwimmer6):
    links = 15
