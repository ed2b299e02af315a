"""Forces that depend on the state alone, on the dofs of `Frames.axes`."""

from collections.abc import Iterator

from warpenvs.compiler import Real, Variable, Vector, clip, narrow, when, zeros
from warpenvs.geometry.spatial import conjugate, force_at, join, narrowed, quaternion_product, rotation_vector
from warpenvs.physics.model import WORLD, Model
from warpenvs.physics.model.bodies import JointType
from warpenvs.physics.model.drives import Tendon
from warpenvs.physics.smooth.kinematics import Frames, joint_quaternion, on_dofs, to_tree_axes
from warpenvs.physics.smooth.tendons import Coordinate


def passive(model: Model, frames: Frames, qpos: Vector, qvel: Vector, tendons: list[Coordinate]) -> Vector:
    """Springs and dampers, and the gravity compensation that is not left to actuators."""
    springs = zeros(model.nv)
    lift = gravity_compensation(model, frames)
    for joint in model.joints:
        if joint.actuators_compensate:
            lift[joint.dofs] = 0.0
        if not joint.stiffness:
            continue
        if not joint.turns_freely:
            springs[joint.dof] = joint.stiffness * (narrow(qpos[joint.qposadr]) - joint.spring_reference[0])
            continue
        turn = quaternion_product(conjugate(joint.spring_reference[-4:]), joint_quaternion(joint, qpos))
        springs[joint.spin] = joint.stiffness * rotation_vector(turn)
        if joint.type == JointType.FREE:
            shift = narrowed(qpos[joint.qposadr : joint.qposadr + 3] - joint.spring_reference[:3])
            springs[joint.dofs[:3]] = joint.stiffness * shift
    force = lift - model.damping * qvel - to_tree_axes(model, frames, springs)
    for tendon, at in zip(model.tendons, tendons, strict=True):
        force -= tension(tendon, at, qvel) * at.jacobian
    return force


def tension(tendon: Tendon, at: Coordinate, qvel: Vector) -> Real:
    return tendon.stiffness * (at.value - clip(at.value, *tendon.slack)) + tendon.damping * (at.jacobian @ qvel)


def gravity_compensation(model: Model, frames: Frames) -> Vector:
    lifts = []
    for index, body in enumerate(model.bodies):
        if body.gravcomp:
            lift = -body.gravcomp * body.mass * (model.gravity @ frames.trees[body.tree].rotation)
            lifts.append((index, force_at(frames.bodies[index].point(body.center), lift)))
    return on_dofs(model, frames.axes, lifts)


def applied(model: Model, frames: Frames) -> Vector:
    if model.applied is None:
        return zeros(model.nv)
    force = Variable(zeros(model.nv))
    with when(model.applied.given):
        on_bodies = on_dofs(model, frames.axes, applied_to_bodies(model, frames))
        force.set(to_tree_axes(model, frames, narrowed(model.applied.joints)) + on_bodies)
    return force.get()


def applied_to_bodies(model: Model, frames: Frames) -> Iterator[tuple[int, Vector]]:
    """Spatial forces, each in the frame of its body's tree."""
    if model.applied is None:
        return
    for index, row in enumerate(narrowed(model.applied.bodies)):
        if index != WORLD:
            body = model.bodies[index]
            force, torque = row.reshape(2, 3) @ frames.trees[body.tree].rotation
            yield index, force_at(frames.bodies[index].point(body.center), force) + join(torque, zeros(3))
