import math
import warnings
from typing import Any

import numpy as np

from warpenvs import Sim
from warpenvs.render.view import Orbit
from warpenvs.tasks.gymnasium.base import ResetNoiseTask, squared
from warpenvs.tasks.gymnasium.humanoid import BodySenses


class HumanoidStandup(BodySenses, ResetNoiseTask):
    """Make a humanoid that lies on its back get up. Action and observation are Humanoid's.

    Reward: 1, plus the torso's height over the model's timestep, less 0.1 |action|^2, and less 5e-7 |cfrc_ext|^2
        clipped to `impact_cost_range`.
    Start: the model's pose at rest, with uniform noise of 0.01 on both. Contacts read zero.
    End: never, but for the time limit.
    """

    orbit = Orbit(distance=4.0, elevation=-20.0, lookat=(0.0, 0.0, 0.8925), trackbodyid=1)

    xml_file: str = "humanoidstandup.xml"
    frame_skip: int = 5
    reset_noise_scale: float = 0.01
    uph_cost_weight: float = 1.0
    ctrl_cost_weight: float = 0.1
    impact_cost_weight: float = 5e-7
    impact_cost_range: tuple[float, float] = (-math.inf, 10.0)
    exclude_current_positions_from_observation: bool = True

    def setup(self) -> None:
        super().setup()
        if self.uph_cost_weight != 1:
            warnings.warn("uph_cost_weight has no effect, here as in Gymnasium", stacklevel=2)

    def observe(self, sim: Sim) -> Any:
        qpos = sim.qpos[2:] if self.exclude_current_positions_from_observation else sim.qpos
        return np.concatenate([qpos, sim.qvel, *self.senses(sim)])

    def observation_structure(self) -> dict[str, int]:
        state = self.state_structure(2 * self.exclude_current_positions_from_observation)
        return state | self.sense_structure(self.model)

    def step_info(self, sim: Sim, action: Any) -> dict[str, Any]:
        return {
            "reward_linup": sim.qpos[2] / sim.model.opt.timestep,
            "reward_quadctrl": -self.ctrl_cost_weight * squared(action),
            "reward_impact": -np.clip(self.impact_cost_weight * squared(sim.cfrc_ext), *self.impact_cost_range),
        }

    def reward(self, sim: Sim, action: Any) -> Any:
        return 1 + sum(self.step_info(sim, action).values())

    def info(self, sim: Sim) -> dict[str, Any]:
        x, y, z = sim.qpos[:3]
        return {"x_position": x, "y_position": y, "z_distance_from_origin": z - sim.model.qpos0[2]} | self.tendons(sim)
