"""Where any two convex shapes touch: the depth and the normal from `separation`, and the points from their facets."""

from collections.abc import Iterator

import numpy as np

from warpenvs.compiler import (
    Bool,
    List,
    Real,
    Variable,
    Vector,
    differentiating,
    frozen,
    maximum,
    minimum,
    select,
    traced,
    when,
    with_slope,
    zeros,
)
from warpenvs.geometry.boxes import best_face, box_box, cross_edges
from warpenvs.geometry.facets import Facet
from warpenvs.geometry.geoms import GeomType
from warpenvs.geometry.patches import covers, overlap, reduce_manifold
from warpenvs.geometry.separation import TOLERANCE, separation
from warpenvs.geometry.shapes import ContactPoint, Solid
from warpenvs.geometry.spatial import cross
from warpenvs.geometry.touching import Surface, following

_LEVEL = 0.0888  # the slope up to which MuJoCo has a face or an edge touch at several points: 5.1 degrees
_RESTING = 0.033  # rad between a contact's normal and a face's, within which it takes the face's; MuJoCo allows 0.089
_SHORT = 2e-3  # of the depth: by how much the facets' deepest point may fall short of it
_NEAR = 0.03  # of the smaller shape's size: a point of the facets that is this near the deepest stands in for it
_SMOOTH = (GeomType.SPHERE, GeomType.ELLIPSOID)


def nearest(a: Solid, b: Solid, cutoff: Real) -> ContactPoint:
    """Where the shapes are nearest, or overlap most. Of a distance past the cutoff, only that much is right."""
    origin = a.shape.center
    first, second = a.moved(-origin), b.moved(-origin)
    rounding = a.rounding + b.rounding
    size = a.shape.bounding_radius + b.shape.bounding_radius
    cores = separation(first.farthest_in_core, second.farthest_in_core, second.shape.center, cutoff + rounding, size)
    if differentiating():
        cores = frozen(cores)
        half = 0.5 * cores.distance * cores.normal
        on_first = Surface.of_core(first, cores.point - half, cores.normal)
        cores = following(cores, on_first, Surface.of_core(second, cores.point + half, -cores.normal))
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
            manifold = _Manifold(a, b, deepest, margin)
            alone = Variable[Bool](False)
            with when(~b.is_a(*_SMOOTH) & (multi_point | a.is_a(*_SMOOTH))):
                second = b.facet(-deepest.normal)
                with when(a.is_a(*_SMOOTH)):
                    manifold.rest_on(a, second)
                with when(~a.is_a(*_SMOOTH)):
                    first = a.facet(deepest.normal)
                    manifold.add_overlap(first, second, rests=~boxes, any_slope=any_slope | boxes)
                    alone.set(boxes & cross_edges(deepest, face) & ~_parallel(first.normal, second.normal, _RESTING))
            for point in manifold.points():
                with when(~alone.get() | (point.number == 0)):
                    yield point


def _deepest(a: Solid, b: Solid, margin: Real, boxes: Bool, face: tuple[Real, Vector]) -> ContactPoint:
    found = Variable(ContactPoint(zeros(3), zeros(3), 0.0))
    with when(boxes):
        found.set(box_box(a.shape, b.shape, face))
    distance = found.get().distance
    may_be_apart = traced(margin) or margin > 0
    with when(~boxes | (may_be_apart & (distance > 0) & (distance < margin))):
        found.set(nearest(a, b, margin))
    return found.get()


def _parallel(a: Vector, b: Vector, within: Real) -> Bool:
    tilt = cross(a, b)
    return tilt @ tilt < within**2


class _Manifold:
    """The points around a pair's deepest.

    A search finds that one only roughly, and a ball or a cylinder rolls away on the least error. So a face that is
    nearly square to the normal decides the normal, and facets decide the points.
    """

    def __init__(self, a: Solid, b: Solid, deepest: ContactPoint, margin: Real) -> None:
        self._deepest = deepest
        self._margin = margin
        self._centers = a.shape.center, b.shape.center
        self._size = minimum(a.shape.bounding_radius, b.shape.bounding_radius)
        self._error = 4 * TOLERANCE * (a.shape.bounding_radius + b.shape.bounding_radius)
        self._normal = Variable(deepest.normal)
        self._found = List[tuple[Vector, Real]]()
        self._lowest = Variable((deepest.point, margin + 0.0))  # of those found
        self._rolls = Variable[Bool](False)  # a round side lies on a face, so all points must be on its line

    def rest_on(self, smooth: Solid, facet: Facet) -> None:
        with when(self._is_square(facet)):
            tip = smooth.farthest(-facet.normal)
            with when(covers(facet, tip)):
                self._normal.set(-facet.normal)
                self._add(tip - 0.5 * self._deepest.distance * facet.normal, self._deepest.distance)

    def add_overlap(self, first: Facet, second: Facet, rests: Bool, any_slope: Bool) -> None:
        deepest = self._deepest
        # Soft contacts also tilt a body at a rim, where the true normal would push it along.
        for facet, other, sign in ((first, second, 1), (second, first, -1)):
            with when(rests & self._is_square(facet, select(self._lies_on(other, facet), _LEVEL, _RESTING))):
                self._normal.set(sign * facet.normal)
                self._rolls.set(other.is_line)
        normal = self._normal.get()
        for point, distance in overlap(first.rolled(normal), second.rolled(-normal), normal, self._size):
            way = point - deepest.point
            is_level = (distance - deepest.distance) ** 2 <= _LEVEL**2 * (way @ way)
            with when((distance < self._margin) & (any_slope | is_level | self._is_near(point))):
                self._add(point, self._no_deeper(distance))

    def _no_deeper(self, distance: Real) -> Real:
        """Than the deepest point. On a level face all are as deep as that, and yet each moves by itself."""
        deepest = self._deepest.distance
        limited = maximum(distance, deepest)
        if not differentiating():
            return limited
        return with_slope(limited, select(distance > deepest - self._error, distance, deepest))

    def points(self) -> Iterator[ContactPoint]:
        deepest = self._deepest
        point, distance = self._lowest.get()
        enough = deepest.distance + _SHORT * (self._margin - deepest.distance) + self._error
        # Near a corner or a curve, the facets may miss the place of contact.
        with when(distance >= minimum(enough, self._margin)):
            stands_in = self._is_near(point) | self._rolls.get()
            self._found.push((np.where(stands_in, point, deepest.point), deepest.distance))
        return reduce_manifold(self._found, self._normal.get(), self._size, self._centers)

    def _add(self, point: Vector, distance: Real) -> None:
        self._found.push((point, distance))
        with when(distance < self._lowest.get()[1]):
            self._lowest.set((point, distance))

    def _lies_on(self, line: Facet, face: Facet) -> Bool:
        """Where a round side crosses a face's rim at a narrow angle, the slightest tilt turns the true normal far."""
        start, end = line.corners.at(0).get(), line.corners.at(1).get()
        along = end - start
        is_flat = (along @ face.normal) ** 2 < (0.5 * _RESTING) ** 2 * (along @ along)
        is_borne = Variable[Bool](False)
        with when(line.is_line & is_flat & (self._deepest.distance > -0.1 * line.radius) & (face.count > 2)):
            is_borne.set(covers(face, 0.5 * (start + end)))
        return is_borne.get()

    def _is_square(self, facet: Facet, within: Real = _RESTING) -> Bool:
        return (facet.count > 2) & _parallel(facet.normal, self._deepest.normal, within)

    def _is_near(self, point: Vector) -> Bool:
        way = point - self._deepest.point
        return way @ way < (_NEAR * self._size) ** 2
