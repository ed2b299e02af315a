"""Equality constraints."""

from collections.abc import Container

import mujoco
import numpy as np

from warpenvs.geometry.spatial import Pose
from warpenvs.physics.importer.common import constant_pose, disabled, solver_params
from warpenvs.physics.model.constraints import ConnectOrWeld, JointEquality


def equalities(source: mujoco.MjModel, switched: Container[int] = ()) -> tuple[JointEquality | ConnectOrWeld, ...]:
    """Those that are active, or may be switched on."""
    if disabled(source, "EQUALITY", "CONSTRAINT"):
        return ()
    return tuple(equality(source, k) for k in range(source.neq) if source.eq_active0[k] or k in switched)


def equality(source: mujoco.MjModel, index: int) -> JointEquality | ConnectOrWeld:
    active = source.eq_active0[index]
    kind = mujoco.mjtEq(source.eq_type[index])
    data = source.eq_data[index].copy()
    first, second = int(source.eq_obj1id[index]), int(source.eq_obj2id[index])
    soft = solver_params(source, source.eq_solref[index], source.eq_solimp[index])
    welds = kind == mujoco.mjtEq.mjEQ_WELD
    if kind in (mujoco.mjtEq.mjEQ_JOINT, mujoco.mjtEq.mjEQ_TENDON):
        return JointEquality(index, active, kind == mujoco.mjtEq.mjEQ_TENDON, first, second, data[:5], soft)
    on_sites = bool(source.eq_objtype[index] == int(mujoco.mjtObj.mjOBJ_SITE))
    sites = (first, second) if on_sites else None
    if sites:
        anchors = [constant_pose(source.site_pos[site], source.site_quat[site]) for site in sites]
        first, second = source.site_bodyid[[first, second]].tolist()
    elif welds:
        anchors = [constant_pose(data[3:6], data[6:10] / np.linalg.norm(data[6:10])), Pose(data[:3], np.eye(3))]
    else:
        anchors = [Pose(data[:3], np.eye(3)), Pose(data[3:6], np.eye(3))]
    torque_scale = float(data[10]) if welds else None
    return ConnectOrWeld(index, active, (first, second), (anchors[0], anchors[1]), torque_scale, soft, sites)
