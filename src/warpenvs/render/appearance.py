"""The parameters that change what cameras see."""

from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

PLACES = ("size", "mesh", "com", "qpos0", "body_pos", "body_quat", "geom_pos", "geom_size", "site_pos", "site_size")
COLOURS = ("geom_color", "site_color", "light_ambient", "light_diffuse", "light_specular", "headlight")
MOUNTS = ("light_pos", "light_dir", "cam_pos", "cam_quat", "cam_fovy")
SHOWN = (*PLACES, *COLOURS, *MOUNTS)


def rgba(source: mujoco.MjModel, part: str) -> NDArray[np.float64]:
    """Of every "geom", "site", "skin" or "tendon". Its own overrides its material's, unless it is the default."""
    own, materials = getattr(source, f"{part}_rgba"), getattr(source, f"{part}_matid")
    colours = own.astype(float)
    inherits = (materials >= 0) & (own == [0.5, 0.5, 0.5, 1.0]).all(axis=1)
    colours[inherits] = source.mat_rgba[materials[inherits]]
    return colours


def nominal_appearance(source: mujoco.MjModel) -> dict[str, NDArray[Any]]:
    """Those that the physics does not have."""
    headlight = source.vis.headlight
    derived = {
        "geom_color": rgba(source, "geom")[:, :3],
        "site_color": rgba(source, "site")[:, :3],
        "headlight": bool(headlight.active) * np.array([headlight.ambient, headlight.diffuse, headlight.specular]),
    }
    return {x: np.array(derived[x] if x in derived else getattr(source, x), float) for x in (*COLOURS, *MOUNTS)}
