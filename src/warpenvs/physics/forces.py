"""Forces that depend on the state and the controls alone, on MuJoCo's dofs."""

from warpenvs.compiler import Vector, array, clip, narrow, zeros
from warpenvs.physics.kinematics import narrowed
from warpenvs.physics.model import Model


def passive(model: Model, qpos: Vector, qvel: Vector) -> Vector:
    """The springs and dampers of joints and tendons."""
    force = -model.damping * qvel
    for joint in model.joints:
        force[joint.dof] -= joint.stiffness * (narrow(qpos[joint.address]) - joint.spring_reference)
    motions = zip(model.tendons, tendon_lengths(model, qpos), tendon_velocities(model, qvel), strict=True)
    for tendon, length, velocity in motions:
        tension = tendon.stiffness * (length - clip(length, *tendon.slack)) + tendon.damping * velocity
        for joint, coefficient in zip(tendon.joints, tendon.coefficients, strict=True):
            force[joint.dof] -= coefficient * tension
    return force


def tendon_lengths(model: Model, qpos: Vector) -> Vector:
    return array([t.coefficients @ narrowed(qpos[[joint.address for joint in t.joints]]) for t in model.tendons])


def tendon_velocities(model: Model, qvel: Vector) -> Vector:
    return array([t.coefficients @ qvel[[joint.dof for joint in t.joints]] for t in model.tendons])


def actuation(model: Model, qpos: Vector, qvel: Vector, ctrl: Vector) -> Vector:
    total = zeros(model.nv)
    for actuator, control in zip(model.actuators, ctrl, strict=True):
        joint, gear = actuator.joint, actuator.gear
        bias = actuator.bias @ array([1.0, gear * narrow(qpos[joint.address]), gear * qvel[joint.dof]])
        force = actuator.gain * clip(control, *actuator.ctrl_range) + bias
        total[joint.dof] += gear * clip(force, *actuator.force_range)
    return total
