"""Forces that depend on the state and the controls alone, on MuJoCo's dofs."""

from warpenvs.compiler import Vector, array, clip, narrow, zeros
from warpenvs.physics.model import Model


def passive(model: Model, qpos: Vector, qvel: Vector) -> Vector:
    """Joint springs and dampers."""
    force = -model.damping * qvel
    for joint in model.joints:
        force[joint.dof] -= joint.stiffness * (narrow(qpos[joint.address]) - joint.spring_reference)
    return force


def actuation(model: Model, qpos: Vector, qvel: Vector, ctrl: Vector) -> Vector:
    total = zeros(model.nv)
    for actuator, control in zip(model.actuators, ctrl, strict=True):
        joint, gear = actuator.joint, actuator.gear
        bias = actuator.bias @ array([1.0, gear * narrow(qpos[joint.address]), gear * qvel[joint.dof]])
        force = actuator.gain * clip(control, *actuator.ctrl_range) + bias
        total[joint.dof] += gear * clip(force, *actuator.force_range)
    return total
