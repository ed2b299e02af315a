"""Equality constraints."""

import mujoco
import numpy as np

from warpenvs.geometry.spatial import Pose
from warpenvs.physics.importer.common import constant_pose, solver_params
from warpenvs.physics.model.constraints import ConnectOrWeld, JointEquality


def equality(source: mujoco.MjModel, index: int) -> JointEquality | ConnectOrWeld:
    kind = mujoco.mjtEq(source.eq_type[index])
    data = source.eq_data[index].copy()
    first, second = int(source.eq_obj1id[index]), int(source.eq_obj2id[index])
    soft = solver_params(source, source.eq_solref[index], source.eq_solimp[index])
    welds = kind == mujoco.mjtEq.mjEQ_WELD
    if kind in (mujoco.mjtEq.mjEQ_JOINT, mujoco.mjtEq.mjEQ_TENDON):
        return JointEquality(kind == mujoco.mjtEq.mjEQ_TENDON, first, second, data[:5], soft)
    if source.eq_objtype[index] == int(mujoco.mjtObj.mjOBJ_SITE):
        anchors = [constant_pose(source.site_pos[site], source.site_quat[site]) for site in (first, second)]
        first, second = source.site_bodyid[[first, second]].tolist()
    elif welds:
        anchors = [constant_pose(data[3:6], data[6:10] / np.linalg.norm(data[6:10])), Pose(data[:3], np.eye(3))]
    else:
        anchors = [Pose(data[:3], np.eye(3)), Pose(data[3:6], np.eye(3))]
    return ConnectOrWeld((first, second), (anchors[0], anchors[1]), float(data[10]) if welds else None, soft)
