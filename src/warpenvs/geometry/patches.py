"""From two facets that press on each other to at most four points of contact."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from warpenvs.compiler import (
    Array,
    Bool,
    List,
    Real,
    Table,
    Variable,
    Vector,
    array,
    maximum,
    minimum,
    repeat,
    select,
    sqrt,
    when,
    zeros,
)
from warpenvs.geometry.facets import MAX_CORNERS, Facet
from warpenvs.geometry.shapes import ContactPoint
from warpenvs.geometry.spatial import cross, normalized

_LEAST_FACING = 0.3  # the cosine between a facet's normal and the contact's, below which it is seen too much on edge
_SLACK = 1e-6  # of the smaller shape's size, by which a facet is widened so that edges which coincide count as inside
_LINE_SLACK = 1e-2  # likewise, of a round side's radius: the line along it moves with the normal's error
_ALONGSIDE = 0.05  # rad between such a line and an edge, within which it needs that slack
_DISTINCT = 0.01  # of the smaller shape's size: a point that is nearer to the others than this adds nothing


@dataclass(frozen=True)
class _Edge:
    """An edge of one facet as it falls on the other's plane, and the stretch of it that is inside that facet."""

    start: Vector
    step: Vector
    enters: Real = 0.0
    leaves: Real = 1.0

    def in_half_plane(self, point: Vector, inward: Vector, slack: Real) -> tuple[Real, Real]:
        rate = inward @ self.step
        crossing = (inward @ (self.start - point) + slack) / maximum(abs(rate), 1e-30)
        enters = select(rate > 0, maximum(self.enters, -crossing), self.enters)
        return enters, select(rate > 0, self.leaves, minimum(self.leaves, crossing))

    def in_circle(self, center: Vector, radius: Real) -> tuple[Real, Real]:
        pace = 1 / maximum(self.step @ self.step, 1e-30)
        middle = (center - self.start) @ self.step * pace
        aside = self.start + middle * self.step - center
        half = sqrt(maximum(radius**2 - aside @ aside, 0.0) * pace)
        return maximum(middle - half, 0.0), minimum(middle + half, 1.0)


def overlap(first: Facet, second: Facet, normal: Vector, size: Real) -> Iterator[tuple[Vector, Real]]:
    """The corners of the facets' overlap as seen along the normal: each midway between them, with their distance."""
    facing = (first.normal @ normal > _LEAST_FACING) & (second.normal @ normal < -_LEAST_FACING)
    with when(facing & (first.count > 1) & (second.count > 1)):
        # Points beside a line would set its cylinder rolling, so a line cuts nothing but another line.
        with when(~second.is_line | first.is_line):
            yield from _rim_over(first, second, normal, size, backwards=False)
        with when(~first.is_line):
            yield from _rim_over(second, first, -normal, size, backwards=True)


def _rim_over(own: Facet, other: Facet, toward: Vector, size: Real, backwards: bool) -> Iterator[tuple[Vector, Real]]:
    """The corners of the overlap that lie on one facet's rim. Facing rims run opposite ways, so one goes backwards."""
    origin = other.corners.at(0).get()
    slant = other.normal * (1 / (other.normal @ toward))

    def shadow(corner: Vector) -> Vector:
        return corner + (slant @ (origin - corner)) * toward

    edges = Array.blank((zeros(3), zeros(3)), MAX_CORNERS)
    stretches = Array.blank((0.0, 1.0), MAX_CORNERS)
    final = own.last_corner()
    last = Variable(shadow(final))
    for index in repeat(own.count, most=MAX_CORNERS):
        here = shadow(own.corners.at(index).get())
        edges.at(index).set((last.get(), here - last.get()))
        stretches.at(index).set((0.0, 1.0))
        last.set(here)

    def cut(inside: Callable[[_Edge], tuple[Real, Real]]) -> None:
        for index in repeat(own.count, most=MAX_CORNERS):
            stretches.at(index).set(inside(_Edge(*edges.at(index).get(), *stretches.at(index).get())))

    slack = _SLACK * size
    line_slack = select(own.is_line, _LINE_SLACK * minimum(own.radius, size), 0.0)
    along = normalized(edges.at(0).get()[1], zeros(3))
    with when(other.is_disc):
        cut(partial(_Edge.in_circle, center=other.center, radius=other.radius + slack))
    with when(~other.is_disc):
        for point, inward in half_planes(other):
            room = slack + select(other.is_line | (abs(inward @ along) < _ALONGSIDE), line_slack, 0.0)
            cut(partial(_Edge.in_half_plane, point=point, inward=inward, slack=room))

    start = Variable(final)
    for index in repeat(own.count, most=MAX_CORNERS):
        enters, leaves = stretches.at(index).get()
        step = own.corners.at(index).get() - start.get()
        with when(enters < leaves):
            crosses = other.is_line & ((leaves - enters) ** 2 * (step @ step) < (10 * line_slack) ** 2)
            first, second = (leaves, enters) if backwards else (enters, leaves)
            first = select(crosses, 0.5 * (enters + leaves), first)
            # Where an edge leaves the other facet, one of that facet's enters, unless its corners are only some.
            for end in repeat(select((second > 0) & (second < 1) & other.is_thinned & ~own.is_line, 2, 1), most=2):
                point = start.get() + select(end == 0, first, second) * step
                distance = slant @ (origin - point)
                yield point + 0.5 * distance * toward, distance
        start.set(own.corners.at(index).get())


def covers(facet: Facet, point: Vector) -> Bool:
    """Whether the point is straight above or below a polygon or disc."""
    inside = Variable[Bool](True)
    with when(facet.is_disc):
        aside = cross(point - facet.center, facet.normal)
        inside.set(aside @ aside <= facet.radius**2)
    with when(~facet.is_disc):
        for corner, inward in half_planes(facet):
            inside.set(inside.get() & (inward @ (point - corner) >= 0))
    return inside.get()


def half_planes(facet: Facet) -> Iterator[tuple[Vector, Vector]]:
    """A loop over a point of each side, and its inward normal. A line has a side at each end too."""
    is_line = facet.is_line
    count = select(is_line, 4, facet.whole_count)
    last = Variable(facet.whole_corner(facet.whole_count - 1))
    for index in repeat(count):
        here = facet.whole_corner(select(is_line & (index > 1), index - 2, index))
        along = last.get() - here
        inward = np.where(is_line & (index > 1), along, cross(along, facet.normal))
        yield here, normalized(inward, zeros(3))
        last.set(here)


def reduce_manifold(
    found: List[tuple[Vector, Real]], normal: Vector, size: Real, centers: Sequence[Vector] = ()
) -> Iterator[ContactPoint]:
    """The deepest point, the farthest from it, and the two that then add most area. There must be one.

    If it can, the last brings the nearer of the two shapes' centres over the points, or a body at a rim would topple.
    """

    def best(score: Callable[[Vector, Real], Real]) -> tuple[Vector, Real, Real]:
        leader = Variable((zeros(3), 0.0, -math.inf))
        for point, distance in found:
            with when(score(point, distance) > leader.get()[2]):
                leader.set((point, distance, score(point, distance)))
        return leader.get()

    deepest = best(lambda _, distance: -distance)
    a = deepest[0]
    farthest = best(lambda point, _: sqrt((point - a) @ (point - a)))
    b = farthest[0]
    pace = 1 / maximum(farthest[2], 1e-30)  # turns an area into a height above that base
    left = pace * cross(normal, b - a)
    widest = best(lambda point, _: abs(left @ (point - a)))
    c = widest[0]
    up = select(left @ (c - a) < 0, -pace, pace) * normal
    sides = [(start, cross(end - start, up)) for start, end in ((a, b), (b, c), (c, a))]
    bears = _bearing(centers, normal, (a, b, c), sides) if centers else lambda point: False

    def gain(point: Vector, _: Real) -> Real:
        height = array([outward @ (point - start) for start, outward in sides]).max()
        return height + select(bears(point) & (height > _DISTINCT * size), 2 * size, 0.0)

    last = best(gain)
    for number, (point, distance, apart) in Table([(*deepest[:2], math.inf), farthest, widest, last]).numbered():
        with when(apart > _DISTINCT * size):
            yield ContactPoint(point, normal, distance, number)


def _bearing(
    centers: Sequence[Vector], normal: Vector, triangle: Sequence[Vector], sides: Sequence[tuple[Vector, Vector]]
) -> Callable[[Vector], Bool]:
    """The test of whether a fourth point takes in a centre that the triangle leaves out, beside its first corner."""
    a, b, c = triangle
    first, second = (cross(center - a, normal) for center in centers)
    center = np.where(first @ first < second @ second, *centers)
    past_ab, past_ca = (outward @ (center - a) > 0 for _, outward in (sides[0], sides[2]))
    end = np.where(past_ab, b, c)
    # The point must be in the wedge behind the centre, as that is seen from the side's two ends.
    edges = [cross(center - corner, normal) for corner in (a, end)]
    hand = select(past_ab | past_ca, edges[0] @ (end - a), 0.0)
    return lambda point: (hand * (edges[0] @ (point - center)) < 0) & (hand * (edges[1] @ (point - center)) > 0)
