"""From two facets that press on each other to at most four points of contact."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from warpenvs.compiler import (
    Array,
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
from warpenvs.geometry.shapes import MAX_CORNERS, ContactPoint, Facet
from warpenvs.geometry.spatial import cross, normalized

_LEAST_FACING = 0.3  # the cosine between a facet's normal and the contact's, below which it is seen too much on edge
_SLACK = 1e-6  # of the facets' size, by which each is widened so that edges which coincide count as inside
_DISTINCT = 0.01  # of the smaller shape's size: a point that is nearer to the others than this adds nothing


def overlap(first: Facet, second: Facet, normal: Vector, size: Real) -> Iterator[tuple[Vector, Real]]:
    """The corners of the facets' overlap as seen along the normal: each midway between them, with their distance."""
    across = normalized(cross(normal, np.where(abs(normal[0]) < 0.6, np.eye(3)[0], np.eye(3)[1])), (0.0, 0.0, 1.0))
    frame = np.stack([across, cross(normal, across), normal])
    facing = (first.normal @ normal > _LEAST_FACING) & (second.normal @ normal < -_LEAST_FACING)
    with when(facing & (first.count > 2) & (second.count > 2)):
        origin = first.corners.at(0).get()
        edges = Array.blank(np.zeros((2, 2)), 2 * MAX_CORNERS)
        counts = Table([first.count, second.count])
        for side, facet in enumerate((first, second)):
            last = Variable(frame[:2] @ (facet.corners[facet.count - 1].get() - origin))
            for index in repeat(facet.count, most=MAX_CORNERS):
                here = frame[:2] @ (facet.corners.at(index).get() - origin)
                # The second facet is seen from behind, so its edges are turned round.
                start, end = (here, last.get()) if side else (last.get(), here)
                edges.at(side * MAX_CORNERS + index).set(np.stack([start, end - start]))
                last.set(here)
        planes = [(frame @ facet.normal, frame @ (facet.corners.at(0).get() - origin)) for facet in (first, second)]
        for side in repeat(2):
            for index in repeat(counts[side], most=MAX_CORNERS):
                start, step = edges.at(side * MAX_CORNERS + index).get()
                enters, leaves = Variable(0.0), Variable(1.0)
                for other in repeat(counts[1 - side], most=MAX_CORNERS):
                    corner, edge = edges.at((1 - side) * MAX_CORNERS + other).get()
                    inward = array([-edge[1], edge[0]])
                    rate = inward @ step
                    inside = inward @ (start - corner) + _SLACK * size * abs(edge).sum() + 1e-20
                    crossing = inside / maximum(abs(rate), 1e-30)
                    enters.set(select(rate > 0, maximum(enters.get(), -crossing), enters.get()))
                    leaves.set(select(rate > 0, leaves.get(), minimum(leaves.get(), crossing)))
                with when(enters.get() < leaves.get()):
                    spot = start + enters.get() * step
                    top, bottom = (at[2] - up[:2] @ (spot - at[:2]) / up[2] for up, at in planes)
                    yield origin + array([*spot, 0.5 * (top + bottom)]) @ frame, bottom - top


def reduce_manifold(found: List[tuple[Vector, Real]], normal: Vector, size: Real) -> Iterator[ContactPoint]:
    """The deepest point, the farthest from it, and the farthest on each side of those two. There must be one."""

    def best(*scores: Callable[[Vector, Real], Real]) -> list[tuple[Vector, Real, Real]]:
        kept = [Variable((zeros(3), 0.0, -math.inf)) for _ in scores]
        for point, distance in found:
            for leader, score in zip(kept, scores, strict=True):
                with when(score(point, distance) > leader.get()[2]):
                    leader.set((point, distance, score(point, distance)))
        return [leader.get() for leader in kept]

    (deepest,) = best(lambda _, distance: -distance)
    (farthest,) = best(lambda point, _: sqrt((point - deepest[0]) @ (point - deepest[0])))
    left = normalized(cross(normal, farthest[0] - deepest[0]), zeros(3))
    sides = best(lambda point, _: left @ (point - deepest[0]), lambda point, _: left @ (deepest[0] - point))
    for number, (point, distance, apart) in Table([(*deepest[:2], math.inf), farthest, *sides]).numbered():
        with when(apart > _DISTINCT * size):
            yield ContactPoint(point, normal, distance, number)
