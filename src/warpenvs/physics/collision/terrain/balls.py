"""Where a ball touches a height field."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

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
    select,
    sqrt,
    traced,
    when,
    zeros,
)
from warpenvs.geometry.shapes import ContactPoint
from warpenvs.geometry.spatial import join, largest_axis, normalized
from warpenvs.physics.collision.terrain.fans import LEAN
from warpenvs.physics.collision.terrain.field import Terrain, Triangle

_PLACES = 4
_SEAMS = 2
BALL_CONTACTS = _PLACES + _SEAMS
_COPLANAR = 1e-4  # rad; float32 heights tilt the triangles of a ramp by less
# MuJoCo has no seam past a sharper edge than this, if the face's plane is so many times as deep as the edge.
_STEP = math.cos(math.radians(22))
_DEEPER = 7
_UP = np.eye(3)[2]


@dataclass(frozen=True)
class _Place:
    """The point of a triangle that is nearest to the ball's centre."""

    way: Vector  # out of the field, through the centre
    distance: Real  # m, to the centre; negative if that has sunk


@dataclass(frozen=True)
class _Seam:
    """As in MuJoCo, a ball that reaches over into a triangle of another slope is pushed along that one's normal too."""

    place: _Place  # on the triangle's border
    normal: Vector
    height: Real  # m, of the centre above the triangle's plane


def ball_contacts(
    terrain: Terrain, center: Vector, radius: Real, margin: Real, outward: Vector
) -> Iterator[ContactPoint]:
    """Their points are counted from the centre. `outward` leads away from a capsule's shaft; a sphere's is zero."""
    with when(terrain.is_near(center, zeros(3) + (radius + margin))):
        yield from _Ball(terrain, center, radius, margin, outward).contacts()


class _Ball:
    def __init__(self, terrain: Terrain, center: Vector, radius: Real, margin: Real, outward: Vector) -> None:
        self._terrain = terrain
        self._center = center
        self._radius = radius
        self._margin = margin
        self._outward = outward
        self._reach = radius + margin
        self._slack = 1e-4 * radius + 0.25 * terrain.rounding(center)
        nowhere = _Place(array(_UP), math.inf)
        self._places = [Variable(nowhere) for _ in range(_PLACES)]  # each nearer than all that is around it
        self._seams = [Variable(_Seam(nowhere, zeros(3), 0.0)) for _ in range(_SEAMS)]  # the nearest

        height, normal = terrain.surface(center)
        self._beside = (abs(center[:2]) > terrain.half).any()
        is_low = center[2] < height
        self._sunk = is_low & ~self._beside & (center[2] > -terrain.base)
        with when(self._sunk):
            self._places[0].set(_Place(normal, (center[2] - height) * normal[2]))
        with when(self._sunk | ~is_low):
            for triangle in terrain.triangles(center, zeros(3) + self._reach):
                self._meet(triangle)
        with when(is_low):
            self._meet_sides()

    def contacts(self) -> Iterator[ContactPoint]:
        """Without gaps in their numbers, since the solver pays for each number that any lane has."""
        places = [place.get() for place in self._places]
        rows = [(place.way, place.way, place.distance - self._radius) for place in places]
        for kept in self._seams:
            seam = kept.get()
            seam_distance = Variable(math.inf)
            with when(seam.place.distance < math.inf):
                needless = array([self._is_needless(seam, place) for place in places]).any()
                reached = self._margin + seam.height - self._reach * (seam.place.way @ seam.normal)
                seam_distance.set(select(needless, math.inf, reached))
            rows.append((seam.place.way, seam.normal, seam_distance.get()))
        waiting = Variable(array([distance < self._margin for *_, distance in rows]))
        for number, keep_going in iterate(BALL_CONTACTS):
            flags = waiting.get()
            keep_going(flags.any())
            way, normal, distance = rows[-1]
            for flag, row in zip(flags[-2::-1], rows[-2::-1], strict=True):
                way, normal, distance = map_record(partial(select, flag), row, (way, normal, distance))
            waiting.set(array([k > 0 and flag & flags[:k].any() for k, flag in enumerate(flags)]))
            yield ContactPoint(-self._radius * way - 0.5 * distance * normal, normal, distance, number)

    def _is_needless(self, seam: _Seam, place: _Place) -> Bool:
        """Whether the place is the seam's own, or on its plane, or at the top of a step that the seam leads down."""
        tilt = seam.normal - place.way
        is_step = (tilt @ (seam.place.way - place.way) < 0) & (seam.normal @ place.way < _STEP)
        is_step = is_step & (self._reach - seam.height > _DEEPER * (self._reach - seam.place.distance))
        is_there = (abs(seam.place.distance - place.distance) < self._slack) & (seam.place.way @ place.way > 0.999)
        return (place.distance < math.inf) & (is_there | is_step | (tilt @ tilt < _COPLANAR**2))

    def _meet(self, triangle: Triangle) -> None:
        height = triangle.height_of(self._center)
        # From behind a triangle, only its neighbour is met, unless it has none.
        with when((height < self._reach) & ((height >= 0) | self._sunk | self._beside)):
            on_face = triangle.covers(self._center - height * triangle.normal) & ((height >= 0) | self._sunk)
            found = Variable(_Place(triangle.normal, select(on_face, height, math.inf)))
            with when(~on_face & ((height >= 0) | self._beside)):
                found.set(self._of_end(self._on_border(triangle), triangle.normal))
            place = found.get()
            with when(place.distance < self._reach):
                with when(on_face | ~self._sunk):
                    self._keep(place, on_face)
                with when(~on_face & (place.way @ triangle.normal > 0)):
                    self._keep_seam(_Seam(place, triangle.normal, height))

    def _on_border(self, triangle: Triangle) -> _Place:
        corners = triangle.corners - self._center
        gaps = []
        for start, end in zip(corners, np.roll(corners, -1, 0), strict=True):
            edge = end - start
            gaps.append(start + clip(-(start @ edge) / (edge @ edge), 0.0, 1.0) * edge)
        gap = gaps[0]
        for other in gaps[1:]:
            gap = np.where(other @ other < gap @ gap, other, gap)
        distance = sqrt(gap @ gap)
        return _Place(np.where(distance > 0, gap * (-1 / distance), triangle.normal), distance)

    def _of_end(self, place: _Place, face: Vector) -> _Place:
        """An edge that is under a capsule's shaft is the shaft's to meet, or the end would be pushed off it."""
        if not any(traced(x) or x for x in self._outward):
            return place
        under_shaft = place.way @ self._outward
        is_level = (under_shaft > 0) & (place.way @ face > math.cos(2 * LEAN))
        return _Place(
            np.where(is_level, face, place.way), select(is_level | (under_shaft < LEAN), place.distance, math.inf)
        )

    def _keep(self, new: _Place, on_face: Bool) -> None:
        """A place that lies behind the tangent plane of another is on the same ground, and only the nearer counts."""
        rank = new.distance + select(on_face, -0.1, 0.1) * self._slack  # a face's normal has no rounding errors
        hidden = []
        distances = []
        for place in self._places:
            old = place.get()
            cosine = new.way @ old.way
            is_behind = (rank >= old.distance) & (new.distance * cosine >= old.distance - self._slack)
            hidden.append(np.where(self._sunk, (cosine > 1 - 1e-6) & (old.distance < math.inf), is_behind))
            hides = ~self._sunk & (old.distance * cosine >= new.distance - self._slack)
            distances.append(select(hides, math.inf, old.distance))
        with when(~array(hidden).any()):
            farthest = array(distances).max()
            waits = new.distance < farthest
            for place, distance in zip(self._places, distances, strict=True):
                takes = waits & (distance == farthest)
                place.set(_Place(np.where(takes, new.way, place.get().way), select(takes, new.distance, distance)))
                waits = waits & ~takes

    def _keep_seam(self, new: _Seam) -> None:
        first, second = self._seams
        with when(new.place.distance < second.get().place.distance):
            second.set(new)
            with when(new.place.distance < first.get().place.distance):
                second.set(first.get())
                first.set(new)

    def _meet_sides(self) -> None:
        """The walls and the base, for a centre that is lower than the top."""
        terrain = self._terrain
        center = self._center
        beyond = join(abs(center[:2]) - terrain.half, [-terrain.base - center[2]])
        outside = np.maximum(beyond, 0.0)
        signs = join(np.where(center[:2] < 0, -1.0, 1.0), [-1.0])
        distance = select(self._sunk, beyond.max(), sqrt(outside @ outside))
        # A sunk centre leaves by the nearest face, and by those that are almost as near.
        least = array([select(x.get().distance < 0, x.get().distance, -math.inf) for x in self._places]).max()
        by_side = ~self._sunk | (distance > least)
        for place in self._places:
            old = place.get()
            place.set(
                _Place(old.way, select(by_side | (old.distance < least - 0.5 * self._radius), math.inf, old.distance))
            )
        for seam in self._seams:
            with when(by_side | (seam.get().height < least - 0.5 * self._radius)):
                seam.set(_Seam(_Place(zeros(3), math.inf), zeros(3), 0.0))
        with when(by_side):
            self._places[0].set(_Place(signs * normalized(outside, largest_axis(beyond)), distance))
