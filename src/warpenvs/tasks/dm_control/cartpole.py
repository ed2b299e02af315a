"""A cart on a rail, under one pole or a chain of them."""

from typing import Any

import mujoco
import numpy as np

from warpenvs import Rng, Sim
from warpenvs.tasks.dm_control.base import SuiteTask
from warpenvs.tasks.dm_control.scores import bell, thrift


class CartpoleBalance(SuiteTask):
    xml_file = "cartpole.xml"
    poles: int = 1
    hanging: bool = False  # at the start
    sparse: bool = False

    def edit(self, spec: mujoco.MjSpec) -> None:
        if self.poles <= 1:
            return
        link = spec.body("pole_1")
        for number in range(2, self.poles + 1):
            link = link.add_body(name=f"pole_{number}", pos=[0, 0, 1], childclass="pole")
            link.add_joint(spec.find_default("pole"), name=f"hinge_{number}")
            link.add_geom(spec.find_default("pole"), name=f"pole_{number}")
        spec.geom("floor").pos[2] = 0.95 - self.poles
        spec.camera("fixed").pos[1] = -1 - 2 * self.poles
        spec.camera("lookatcart").pos[1] = -2 * self.poles

    def reset(self, sim: Sim, rng: Rng) -> None:
        count = self.model.nv
        if self.hanging:
            sim.qpos = rng.normal(0.0, np.r_[0.01, 0.01, [0.1] * (count - 2)])
            sim.qpos[1] += np.pi
        else:
            spread = np.r_[0.1, [0.034] * (count - 1)]
            sim.qpos = rng.uniform(-spread, spread)
        sim.qvel = rng.normal(0.0, 0.01, count)

    def axes(self, sim: Sim) -> Any:
        """Of the poles, each as its z and its x."""
        return np.stack([sim.body(body).xmat[::-2, 2] for body in range(2, self.model.nbody)])

    def sense(self, sim: Sim) -> dict[str, Any]:
        return {"position": np.hstack([sim.qpos[0], self.axes(sim).ravel()]), "velocity": sim.qvel}

    def score(self, sim: Sim, action: Any) -> Any:
        rises = self.axes(sim)[:, 0]
        if self.sparse:
            return 1.0 * ((abs(sim.qpos[0]) <= 0.25) & np.all(rises >= 0.995))
        central = (1 + bell(sim.qpos[0], 2.0)) / 2
        calm = (1 + bell(abs(sim.qvel[1:]).max(), 5.0)) / 2
        return (1 + rises.mean()) / 2 * central * calm * thrift(action)


class CartpoleBalanceSparse(CartpoleBalance):
    sparse = True


class CartpoleSwingup(CartpoleBalance):
    hanging = True


class CartpoleSwingupSparse(CartpoleSwingup):
    sparse = True


class CartpoleTwoPoles(CartpoleSwingup):
    poles = 2


class CartpoleThreePoles(CartpoleSwingup):
    poles = 3
