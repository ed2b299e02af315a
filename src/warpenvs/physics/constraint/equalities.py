"""Equality constraints, as rows of MuJoCo's convex problem."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from warpenvs.compiler import Matrix, Real, Vector, array, select, sqrt, zeros
from warpenvs.geometry.spatial import Pose, cross, force_at, join, matrix_quaternion, skew, velocity_at
from warpenvs.physics.constraint.costs import EqualityCost, impedance
from warpenvs.physics.constraint.rows import Row
from warpenvs.physics.model import Model
from warpenvs.physics.model.constraints import ConnectOrWeld, JointEquality, SolverParams
from warpenvs.physics.smooth.dynamics import coasting
from warpenvs.physics.smooth.kinematics import Frames, on_dofs
from warpenvs.physics.smooth.tendons import Coordinate, joint_coordinate


def equality_rows(model: Model, frames: Frames, qpos: Vector, qvel: Vector, tendons: list[Coordinate]) -> Iterator[Row]:
    for equality in model.equalities:
        if isinstance(equality, JointEquality):
            rows = [_coupling_row(model, equality, qpos, qvel, tendons)]
        else:
            rows = list(_attachment_rows(model, equality, frames, qvel))
        # While it is off, every acceleration meets its rows. They keep their weights, which the solver divides by.
        on = select(equality.active, 1.0, 0.0)
        for row in rows:
            yield replace(row, jacobian=on * row.jacobian, aref=on * row.aref)


def _row(
    solver_params: SolverParams, size: Real, at: Coordinate, qvel: Vector, invweight: Real, drift: Real = 0.0
) -> Row:
    """`size` is that of the whole equality's error. `drift` is how this error accelerates if no dof does."""
    weight, stiffness = impedance(solver_params, size, invweight)
    aref = -stiffness * at.value - solver_params.damping * (at.jacobian @ qvel) - drift
    return Row(EqualityCost(weight), at.jacobian, aref, invweight, at.body_forces)


def _coupling_row(model: Model, coupling: JointEquality, qpos: Vector, qvel: Vector, tendons: list[Coordinate]) -> Row:
    def travel(index: int) -> tuple[Real, Coordinate, Real]:
        if index < 0:
            return 0.0, Coordinate(0.0, zeros(model.nv)), 0.0
        if coupling.of_tendons:
            at = tendons[index]
            rest = model.tendons[index].length0
            invweight = model.invweights.tendons[index]
        else:
            at = joint_coordinate(model, qpos, index)
            joint = model.joints[index]
            rest = joint.reference
            invweight = model.invweights.dofs[joint.dof]
        return at.value - rest, at, invweight

    y, of_y, first_invweight = travel(coupling.first)
    x, of_x, second_invweight = travel(coupling.second)
    powers = array([x**power for power in range(5)])
    slope = (coupling.polynomial[1:] * np.arange(1, 5)) @ powers[:4]
    error = replace(of_y.plus(of_x.times(-slope)), value=y - coupling.polynomial @ powers)
    return _row(coupling.solver_params, abs(error.value), error, qvel, first_invweight + second_invweight)


def _attachment_rows(model: Model, attachment: ConnectOrWeld, frames: Frames, qvel: Vector) -> Iterator[Row]:
    axes = frames.shared_axes(model)
    bodies = attachment.bodies
    weights = model.invweights
    motions = coasting(model, axes, qvel, dict.fromkeys(frames.trees, zeros(6)))
    poses = [frames.shared_pose(model, body) @ anchor for body, anchor in zip(bodies, attachment.anchors, strict=True)]
    moving = [motions.get(model.bodies[body].weld, (zeros(6), zeros(6))) for body in bodies]
    drifts = [
        velocity_at(acceleration, pose.position) + cross(velocity[:3], velocity_at(velocity, pose.position))
        for pose, (velocity, acceleration) in zip(poses, moving, strict=True)
    ]
    errors = poses[0].position - poses[1].position
    drift = drifts[0] - drifts[1]
    forces = [(force_at(poses[0].position, way), -force_at(poses[1].position, way)) for way in array(np.eye(3))]
    invweights = [weights.bodies[list(bodies)].sum()] * 3
    if attachment.torque_scale is not None:
        twist, ways, twist_drift = (attachment.torque_scale * x for x in _twist(poses, moving))
        errors, drift = join(errors, twist), join(drift, twist_drift)
        forces += [(join(way, zeros(3)), -join(way, zeros(3))) for way in ways]
        invweights += [weights.turning[list(bodies)].sum()] * 3
    size = sqrt(errors @ errors)
    for error, pair, invweight, own_drift in zip(errors, forces, invweights, drift, strict=True):
        body_forces = tuple(zip(bodies, pair, strict=True))
        yield _row(
            attachment.solver_params,
            size,
            Coordinate(error, on_dofs(model, axes, body_forces), body_forces),
            qvel,
            invweight,
            own_drift,
        )


def _twist(poses: list[Pose], moving: list[tuple[Vector, Vector]]) -> tuple[Vector, Matrix, Vector]:
    """The vector part of the first frame's quaternion in the second; its rate per relative spin; and its drift."""
    to_second = poses[1].rotation.T
    turn = matrix_quaternion(to_second @ poses[0].rotation)
    ways = 0.5 * (turn[0] * np.eye(3) - skew(turn[1:])) @ to_second
    (first_spin, first_change), (second_spin, second_change) = ((v[:3], a[:3]) for v, a in moving)
    spin = first_spin - second_spin
    change = first_change - second_change - cross(second_spin, spin)
    return turn[1:], ways, ways @ change - 0.25 * (spin @ spin) * turn[1:]
