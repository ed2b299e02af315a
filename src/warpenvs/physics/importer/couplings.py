"""What ties bodies together, other than joints and contacts: tendons, equalities and actuators."""

import itertools

import mujoco
import numpy as np

from warpenvs.geometry.spatial import Pose
from warpenvs.physics.importer.common import UNBOUNDED, bounds, constant_pose, disabled, solver_params
from warpenvs.physics.model import (
    Actuator,
    ConnectOrWeld,
    DynamicsType,
    FrictionLoss,
    JointEquality,
    Limit,
    Tendon,
    TransmissionType,
)


def tendon(source: mujoco.MjModel, index: int) -> Tendon:
    path = slice(source.tendon_adr[index], source.tendon_adr[index] + source.tendon_num[index])
    stops = list(zip(*(x[path].tolist() for x in (source.wrap_type, source.wrap_objid, source.wrap_prm)), strict=True))
    joints: dict[int, float] = {}
    stretches = []
    weight = 1.0
    for (kind, place, value), (next_kind, next_place, _) in itertools.pairwise([*stops, (-1, -1, 0.0)]):
        if kind == int(mujoco.mjtWrap.mjWRAP_JOINT):
            joints[place] = joints.get(place, 0.0) + value
        elif kind == int(mujoco.mjtWrap.mjWRAP_PULLEY):
            weight = 1 / value
        elif kind == next_kind:
            stretches.append((place, next_place, weight))
    limit = friction = None
    if source.tendon_limited[index] and not disabled(source, "LIMIT", "CONSTRAINT"):
        soft = solver_params(source, source.tendon_solref_lim[index], source.tendon_solimp_lim[index])
        limit = Limit(*bounds(True, source.tendon_range[index]), float(source.tendon_margin[index]), soft)
    if source.tendon_frictionloss[index] and not disabled(source, "FRICTIONLOSS", "CONSTRAINT"):
        soft = solver_params(source, source.tendon_solref_fri[index], source.tendon_solimp_fri[index])
        friction = FrictionLoss(float(source.tendon_frictionloss[index]), soft)
    return Tendon(
        joints=joints,
        stretches=tuple(stretches),
        stiffness=float(source.tendon_stiffness[index]) * (not disabled(source, "SPRING")),
        slack=bounds(True, source.tendon_lengthspring[index]),
        damping=float(source.tendon_damping[index]) * (not disabled(source, "DAMPER")),
        length0=float(source.tendon_length0[index]),
        limit=limit,
        friction=friction,
        force_range=bounds(source.tendon_actfrclimited[index], source.tendon_actfrcrange[index]),
    )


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


def actuator(source: mujoco.MjModel, index: int) -> Actuator:
    in_parent = source.actuator_trntype[index] == int(mujoco.mjtTrn.mjTRN_JOINTINPARENT)
    group = source.actuator_group[index]
    switched_off = 0 <= group <= 30 and source.opt.disableactuator >> int(group) & 1
    ctrl_range = bounds(source.actuator_ctrllimited[index], source.actuator_ctrlrange[index])
    return Actuator(
        trntype=TransmissionType.JOINT if in_parent else TransmissionType(source.actuator_trntype[index]),
        target=int(source.actuator_trnid[index, 0]),
        gear=source.actuator_gear[index].copy(),
        gain=source.actuator_gainprm[index, :3] * [1, *[bool(source.actuator_gaintype[index])] * 2],
        bias=source.actuator_biasprm[index, :3] * bool(source.actuator_biastype[index]),
        ctrl_range=UNBOUNDED if disabled(source, "CLAMPCTRL") else ctrl_range,
        force_range=bounds(source.actuator_forcelimited[index], source.actuator_forcerange[index]),
        dyntype=DynamicsType(source.actuator_dyntype[index]),
        time_constant=max(float(source.actuator_dynprm[index, 0]), mujoco.mjMINVAL),
        activation=int(source.actuator_actadr[index]),
        act_range=bounds(source.actuator_actlimited[index], source.actuator_actrange[index]),
        actearly=bool(source.actuator_actearly[index]),
        enabled=not (switched_off or disabled(source, "ACTUATION")),
    )
