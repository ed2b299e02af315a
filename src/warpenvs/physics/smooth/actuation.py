"""From controls to forces, on the dofs of `Frames.axes`."""

import math
from dataclasses import dataclass

import numpy as np

from warpenvs.compiler import Real, Vector, array, clip, select, zeros
from warpenvs.geometry.spatial import rotation_vector
from warpenvs.physics.model import Model
from warpenvs.physics.model.bodies import JointType
from warpenvs.physics.model.drives import Actuator, DynamicsType, TransmissionType
from warpenvs.physics.smooth.forces import gravity_compensation
from warpenvs.physics.smooth.kinematics import Frames, joint_quaternion, on_dofs, to_tree_axes
from warpenvs.physics.smooth.muscles import muscle_forces
from warpenvs.physics.smooth.tendons import Coordinate, joint_coordinate


@dataclass(frozen=True)
class Actuation:
    coordinates: list[Coordinate]
    forces: Vector  # (nu,)
    damping: Vector  # (nu,): how fast each force falls as its actuator's velocity grows
    act_rate: Vector  # (na,)
    total: Vector  # (nv,)


def actuation(
    model: Model, frames: Frames, qpos: Vector, qvel: Vector, act: Vector, ctrl: Vector, tendons: list[Coordinate]
) -> Actuation:
    coordinates = [_coordinate(model, frames, qpos, tendons, actuator) for actuator in model.actuators]
    forces, damping, rates = zeros(model.nu), zeros(model.nu), zeros(model.na)
    muscles = muscle_forces(model, coordinates, qvel, act, ctrl)
    for index, (actuator, at) in enumerate(zip(model.actuators, coordinates, strict=True)):
        if not actuator.enabled:
            continue
        wanted = clip(ctrl[index], *actuator.ctrl_range)
        if actuator.dyntype != DynamicsType.NONE:
            now = act[actuator.activation]
            if actuator.dyntype == DynamicsType.MUSCLE:
                rate = muscles.rates[index]
            elif actuator.dyntype == DynamicsType.INTEGRATOR:
                rate = wanted
            else:
                rate = (wanted - now) * (1 / actuator.time_constant)
            rates[actuator.activation] = rate
            wanted = _next_activation(actuator, now, rate, model.timestep) if actuator.actearly else now
        active, slope = muscles.active.get(index, (1.0, 0.0))
        law = actuator.gain * active * wanted + actuator.bias * muscles.passive.get(index, 1.0)
        forces[index] = law @ array([1.0, at.value, at.jacobian @ qvel])
        damping[index] = -law[2] - actuator.gain[0] * slope * wanted
    _keep_to_tendon_ranges(model, forces, damping)
    total = zeros(model.nv)
    for index, (actuator, at) in enumerate(zip(model.actuators, coordinates, strict=True)):
        low, high = actuator.force_range
        if actuator.enabled and math.isfinite(high):
            damping[index] *= _unsaturated(forces[index], actuator.force_range)
            forces[index] = clip(forces[index], low, high)
        total += forces[index] * at.jacobian
    lift = gravity_compensation(model, frames)
    for index, joint in enumerate(model.joints):
        total[joint.dofs] += lift[joint.dofs] * float(joint.actuators_compensate)
        if math.isfinite(joint.force_range[1]):
            damping[_driving(model, TransmissionType.JOINT, index)] *= _unsaturated(total[joint.dof], joint.force_range)
        total[joint.dof] = clip(total[joint.dof], *joint.force_range)
    return Actuation(coordinates, forces, damping, rates, total)


def next_activations(model: Model, act: Vector, rates: Vector) -> Vector:
    lagging = [actuator for actuator in model.actuators if actuator.dyntype != DynamicsType.NONE]
    return array([_next_activation(*each, model.timestep) for each in zip(lagging, act, rates, strict=True)])


def _next_activation(actuator: Actuator, now: Real, rate: Real, timestep: float) -> Real:
    if actuator.dyntype == DynamicsType.FILTER_EXACT:
        timestep = -actuator.time_constant * math.expm1(-timestep / actuator.time_constant)
    return clip(now + timestep * rate, *actuator.act_range)


def _coordinate(
    model: Model, frames: Frames, qpos: Vector, tendons: list[Coordinate], actuator: Actuator
) -> Coordinate:
    gear = array(actuator.gear)
    jacobian = zeros(model.nv)
    if actuator.trntype == TransmissionType.SITE:
        site = model.sites[actuator.target]
        force = (frames.bodies[site.body] @ site.pose).force(np.roll(gear, 3))
        return Coordinate(0.0, on_dofs(model, frames.axes, [(site.body, force)]))
    if actuator.trntype == TransmissionType.TENDON:
        plain = tendons[actuator.target]
    elif (joint := model.joints[actuator.target]).turns_freely:
        jacobian[joint.dofs] = gear[: len(joint.dofs)]
        angle = gear[:3] @ rotation_vector(joint_quaternion(joint, qpos)) if joint.type == JointType.BALL else 0.0
        return Coordinate(angle, to_tree_axes(model, frames, jacobian))
    else:
        plain = joint_coordinate(model, qpos, actuator.target)
    return plain.times(gear[0])


def _driving(model: Model, trntype: TransmissionType, target: int) -> list[int]:
    return [index for index, each in enumerate(model.actuators) if (each.trntype, each.target) == (trntype, target)]


def _unsaturated(force: Real, bounds: tuple[Real, Real]) -> Real:
    return select((bounds[0] < force) & (force < bounds[1]), 1.0, 0.0)


def _keep_to_tendon_ranges(model: Model, forces: Vector, damping: Vector) -> None:
    for index, tendon in enumerate(model.tendons):
        if math.isfinite(tendon.force_range[1]) and (pulling := _driving(model, TransmissionType.TENDON, index)):
            total = forces[pulling].sum()
            allowed = clip(total, *tendon.force_range)
            forces[pulling] *= select((allowed == total) | (total == 0), 1.0, allowed / total)
            damping[pulling] *= _unsaturated(total, tendon.force_range)
