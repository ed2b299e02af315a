from typing import Any

import numpy as np

from warpenvs import Sim
from warpenvs.render.view import Orbit
from warpenvs.tasks.gymnasium.base import ResetNoiseTask


class InvertedPendulum(ResetNoiseTask):
    """Balance a pole on a cart.

    Action: a force on the cart in [-3, 3].
    Observation: qpos (2), then qvel (2).
    Reward: 1 for every step but the one that ends the episode.
    Start: upright and at rest, with uniform noise of 0.01 on both.
    End: when the pole is past 0.2 rad.
    """

    reward_type = int
    whole_info = ("reward_survive",)
    orbit = Orbit(distance=2.04)

    xml_file: str = "inverted_pendulum.xml"
    frame_skip: int = 2
    reset_noise_scale: float = 0.01

    def observe(self, sim: Sim) -> Any:
        return np.concatenate([sim.qpos, sim.qvel])

    def observation_structure(self) -> dict[str, int]:
        return {"qpos": self.model.nq, "qvel": self.model.nv}

    def reward(self, sim: Sim, action: Any) -> dict[str, Any]:
        return {"reward_survive": np.where(self.terminated(sim), 0.0, 1.0)}

    def terminated(self, sim: Sim) -> Any:
        return abs(sim.qpos[1]) > 0.2
