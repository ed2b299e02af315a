"""The signed distance of two convex sets that are known only by their farthest points: GJK, and EPA if they overlap.

Both work on the sets' difference, which holds the origin if they overlap. GJK draws a simplex of the difference's
points towards the origin. EPA inflates a polytope around it, until its nearest face lies on the surface.

Points are as precise as the kernel. What is worked out from them is in float64, so that thin triangles do no harm.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from warpenvs.compiler import (
    Bool,
    Real,
    Variable,
    Vector,
    array,
    clip,
    iterate,
    map_record,
    maximum,
    select,
    sqrt,
    when,
    zeros,
)
from warpenvs.geometry.polytope import MAX_VERTICES, Polytope, Probe, widened
from warpenvs.geometry.shapes import ContactPoint
from warpenvs.geometry.spatial import cross, narrowed, normalized

T = TypeVar("T")
Support = Callable[[Vector], Vector]  # the point of a set that lies farthest along a unit vector

TOLERANCE = 5e-7  # of the sets' size; a few of float32's rounding errors
_MAX_APPROACHES = 48
_FLAT = 1e-12  # the squared sine of an angle, below which a simplex has lost a dimension
_TETRAHEDRON = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]])


@dataclass(frozen=True)
class _Bound:
    """How far the sets overlap along a direction. The true depth is the least over all directions."""

    depth: Real
    direction: Vector


def separation(first: Support, second: Support, aim: Vector, cutoff: Real, size: Real) -> ContactPoint:
    """Where the sets are nearest, or overlap most. Of a distance past the cutoff, only that much is right.

    `aim` is a guess at the normal. `size` is about the sum of the sets' radii, and they lie that near the origin.
    """

    def probe(direction: Vector) -> Probe:
        on_first = first(direction)
        return Probe(on_first - second(-direction), on_first)

    tolerance = TOLERANCE * size
    direction = Variable(normalized(aim, (0.0, 0.0, 1.0)))
    best = Variable(_Bound(math.inf, zeros(3)))
    witness = Variable(zeros(3))  # on the first set
    gap = Variable(math.inf)  # between the simplex and the origin
    simplex = [Variable(Probe(zeros(3), zeros(3))) for _ in range(4)]
    encloses = Variable[Bool](False)
    for step, keep_going in iterate(_MAX_APPROACHES):
        new = probe(direction.get())
        depth = new.difference @ direction.get()
        with when(depth < best.get().depth):
            best.set(_Bound(depth, direction.get()))
        keep_going((-depth < cutoff) & (gap.get() + depth > tolerance))
        with when(step == 0):
            for corner in simplex:
                corner.set(new)
        old = [corner.get() for corner in simplex[:3]]
        simplex[3].set(new)
        tip = widened(new.difference)
        edges = np.stack([widened(corner.difference) - tip for corner in old])
        encloses.set(_encloses(tip, edges))
        keep_going(~encloses.get())
        weights, spare = _nearest_on_sides(tip, edges)
        nearest = narrowed(tip + weights @ edges)
        witness.set(new.on_first + narrowed(weights) @ np.stack([corner.on_first - new.on_first for corner in old]))
        for place, corner in enumerate(simplex[:3]):
            corner.set(_either(spare == place, new, old[place]))
        gap.set(sqrt(nearest @ nearest))
        keep_going(gap.get() > tolerance)
        direction.set(nearest * (-1 / gap.get()))
    with when(best.get().depth > 0):
        # If the simplex only grazes the origin, a speck of a tetrahedron stands in for it, and is soon swallowed.
        speck = [Probe(tolerance * array(corner), witness.get()) for corner in _TETRAHEDRON]
        start = _either(encloses.get(), [corner.get() for corner in simplex], speck)
        witness.set(_inflate(Polytope(start), probe, best, tolerance))
    found = best.get()
    return ContactPoint(witness.get() - 0.5 * found.depth * found.direction, found.direction, -found.depth)


def _either(condition: Bool, this: T, otherwise: T) -> T:
    return map_record(lambda a, b: select(condition, a, b), this, otherwise)


def _encloses(tip: Vector, edges: Vector) -> Bool:
    """Whether the origin is in the tetrahedron that these edges span."""
    sides = np.stack([cross(edges[k - 2], edges[k - 1]) for k in range(3)])
    volume = sides[0] @ edges[0]
    weights = -volume * (sides @ tip)
    solid = volume**2 > _FLAT**2 * math.prod(edge @ edge for edge in edges)
    return solid & (weights >= 0).all() & (weights.sum() <= volume**2)


def _nearest_on_sides(tip: Vector, edges: Vector) -> tuple[Vector, Real]:
    """Of the three faces at the tip, the point nearest the origin: its weights on the edges, and an edge without."""
    products = edges @ edges.T
    pulls = -(edges @ tip)
    candidates = []
    for k in range(3):
        j = (k + 1) % 3
        own, other = np.eye(3)[[k, j]]
        on_edge = clip(pulls[k] / maximum(products[k, k], 1e-300), 0.0, 1.0)
        candidates.append((on_edge * (2 * pulls[k] - on_edge * products[k, k]), on_edge * own, (k + 2) % 3))
        area = products[k, k] * products[j, j] - products[k, j] ** 2
        scale = 1 / maximum(area, 1e-300)
        u = (pulls[k] * products[j, j] - pulls[j] * products[k, j]) * scale
        v = (pulls[j] * products[k, k] - pulls[k] * products[k, j]) * scale
        inside = (area > _FLAT * products[k, k] * products[j, j]) & (u >= 0) & (v >= 0) & (u + v <= 1)
        candidates.append((select(inside, u * pulls[k] + v * pulls[j], -1.0), u * own + v * other, (k + 2) % 3))
    # Each is how much less than the tip's its squared distance is, its weights, and the spare edge.
    best = candidates[0]
    for each in candidates[1:]:
        best = _either(each[0] > best[0], each, best)
    return best[1], best[2]


def _inflate(polytope: Polytope, probe: Callable[[Vector], Probe], best: Variable[_Bound], tolerance: Real) -> Vector:
    """Lower `best` to the true depth, and return the deepest point of the first set."""
    for step, keep_going in iterate(MAX_VERTICES - 4):
        normal, distance = polytope.nearest_plane(4 + step)
        new = probe(normal)
        depth = new.difference @ normal
        settled = depth - distance <= tolerance
        with when(settled | (depth < best.get().depth)):
            best.set(_Bound(depth, normal))
        keep_going(depth - distance > tolerance)
        keep_going(polytope.add(4 + step, new))
    return polytope.exit(best.get().direction, best.get().depth + tolerance)
