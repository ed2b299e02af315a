"""A runner with two legs, in a plane."""

from typing import Any

import mujoco
import numpy as np

from warpenvs import Rng, Sim
from warpenvs.tasks.dm_control.base import SuiteTask


class CheetahRun(SuiteTask):
    xml_file = "cheetah.xml"
    speed: float = 10.0  # m/s

    def setup(self) -> None:
        """dm_control settles for 200 timesteps, and takes the first with the forces of the pose before the draw."""
        data = mujoco.MjData(self.model)
        mujoco.mj_step(self.model, data)
        self._first_timestep = data.qpos - self.model.qpos0, data.qvel.copy()

    def reset(self, sim: Sim, rng: Rng) -> None:
        limited = np.flatnonzero(self.model.jnt_limited)
        sim.qpos[limited] = rng.uniform(*self.model.jnt_range[limited].T)
        moved, sim.qvel = self._first_timestep
        sim.qpos += moved
        sim.settle(199)

    def sense(self, sim: Sim) -> dict[str, Any]:
        return {"position": sim.qpos[1:], "velocity": sim.qvel}

    def score(self, sim: Sim, action: Any) -> Any:
        return np.clip(sim.sensor("torso_subtreelinvel")[0] / self.speed, 0.0, 1.0)
