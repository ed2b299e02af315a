"""Rigid-body dynamics of the trees: inertias, velocity-dependent forces, and the joint-space equations."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from warpenvs.compiler import Matrix, Vector, array, zeros
from warpenvs.geometry.spatial import Pose, force_cross, join, lower, motion_cross, skew, symmetric
from warpenvs.physics.model import WORLD, Model
from warpenvs.physics.model.bodies import Body
from warpenvs.physics.smooth.kinematics import Frames, link_motions, on_dofs


@dataclass(frozen=True)
class Load:
    """What a link resists acceleration with, and what pushes it."""

    inertia: Vector  # the lower triangle of a 6x6 spatial inertia
    force: Vector  # spatial

    def __add__(self, other: "Load") -> "Load":
        return Load(self.inertia + other.inertia, self.force + other.force)


def spatial_inertia(body: Body, pose: Pose) -> Matrix:
    """A body's 6x6 inertia about the origin of the frame in which `pose` is given."""
    center = pose.point(body.center)
    first_moment = skew(body.mass * center)
    by_axis = isinstance(body.spread, np.ndarray)
    moments = body.gyration * body.spread if by_axis else body.gyration
    middle = moments[1] if by_axis else sorted(moments)[1]
    scale = body.mass if by_axis else body.mass * body.spread
    rotational = scale * middle * np.eye(3) - first_moment @ skew(center)
    # As departures from the middle moment, of which a capsule has one and a sphere none.
    for moment, axis in zip(moments, (pose.rotation @ body.principal_axes).T, strict=True):
        if by_axis or abs(moment - middle) > 1e-12 * middle:
            rotational = rotational + np.outer(scale * (moment - middle) * axis, axis)
    return symmetric(lower(np.block([[rotational, first_moment], [first_moment.T, array(body.mass * np.eye(3))]])))


def coasting(model: Model, axes: Matrix, qvel: Vector, bases: Mapping[int, Vector]) -> dict[int, tuple[Vector, Vector]]:
    """Each link's spatial velocity, and its acceleration if no dof accelerates. `bases` has that of each tree."""
    motions: dict[int, tuple[Vector, Vector]] = {}
    for link in model.links:
        body = model.bodies[link]
        velocity, acceleration = (zeros(6), bases[link]) if body.tree == link else motions[model.parent_link(link)]
        # A ball's three rotations happen at once, as do a free joint's; all other dofs come one after another.
        for dofs in (joint.dofs[first : first + 3] for joint in body.joints for first in range(0, len(joint.dofs), 3)):
            added = qvel[dofs] @ axes[dofs]
            velocity, acceleration = velocity + added, acceleration + motion_cross(velocity, added)
        motions[link] = velocity, acceleration
    return motions


def falling_bases(model: Model, frames: Frames) -> dict[int, Vector]:
    """Gravity is the same as a base that accelerates upwards."""
    return {tree: join(zeros(3), pose.rotation.T @ -model.gravity) for tree, pose in frames.trees.items()}


def needed_force(inertia: Matrix, velocity: Vector, acceleration: Vector) -> Vector:
    return inertia @ acceleration + force_cross(velocity, inertia @ velocity)


def link_loads(model: Model, frames: Frames, qvel: Vector) -> dict[int, Load]:
    """Each link's inertia, with the gravity, Coriolis and centrifugal forces on it (recursive Newton-Euler)."""
    inertias = {link: zeros(6, 6) for link in model.links}
    for body, pose in zip(model.bodies, frames.bodies, strict=True):
        if body.weld != WORLD:
            inertias[body.weld] = inertias[body.weld] + spatial_inertia(body, pose)
    motions = coasting(model, frames.axes, qvel, falling_bases(model, frames))
    return {link: Load(lower(inertia), -needed_force(inertia, *motions[link])) for link, inertia in inertias.items()}


def inertial_forces(
    model: Model,
    frames: Frames,
    loads: dict[int, Load],
    acceleration: Vector,
    pushes: Iterable[tuple[int, Vector]] = (),
) -> Vector:
    """The mass matrix times the accelerations, less the force on each dof of some spatial forces on links.

    It forms no matrix, so its cost is linear in the number of dofs.
    """
    motions = link_motions(model, frames.axes, acceleration)
    needed = [(link, symmetric(load.inertia) @ motions[link]) for link, load in loads.items()]
    needed += [(link, -push) for link, push in pushes]
    return model.armature * acceleration + on_dofs(model, frames.axes, needed)


def joint_space(model: Model, frames: Frames, loads: dict[int, Load]) -> tuple[Matrix, Vector]:
    """The lower triangle of the mass matrix, and the force on each dof (composite rigid bodies)."""
    matrix = zeros(model.nv, model.nv) + np.diag(model.armature)
    force = zeros(model.nv)
    subtrees = dict(loads)
    for link in reversed(model.links):
        subtree = subtrees[link]
        parent = model.parent_link(link)
        if parent != WORLD:
            subtrees[parent] += subtree
        inertia = symmetric(subtree.inertia)
        for dof in model.bodies[link].dofs:
            momentum = inertia @ frames.axes[dof]
            chain = model.chain(dof)
            matrix[dof, chain] += frames.axes[chain] @ momentum
            force[dof] = frames.axes[dof] @ subtree.force
    return matrix, force
