from typing import Any

import numpy as np

from warpenvs import Rng, Sim
from warpenvs.render.view import Orbit
from warpenvs.tasks.gymnasium.base import MujocoTask, squared


class Pusher(MujocoTask):
    """Push a cylinder across a table to a goal with a seven-joint arm. The last four of qpos slide those two.

    Action: 7 joint torques in [-2, 2].
    Observation: the arm's qpos (7) and qvel (7), then the positions of its tips, the cylinder and the goal (3 each).
    Reward: minus the cylinder's distance from the goal, less half its distance from the tips, less 0.1 |action|^2.
    Start: the arm's speeds within 0.005 of zero; the cylinder uniform in a rectangle, more than 0.17 from the goal.
    End: never, but for the time limit.
    """

    orbit = Orbit(distance=4.0)

    xml_file: str = "pusher_v5.xml"
    frame_skip: int = 5
    reward_near_weight: float = 0.5
    reward_dist_weight: float = 1.0
    reward_control_weight: float = 0.1

    def reset(self, sim: Sim, rng: Rng) -> None:
        start = rng.redraw_until(lambda: rng.uniform([-0.3, -0.2], [0.0, 0.2]), lambda at: np.linalg.norm(at) > 0.17)
        sim.qpos[-4:] = [*start, 0.0, 0.0]
        sim.qvel[:-4] = rng.uniform(-0.005, 0.005, len(sim.qvel))[:-4]

    def places(self, sim: Sim) -> list[Any]:
        return [sim.body(body).xpos for body in ("tips_arm", "object", "goal")]

    def observe(self, sim: Sim) -> Any:
        return np.concatenate([sim.qpos[:7], sim.qvel[:7], *self.places(sim)])

    def reward(self, sim: Sim, action: Any) -> dict[str, Any]:
        tips, cylinder, goal = self.places(sim)
        return {
            "reward_dist": -self.reward_dist_weight * np.linalg.norm(cylinder - goal),
            "reward_ctrl": -self.reward_control_weight * squared(action),
            "reward_near": -self.reward_near_weight * np.linalg.norm(cylinder - tips),
        }
