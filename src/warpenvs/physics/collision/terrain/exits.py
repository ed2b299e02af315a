"""The shortest way out of a shape for an edge or a peak of a height field that has entered it.

Along a fixed aim, the clearance is concave in the normal, so it has one maximum, which the shape's farthest points
close in on. Aiming again along the normal found leads to the least depth. A search for the least depth in all
directions would not do: near a seam, that is often the way into the next triangle.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from warpenvs.compiler import Bool, Real, Table, Variable, Vector, array, iterate, select, sqrt, when, zeros
from warpenvs.geometry.spatial import axes_across, cross, normalized
from warpenvs.physics.collision.terrain.fans import LEAN

_AIMS = 4
_MAX_PROBES = 48
_TOLERANCE = 5e-7  # of the shape's size
_SETTLED = 1 - 1e-6  # the cosine between an aim and its normal


@dataclass(frozen=True)
class Exit:
    normal: Vector  # into the shape
    gap: Real  # m along that, negative if they overlap
    point: Vector  # on the shape, from the edge's start or the peak
    is_own: Bool  # the normal is the edge's or the peak's own, and not that of a face beside it


@dataclass(frozen=True)
class _Support:
    normal: Vector
    point: Vector  # the shape's lowest along that


Lowest = Callable[[Vector], Vector]  # the shape's lowest point along a unit normal, from the edge's start or the peak


def edge_exit(lowest: Lowest, along: Vector, normals: Vector, hints: Vector, size: Real) -> Exit:
    """Over the normals between those of its two faces, for a line without ends. `hints` are normals worth a try."""
    ends = [_Support(normal, lowest(normal)) for normal in normals]
    gaps = [end.normal @ end.point for end in ends]
    best = Variable(Exit(zeros(3), math.inf, zeros(3), False))
    with when((gaps[0] < 0) & (gaps[1] < 0)):
        middle = normalized(normals[0] + normals[1], normals[0])
        across = [normalized(cross(along, hint), middle) for hint in hints]
        across = [np.where(each @ middle < 0, -each, each) for each in across]
        starts = [(x, x @ middle >= normals[0] @ middle) for x in across] + [(x, True) for x in normals]
        best.set(_least(lambda aim: _edge_exit_along(lowest, along, ends, aim, size), lowest, middle, starts, size))
    return best.get()


def _least(
    exit_along: Callable[[Vector], Exit], lowest: Lowest, first: Vector, starts: list[tuple[Vector, Bool]], size: Real
) -> Exit:
    """From the first aim, and again from each usable start that is a shorter way out, as happens near a corner."""
    best = Variable(Exit(zeros(3), -math.inf, zeros(3), False))
    for number, (start, usable) in Table([(first, True), *starts]).numbered():
        with when(usable & (best.get().gap < 0)):
            with when((number == 0) | (start @ lowest(start) > best.get().gap + _TOLERANCE * size)):
                aim = Variable(start)
                for _, keep_going in iterate(_AIMS):
                    found = exit_along(aim.get())
                    with when(found.gap > best.get().gap - _TOLERANCE * size):
                        best.set(found)
                    keep_going(found.is_own & (found.gap < 0) & (found.normal @ aim.get() < _SETTLED))
                    aim.set(found.normal)
    return best.get()


def _edge_exit_along(lowest: Lowest, along: Vector, ends: list[_Support], aim: Vector, size: Real) -> Exit:
    aside = cross(along, aim)  # towards the first face
    first, second = ends
    on_first = aside @ first.point >= 0
    normal, point = np.where(on_first, first.normal, second.normal), np.where(on_first, first.point, second.point)
    found = Variable(Exit(normal, normal @ point, point, False))
    with when(~on_first & (aside @ second.point > 0)):
        low, high = Variable(first), Variable(second)
        probe = Variable(first)
        for _, keep_going in iterate(_MAX_PROBES):
            chord = high.get().point - low.get().point
            normal = _between(
                normalized((aside @ chord) * aim - (aim @ chord) * aside, aim), low.get(), high.get(), along
            )
            probe.set(new := _Support(normal, lowest(normal)))
            keep_going((normal @ new.point < 0) & (normal @ (low.get().point - new.point) > _TOLERANCE * size))
            with when(aside @ new.point < 0):
                low.set(new)
            with when(aside @ new.point >= 0):
                high.set(new)
        weights = array([aside @ high.get().point, -(aside @ low.get().point)])
        found.set(_blend([low.get(), high.get()], weights, probe.get(), size))
    return found.get()


def _between(normal: Vector, low: _Support, high: _Support, along: Vector) -> Vector:
    """Over a gentle edge a round shape's chord is so short that rounding errors may turn it too far."""
    normal = np.where(cross(low.normal, normal) @ along > 0, low.normal, normal)
    return np.where(cross(normal, high.normal) @ along > 0, high.normal, normal)


def peak_exit(lowest: Lowest, first_aim: Vector, spokes: Vector, hints: Vector, half_sizes: Vector, far: Real) -> Exit:
    """Over the normals that its spokes fall away from. The gap is -inf if there is none. The shape is within `far`."""
    size = half_sizes.max()
    limits = LEAN * array([sqrt(spoke @ spoke) for spoke in spokes])

    def exit_along(aim: Vector) -> Exit:
        found = _peak_exit_along(lowest, aim, far, size, half_sizes.min())
        counts = (found.gap >= 0) | found.is_own & (spokes @ found.normal <= limits).all()
        return replace(found, gap=select(counts, found.gap, -math.inf))

    upward = [np.where(hint @ first_aim < 0, -hint, hint) for hint in hints]
    return _least(exit_along, lowest, first_aim, [(x, (spokes @ x <= limits).all()) for x in upward], size)


def _peak_exit_along(lowest: Lowest, aim: Vector, far: Real, size: Real, thickness: Real) -> Exit:
    """A portal is a triangle that the line passes through. The first is made up, and each probe lowers it."""
    sideways = axes_across(aim)
    # A little off the peak, since in a symmetric scene a line through that would graze the portals' edges.
    through = 1e-4 * thickness * (np.array([0.79, 0.53]) @ sideways)
    spread = [np.array([math.cos(angle), math.sin(angle)]) for angle in (0.3, 2.4, 4.5)]
    portal = [Variable(_Support(zeros(3), through + far * (2 * aim + 0.02 * (x @ sideways)))) for x in spread]
    probe = Variable(_Support(aim, zeros(3)))

    def turns(first: _Support, second: _Support) -> Real:
        return aim @ cross(first.point - through, second.point - through)

    for _, keep_going in iterate(_MAX_PROBES):
        p, q, r = (corner.get() for corner in portal)
        normal = normalized(cross(q.point - p.point, r.point - p.point), aim)
        probe.set(new := _Support(normal, lowest(normal)))
        keep_going((normal @ new.point < 0) & (normal @ (p.point - new.point) > _TOLERANCE * size))
        after_p, after_q, after_r = (turns(corner, new) > 0 for corner in (p, q, r))
        for_q = after_p & ~after_r
        for_r = ~after_p & after_q
        for corner, chosen in zip(portal, (~(for_q | for_r), for_q, for_r), strict=True):
            with when(chosen):
                corner.set(new)
    p, q, r = corners = [corner.get() for corner in portal]
    found = _blend(corners, array([turns(q, r), turns(r, p), turns(p, q)]), probe.get(), size)
    return replace(found, is_own=array([corner.normal @ corner.normal > 0 for corner in corners]).all())


def _blend(corners: list[_Support], weights: Vector, last: _Support, size: Real) -> Exit:
    """Where the line leaves. On a round surface the corners' normals, blended, are more precise than their plane's."""
    weights = np.maximum(weights, 1e-30)
    weights = weights * (1 / weights.sum())
    points = np.stack([corner.point for corner in corners])
    smooth = normalized(weights @ np.stack([corner.normal for corner in corners]), last.normal)
    heights = points @ smooth
    gap = last.normal @ last.point
    is_round = (gap < 0) & (heights.max() - heights.min() < 30 * _TOLERANCE * size) & (smooth @ last.normal > 0.9995)
    return Exit(np.where(is_round, smooth, last.normal), select(is_round, heights.min(), gap), weights @ points, True)
