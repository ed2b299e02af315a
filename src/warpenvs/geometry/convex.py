"""Where any two convex shapes touch: the depth and the normal from `separation`, and the points from their facets."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from warpenvs.compiler import Bool, List, Real, Variable, Vector, maximum, minimum, traced, when, zeros
from warpenvs.geometry.boxes import best_face, box_box
from warpenvs.geometry.geoms import GeomType
from warpenvs.geometry.patches import covers, overlap, reduce_manifold
from warpenvs.geometry.separation import TOLERANCE, separation
from warpenvs.geometry.shapes import ContactPoint, Facet, Solid
from warpenvs.geometry.spatial import cross

_LEVEL = 0.0888  # the slope up to which MuJoCo has a face or an edge touch at several points: 5.1 degrees
_RESTING = 0.026  # rad between a contact's normal and a face's, within which it takes the face's; MuJoCo allows 0.089
_SHORT = 2e-3  # of the depth: by how much the facets' deepest point may fall short of it
_SMOOTH = (GeomType.SPHERE, GeomType.ELLIPSOID)


def nearest(a: Solid, b: Solid, cutoff: Real) -> ContactPoint:
    """Where the shapes are nearest, or overlap most. Of a distance past the cutoff, only that much is right."""
    origin = a.shape.center
    first, second = a.moved(-origin), b.moved(-origin)
    rounding = a.rounding + b.rounding
    size = a.shape.bounding_radius + b.shape.bounding_radius
    cores = separation(first.farthest_in_core, second.farthest_in_core, second.shape.center, cutoff + rounding, size)
    point = origin + (cores.point + 0.5 * (a.rounding - b.rounding) * cores.normal)
    return ContactPoint(point, cores.normal, cores.distance - rounding)


def convex_convex(
    a: Solid, b: Solid, margin: Real, multi_point: Bool = True, any_slope: bool = False
) -> Iterator[ContactPoint]:
    """Up to four points. With `any_slope`, they may be anywhere on two faces, and not only where those lie level."""
    face = best_face(a.shape, b.shape)
    with when(face[0] < margin):
        boxes = a.is_a(GeomType.BOX) & b.is_a(GeomType.BOX)
        deepest = _deepest(a, b, margin, boxes, face)
        with when(deepest.distance < margin):
            smooth = a.is_a(*_SMOOTH) | b.is_a(*_SMOOTH)
            size = minimum(a.shape.bounding_radius, b.shape.bounding_radius)
            found = List[tuple[Vector, Real]]()
            least = Variable(margin + 0.0)
            point = Variable(deepest.point)
            normal = Variable(deepest.normal)
            with when((multi_point & ~smooth) | a.is_a(GeomType.ELLIPSOID)):
                second = b.facet(-deepest.normal)
                with when(a.is_a(GeomType.ELLIPSOID) & _faces(second, deepest.normal)):
                    lowest = a.farthest(-second.normal)  # far more precise than what the search ended with
                    with when(covers(second, lowest)):
                        point.set(lowest - 0.5 * deepest.distance * second.normal)
                        normal.set(-second.normal)
                with when(~smooth):
                    first = a.facet(deepest.normal)
                    with when(~boxes):
                        normal.set(_resting_normal(first, second, deepest.normal))
                    rolled = first.rolled(normal.get()), second.rolled(-normal.get())
                    for before, after in zip((first, second), rolled, strict=True):
                        point.add(before.radius * (after.normal - before.normal))
                    for corner, distance in overlap(*rolled, normal.get(), size):
                        with when((distance < margin) & (any_slope | boxes | _is_level(corner, distance, deepest))):
                            found.push((corner, maximum(distance, deepest.distance)))
                            least.set(minimum(least.get(), distance))
            # Near a corner or a curve, the facets may miss the place of contact.
            error = 4 * TOLERANCE * (a.shape.bounding_radius + b.shape.bounding_radius)
            with when(least.get() >= minimum(deepest.distance + _SHORT * (margin - deepest.distance) + error, margin)):
                found.push((point.get(), deepest.distance))
            yield from reduce_manifold(found, normal.get(), size)


def _deepest(a: Solid, b: Solid, margin: Real, boxes: Bool, face: tuple[Real, Vector]) -> ContactPoint:
    found = Variable(ContactPoint(zeros(3), zeros(3), 0.0))
    with when(boxes):
        found.set(box_box(a.shape, b.shape, face))
    distance = found.get().distance
    may_be_apart = traced(margin) or margin > 0
    with when(~boxes | (may_be_apart & (distance > 0) & (distance < margin))):
        found.set(nearest(a, b, margin))
    return replace(found.get(), number=0)


def _faces(facet: Facet, normal: Vector) -> Bool:
    tilt = cross(facet.normal, normal)
    return (facet.count > 2) & (tilt @ tilt < _RESTING**2)


def _resting_normal(first: Facet, second: Facet, normal: Vector) -> Vector:
    """A face's, if that is nearly it. Soft contacts tilt a body at a rim, and the true normal would push it along."""
    normal_or_first = np.where(_faces(first, normal), first.normal, normal)
    return np.where(_faces(second, normal), -second.normal, normal_or_first)


def _is_level(point: Vector, distance: Real, deepest: ContactPoint) -> Bool:
    way = point - deepest.point
    return (distance - deepest.distance) ** 2 <= _LEVEL**2 * (way @ way)
