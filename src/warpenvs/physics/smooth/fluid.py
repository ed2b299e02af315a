"""Drag and viscous resistance, on each body's equivalent inertia box."""

import math

import numpy as np

from warpenvs.compiler import Vector, sqrt, traced
from warpenvs.geometry.spatial import cross, force_at, join
from warpenvs.physics.model import WORLD, Fluid, Model
from warpenvs.physics.model.bodies import Body
from warpenvs.physics.smooth.dynamics import Load
from warpenvs.physics.smooth.kinematics import Frames, link_motions


def with_fluid(model: Model, frames: Frames, qvel: Vector, loads: dict[int, Load]) -> dict[int, Load]:
    """The loads, with the fluid's forces added."""
    if model.fluid is None:
        return loads
    motions = link_motions(model, frames.axes, qvel)
    loads = dict(loads)
    for body, pose in zip(model.bodies, frames.bodies, strict=True):
        if body.weld != WORLD and (traced(body.mass) or body.mass >= 1e-15):
            center = pose.point(body.center)
            axes = pose.rotation @ body.principal_axes
            spin, drift = np.split(motions[body.weld], 2)
            velocity = drift + cross(spin, center) - model.fluid.wind @ frames.trees[body.tree].rotation
            torque, force = _resistance(model.fluid, body, spin @ axes, velocity @ axes)
            push = force_at(center, axes @ force) + join(axes @ torque, np.zeros(3))
            loads[body.weld] = Load(loads[body.weld].inertia, loads[body.weld].force + push)
    return loads


def _resistance(fluid: Fluid, body: Body, spin: Vector, velocity: Vector) -> tuple[Vector, Vector]:
    """Torque and force, all along the body's principal axes."""
    half = sqrt(body.spread) * np.sqrt(1.5 * np.maximum(body.gyration.sum() - 2 * body.gyration, 1e-15))
    second = np.roll(half, 1)
    third = np.roll(half, 2)
    radius = half.mean()
    turning = (
        0.5 * fluid.density * half * (second**4 + third**4) * abs(spin) + 8 * math.pi * fluid.viscosity * radius**3
    )
    moving = 2 * fluid.density * second * third * abs(velocity) + 6 * math.pi * fluid.viscosity * radius
    return -turning * spin, -moving * velocity
