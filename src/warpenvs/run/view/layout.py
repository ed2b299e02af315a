"""Where each env stands in the picture, and whether the camera should follow one."""

import math

import mujoco
import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from warpenvs.run.view.mirror import Floats, GeomPoses

_GAP = 1.2  # of an env's width, from one to the next
_PLANE = int(mujoco.mjtGeom.mjGEOM_PLANE)


def grid(model: mujoco.MjModel, poses: GeomPoses) -> Floats:
    """An origin for each env, such that none overlap in these poses."""
    low, high = _bounds(model, poses, model.geom_type != _PLANE)
    count = len(poses.positions)
    rows, columns = np.divmod(np.arange(count), math.ceil(math.sqrt(count)))
    return _GAP * (high - low)[:2].max() * np.column_stack([columns, rows, np.zeros(count)])


def focus(model: mujoco.MjModel, poses: GeomPoses) -> tuple[Floats, float]:
    """The middle and the width of what moves in the first env."""
    first = GeomPoses(poses.positions[:1], poses.quaternions[:1], poses.scales[:1])
    low, high = _bounds(model, first, model.body_dofnum[model.body_weldid[model.geom_bodyid]] > 0)
    return (low + high) / 2, float((high - low).max())


def _bounds(model: mujoco.MjModel, poses: GeomPoses, chosen: NDArray[np.bool_]) -> tuple[Floats, Floats]:
    """The corners of a box around these geoms, in all envs."""
    if not chosen.any():
        return model.stat.center - model.stat.extent / 2, model.stat.center + model.stat.extent / 2
    turns = Rotation.from_quat(poses.quaternions[:, chosen].reshape(-1, 4), scalar_first=True).as_matrix()
    boxes = (model.geom_aabb * poses.scales[..., None])[:, chosen].reshape(-1, 6)
    centers = poses.positions[:, chosen].reshape(-1, 3) + np.einsum("gij,gj->gi", turns, boxes[:, :3])
    reaches = np.einsum("gij,gj->gi", abs(turns), boxes[:, 3:])
    return (centers - reaches).min(0), (centers + reaches).max(0)


def has_terrain(model: mujoco.MjModel) -> bool:
    return bool((model.geom_type == int(mujoco.mjtGeom.mjGEOM_HFIELD)).any())


def roams(model: mujoco.MjModel) -> bool:
    """Whether the first body that moves is a robot's base, with no bound on where it may go."""
    if not model.njnt:
        return False
    base = model.jnt_bodyid[0]
    travels = np.isin(model.jnt_type, [int(mujoco.mjtJoint.mjJNT_FREE), int(mujoco.mjtJoint.mjJNT_SLIDE)])
    unbounded = travels & (model.jnt_limited == 0) & (model.jnt_bodyid == base)
    after_a_mocap_body = (model.body_mocapid[:base] >= 0).any()  # mjviser would follow that one
    return bool(unbounded.any() and base in model.body_parentid and not after_a_mocap_body)
