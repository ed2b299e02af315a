"""The rules that Gymnasium's running tasks share."""

from typing import Any, ClassVar

import numpy as np

from warpenvs import Rng, Sim
from warpenvs.tasks.gymnasium.base import ResetNoiseTask, squared


class Locomotion(ResetNoiseTask):
    """Pays for speed along x, and charges for the squared action, unclipped.

    The first one or two entries of qpos are the position on the floor, which the observation leaves out by default.
    """

    floor_axes: ClassVar[str]  # "x" or "xy"

    forward_reward_weight: float = 1.0
    ctrl_cost_weight: float = 0.1
    exclude_current_positions_from_observation: bool = True

    def variables(self) -> dict[str, Any]:
        return {"previous": np.zeros(len(self.floor_axes))}

    def update(self, sim: Sim, action: Any, rng: Rng) -> None:
        sim.vars.previous = self.position(sim)

    def position(self, sim: Sim) -> Any:
        """On the floor. Its progress is paid for."""
        return sim.qpos[: len(self.floor_axes)]

    def velocity(self, sim: Sim) -> Any:
        return (self.position(sim) - sim.vars.previous) / self.dt

    def observed_qpos(self, sim: Sim) -> Any:
        return sim.qpos[len(self.floor_axes) if self.exclude_current_positions_from_observation else 0 :]

    def observation_structure(self) -> dict[str, int]:
        return self.state_structure(len(self.floor_axes) * self.exclude_current_positions_from_observation)

    def observe(self, sim: Sim) -> Any:
        return np.concatenate([self.observed_qpos(sim), sim.qvel])

    def reward(self, sim: Sim, action: Any) -> dict[str, Any]:
        return {
            "reward_forward": self.forward_reward_weight * self.velocity(sim)[0],
            "reward_ctrl": -self.ctrl_cost_weight * squared(action),
        }

    def info(self, sim: Sim) -> dict[str, Any]:
        info = {f"{axis}_position": sim.qpos[k] for k, axis in enumerate(self.floor_axes)}
        if self.floor_axes == "xy":
            info["distance_from_origin"] = np.linalg.norm(sim.qpos[:2])
        return info

    def step_info(self, sim: Sim, action: Any) -> dict[str, Any]:
        return {f"{axis}_velocity": speed for axis, speed in zip(self.floor_axes, self.velocity(sim), strict=True)}


class HealthyLocomotion(Locomotion):
    """Also pays for being healthy, and ends when the robot is not."""

    healthy_reward: float = 1.0
    terminate_when_unhealthy: bool = True

    def healthy(self, sim: Sim) -> Any:
        raise NotImplementedError

    def reward(self, sim: Sim, action: Any) -> dict[str, Any]:
        return {**super().reward(sim, action), "reward_survive": self.healthy_reward * self.healthy(sim)}

    def terminated(self, sim: Sim) -> Any:
        return ~self.healthy(sim) & self.terminate_when_unhealthy


def strictly_within(x: Any, bounds: tuple[float, float]) -> Any:
    return (bounds[0] < x) & (x < bounds[1])
