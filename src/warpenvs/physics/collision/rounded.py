"""Where spheres and capsules touch each other and boxes, and spheres cylinders. A sphere is a capsule of no length."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from warpenvs.compiler import (
    Bool,
    Int,
    Real,
    Variable,
    Vector,
    array,
    clip,
    differentiating,
    frozen,
    iterate,
    maximum,
    minimum,
    repeat,
    select,
    sqrt,
    when,
    with_slope,
    zeros,
)
from warpenvs.geometry.assets import Assets
from warpenvs.geometry.convex import nearest
from warpenvs.geometry.geoms import GeomType
from warpenvs.geometry.shapes import ContactPoint, Shape, Solid
from warpenvs.geometry.spatial import cross, largest_axis, normalized

_BISECTIONS = 22  # float32 resolves no finer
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


def sphere_cylinder(a: Shape, b: Shape, margin: Real) -> Iterator[ContactPoint]:
    offset = a.center - b.center
    height = offset @ b.axis
    radial = offset - height * b.axis
    beside = sqrt(radial @ radial) - b.radius
    beyond = abs(height) - b.half_length
    distance, (sideways, endways, _) = _box_distance(array([beside, beyond, -math.inf]))
    outward = sideways * normalized(radial, b.pose.rotation[:, 0]) + select(height < 0, -endways, endways) * b.axis
    yield _meeting(a, 0.0, -outward, distance - a.radius, 0)


def capsule_box(a: Shape, b: Shape, margin: Real) -> Iterator[ContactPoint]:
    """The point of the segment that is deepest in the box, and the far end of the stretch above that face."""
    middle, axis = np.stack([a.center - b.center, a.axis]) @ b.pose.rotation

    def box_distance(along: Real) -> tuple[Real, Vector]:
        point = middle + along * axis
        distance, outward = _box_distance(abs(point) - b.size)
        return distance - a.radius, outward * np.where(point < 0, -1.0, 1.0)

    s, distance, outward = _deepest(a.half_length, axis, box_distance, margin)
    with when(distance < margin):
        if differentiating():
            s = _following_deepest(frozen(s), a, b, middle, axis)
        face = largest_axis(abs(outward))
        pace = 1 / np.where(abs(axis) < 1e-12, 1e-12, axis)
        crossing = -middle * pace
        stretch = np.where(face > 0, np.inf, b.size * abs(pace))
        low = maximum((crossing - stretch).max(), -a.half_length)
        high = minimum((crossing + stretch).min(), a.half_length)
        other = select(s - low > high - s, low, high)
        for number, keep_going in iterate(2):
            along = select(number == 0, s, other)
            gap, outward = box_distance(along)
            meeting = Variable(_meeting(a, along, -(b.pose.rotation @ outward), gap, 0))
            pierced = _mend_if_pierced(a, b, meeting, number == 0)
            yield replace(meeting.get(), number=number)
            keep_going(~pierced & (low < high) & (abs(other - s) > 0.1 * a.radius))


def _mend_if_pierced(a: Shape, b: Shape, meeting: Variable[ContactPoint], is_deepest: Bool) -> Bool:
    """Once the segment is in the box, the way out for its deepest point may not be a way out for all of it."""
    pierced = Variable[Bool](False)
    size = a.bounding_radius + b.bounding_radius
    found = meeting.get()
    with when(is_deepest & (a.half_length > 0) & (found.distance + a.radius < _GRAZING * size)):
        capsule, box = Solid(a, [GeomType.CAPSULE], Assets()), Solid(b, [GeomType.BOX], Assets())
        depth = (capsule.farthest(found.normal) - box.farthest(-found.normal)) @ found.normal
        with when(depth + found.distance > _GRAZING * size):
            pierced.set(True)
            meeting.set(nearest(capsule, box, math.inf))
    return pierced.get()


def _box_distance(beyond: Vector) -> tuple[Real, Vector]:
    """From how far a point is past three faces: its signed distance, and the direction in which that grows."""
    outside = np.maximum(beyond, 0.0)
    distance = select(outside @ outside > 0, sqrt(outside @ outside), beyond.max())
    return distance, normalized(outside, largest_axis(beyond))


def _deepest(
    half_length: Real, axis: Vector, distance_of: Callable[[Real], tuple[Real, Vector]], margin: Real
) -> tuple[Real, Real, Vector]:
    """How far along the segment, at what distance, and facing which way. Depth is concave, so bisection finds it."""
    s = Variable(0.0)
    reach = Variable(1.0 * half_length)
    found = Variable((0.0, zeros(3)))
    for _, keep_going in iterate(_BISECTIONS):
        distance, outward = distance_of(s.get())
        found.set((distance, outward))
        slope = outward @ axis
        step = 0.5 * reach.get()
        keep_going((distance - abs(slope) * reach.get() < margin) & (step > 0))
        s.add(select(slope > 0, -step, step))
        reach.set(step)
    return s.get(), *found.get()


def _following_deepest(s: Real, capsule: Shape, box: Shape, middle: Vector, axis: Vector) -> Real:
    """Bisection has no slope. Its answer is an end, or where the segment is square to the way to an edge or corner."""
    point = middle + s * axis
    beyond = point - np.where(point < 0, -box.size, box.size)
    is_past = abs(point) > box.size - _GRAZING * box.bounding_radius
    bend = np.where(is_past, axis * axis, 0.0).sum()
    square = np.where(is_past, beyond * axis, 0.0).sum() * frozen(select(bend > 1e-8, -1 / bend, 0.0))
    at_end = abs(s) >= (1 - _GRAZING) * capsule.half_length
    return with_slope(s, select(at_end, select(s < 0, -capsule.half_length, capsule.half_length), square))


def _meeting(capsule: Shape, s: Real, normal: Vector, distance: Real, number: Int) -> ContactPoint:
    point = capsule.center + s * capsule.axis + (capsule.radius + 0.5 * distance) * normal
    return ContactPoint(point, normal, distance, number)


# All other pairs of solids take `convex_convex`.
COLLIDERS: dict[tuple[GeomType, GeomType], Callable[[Shape, Shape, Real], Iterator[ContactPoint]]] = {
    (GeomType.SPHERE, GeomType.SPHERE): capsule_capsule,
    (GeomType.SPHERE, GeomType.CAPSULE): capsule_capsule,
    (GeomType.SPHERE, GeomType.CYLINDER): sphere_cylinder,
    (GeomType.SPHERE, GeomType.BOX): capsule_box,
    (GeomType.CAPSULE, GeomType.CAPSULE): capsule_capsule,
    (GeomType.CAPSULE, GeomType.BOX): capsule_box,
}
