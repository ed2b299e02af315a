"""Where any two convex shapes touch: the depth and the normal from `separation`, and the points from their facets."""

from collections.abc import Iterator
from dataclasses import replace

from warpenvs.compiler import Bool, List, Real, Variable, Vector, maximum, minimum, traced, when, zeros
from warpenvs.geometry.boxes import best_face, box_box
from warpenvs.geometry.geoms import GeomType
from warpenvs.geometry.patches import overlap, reduce_manifold
from warpenvs.geometry.separation import TOLERANCE, separation
from warpenvs.geometry.shapes import ContactPoint, Facet, Solid
from warpenvs.geometry.spatial import cross

_LEVEL = 0.0888  # the slope up to which MuJoCo has a face or an edge touch at several points: 5.1 degrees
_FLUSH = 1e-4  # rad between a contact's normal and a face's, within which the contact is on that face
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
            normal = deepest.normal
            found = List[tuple[Vector, Real]]()
            least = Variable(margin + 0.0)
            point = Variable(deepest.point)
            with when((multi_point & ~smooth) | a.is_a(GeomType.ELLIPSOID)):
                under = b.facet(-normal)
                with when(a.is_a(GeomType.ELLIPSOID) & _is_flush(under, normal)):
                    point.set(a.farthest(normal) + 0.5 * deepest.distance * normal)  # far more precise
                with when(~smooth):
                    for corner, distance in overlap(a.facet(normal), under, normal, size):
                        with when((distance < margin) & (any_slope | boxes | _is_level(corner, distance, deepest))):
                            found.push((corner, maximum(distance, deepest.distance)))
                            least.set(minimum(least.get(), distance))
            # Near a corner or a curve, the facets may miss the place of contact.
            error = 4 * TOLERANCE * (a.shape.bounding_radius + b.shape.bounding_radius)
            with when(least.get() >= minimum(deepest.distance + _SHORT * (margin - deepest.distance) + error, margin)):
                found.push((point.get(), deepest.distance))
            yield from reduce_manifold(found, normal, size)


def _deepest(a: Solid, b: Solid, margin: Real, boxes: Bool, face: tuple[Real, Vector]) -> ContactPoint:
    found = Variable(ContactPoint(zeros(3), zeros(3), 0.0))
    with when(boxes):
        found.set(box_box(a.shape, b.shape, face))
    distance = found.get().distance
    may_be_apart = traced(margin) or margin > 0
    with when(~boxes | (may_be_apart & (distance > 0) & (distance < margin))):
        found.set(nearest(a, b, margin))
    return replace(found.get(), number=0)


def _is_flush(facet: Facet, normal: Vector) -> Bool:
    tilt = cross(facet.normal, normal)
    return (facet.count > 2) & (tilt @ tilt < _FLUSH**2)


def _is_level(point: Vector, distance: Real, deepest: ContactPoint) -> Bool:
    way = point - deepest.point
    return (distance - deepest.distance) ** 2 <= _LEVEL**2 * (way @ way)
