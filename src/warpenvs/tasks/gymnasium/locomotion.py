"""The rules that Gymnasium's running tasks share."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from warpenvs.compiler import Bool, Real, Vector
from warpenvs.envs.mujoco_task import MujocoSim, ResetNoiseTask, squared


@dataclass(frozen=True)
class Locomotion(ResetNoiseTask):
    """Pays for speed along x, and charges for the squared action, unclipped.

    The first one or two entries of qpos are the position on the floor, which the observation leaves out by default.
    """

    floor_axes: ClassVar[str]  # "x" or "xy"

    forward_reward_weight: float = 1.0
    ctrl_cost_weight: float = 0.1
    exclude_current_positions_from_observation: bool = True

    def remember(self, sim: MujocoSim) -> Vector:
        """The position on the floor whose progress is paid for."""
        return sim.qpos[: len(self.floor_axes)]

    def velocity(self, sim: MujocoSim) -> Vector:
        return (self.remember(sim) - sim.previous) / self.dt

    def observed_qpos(self, sim: MujocoSim) -> Vector:
        return sim.qpos[len(self.floor_axes) if self.exclude_current_positions_from_observation else 0 :]

    def observe(self, sim: MujocoSim) -> Vector:
        return np.concatenate([self.observed_qpos(sim), sim.qvel])

    def reward(self, sim: MujocoSim, action: Vector) -> dict[str, Real]:
        return {
            "reward_forward": self.forward_reward_weight * self.velocity(sim)[0],
            "reward_ctrl": -self.ctrl_cost_weight * squared(action),
        }

    def info(self, sim: MujocoSim) -> dict[str, Real]:
        info = {f"{axis}_position": sim.qpos[k] for k, axis in enumerate(self.floor_axes)}
        if self.floor_axes == "xy":
            info["distance_from_origin"] = np.linalg.norm(sim.qpos[:2])
        return info

    def step_info(self, sim: MujocoSim, action: Vector) -> dict[str, Real]:
        return {f"{axis}_velocity": speed for axis, speed in zip(self.floor_axes, self.velocity(sim), strict=True)}


@dataclass(frozen=True)
class HealthyLocomotion(Locomotion):
    """Also pays for being healthy, and ends when the robot is not."""

    healthy_reward: float = 1.0
    terminate_when_unhealthy: bool = True

    @abstractmethod
    def healthy(self, sim: MujocoSim) -> Bool: ...

    def reward(self, sim: MujocoSim, action: Vector) -> dict[str, Real]:
        return {**super().reward(sim, action), "reward_survive": self.healthy_reward * self.healthy(sim)}

    def terminated(self, sim: MujocoSim) -> Bool:
        return ~self.healthy(sim) & self.terminate_when_unhealthy


def strictly_within(x: Real, bounds: tuple[float, float]) -> Bool:
    return (bounds[0] < x) & (x < bounds[1])
