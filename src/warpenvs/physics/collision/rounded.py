"""Where spheres, capsules and cylinders touch each other. A sphere is a capsule of no length."""

from collections.abc import Iterator
from dataclasses import dataclass

from warpenvs.compiler import Real, Variable, Vector, clip, iterate, maximum, repeat, select, sqrt, when, zeros
from warpenvs.physics.spatial import cross, normalized

_BISECTIONS = 22  # float32 resolves no finer


@dataclass(frozen=True)
class Shape:
    center: Vector
    axis: Vector
    radius: Real
    half_length: Real


@dataclass(frozen=True)
class Meeting:
    """Where two shapes are nearest, or overlap most."""

    point: Vector  # m, midway between the surfaces
    normal: Vector  # from the first shape to the second
    distance: Real  # m, negative if they overlap


def capsule_capsule(a: Shape, b: Shape, margin: Real) -> Iterator[Meeting]:
    """The nearest points of the two segments; if they are parallel, both ends of the stretch that they share."""
    between, across = b.center - a.center, cross(a.axis, b.axis)
    cosine, along_a, along_b, sine_squared = a.axis @ b.axis, a.axis @ between, b.axis @ between, across @ across
    parallel = (sine_squared <= 1e-8) & (a.half_length > 0) & (b.half_length > 0)

    def nearest(start: Real) -> tuple[Real, Vector]:
        t = clip(clip(start, -a.half_length, a.half_length) * cosine - along_b, -b.half_length, b.half_length)
        s = clip(t * cosine + along_a, -a.half_length, a.half_length)
        return s, between + t * b.axis - s * a.axis

    crossing = (along_a - cosine * along_b) / maximum(sine_squared, 1e-12)
    _, gap = nearest(crossing)
    with when(gap @ gap < (a.radius + b.radius + margin) ** 2):
        for end in repeat(select(parallel, 2, 1), most=2):
            s, gap = nearest(select(parallel, (2 * end - 1) * a.half_length, crossing))
            length = sqrt(gap @ gap)
            # Segments that cross have no direction between them but their common perpendicular.
            crossed = length < 1e-6 * (a.radius + b.radius)
            normal = normalized(select(crossed, 0.0, 1.0) * gap, normalized(across, (1.0, 0.0, 0.0)))
            yield _meeting(a, s, normal, length - a.radius - b.radius)


def capsule_cylinder(a: Shape, b: Shape, margin: Real) -> Iterator[Meeting]:
    """The point of the segment that is deepest in the cylinder. Depth is concave along it, so bisection finds that."""
    s, reach = Variable(0.0), Variable(1.0 * a.half_length)
    distance, outward = Variable(0.0), Variable(zeros(3))
    for _, keep_going in iterate(_BISECTIONS):
        here, direction = _cylinder_distance(b, a.center + s.get() * a.axis - b.center)
        distance.set(here - a.radius)
        outward.set(direction)
        slope, step = direction @ a.axis, 0.5 * reach.get()
        keep_going((distance.get() - abs(slope) * reach.get() < margin) & (step > 0))
        s.add(select(slope > 0, -step, step))
        reach.set(step)
    yield _meeting(a, s.get(), -outward.get(), distance.get())


def _cylinder_distance(cylinder: Shape, offset: Vector) -> tuple[Real, Vector]:
    """The signed distance of a point from the surface, and the direction in which it grows."""
    height = offset @ cylinder.axis
    radial = offset - height * cylinder.axis
    beside, beyond = sqrt(radial @ radial) - cylinder.radius, abs(height) - cylinder.half_length
    past_rim = (beside > 0) & (beyond > 0)
    distance = select(past_rim, sqrt(beside * beside + beyond * beyond), maximum(beside, beyond))
    sideways = select(past_rim, beside / distance, select(beside > beyond, 1.0, 0.0))
    endways = select(past_rim, beyond / distance, select(beside > beyond, 0.0, 1.0))
    return distance, sideways * normalized(radial, (1.0, 0.0, 0.0)) + select(
        height < 0, -endways, endways
    ) * cylinder.axis


def _meeting(capsule: Shape, s: Real, normal: Vector, distance: Real) -> Meeting:
    return Meeting(capsule.center + s * capsule.axis + (capsule.radius + 0.5 * distance) * normal, normal, distance)
