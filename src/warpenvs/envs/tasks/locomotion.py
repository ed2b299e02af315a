"""The rules that Gymnasium's running tasks share."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from warpenvs.compiler import Real, Vector
from warpenvs.envs.mujoco_task import MujocoSim, MujocoTask, squared
from warpenvs.rng.generator import Generator


@dataclass(frozen=True)
class Locomotion(MujocoTask):
    """Pays for speed along x, and charges for the squared action, unclipped.

    The first one or two entries of qpos are the position on the floor, which the observation leaves out by default.
    A reset adds U(-s, s) to each entry of qpos and then s N(0, 1) to each of qvel, where s is `reset_noise_scale`.
    """

    floor_axes: ClassVar[str]  # "x" or "xy"
    info_in_action_dtype: ClassVar[tuple[str, ...]] = ("reward_ctrl",)

    forward_reward_weight: float = 1.0
    ctrl_cost_weight: float = 0.1
    reset_noise_scale: float = 0.1
    exclude_current_positions_from_observation: bool = True

    @abstractmethod
    def remember(self, sim: MujocoSim) -> Vector:
        """The position on the floor whose progress is paid for."""

    def velocity(self, sim: MujocoSim) -> Vector:
        return (self.remember(sim) - sim.previous) / self.dt

    def reset(self, sim: MujocoSim, rng: Generator, **options: Real) -> None:
        sim.qpos += rng.uniform(-self.reset_noise_scale, self.reset_noise_scale, len(sim.qpos))
        sim.qvel += self.reset_noise_scale * rng.standard_normal(len(sim.qvel))

    def observe(self, sim: MujocoSim) -> Vector:
        skipped = len(self.floor_axes) if self.exclude_current_positions_from_observation else 0
        return np.concatenate([sim.qpos[skipped:], sim.qvel])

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

    def step_info(self, sim: MujocoSim) -> dict[str, Real]:
        return {f"{axis}_velocity": speed for axis, speed in zip(self.floor_axes, self.velocity(sim), strict=True)}
