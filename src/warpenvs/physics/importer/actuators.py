"""Actuators, and what is refused of them."""

from collections.abc import Iterator

import mujoco

from warpenvs.physics.importer.common import UNBOUNDED, bounds, describe, disabled
from warpenvs.physics.model.bodies import JointType
from warpenvs.physics.model.drives import Actuator, DynamicsType, TransmissionType

# Those that are implemented, that MuJoCo derives from others, or that do not affect the dynamics.
FIELDS = """acc0 actadr actearly actlimited actnum actrange biasprm biastype cranklength ctrladr ctrllimited
    ctrlrange ctrlspec dynprm dyntype forcelimited forcerange gainprm gaintype gear group historyadr length0
    lengthrange outadr plugin trnid trntype user"""
# The values that are implemented, of fields that choose among kinds.
KINDS = {
    "actuator_trntype": (mujoco.mjtTrn, "JOINT JOINTINPARENT TENDON SITE"),
    "actuator_dyntype": (mujoco.mjtDyn, "NONE INTEGRATOR FILTER FILTEREXACT"),
    "actuator_gaintype": (mujoco.mjtGain, "FIXED AFFINE"),
    "actuator_biastype": (mujoco.mjtBias, "NONE AFFINE"),
}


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


def unsupported(model: mujoco.MjModel) -> Iterator[str]:
    for actuator in range(model.nactuator):
        name = describe(model, "actuator", actuator)
        target, reference = model.actuator_trnid[actuator]
        trntype = mujoco.mjtTrn(model.actuator_trntype[actuator]).name.removeprefix("mjTRN_")
        joint = JointType(model.jnt_type[target]) if trntype.startswith("JOINT") else None
        if trntype == "SITE" and reference >= 0:
            yield f"{name} has a refsite"
        if trntype == "JOINTINPARENT" and joint in (JointType.FREE, JointType.BALL):
            yield f"{name} drives a ball or free joint in its parent's frame"
        if joint == JointType.BALL and model.actuator_biastype[actuator] and model.actuator_biasprm[actuator, 1]:
            yield f"{name} is a position servo on a ball joint"
        if model.actuator_actnum[actuator] > 1:
            yield f"{name} has more than one activation"
