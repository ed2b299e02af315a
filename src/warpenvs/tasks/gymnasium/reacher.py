from typing import Any

import numpy as np

from warpenvs import Rng, Sim
from warpenvs.tasks.gymnasium.base import MujocoTask, squared


class Reacher(MujocoTask):
    """Bring the tip of a two-joint arm to a target. The last two entries of qpos are the target's position.

    Action: 2 joint torques in [-1, 1].
    Observation: the angles' cosines and sines, the target (2), the joint speeds (2), and tip minus target (2).
    Reward: minus the distance from tip to target, less |action|^2.
    Start: angles within 0.1 and speeds within 0.005 of zero; the target uniform in a disc of radius 0.2.
    End: never, but for the time limit.
    """

    xml_file: str = "reacher.xml"
    frame_skip: int = 2
    reward_dist_weight: float = 1.0
    reward_control_weight: float = 1.0

    def reset(self, sim: Sim, rng: Rng) -> None:
        sim.qpos += rng.uniform(-0.1, 0.1, len(sim.qpos))
        sim.qpos[-2:] = rng.redraw_until(lambda: rng.uniform(-0.2, 0.2, 2), lambda target: np.linalg.norm(target) < 0.2)
        sim.qvel[:-2] = rng.uniform(-0.005, 0.005, len(sim.qvel))[:-2]

    def miss(self, sim: Sim) -> Any:
        return sim.body("fingertip").xpos - sim.body("target").xpos

    def observe(self, sim: Sim) -> Any:
        angles = sim.qpos[:2]
        return np.concatenate([np.cos(angles), np.sin(angles), sim.qpos[2:], sim.qvel[:2], self.miss(sim)[:2]])

    def reward(self, sim: Sim, action: Any) -> dict[str, Any]:
        return {
            "reward_dist": -self.reward_dist_weight * np.linalg.norm(self.miss(sim)),
            "reward_ctrl": -self.reward_control_weight * squared(action),
        }
