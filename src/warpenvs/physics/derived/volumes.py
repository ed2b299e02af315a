"""Whether a point is inside a site."""

from collections.abc import Callable

from warpenvs.compiler import Bool, Vector, array, maximum
from warpenvs.geometry.geoms import GeomType


def _in_ball(point: Vector, radius: float) -> Bool:
    return point @ point < radius * radius


def _in_capsule(size: Vector, point: Vector) -> Bool:
    beyond = maximum(abs(point[2]) - size[1], 0.0)
    return _in_ball(array([point[0], point[1], beyond]), size[0])


VOLUMES: dict[GeomType, Callable[[Vector, Vector], Bool]] = {
    GeomType.SPHERE: lambda size, point: _in_ball(point, size[0]),
    GeomType.CAPSULE: _in_capsule,
    GeomType.ELLIPSOID: lambda size, point: _in_ball(point / size, 1.0),
    GeomType.CYLINDER: lambda size, point: _in_ball(point[:2], size[0]) & (abs(point[2]) < size[1]),
    GeomType.BOX: lambda size, point: (abs(point) < size).all(),
}


def contains(kind: GeomType, size: Vector, point: Vector) -> Bool:
    """The point is in the shape's own frame."""
    return VOLUMES[kind](array(size), array(point))
