from typing import Any

import numpy as np

from warpenvs import Sim
from warpenvs.tasks.gymnasium.base import ResetNoiseTask


class InvertedDoublePendulum(ResetNoiseTask):
    """Balance two poles, one on the other, on a cart.

    Action: a force on the cart in [-1, 1].
    Observation: the cart's position, the angles' sines and cosines, then, clipped to [-10, 10], qvel (3) and the
        force of the cart's limit.
    Reward: 10 while up, less 0.01 x^2 + (z - 2)^2 of the tip, and less 1e-3 and 5e-3 of the squared joint speeds.
    Start: upright with uniform noise of 0.1, and normal velocities of scale 0.1.
    End: when the tip is at or below 1 m.
    """

    normal_velocities = True

    xml_file: str = "inverted_double_pendulum.xml"
    frame_skip: int = 5
    healthy_reward: float = 10.0

    def observe(self, sim: Sim) -> Any:
        angles = sim.qpos[1:]
        clipped = np.concatenate([sim.qvel, sim.qfrc_constraint[:1]]).clip(-10, 10)
        return np.concatenate([sim.qpos[:1], np.sin(angles), np.cos(angles), clipped])

    def reward(self, sim: Sim, action: Any) -> dict[str, Any]:
        x, _, z = sim.site(0).xpos
        return {
            "reward_survive": self.healthy_reward * ~self.terminated(sim),
            "distance_penalty": -(0.01 * x**2 + (z - 2) ** 2),
            "velocity_penalty": -(1e-3 * sim.qvel[1] ** 2 + 5e-3 * sim.qvel[2] ** 2),
        }

    def terminated(self, sim: Sim) -> Any:
        return sim.site(0).xpos[2] <= 1
