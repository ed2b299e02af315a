"""Where spheres and capsules touch each other, cylinders and boxes. A sphere is a capsule of no length."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from warpenvs.compiler import (
    Bool,
    Int,
    Real,
    Table,
    Variable,
    Vector,
    clip,
    iterate,
    maximum,
    minimum,
    repeat,
    select,
    sqrt,
    when,
    zeros,
)
from warpenvs.geometry.assets import Assets
from warpenvs.geometry.convex import nearest
from warpenvs.geometry.geoms import GeomType
from warpenvs.geometry.shapes import ContactPoint, Shape, Solid, largest_axis
from warpenvs.geometry.spatial import Pose, cross, normalized

_BISECTIONS = 22  # float32 resolves no finer
_TILT = 1e-3  # rad
_GRAZING = 2e-5  # of the shapes' size: bisection finds no normal for a segment that comes this near


def capsule_capsule(a: Shape, b: Shape, margin: Real) -> Iterator[ContactPoint]:
    """The nearest points of the two segments; if they are parallel, both ends of the stretch that they share."""
    between = b.center - a.center
    across = cross(a.axis, b.axis)
    cosine = a.axis @ b.axis
    along_a = a.axis @ between
    along_b = b.axis @ between
    sine_squared = across @ across
    parallel = (sine_squared <= 1e-8) & (a.half_length > 0) & (b.half_length > 0)

    def closest(start: Real) -> tuple[Real, Real, Vector]:
        t = clip(clip(start, -a.half_length, a.half_length) * cosine - along_b, -b.half_length, b.half_length)
        s = clip(t * cosine + along_a, -a.half_length, a.half_length)
        return s, t, between + t * b.axis - s * a.axis

    crossing = (along_a - cosine * along_b) / maximum(sine_squared, 1e-12)
    *_, gap = closest(crossing)
    with when(gap @ gap < (a.radius + b.radius + margin) ** 2):
        for end in repeat(select(parallel, 2, 1), most=2):
            s, t, gap = closest(select(parallel, (2 * end - 1) * a.half_length, crossing))
            # Between the insides of two segments, the gap is along their common perpendicular. Saying so keeps
            # rounding errors from becoming the normal when the segments all but cross.
            perpendicular = normalized(across, b.pose.rotation[:, 0])
            inside = (abs(s) < a.half_length) & (abs(t) < b.half_length) & np.logical_not(parallel)
            gap = np.where(inside, (between @ perpendicular) * perpendicular, gap)
            length = sqrt(gap @ gap)
            rounding = 1e-6 * (a.radius + b.radius + a.half_length + b.half_length)
            normal = normalized(select(length < rounding, 0.0, 1.0) * gap, perpendicular)
            yield _meeting(a, s, normal, length - a.radius - b.radius, end)


def capsule_cylinder(a: Shape, b: Shape, margin: Real) -> Iterator[ContactPoint]:
    """The point of the segment that is deepest in the cylinder, and if it lies flat, the ends of that stretch.

    As MuJoCo does, this finds those ends by tilting the segment a little, each way.
    """
    found = Variable((0.0, 0.0))
    tilts = Table([0.0, _TILT, -_TILT])
    for attempt, keep_going in iterate(len(tilts)):
        s, distance, outward = _deepest(a, lambda at: _cylinder_distance(b, at - b.center), margin, tilts[attempt])
        keep_going((distance < margin) & ((attempt == 0) | (a.half_length > 0)))
        first, latest = found.get()
        meeting = Variable(_meeting(a, s, -outward, distance, 0))
        pierced = _mend_if_pierced(a, b, GeomType.CYLINDER, meeting, attempt == 0)
        with when((attempt == 0) | (minimum(abs(s - first), abs(s - latest)) > 0.1 * a.radius)):
            found.set((select(attempt == 0, s, first), s))
            yield replace(meeting.get(), number=attempt)
        keep_going(~pierced)


def capsule_box(a: Shape, b: Shape, margin: Real) -> Iterator[ContactPoint]:
    """The point of the segment that is deepest in the box, and the far end of the stretch above that face."""
    middle, axis = np.stack([a.center - b.center, a.axis]) @ b.pose.rotation
    inside = replace(a, pose=Pose(middle, np.stack([axis] * 3, 1)))
    s, distance, outward = _deepest(inside, lambda at: _box_distance(b.size, at), margin, 0.0)
    with when(distance < margin):
        face = largest_axis(abs(outward))
        pace = 1 / np.where(abs(axis) < 1e-12, 1e-12, axis)
        crossing = -middle * pace
        stretch = np.where(face > 0, np.inf, b.size * abs(pace))
        low = maximum((crossing - stretch).max(), -a.half_length)
        high = minimum((crossing + stretch).min(), a.half_length)
        other = select(s - low > high - s, low, high)
        other = Variable(select((low < high) & (abs(other - s) > 0.1 * a.radius), other, np.nan))
        for number in repeat(2):
            along = select(number == 0, s, other.get())
            gap, outward = _box_distance(b.size, middle + along * axis)
            meeting = Variable(_meeting(a, along, -(b.pose.rotation @ outward), gap - a.radius, 0))
            with when(_mend_if_pierced(a, b, GeomType.BOX, meeting, number == 0)):
                other.set(np.nan)
            yield replace(meeting.get(), number=number)


def _mend_if_pierced(a: Shape, b: Shape, kind: GeomType, meeting: Variable[ContactPoint], deepest: Bool) -> Bool:
    """Once the segment is in the solid, the way out for its deepest point may not be a way out for all of it."""
    pierced = Variable[Bool](False)
    size = a.bounding_radius + b.bounding_radius
    found = meeting.get()
    with when(deepest & (a.half_length > 0) & (found.distance + a.radius < _GRAZING * size)):
        capsule, solid = Solid(a, [GeomType.CAPSULE], Assets()), Solid(b, [kind], Assets())
        depth = (capsule.farthest(found.normal) - solid.farthest(-found.normal)) @ found.normal
        with when(depth + found.distance > _GRAZING * size):
            pierced.set(True)
            meeting.set(nearest(capsule, solid, math.inf))
    return pierced.get()


def _box_distance(size: Vector, point: Vector) -> tuple[Real, Vector]:
    """The signed distance of a point from the surface, and the direction in which it grows."""
    beyond = abs(point) - size
    outside = np.maximum(beyond, 0.0)
    distance = select(outside @ outside > 0, sqrt(outside @ outside), beyond.max())
    return distance, normalized(outside, largest_axis(beyond)) * np.where(point < 0, -1.0, 1.0)


def _deepest(
    a: Shape, distance_of: Callable[[Vector], tuple[Real, Vector]], margin: Real, tilt: Real
) -> tuple[Real, Real, Vector]:
    """How far along the segment, at what distance, and facing which way. Depth is concave, so bisection finds it."""
    s = Variable(0.0)
    reach = Variable(1.0 * a.half_length)
    distance = Variable(0.0)
    outward = Variable(zeros(3))
    for _, keep_going in iterate(_BISECTIONS):
        here, direction = distance_of(a.center + s.get() * a.axis)
        distance.set(here - a.radius)
        outward.set(direction)
        slope = direction @ a.axis
        step = 0.5 * reach.get()
        keep_going((distance.get() - abs(slope) * reach.get() < margin) & (step > 0))
        s.add(select(slope > tilt, -step, step))
        reach.set(step)
    return s.get(), distance.get(), outward.get()


def _cylinder_distance(cylinder: Shape, offset: Vector) -> tuple[Real, Vector]:
    """The signed distance of a point from the surface, and the direction in which it grows."""
    height = offset @ cylinder.axis
    radial = offset - height * cylinder.axis
    beside = sqrt(radial @ radial) - cylinder.radius
    beyond = abs(height) - cylinder.half_length
    past_rim = (beside > 0) & (beyond > 0)
    distance = select(past_rim, sqrt(beside * beside + beyond * beyond), maximum(beside, beyond))
    sideways = select(past_rim, beside / distance, select(beside > beyond, 1.0, 0.0))
    endways = select(past_rim, beyond / distance, select(beside > beyond, 0.0, 1.0))
    return distance, sideways * normalized(radial, (1.0, 0.0, 0.0)) + select(
        height < 0, -endways, endways
    ) * cylinder.axis


def _meeting(capsule: Shape, s: Real, normal: Vector, distance: Real, number: Int) -> ContactPoint:
    point = capsule.center + s * capsule.axis + (capsule.radius + 0.5 * distance) * normal
    return ContactPoint(point, normal, distance, number)
