"""What each actuator pulls on: its length, and that length's Jacobian."""

import numpy as np

from warpenvs.compiler import Vector, array, maximum, select, sqrt, zeros
from warpenvs.geometry.spatial import Pose, force_at, join, matrix_quaternion, quaternion_matrix, rotation_vector
from warpenvs.physics.model import Model
from warpenvs.physics.model.bodies import JointType
from warpenvs.physics.model.drives import Actuator, TransmissionType
from warpenvs.physics.smooth.adhesion import Adhesion
from warpenvs.physics.smooth.kinematics import Frames, joint_quaternion, on_dofs, to_tree_axes
from warpenvs.physics.smooth.tendons import Coordinate, joint_coordinate


def transmission(
    model: Model, frames: Frames, qpos: Vector, tendons: list[Coordinate], adhesion: Adhesion, actuator: Actuator
) -> Coordinate:
    match actuator.trntype:
        case TransmissionType.JOINT:
            return _joint(model, frames, qpos, actuator)
        case TransmissionType.SLIDER_CRANK:
            return _slider_crank(model, frames, actuator).times(actuator.gear[0].item())
        case TransmissionType.TENDON:
            return tendons[actuator.target].times(actuator.gear[0].item())
        case TransmissionType.SITE:
            return _site(model, frames, actuator) if actuator.reference < 0 else _site_pair(model, frames, actuator)
        case TransmissionType.BODY:
            return Coordinate(0.0, adhesion.jacobian(actuator.target))


def _joint(model: Model, frames: Frames, qpos: Vector, actuator: Actuator) -> Coordinate:
    gear = array(actuator.gear)
    joint = model.joints[actuator.target]
    if not joint.turns_freely:
        return joint_coordinate(model, qpos, actuator.target).times(gear[0])
    jacobian = zeros(model.nv)
    jacobian[joint.dofs] = gear[: len(joint.dofs)]
    if actuator.in_parent:
        jacobian[joint.spin] = jacobian[joint.spin] @ quaternion_matrix(joint_quaternion(joint, qpos))
    angle = gear[:3] @ rotation_vector(joint_quaternion(joint, qpos)) if joint.type == JointType.BALL else 0.0
    return Coordinate(angle, to_tree_axes(model, frames, jacobian))


def _site(model: Model, frames: Frames, actuator: Actuator) -> Coordinate:
    site = model.sites[actuator.target]
    force = (frames.bodies[site.body] @ site.pose).force(np.roll(array(actuator.gear), 3))
    return Coordinate(0.0, on_dofs(model, frames.axes, [(site.body, force)]))


def _site_pair(model: Model, frames: Frames, actuator: Actuator) -> Coordinate:
    """The site's pose in the refsite's frame. As in MuJoCo, the Jacobian leaves out that this frame turns."""
    pose, reference, signs = _two_sites(model, frames, actuator)
    gear = array(actuator.gear)
    offset = (pose.position - reference.position) @ reference.rotation
    turn = rotation_vector(matrix_quaternion(reference.rotation.T @ pose.rotation))
    force, torque = gear.reshape(2, 3) @ reference.rotation.T
    on_site, on_reference = (force_at(each.position, force) + join(torque, zeros(3)) for each in (pose, reference))
    axes = frames.shared_axes(model)
    return Coordinate(gear @ join(offset, turn), signs * np.where(signs > 0, axes @ on_site, axes @ on_reference))


def _slider_crank(model: Model, frames: Frames, actuator: Actuator) -> Coordinate:
    """How far along the slider site's z axis the rod ends. One too short to reach that axis counts as square to it."""
    crank, slider, signs = _two_sites(model, frames, actuator)
    axis = array(slider.rotation[:, 2])
    offset = crank.position - slider.position
    along = offset @ axis
    across = offset - along * axis
    square = actuator.crank_length**2 - across @ across
    rod_along = sqrt(maximum(square, 1e-30))
    push = axis + select(square > 0, 1 / rod_along, 0.0) * across
    return Coordinate(along - rod_along, signs * (frames.shared_axes(model) @ force_at(crank.position, push)))


def _two_sites(model: Model, frames: Frames, actuator: Actuator) -> tuple[Pose, Pose, Vector]:
    """The target and the reference in the shared frame, and how each dof moves the first relative to the second."""
    target, reference = sites = model.sites[actuator.target], model.sites[actuator.reference]
    first, second = (frames.shared_pose(model, site.body) @ site.pose for site in sites)
    return first, second, model.signs(reference.body, target.body)
