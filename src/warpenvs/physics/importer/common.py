"""What the parts of the importer share."""

import math
from typing import Any

import mujoco
import numpy as np

from warpenvs.geometry.spatial import Pose, quaternion_matrix, tidy
from warpenvs.physics.model.constraints import SolverParams

UNBOUNDED = (-math.inf, math.inf)

_OBJECTS = {
    "body": mujoco.mjtObj.mjOBJ_BODY,
    "jnt": mujoco.mjtObj.mjOBJ_JOINT,
    "geom": mujoco.mjtObj.mjOBJ_GEOM,
    "tendon": mujoco.mjtObj.mjOBJ_TENDON,
    "actuator": mujoco.mjtObj.mjOBJ_ACTUATOR,
    "pair": mujoco.mjtObj.mjOBJ_PAIR,
    "eq": mujoco.mjtObj.mjOBJ_EQUALITY,
    "sensor": mujoco.mjtObj.mjOBJ_SENSOR,
}


def describe(model: mujoco.MjModel, prefix: str, index: int) -> str:
    """An element as its author knows it, such as `joint "knee"`."""
    if prefix == "dof":
        prefix = "jnt"
        index = model.dof_jntid[index]
    name = mujoco.mj_id2name(model, _OBJECTS[prefix], index)
    return f"{ {'jnt': 'joint', 'eq': 'equality'}.get(prefix, prefix) } " + (f'"{name}"' if name else str(index))


def disabled(source: mujoco.MjModel, *flags: str) -> bool:
    """Whether any of these is."""
    return any(source.opt.disableflags & int(getattr(mujoco.mjtDisableBit, f"mjDSBL_{flag}")) for flag in flags)


def constant_pose(position: Any, quaternion: Any) -> Pose:
    return Pose(tidy(position), tidy(quaternion_matrix(quaternion).astype(float).view(np.ndarray)))


def bounds(limited: Any, limits: Any) -> tuple[float, float]:
    return (float(limits[0]), float(limits[1])) if limited else UNBOUNDED


def solver_params(source: mujoco.MjModel, solref: Any, solimp: Any) -> SolverParams:
    first, last, _, midpoint = np.clip(solimp[:4], mujoco.mjMINIMP, mujoco.mjMAXIMP).tolist()
    width = float(solimp[2])
    power = max(float(solimp[4]), 1.0)
    if (solref[0] > 0) != (solref[1] > 0):  # MuJoCo takes its default in place of mixed forms
        solref = (0.02, 1.0)
    if solref[0] > 0:  # a time constant and a damping ratio
        time = solref[0] if disabled(source, "REFSAFE") else max(solref[0], 2 * source.opt.timestep)
        stiffness = 1 / (last * time * solref[1]) ** 2
        damping = 2 / (last * time)
    else:
        stiffness = -solref[0] / last**2
        damping = -solref[1] / last
    if first == last or width <= mujoco.mjMINVAL:
        first = last = (first + last) / 2
        width = 1.0
    return SolverParams(float(stiffness), float(damping), first, last, 1 / width, midpoint, power)
