"""What Gymnasium's MuJoCo tasks share."""

from pathlib import Path
from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces

from warpenvs import Rng, Sim
from warpenvs.checks import checked_count
from warpenvs.physics.importer.reading import read_model_file
from warpenvs.render.view import Orbit
from warpenvs.task.building import MAX_FRAME_SKIP
from warpenvs.task.mujoco_system import MujocoSystem
from warpenvs.tasks.stock import StockTask

# By path, because importing `gymnasium.envs.mujoco` needs packages that only rendering uses.
_ASSETS = Path(gymnasium.__file__).parent / "envs" / "mujoco" / "assets"


class MujocoTask(StockTask):
    """Its actions are the model's controls. After a step, all but the state is a timestep old, as in `MjData`."""

    orbit: ClassVar[Orbit] = Orbit()  # the free camera

    xml_file: str  # one of Gymnasium's models by name, or a path
    frame_skip: int

    def system(self) -> MujocoSystem:
        checked_count(self.frame_skip, "frame_skip", 1, MAX_FRAME_SKIP)
        self.model = read_model_file(model_path(self.xml_file))
        system = MujocoSystem(self.model, self.frame_skip, lags=True)
        system.orbit = self.orbit
        return system

    def observation_structure(self) -> dict[str, int]:
        """The sizes of the observation's blocks, if the reference tells them."""
        return {}

    def attributes(self) -> dict[str, Any]:
        structure = self.observation_structure()
        return {"observation_structure": structure} if structure else {}

    def state_structure(self, skipped: int) -> dict[str, int]:
        return {"skipped_qpos": skipped, "qpos": self.model.nq - skipped, "qvel": self.model.nv}

    def action_space(self) -> spaces.Box:
        low, high = self.model.actuator_ctrlrange.astype(np.float32).T
        return spaces.Box(low, high, dtype=np.float32)


class ResetNoiseTask(MujocoTask):
    """A reset adds U(-s, s) to each entry of qpos, and then the same or s N(0, 1) to each of qvel."""

    normal_velocities: ClassVar[bool] = False

    reset_noise_scale: float = 0.1  # s

    def setup(self) -> None:
        if self.reset_noise_scale < 0:
            raise ValueError(f"reset_noise_scale must not be negative, got {self.reset_noise_scale}")

    def reset(self, sim: Sim, rng: Rng) -> None:
        scale = self.reset_noise_scale
        sim.qpos += rng.uniform(-scale, scale, self.model.nq)
        if self.normal_velocities:
            sim.qvel += scale * rng.standard_normal(self.model.nv)
        else:
            sim.qvel += rng.uniform(-scale, scale, self.model.nv)


def model_path(xml_file: str) -> Path:
    path = Path(xml_file).expanduser()
    if not xml_file.startswith(".") and (_ASSETS / path).is_file():
        return _ASSETS / path
    if not path.is_file():
        raise FileNotFoundError(f"xml_file {xml_file!r} is neither a file nor one of Gymnasium's models")
    return path


def squared(values: Any) -> Any:
    return np.sum(np.square(values))
