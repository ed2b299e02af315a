"""Where a ray enters a shape, in the shape's own frame. A miss gives a NaN or infinite distance, or a negative one."""

import math
from collections.abc import Callable

import numpy as np

from warpenvs.compiler import Real, Vector, array, select, sqrt
from warpenvs.geometry.geoms import GeomType

Entry = tuple[Real, Vector]  # the multiple of the ray's direction, and a normal of any length


def _enter_ball(origin: Vector, direction: Vector, radius: Real) -> Real:
    """In any number of dimensions. Working from the nearest point keeps a small, distant ball precise."""
    inverse = 1 / (direction @ direction)
    nearest = -(origin @ direction) * inverse
    offset = origin + nearest * direction
    return nearest - sqrt((radius * radius - offset @ offset) * inverse)


def _within(x: Real, reach: Real) -> Real:
    """Half the cost of `clip`."""
    x = select(x > reach, reach, x)
    return select(x < -reach, -reach, x)


def plane(origin: Vector, direction: Vector, size: Vector) -> Entry:
    distance = -origin[2] / direction[2]
    inside = ((abs(origin[:2] + distance * direction[:2]) <= size[:2]) | (size[:2] <= 0)).all()
    return select(inside & (direction[2] < 0), distance, math.inf), array([0.0, 0.0, 1.0])


def sphere(origin: Vector, direction: Vector, size: Vector) -> Entry:
    distance = _enter_ball(origin, direction, size[0])
    return distance, origin + distance * direction


def ellipsoid(origin: Vector, direction: Vector, size: Vector) -> Entry:
    distance = _enter_ball(origin / size, direction / size, 1.0)
    return distance, (origin + distance * direction) / size**2


def capsule(origin: Vector, direction: Vector, size: Vector) -> Entry:
    # Where the ray meets the endless cylinder says which ball on the axis it enters by. Along the axis, the nearer.
    side = _enter_ball(origin[:2], direction[:2], size[0])
    height = select(direction[:2] @ direction[:2] < 1e-12, origin[2], origin[2] + side * direction[2])
    from_ball = origin - array([0.0, 0.0, _within(height, size[1])])
    distance = select(abs(height) <= size[1], side, _enter_ball(from_ball, direction, size[0]))
    return distance, from_ball + distance * direction


def capsule_blocks(origin: Vector, direction: Vector, size: Vector) -> Real:
    """Where a ray of length one is nearest to the axis, if that is inside. For a shadow, it is as good as the entry."""
    flat = direction[:2]
    height = origin[2] - direction[2] * (origin[:2] @ flat) / (flat @ flat + 1e-12)
    from_ball = origin - array([0.0, 0.0, _within(height, size[1])])
    nearest = -(from_ball @ direction)
    offset = from_ball + nearest * direction
    return select(offset @ offset <= size[0] * size[0], nearest, math.inf)


def cylinder(origin: Vector, direction: Vector, size: Vector) -> Entry:
    side = _enter_ball(origin[:2], direction[:2], size[0])
    up = select(direction[2] < 0, 1.0, -1.0)
    on_side = abs(origin[2] + side * direction[2]) <= size[1]
    distance = select(on_side, side, (up * size[1] - origin[2]) / direction[2])
    radial = origin[:2] + distance * direction[:2]
    normal = np.where(on_side, array([*radial, 0.0]), array([0.0, 0.0, up]))
    return select(on_side | (radial @ radial <= size[0] ** 2), distance, math.inf), normal


def box(origin: Vector, direction: Vector, size: Vector) -> Entry:
    facing = np.where(direction < 0, 1.0, -1.0)
    pace = -facing / np.maximum(abs(direction), 1e-20)
    enters = (facing * size - origin) * pace
    leaves = (-facing * size - origin) * pace
    distance = enters.max()
    return select(distance <= leaves.min(), distance, math.inf), np.where(enters == distance, facing, 0.0)


SHAPES: dict[GeomType, Callable[[Vector, Vector, Vector], Entry]] = {
    GeomType.PLANE: plane,
    GeomType.SPHERE: sphere,
    GeomType.CAPSULE: capsule,
    GeomType.ELLIPSOID: ellipsoid,
    GeomType.CYLINDER: cylinder,
    GeomType.BOX: box,
}
