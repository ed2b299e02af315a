"""What a ray must pass through to meet a thing, or any of a group."""

import math

import numpy as np

from warpenvs.compiler import Array, Int, Real, Variable, array, repeat, select, zeros
from warpenvs.geometry.geoms import GeomType
from warpenvs.render.records import Envelope, Eye, Look, Thing, width


def bound_of(thing: Thing, look: Look, eye: Eye, near: float) -> Envelope:
    """Of anything but a plane. It has room for the rounding of a ray's test against it."""
    radius, half_length, _ = thing.size
    is_capsule, is_sphere = look.type == int(GeomType.CAPSULE), look.type == int(GeomType.SPHERE)
    core = np.where(look.mesh >= 0, thing.size * look.box_size, np.where(is_sphere, 0.0, thing.size))
    core = np.where(look.type == int(GeomType.CYLINDER), array([radius, radius, half_length]), core)
    core = np.where(is_capsule, array([0.0, 0.0, half_length]), core)
    center = thing.position + thing.rotation @ (thing.size * look.box_center)
    margin = select(is_capsule | is_sphere, radius, 0.0) + 1e-5 * (abs(center) + core).sum()
    *across, back = center @ eye.rotation
    *halves, depth = abs(eye.rotation.T @ thing.rotation) @ core + margin
    depths = np.maximum(array([-back - depth, -back + depth]), near)
    low = np.outer(array(across) - halves, 1 / depths).min(axis=1)
    high = np.outer(array(across) + halves, 1 / depths).max(axis=1)
    return Envelope(center, abs(thing.rotation) @ core + margin, 0.5 * (high + low), 0.50001 * (high - low))


def around(bounds: Array[Real], first: Int, count: Int) -> Envelope:
    """Of some rows, which lie end to end."""
    low, high = Variable(zeros(5) + math.inf), Variable(zeros(5) - math.inf)
    for index in repeat(count):
        row = array([bounds.at(width(Envelope) * (first + index) + item).get() for item in range(width(Envelope))])
        center, size = np.hstack([row[:3], row[6:8]]), np.hstack([row[3:6], row[8:]])
        low.set(np.minimum(low.get(), center - size))
        high.set(np.maximum(high.get(), center + size))
    center, size = 0.5 * (high.get() + low.get()), 0.50001 * (high.get() - low.get())
    return Envelope(center[:3], size[:3], center[3:], size[3:])
