"""What a camera takes in, as MuJoCo's OpenGL renderer has it."""

import math
from dataclasses import dataclass

import mujoco
import numpy as np

from warpenvs.render.view import Orbit


@dataclass(frozen=True)
class Lens:
    """The rectangle that an image covers, one metre ahead of the camera."""

    half_height: float
    half_width: float = 0.0  # 0 for square pixels, whatever the image's shape
    middle_right: float = 0.0  # from the camera's axis
    middle_up: float = 0.0


def lens_of(source: mujoco.MjModel, camera: int | Orbit) -> Lens:
    if isinstance(camera, Orbit):
        return _with_fovy(source.vis.global_.fovy)
    name = f"camera {source.camera(camera).name or camera!r}"
    for field in ("cam_projection", "cam_distortion"):
        if getattr(source, field)[camera].any():
            raise ValueError(f"{name} sets {field}, which is not implemented")
    sensor = source.cam_sensorsize[camera].astype(float)
    if not sensor.any():
        return _with_fovy(source.cam_fovy[camera])
    focal, principal = source.cam_intrinsic[camera].astype(float).reshape(2, 2)
    if not (np.isfinite([sensor, focal, principal]).all() and (sensor > 0).all() and (focal > 0).all()):
        raise ValueError(
            f"{name} needs a positive sensorsize and focal length along both axes, and a finite principal point; "
            f"it has sensorsize {sensor}, focal {focal} and principal {principal}"
        )
    half_width, half_height = (0.5 * sensor / focal).tolist()
    right, down = (principal / focal).tolist()
    return Lens(half_height, half_width, right, -down)


def _with_fovy(degrees: float) -> Lens:
    return Lens(math.tan(math.radians(degrees) / 2))
