"""From controls to forces, on the dofs of `Frames.axes`."""

import math
from dataclasses import dataclass

import numpy as np

from warpenvs.compiler import Bool, Real, Vector, array, clip, select, zeros
from warpenvs.physics.model import Model
from warpenvs.physics.model.drives import Actuator, DynamicsType, TransmissionType
from warpenvs.physics.smooth.adhesion import Adhesion
from warpenvs.physics.smooth.forces import gravity_compensation
from warpenvs.physics.smooth.kinematics import Frames
from warpenvs.physics.smooth.muscles import muscle_forces
from warpenvs.physics.smooth.tendons import Coordinate
from warpenvs.physics.smooth.transmissions import transmission


@dataclass(frozen=True)
class Actuation:
    coordinates: list[Coordinate]
    forces: Vector  # (nu,)
    damping: Vector  # (nu,): how fast each force falls as its actuator's velocity grows
    act_rate: Vector  # (na,)
    total: Vector  # (nv,)
    contact_overflow: Bool  # in the search for the contacts of adhesion actuators

    @property
    def lengths(self) -> Vector:
        return array([at.value for at in self.coordinates])


def actuation(
    model: Model, frames: Frames, qpos: Vector, qvel: Vector, act: Vector, ctrl: Vector, tendons: list[Coordinate]
) -> Actuation:
    adhesion = Adhesion(model, frames)
    coordinates = [transmission(model, frames, qpos, tendons, adhesion, actuator) for actuator in model.actuators]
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
                rate = (_nearest_setpoint(actuator, wanted, now) - now) * (1 / actuator.time_constant)
            rates[actuator.activation] = rate
            wanted = _next_activation(actuator, now, rate, model.timestep) if actuator.actearly else now
        wanted = _nearest_setpoint(actuator, wanted, at.value)
        active, slope = muscles.active.get(index, (1.0, 0.0))
        law = actuator.gain * active * wanted + actuator.bias * muscles.passive.get(index, 1.0)
        forces[index] = law @ array([1.0, at.value, at.jacobian @ qvel])
        damping[index] = -law[2] - actuator.gain[0] * slope * wanted
    _keep_to_tendon_ranges(model, forces, damping)
    total = zeros(model.nv)
    for index, (actuator, at) in enumerate(zip(model.actuators, coordinates, strict=True)):
        if actuator.enabled and _is_limited(actuator.force_range):
            damping[index] *= _unsaturated(forces[index], actuator.force_range)
            forces[index] = clip(forces[index], *actuator.force_range)
        total += forces[index] * at.jacobian
    lift = gravity_compensation(model, frames)
    for index, joint in enumerate(model.joints):
        total[joint.dofs] += lift[joint.dofs] * float(joint.actuators_compensate)
        if _is_limited(joint.force_range):
            damping[_driving(model, TransmissionType.JOINT, index)] *= _unsaturated(total[joint.dof], joint.force_range)
        total[joint.dof] = clip(total[joint.dof], *joint.force_range)
    return Actuation(coordinates, forces, damping, rates, total, adhesion.overflow)


def next_activations(model: Model, act: Vector, rates: Vector, lengths: Vector) -> Vector:
    result = zeros(model.na)
    for actuator, length in zip(model.actuators, lengths, strict=True):
        if actuator.dyntype != DynamicsType.NONE:
            place = actuator.activation
            later = _next_activation(actuator, act[place], rates[place], model.timestep)
            result[place] = _nearest_setpoint(actuator, later, length)
    return result


def _next_activation(actuator: Actuator, now: Real, rate: Real, timestep: float) -> Real:
    if actuator.dyntype == DynamicsType.FILTER_EXACT:
        timestep = -actuator.time_constant * math.expm1(-timestep / actuator.time_constant)
    return clip(now + timestep * rate, *actuator.act_range)


def _nearest_setpoint(actuator: Actuator, setpoint: Real, near: Real) -> Real:
    """Of those that are whole turns apart."""
    if not actuator.period:
        return setpoint
    return setpoint - actuator.period * np.rint((setpoint - near) * (1 / actuator.period))


def _driving(model: Model, trntype: TransmissionType, target: int) -> list[int]:
    return [index for index, each in enumerate(model.actuators) if (each.trntype, each.target) == (trntype, target)]


def _is_limited(bounds: tuple[Real, Real]) -> bool:
    return any(map(math.isfinite, bounds))


def _unsaturated(force: Real, bounds: tuple[Real, Real]) -> Real:
    return select((bounds[0] < force) & (force < bounds[1]), 1.0, 0.0)


def _keep_to_tendon_ranges(model: Model, forces: Vector, damping: Vector) -> None:
    for index, tendon in enumerate(model.tendons):
        if _is_limited(tendon.force_range) and (pulling := _driving(model, TransmissionType.TENDON, index)):
            total = forces[pulling].sum()
            allowed = clip(total, *tendon.force_range)
            forces[pulling] *= select((allowed == total) | (total == 0), 1.0, allowed / total)
            damping[pulling] *= _unsaturated(total, tendon.force_range)
