"""Where a partial view is taken from. Cameras are Kubric's: they look along their negative z axis."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from warpenvs.checks import integer, several
from warpenvs.data.files import numbers
from warpenvs.data.load.options import PartialView
from warpenvs.files import read_json


@dataclass(frozen=True)
class Pinhole:
    position: NDArray[np.float64]
    projection: NDArray[np.float64]  # (3, 3): from an offset in the world to depth times (column, row, 1)
    shape: tuple[int, int]  # height, width

    def rays(self, rows: NDArray[Any], columns: NDArray[Any]) -> NDArray[np.float64]:
        """Through the centres of pixels."""
        return np.stack([columns + 0.5, rows + 0.5, np.ones(len(rows))], axis=1) @ np.linalg.inv(self.projection).T

    def window(self, corners: NDArray[Any]) -> tuple[slice, slice]:
        """The rows and columns in which anything between these world points may be seen."""
        projected = (corners - self.position) @ self.projection.T
        if (projected[:, 2] <= 0).any():
            return slice(0, self.shape[0]), slice(0, self.shape[1])
        pixels = np.clip(projected[:, 1::-1] / projected[:, 2:], 0, self.shape)
        low, high = np.floor(pixels.min(axis=0)).astype(int), np.ceil(pixels.max(axis=0)).astype(int)
        return slice(low[0], high[0]), slice(low[1], high[1])


class Cameras:
    def __init__(self, options: PartialView, scenes: list[str], kind: str) -> None:
        """`kind` is the one that the split uses. Unless it is random, every scene needs a recorded camera."""
        assert options.camera_file is not None
        self._options = options
        path = options.camera_file
        if not isinstance(listed := read_json(path).get("scenes"), dict):
            raise ValueError(f"{path} has no map 'scenes'")
        self.recorded = {name: _recorded(listed[name], f"{path}: {name}") for name in scenes if name in listed}
        if kind != "random" and (missing := [name for name in scenes if name not in listed]):
            raise ValueError(f"{path} has no camera for scene {missing[0]!r}, which the {kind} camera needs")

    def choose(self, scene: str, training: bool, rng: np.random.Generator) -> Pinhole:
        options = self._options
        kind = options.train_camera if training else options.eval_camera
        shapes = options.train_resolutions
        if kind == "scene":
            return self.recorded[scene]
        shape = shapes[rng.integers(len(shapes))] if training else options.resolution
        if kind == "random":
            azimuth = math.radians(rng.uniform(*options.random_azimuth_deg))
            elevation = math.radians(rng.uniform(*options.random_elevation_deg))
            return self._aimed(azimuth, elevation, rng.uniform(*options.random_distance), shape)
        x, y, z = self.recorded[scene].position - options.target
        jitter = math.radians(options.train_azimuth_jitter_deg * rng.uniform(-1, 1)) if training else 0.0
        return self._aimed(math.atan2(y, x) + jitter, math.atan2(z, math.hypot(x, y)), options.distance, shape)

    def _aimed(self, azimuth: float, elevation: float, distance: float, shape: tuple[int, int]) -> Pinhole:
        """Upright, and looking at the target."""
        right = np.array([-math.sin(azimuth), math.cos(azimuth), 0.0])
        back = np.array([right[1] * math.cos(elevation), -right[0] * math.cos(elevation), math.sin(elevation)])
        focal = shape[0] / 2 / math.tan(math.radians(self._options.fov_y_deg) / 2)
        intrinsics = np.array([[focal, 0, -shape[1] / 2], [0, -focal, -shape[0] / 2], [0, 0, -1]])
        axes = np.stack([right, np.cross(back, right), back])
        return Pinhole(distance * back + self._options.target, intrinsics @ axes, shape)


def _recorded(entry: Any, where: str) -> Pinhole:
    if not isinstance(entry, dict):
        raise ValueError(f"{where} must be a JSON object, got {entry!r}")
    intrinsics, pose = numbers(entry.get("K"), (3, 3), f"{where}'s K"), numbers(entry.get("R"), (4, 4), f"{where}'s R")
    if not np.linalg.det(intrinsics @ pose[:3, :3]):
        raise ValueError(f"{where}'s K and R must be invertible")
    shape = several(integer(1), 2)(entry.get("resolution", [256, 256]), f"{where}'s resolution")
    return Pinhole(pose[:3, 3], intrinsics @ np.linalg.inv(pose[:3, :3]), shape)
