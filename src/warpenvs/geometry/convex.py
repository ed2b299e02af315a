"""Where any two convex shapes touch: the normal by Minkowski portal refinement, and the points from their facets.

Their contacts are as deep as MuJoCo's, but where a whole edge or face touches, they are at other points of it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from warpenvs.compiler import FLOAT32, Bool, List, Real, Variable, Vector, array, iterate, maximum, minimum, when, zeros
from warpenvs.compiler.trace.graph import current
from warpenvs.geometry.geoms import GeomType
from warpenvs.geometry.patches import overlap, reduce_manifold
from warpenvs.geometry.shapes import ContactPoint, Shape, Solid
from warpenvs.geometry.spatial import cross, normalized

_AIMS = 4  # each along the last one's normal, which leads to the least depth
_MAX_PROBES = 64
_SMOOTH = {GeomType.SPHERE, GeomType.ELLIPSOID}


@dataclass(frozen=True)
class _Probe:
    """The farthest point of the first shape less the second, in a direction."""

    difference: Vector
    on_first: Vector


def boxes_overlap(a: Shape, b: Shape, margin: Real) -> Bool:
    """False if a face of either bounding box parts the two."""
    between = b.pose.point(b.box[0]) - a.pose.point(a.box[0])
    spread = abs(a.pose.rotation.T @ b.pose.rotation)
    near_a = abs(between @ a.pose.rotation) <= a.box[1] + spread @ b.box[1] + margin
    return near_a.all() & (abs(between @ b.pose.rotation) <= b.box[1] + a.box[1] @ spread + margin).all()


def convex_convex(a: Solid, b: Solid, margin: Real, multi_point: Bool = True) -> Iterator[ContactPoint]:
    size = minimum(a.shape.bounding_radius, b.shape.bounding_radius)
    with when(boxes_overlap(a.shape, b.shape, margin)):
        deepest = _deepest(a, b, margin)
        with when(deepest.distance < margin):
            if {*a.types} <= _SMOOTH or {*b.types} <= _SMOOTH:
                yield deepest
                return
            found = List[tuple[Vector, Real]]()
            least = Variable(margin + 0.0)
            normal = deepest.normal
            with when(multi_point):
                for point, distance in overlap(a.facet(normal), b.facet(-normal), normal, size):
                    with when(distance < margin):
                        found.push((point, maximum(distance, deepest.distance)))
                        least.set(minimum(least.get(), distance))
            # Near a corner or a curve, the facets may miss the place of contact.
            with when(
                least.get() >= minimum(0.9 * deepest.distance + 0.1 * margin + 100 * _tolerance() * size, margin)
            ):
                found.push((deepest.point, deepest.distance))
            yield from reduce_manifold(found, normal, size)


def _inner_point(shape: Shape, near: Vector) -> Vector:
    return shape.pose.point(np.clip((near - shape.center) @ shape.pose.rotation, -shape.core, shape.core))


def _deepest(a: Solid, b: Solid, margin: Real) -> ContactPoint:
    """If the shapes are more than the margin apart, only that much of the distance is right."""
    in_first = _inner_point(a.shape, b.shape.center)
    thickness = minimum(a.shape.box[1].min(), b.shape.box[1].min())
    aim = _inner_point(b.shape, in_first) - in_first
    ray = Variable(np.where(aim @ aim > 1e-8 * thickness**2, aim, 1e-4 * thickness * array([0.48, 0.6, 0.64])))
    best = Variable(ContactPoint(zeros(3), zeros(3), -np.inf))
    for _, keep_going in iterate(_AIMS):
        meeting = _exit(a, b, ray.get(), margin)
        with when(meeting.distance > best.get().distance):
            best.set(meeting)
        turn = meeting.normal - normalized(ray.get(), zeros(3))
        keep_going((meeting.distance < margin) & (turn @ turn > 100 * _tolerance()))
        ray.set(0.25 * thickness * meeting.normal)
    found = replace(best.get(), number=0)
    for shape, sign in ((a.shape, 1), (b.shape, -1)):  # a sphere's point follows from the normal, more precisely
        on_sphere = shape.center + sign * (shape.radius + 0.5 * found.distance) * found.normal
        found = ContactPoint(
            np.where(shape.type == int(GeomType.SPHERE), on_sphere, found.point), found.normal, found.distance
        )
    return found


def _tolerance() -> float:
    """As a share of the shapes' size."""
    return 1e-6 if current().real == FLOAT32 else 1e-11


def _exit(a: Solid, b: Solid, ray: Vector, margin: Real) -> ContactPoint:
    """Where a ray through the origin leaves the shapes' difference. It starts inside that, at `-ray`.

    A portal is a triangle of probes that the ray passes through. Each new probe moves it towards the surface.
    """
    reach = Variable(1.0)
    normal = Variable(zeros(3))

    def probe(direction: Vector) -> _Probe:
        direction = normalized(direction, (1.0, 0.0, 0.0))
        on_first = a.farthest(direction) + margin * direction
        difference = on_first - b.farthest(-direction)
        reach.set(difference @ direction)  # if that is not positive, the direction parts them
        normal.set(direction)
        return _Probe(difference, on_first)

    def turns(first: _Probe, second: _Probe) -> Real:
        return ray @ cross(first.difference, second.difference)

    first = probe(ray)
    size = a.shape.bounding_radius + b.shape.bounding_radius
    point = Variable(first.on_first)
    aside = cross(ray, first.difference)
    with when((reach.get() > 0) & (aside @ aside > (_tolerance() * size) ** 2 * (ray @ ray))):
        portal = [Variable(first), Variable(probe(aside)), Variable(first)]  # anticlockwise about the ray

        def put(new: _Probe, *where: Bool) -> None:
            for corner, chosen in zip(portal, where, strict=True):
                with when(chosen):
                    corner.set(new)

        for _, keep_going in iterate(_MAX_PROBES):
            keep_going(reach.get() > 0)
            p, q, _ = (corner.get() for corner in portal)
            new = probe(cross(p.difference + ray, q.difference + ray))
            past_p, past_q = turns(new, p) < 0, turns(q, new) < 0
            put(new, ~past_p & past_q, past_p, True)
            keep_going(past_p | past_q)
        for _, keep_going in iterate(_MAX_PROBES):
            keep_going(reach.get() > 0)
            p, q, r = (corner.get() for corner in portal)
            new = probe(cross(q.difference - p.difference, r.difference - p.difference))
            keep_going(reach.get() - p.difference @ normal.get() > _tolerance() * size)
            after_p, after_q, after_r = (turns(corner, new) > 0 for corner in (p, q, r))
            for_q = after_p & ~after_r
            for_r = ~after_p & after_q
            put(new, ~(for_q | for_r), for_q, for_r)
        p, q, r = (corner.get() for corner in portal)
        weights = np.maximum(array([turns(q, r), turns(r, p), turns(p, q)]), 1e-30)
        point.set(weights / weights.sum() @ np.stack([p.on_first, q.on_first, r.on_first]))
    return ContactPoint(point.get() - 0.5 * (margin + reach.get()) * normal.get(), normal.get(), margin - reach.get())
