"""Actuators, and what is refused of them."""

from collections.abc import Iterator

import mujoco
import numpy as np

from warpenvs.compiler import Vector
from warpenvs.physics.importer.common import UNBOUNDED, bounds, describe, disabled
from warpenvs.physics.model.bodies import JointType
from warpenvs.physics.model.drives import Actuator, DynamicsType, MuscleCurves, MuscleTimes, TransmissionType

# Those that are implemented, that MuJoCo derives from others, or that do not affect the dynamics.
FIELDS = """acc0 actadr actearly actlimited actnum actrange biasprm biastype cranklength ctrladr ctrllimited
    ctrlrange ctrlspec dynprm dyntype forcelimited forcerange gainprm gaintype gear group historyadr length0
    lengthrange outadr plugin trnid trntype user"""
# The values that are implemented, of fields that choose among kinds.
KINDS = {
    "actuator_trntype": (mujoco.mjtTrn, "JOINT JOINTINPARENT TENDON SITE"),
    "actuator_dyntype": (mujoco.mjtDyn, "NONE INTEGRATOR FILTER FILTEREXACT MUSCLE"),
    "actuator_gaintype": (mujoco.mjtGain, "FIXED AFFINE MUSCLE"),
    "actuator_biastype": (mujoco.mjtBias, "NONE AFFINE MUSCLE"),
}

_MUSCLE_GAIN = int(mujoco.mjtGain.mjGAIN_MUSCLE)
_MUSCLE_BIAS = int(mujoco.mjtBias.mjBIAS_MUSCLE)


def actuator(source: mujoco.MjModel, index: int) -> Actuator:
    in_parent = source.actuator_trntype[index] == int(mujoco.mjtTrn.mjTRN_JOINTINPARENT)
    group = source.actuator_group[index]
    switched_off = 0 <= group <= 30 and source.opt.disableactuator >> int(group) & 1
    ctrl_range = bounds(source.actuator_ctrllimited[index], source.actuator_ctrlrange[index])
    dyntype = DynamicsType(source.actuator_dyntype[index])
    gain = source.actuator_gainprm[index, :3] * [1, *[bool(source.actuator_gaintype[index])] * 2]
    bias = source.actuator_biasprm[index, :3] * bool(source.actuator_biastype[index])
    gain_curves = bias_curves = None
    if source.actuator_gaintype[index] == _MUSCLE_GAIN:
        gain, gain_curves = _muscle(source, index, source.actuator_gainprm[index])
    if source.actuator_biastype[index] == _MUSCLE_BIAS:
        bias, bias_curves = _muscle(source, index, source.actuator_biasprm[index])
    return Actuator(
        trntype=TransmissionType.JOINT if in_parent else TransmissionType(source.actuator_trntype[index]),
        target=int(source.actuator_trnid[index, 0]),
        gear=source.actuator_gear[index].copy(),
        gain=gain,
        bias=bias,
        gain_curves=gain_curves,
        bias_curves=bias_curves,
        ctrl_range=UNBOUNDED if disabled(source, "CLAMPCTRL") else ctrl_range,
        force_range=bounds(source.actuator_forcelimited[index], source.actuator_forcerange[index]),
        dyntype=dyntype,
        time_constant=max(float(source.actuator_dynprm[index, 0]), mujoco.mjMINVAL),
        muscle_times=_muscle_times(source.actuator_dynprm[index]) if dyntype == DynamicsType.MUSCLE else None,
        activation=int(source.actuator_actadr[index]),
        act_range=bounds(source.actuator_actlimited[index], source.actuator_actrange[index]),
        actearly=bool(source.actuator_actearly[index]),
        enabled=not (switched_off or disabled(source, "ACTUATION")),
    )


def _muscle(source: mujoco.MjModel, index: int, parameters: Vector) -> tuple[Vector, MuscleCurves]:
    """The peak force, as a gain or a bias, and the curves."""
    shortest, longest, force, scale, lmin, lmax, vmax, fpmax, fvmax = parameters[:9].tolist()
    if force < 0:
        force = scale * _inverse(source.actuator_acc0[index])
    low, high = source.actuator_lengthrange[index].tolist()
    fibre_length = max((high - low) * _inverse(longest - shortest), mujoco.mjMINVAL)
    curves = MuscleCurves(
        optimal_length=low + (1 - shortest) * fibre_length,
        per_fibre_length=1 / fibre_length,
        per_shortening=_inverse((1 - lmin) / 2),
        per_lengthening=_inverse((lmax - 1) / 2),
        per_vmax=_inverse(fibre_length * vmax),
        fpmax=fpmax,
        fvmax=fvmax,
    )
    return np.array([force, 0.0, 0.0]), curves


def _muscle_times(dynprm: Vector) -> MuscleTimes:
    activation, deactivation, smoothing = dynprm[:3].tolist()
    return MuscleTimes(activation, deactivation, 0.0 if smoothing < mujoco.mjMINVAL else 1 / smoothing)


def _inverse(value: float) -> float:
    return 1 / max(float(value), mujoco.mjMINVAL)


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
        if model.actuator_gaintype[actuator] == _MUSCLE_GAIN:
            lmin, lmax = model.actuator_gainprm[actuator, 4:6]
            if not lmin < 1 < lmax:
                yield f"{name} is a muscle without lmin < 1 < lmax"
        if joint == JointType.BALL and model.actuator_biastype[actuator] and model.actuator_biasprm[actuator, 1]:
            yield f"{name} is a position servo on a ball joint"
        if model.actuator_actnum[actuator] > 1:
            yield f"{name} has more than one activation"
