"""Drag, lift and viscous resistance: on each body's equivalent inertia box, or on its geoms as ellipsoids."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from warpenvs.compiler import Matrix, Real, Vector, sqrt, traced, zeros
from warpenvs.geometry.spatial import Pose, cross, force_at, join, lower, lower_outer, normalized, symmetric
from warpenvs.physics.model import WORLD, Model
from warpenvs.physics.model.bodies import Body
from warpenvs.physics.model.fluids import Fluid, FluidEllipsoid
from warpenvs.physics.smooth.dynamics import Load, joint_space
from warpenvs.physics.smooth.kinematics import Frames, link_motions


@dataclass(frozen=True)
class _Immersed:
    """An inertia box or an ellipsoid. It moves relative to the fluid, along its own axes."""

    body: Body
    ellipsoid: FluidEllipsoid | None
    pose: Pose  # in the frame of its tree
    spin: Vector
    velocity: Vector


def with_fluid(model: Model, frames: Frames, qvel: Vector, loads: dict[int, Load]) -> dict[int, Load]:
    """The loads, with the fluid's forces added."""
    if model.fluid is None:
        return loads
    loads = dict(loads)
    for each in _immersed(model, model.fluid, frames, qvel):
        if each.ellipsoid is None:
            quadratic, linear = _box_resistance(model.fluid, each)
            torque, force = -(quadratic + linear) * np.stack([each.spin, each.velocity])
        else:
            scale = model.geoms[each.ellipsoid.geom].scale
            torque, force = _on_ellipsoid(model.fluid, each.ellipsoid, scale, each.spin, each.velocity)
        axes = each.pose.rotation
        push = force_at(each.pose.position, axes @ force) + join(axes @ torque, np.zeros(3))
        link = each.body.weld
        loads[link] = Load(loads[link].inertia, loads[link].force + push)
    return loads


def fluid_damping(model: Model, frames: Frames, qvel: Vector) -> Matrix:
    """(nv, nv): how fast the forces on inertia boxes fall as velocities grow. It adds up as inertia does."""
    if model.fluid is None:
        return zeros(model.nv, model.nv)
    loads = {link: Load(zeros(21), zeros(6)) for link in model.links}
    for each in _immersed(model, model.fluid, frames, qvel):
        quadratic, linear = _box_resistance(model.fluid, each)
        for strength, unit in zip((2 * quadratic + linear).flat, np.eye(6), strict=True):
            force = each.pose.force(unit)
            loads[each.body.weld] += Load(lower_outer(strength * force, force), zeros(6))
    triangle, _ = joint_space(replace(model, armature=np.zeros(model.nv)), frames, loads)
    return symmetric(lower(triangle))


def _immersed(model: Model, fluid: Fluid, frames: Frames, qvel: Vector) -> Iterator[_Immersed]:
    motions = link_motions(model, frames.axes, qvel)
    for index, (body, body_pose) in enumerate(zip(model.bodies, frames.bodies, strict=True)):
        if body.weld == WORLD or not (traced(body.mass) or body.mass >= 1e-15):
            continue
        ellipsoids = [each for each in fluid.ellipsoids if model.geoms[each.geom].body == index]
        for ellipsoid in ellipsoids or (None,):
            local = Pose(body.center, body.principal_axes) if ellipsoid is None else model.geoms[ellipsoid.geom].pose
            pose = body_pose @ local
            spin, drift = np.split(motions[body.weld], 2)
            velocity = drift + cross(spin, pose.position) - fluid.wind @ frames.trees[body.tree].rotation
            yield _Immersed(body, ellipsoid, pose, spin @ pose.rotation, velocity @ pose.rotation)


def _box_resistance(fluid: Fluid, box: _Immersed) -> tuple[Matrix, Matrix]:
    """Each (2, 3): the torque and the force per unit of spin and of velocity, from the density and the viscosity."""
    body = box.body
    by_axis = isinstance(body.spread, np.ndarray)
    spread, moments = (1.0, body.gyration * body.spread) if by_axis else (body.spread, body.gyration)
    half = sqrt(spread) * np.sqrt(1.5 * np.maximum(moments.sum() - 2 * moments, 1e-15))
    second = np.roll(half, 1)
    third = np.roll(half, 2)
    radius = half.mean()
    turning = 0.5 * fluid.density * half * (second**4 + third**4) * abs(box.spin)
    moving = 2 * fluid.density * second * third * abs(box.velocity)
    return np.stack([turning, moving]), np.stack([x + zeros(3) for x in _viscous(fluid, radius)])


def _viscous(fluid: Fluid, radius: Real) -> tuple[Real, Real]:
    """Stokes's resistance of a sphere to turning and to moving."""
    return 8 * math.pi * fluid.viscosity * radius**3, 6 * math.pi * fluid.viscosity * radius


def _on_ellipsoid(
    fluid: Fluid, shape: FluidEllipsoid, scale: Real, spin: Vector, velocity: Vector
) -> tuple[Vector, Vector]:
    """Torque and force."""
    semiaxes = shape.semiaxes
    _, middle, longest = np.sort(semiaxes)
    viscous_turning, viscous_moving = _viscous(fluid, scale * semiaxes.mean())

    momentum = fluid.density * scale**3 * (shape.added_volume * velocity)
    angular_momentum = fluid.density * scale**5 * (shape.added_inertia * spin)
    torque = cross(momentum, velocity) + cross(angular_momentum, spin)
    force = cross(momentum, spin)

    # Of the cross-sections through each axis, relative to the largest so that float32 holds their powers.
    sections = (np.roll(semiaxes, 1) * np.roll(semiaxes, 2) / (middle * longest)) ** 2
    heading = normalized(velocity, (1.0, 0.0, 0.0))
    normal = sections * heading * (1 / (heading @ (sections * heading)))  # of the silhouette's plane, at length 1 / cos
    largest_area = math.pi * middle * longest * scale**2
    area = largest_area * sqrt((sections * heading) @ normal)
    circulation = shape.kutta_lift * area / (normal @ normal) * cross(normal, velocity)
    volume = 4 / 3 * math.pi * semiaxes.prod() * scale**3
    force += fluid.density * cross(circulation + shape.magnus_lift * volume * spin, velocity)

    drag_area = shape.blunt_drag * area + shape.slender_drag * (largest_area - area)
    force -= (viscous_moving + fluid.density * drag_area * sqrt(velocity @ velocity)) * velocity

    moments = 8 / 15 * math.pi * semiaxes * np.maximum(np.roll(semiaxes, 1), np.roll(semiaxes, 2)) ** 4
    largest_moment = 8 / 15 * math.pi * middle * longest**4
    drag_moments = (shape.angular_drag * moments + shape.slender_drag * (largest_moment - moments)) / largest_moment
    turning = drag_moments * spin
    torque -= (viscous_turning + fluid.density * largest_moment * scale**5 * sqrt(turning @ turning)) * spin
    return shape.share * torque, shape.share * force
