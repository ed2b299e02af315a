"""The path of a tendon around a sphere or an endless cylinder, in that geom's frame.

Either is a path around a circle, in the plane of the sphere's centre and the two ends, or across the cylinder. In that
plane the start is on the x axis and the end has y >= 0, so that anticlockwise is the short way round. A turn is a
cosine and a sine.
"""

import math
from dataclasses import dataclass

import numpy as np

from warpenvs.compiler import (
    FLOAT32,
    FLOAT64,
    Bool,
    Real,
    Variable,
    Vector,
    array,
    iterate,
    maximum,
    select,
    sincos,
    sqrt,
    when,
)
from warpenvs.compiler.trace.graph import current
from warpenvs.geometry.spatial import cross, normalized

_MOST_ITERATIONS = 20
_TOLERANCES = {FLOAT32: 1e-4, FLOAT64: 1e-9}  # rad, of Newton's last step, which leaves an error of about its square
_ARCTANGENT_TERMS = {FLOAT32: 8, FLOAT64: 19}


@dataclass(frozen=True)
class Route:
    length: Real  # m
    leaving: Vector  # the direction at the start
    arriving: Vector  # and at the end


@dataclass(frozen=True)
class Obstacle:
    is_sphere: Bool
    radius: Real
    side: Vector  # the side site, or zeros
    inside: Bool  # whether the side site is within the radius, so that the tendon passes through the geom


def straight(start: Vector, end: Vector) -> Route:
    direction = normalized(end - start, (1.0, 0.0, 0.0))
    return Route(sqrt((end - start) @ (end - start)), direction, direction)


def wrapped(start: Vector, end: Vector, obstacle: Obstacle) -> Route:
    """`obstacle.is_sphere` must be known while tracing."""
    # Python would raise at a constant's zero divisor, even in a case that no lane takes.
    start, end = Variable((start, end)).get()
    route = Variable(straight(start, end))
    plane = _sphere_plane(start, end) if obstacle.is_sphere else _cylinder_plane(start, end)
    rise = array([0.0, 0.0, 0.0 if obstacle.is_sphere else end[2] - start[2]])
    ends = _Ends(plane[0] @ start, array([plane[0] @ end, abs(plane[1] @ end)]), obstacle.radius)

    def take(flat: Route) -> None:
        # Rolled out, a path on a cylinder is straight.
        length = sqrt(flat.length**2 + rise @ rise)
        directions = ((flat.length * way @ plane + rise) * (1 / length) for way in (flat.leaving, flat.arriving))
        route.set(Route(length, *directions))

    side = plane @ obstacle.side
    is_blocked = ends.short_arc[1] > 0
    # A tendon never crosses the ray that leads from the centre away from the side site.
    is_long = (side[1] < 0) & (ends.between[0] * side[1] > ends.between[1] * side[0])
    with when(ends.are_outside & np.logical_not(obstacle.inside) & (is_blocked | is_long)):
        take(_around(ends, is_long))
    with when(ends.are_outside & obstacle.inside & ~is_blocked):
        take(_through(ends))
    return route.get()


def _sphere_plane(start: Vector, end: Vector) -> Vector:
    """(2, 3): the plane's axes. For ends in line with the centre, any plane would do, and this is MuJoCo's."""
    x = normalized(start, (1.0, 0.0, 0.0))
    size = abs(x)
    is_y = (size[1] > size[0]) & (size[1] > size[2])
    is_z = (size[2] > size[0]) & (size[2] > size[1])
    elsewhere = np.where(array([~(is_y | is_z), is_y, is_z]), 0.0, 1.0)
    normal = cross(start, end)
    normal = np.where(normal @ normal < 1e-30, cross(x, elsewhere), normal)
    return np.stack([x, normalized(cross(normal, x), (0.0, 1.0, 0.0))])


def _cylinder_plane(start: Vector, end: Vector) -> Vector:
    x = normalized(start * [1.0, 1.0, 0.0], (1.0, 0.0, 0.0))
    y = array([-x[1], x[0], 0.0])
    return np.stack([x, select(y @ end < 0, -1.0, 1.0) * y])


class _Ends:
    """The two ends in the plane, and the angles that they make at the centre."""

    def __init__(self, start: Real, end: Vector, radius: Real) -> None:
        self.radius = radius
        self.distances = array([start, sqrt(end @ end)])
        self.between = end * (1 / self.distances[1])  # the turn from the start to the end
        self.ratios = radius / self.distances
        # From each end to where a tangent from it touches.
        self.tangents = [array([ratio, _other_leg(ratio)]) for ratio in self.ratios]
        self.short_arc = _turned(self.between, _mirrored(_turned(*self.tangents)))
        chord = end - [start, 0.0]
        self.are_outside = (self.distances[0] > radius) & (self.distances[1] > radius) & (chord @ chord > 1e-15)

    def route(self, lever: Real, rest: Real) -> Route:
        """With straight parts that pass the centre at `lever` radii, anticlockwise, and `rest` radii more of length."""
        sines = lever * self.ratios
        cosines = array([_other_leg(sine) for sine in sines])
        length = cosines @ self.distances + self.radius * rest
        return Route(length, array([-cosines[0], sines[0]]), _turned(self.between, array([cosines[1], sines[1]])))


def _around(ends: _Ends, is_long: Bool) -> Route:
    long_arc = _mirrored(_turned(ends.between, _turned(*ends.tangents)))
    arc = _angle(np.where(is_long, long_arc, ends.short_arc))
    return ends.route(select(is_long, -1.0, 1.0), select(arc < 0, arc + 2 * math.pi, arc))


def _through(ends: _Ends) -> Route:
    """The shortest path that touches the circle, which meets it as a ray does a mirror.

    The angle between the ends is convex in the angle of incidence, so Newton's method cannot miss from a right angle.
    """
    incidence = Variable(math.pi / 2)
    for _, keep_going in iterate(_MOST_ITERATIONS):
        sine, cosine = sincos(incidence.get())
        at_ends = [array([_other_leg(ratio * sine), ratio * sine]) for ratio in ends.ratios]
        twice = _turned(array([cosine, sine]), array([cosine, sine]))
        excess = _angle(_turned(twice, _mirrored(_turned(ends.between, _turned(*at_ends)))))
        slope = 2 - cosine * sum(ratio / turn[0] for ratio, turn in zip(ends.ratios, at_ends, strict=True))
        incidence.add(-excess / slope)
        keep_going(excess > _TOLERANCES[current().real] * slope)
    sine, cosine = sincos(incidence.get())
    return ends.route(sine, -2 * cosine)


def _other_leg(leg: Real) -> Real:
    return sqrt(maximum(1 - leg * leg, 1e-30))


def _turned(a: Vector, b: Vector) -> Vector:
    return array([a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]])


def _mirrored(turn: Vector) -> Vector:
    return array([turn[0], -turn[1]])


def _angle(turn: Vector) -> Real:
    """From -pi to pi. Unlike `np.arctan2`, this runs in all lanes at once."""
    cosine, sine = turn
    half = abs(sine) / (1 + abs(cosine))
    quarter = half / (1 + sqrt(1 + half * half))  # both are tangents
    series = 0.0
    for n in reversed(range(_ARCTANGENT_TERMS[current().real])):
        series = series * (quarter * quarter) + (-1) ** n * 4 / (2 * n + 1)
    acute = quarter * series
    size = select(cosine < 0, math.pi - acute, acute)
    return select(sine < 0, -size, size)
