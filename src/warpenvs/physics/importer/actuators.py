"""Actuators, and what is refused of them."""

import math
from collections.abc import Iterator, Sequence

import mujoco
import numpy as np

from warpenvs.compiler import Vector
from warpenvs.physics.importer import pairs
from warpenvs.physics.importer.common import UNBOUNDED, bounds, describe, disabled
from warpenvs.physics.model.bodies import JointType
from warpenvs.physics.model.drives import Actuator, DynamicsType, MuscleCurves, MuscleTimes, TransmissionType

# Those that are implemented, that MuJoCo derives from others, or that do not affect the dynamics.
FIELDS = """acc0 actadr actearly actlimited actnum actrange armature biasprm biastype cranklength ctrladr ctrllimited
    ctrlrange ctrlspec damping dynprm dyntype forcelimited forcerange gainprm gaintype gear group historyadr length0
    lengthrange outadr plugin trnid trntype user"""
# The values that are implemented, of fields that choose among kinds.
KINDS = {
    "actuator_trntype": (mujoco.mjtTrn, "JOINT JOINTINPARENT SLIDERCRANK TENDON SITE BODY"),
    "actuator_dyntype": (mujoco.mjtDyn, "NONE INTEGRATOR FILTER FILTEREXACT MUSCLE"),
    "actuator_gaintype": (mujoco.mjtGain, "FIXED AFFINE MUSCLE"),
    "actuator_biastype": (mujoco.mjtBias, "NONE AFFINE MUSCLE"),
}

_ON_JOINTS = [int(mujoco.mjtTrn.mjTRN_JOINT), int(mujoco.mjtTrn.mjTRN_JOINTINPARENT)]
_MUSCLE_GAIN = int(mujoco.mjtGain.mjGAIN_MUSCLE)
_MUSCLE_BIAS = int(mujoco.mjtBias.mjBIAS_MUSCLE)


def actuator(source: mujoco.MjModel, index: int) -> Actuator:
    in_parent = source.actuator_trntype[index] == int(mujoco.mjtTrn.mjTRN_JOINTINPARENT)
    trntype = TransmissionType.JOINT if in_parent else TransmissionType(source.actuator_trntype[index])
    target, reference = source.actuator_trnid[index].tolist()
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
        trntype=trntype,
        target=target,
        reference=reference,
        in_parent=bool(in_parent),
        crank_length=float(source.actuator_cranklength[index]) if trntype == TransmissionType.SLIDER_CRANK else 0.0,
        gaps=_gaps(source, target) if trntype == TransmissionType.BODY else {},
        period=_period(source, index, trntype),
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


def on_dofs_from_actuators(source: mujoco.MjModel, values: Vector) -> Vector:
    """What the actuators' own armature or damping adds to that of each dof."""
    return _geared(source, values, _ON_JOINTS, source.njnt)[source.dof_jntid]


def on_tendons_from_actuators(source: mujoco.MjModel, values: Vector) -> Vector:
    return _geared(source, values, [TransmissionType.TENDON], source.ntendon)


def _geared(source: mujoco.MjModel, values: Vector, trntypes: Sequence[int], targets: int) -> Vector:
    chosen = np.isin(source.actuator_trntype, trntypes)
    return np.bincount(source.actuator_trnid[chosen, 0], (values * source.actuator_gear[:, 0] ** 2)[chosen], targets)


def _gaps(source: mujoco.MjModel, body: int) -> dict[frozenset[int], float]:
    rows = pairs.candidates(source)
    return {
        frozenset((g, h)): pairs.gap(source, g, h, explicit)
        for g, h, explicit in rows[(source.geom_bodyid[rows[:, :2]] == body).any(1)].tolist()
    }


def _period(source: mujoco.MjModel, index: int, trntype: TransmissionType) -> float:
    """A position servo has one if all that it drives is a ball joint, or the rotation between two sites."""
    is_servo = (
        source.actuator_gaintype[index] == int(mujoco.mjtGain.mjGAIN_FIXED)
        and source.actuator_biastype[index] == int(mujoco.mjtBias.mjBIAS_AFFINE)
        and source.actuator_gainprm[index, 0] == -source.actuator_biasprm[index, 1]
        and source.actuator_dyntype[index] != DynamicsType.MUSCLE
    )
    target, reference = source.actuator_trnid[index]
    gear = source.actuator_gear[index]
    if is_servo and trntype == TransmissionType.JOINT and source.jnt_type[target] == JointType.BALL:
        return math.tau * math.hypot(*gear[:3])
    if is_servo and trntype == TransmissionType.SITE and reference >= 0 and not gear[:3].any():
        return math.tau * math.hypot(*gear[3:])
    return 0.0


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
        if model.actuator_gaintype[actuator] == _MUSCLE_GAIN:
            lmin, lmax = model.actuator_gainprm[actuator, 4:6]
            if not lmin < 1 < lmax:
                yield f"{name} is a muscle without lmin < 1 < lmax"
        if model.actuator_armature[actuator] and model.actuator_trntype[actuator] == TransmissionType.TENDON:
            yield f"{name} has armature on a tendon"
        if model.actuator_actnum[actuator] > 1:
            yield f"{name} has more than one activation"
