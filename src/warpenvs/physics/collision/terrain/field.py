"""A height field in its own frame: its heights, its triangles, and where rays meet it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from warpenvs.compiler import (
    INT,
    Bool,
    Int,
    Real,
    Table,
    Variable,
    Vector,
    array,
    cast,
    clip,
    iterate,
    maximum,
    minimum,
    repeat,
    select,
    sqrt,
    when,
)
from warpenvs.geometry.assets import Assets
from warpenvs.geometry.spatial import Pose, cross, join, narrowed
from warpenvs.physics.smooth.kinematics import Frames


def field_pose(frames: Frames, field: Pose) -> Pose:
    """The shared frame, as seen from a height field that has this pose in the world."""
    shared = frames.trees[frames.shared]
    return Pose(narrowed(shared.position - field.position) @ field.rotation, field.rotation.T @ shared.rotation)


@dataclass(frozen=True)
class Triangle:
    corners: Vector  # (3, 3), anticlockwise from above
    normal: Vector

    def covers(self, point: Vector) -> Bool:
        """As seen from above."""
        edges = zip(self.corners, np.roll(self.corners, -1, 0), strict=True)
        return array([cross(end - start, point - start)[2] >= 0 for start, end in edges]).all()

    def height_of(self, point: Vector) -> Real:
        return self.normal @ (point - self.corners[0])


class Terrain:
    def __init__(self, assets: Assets, index: int) -> None:
        self.assets = assets
        self._field = assets.fields[index]
        self._heights = assets.table("heights")
        self.cells = np.array([self._field.columns - 1, self._field.rows - 1])
        self.half, self.top, self.base = self._field.size[:2], *self._field.size[2:]
        self.cell_size = 2 * self.half / self.cells

    def cell_of(self, point: Vector) -> list[Int]:
        places = (point[:2] + self.half) * (1 / self.cell_size)
        return [clip(cast(place, INT), 0, int(count) - 1) for place, count in zip(places, self.cells, strict=True)]

    def elevation(self, column: Int, row: Int) -> Real:
        return self.top * self._heights(self._field.first + row * self._field.columns + column)[0]

    def _side(self, column: Int, row: Int) -> list[Real]:
        """The heights at the ends of a cell's side of least x."""
        return [self.elevation(column, row), self.elevation(column, row + 1)]

    def _corners(self, column: Int, row: Int, left: list[Real] | None = None) -> Vector:
        """Of a cell, anticlockwise from that of least x and y. `left` is its `_side`, if that has been read."""
        start = array([column, row]) * self.cell_size - self.half
        first, last = left or self._side(column, row)
        heights = [first, *self._side(column + 1, row), last]
        steps = [(0, 0), (1, 0), (1, 1), (0, 1)]
        return np.stack([join(start + self.cell_size * step, [z]) for step, z in zip(steps, heights, strict=True)])

    def _halves(self, corners: Vector) -> Iterator[Triangle]:
        for pair in Table([corners[[1, 2]], corners[[2, 3]]]):
            normal = cross(*(pair - corners[0]))
            yield Triangle(np.vstack([corners[:1], pair]), normal * (1 / sqrt(normal @ normal)))

    def height(self, point: Vector) -> Real:
        """Under a point; beyond the edge, that of the edge."""
        return self.surface(point)[0]

    def surface(self, point: Vector) -> tuple[Real, Vector]:
        """That height, and the normal there."""
        corners = self._corners(*self.cell_of(point))
        x, y = np.clip((point[:2] - corners[0, :2]) * (1 / self.cell_size), 0.0, 1.0)
        a, b, c, d = corners[:, 2]
        rises = np.where(x > y, array([b - a, c - b]), array([c - d, d - a]))
        normal = join(-rises * (1 / self.cell_size), [1.0])
        height = select(x > y, a + x * (b - a) + y * (c - b), a + y * (d - a) + x * (c - d))
        return height, normal * (1 / sqrt(normal @ normal))

    def rounding(self, point: Vector) -> Real:
        """m: more than float32's errors in the field's surface around a point."""
        return 2e-7 * (abs(point).sum() + self.half.max() + self.top + self.cell_size.sum())

    def is_near(self, center: Vector, reach: Vector) -> Bool:
        """Whether a box about the centre meets that around the field."""
        beside = (abs(center[:2]) < self.half + reach[:2]).all()
        return beside & (center[2] - reach[2] < self.top) & (center[2] + reach[2] > -self.base)

    def triangles(self, center: Vector, reach: Vector) -> Iterator[Triangle]:
        """Those that may enter a box about the centre, or lie above it. The box must be near."""
        low = center - reach
        first, last = self.cell_of(low), self.cell_of(center + reach)
        for row in repeat(last[1] - first[1] + 1):
            left = Variable(self._side(first[0], first[1] + row))  # reading a row for each lane is slow
            for column in repeat(last[0] - first[0] + 1):
                corners = self._corners(first[0] + column, first[1] + row, left.get())
                left.set(list(corners[1:3, 2]))
                with when(corners[:, 2].max() > low[2]):
                    yield from self._halves(corners)

    def cast(self, origin: Vector, direction: Vector) -> Real:
        """The distance along a ray to the top or a wall above the base; infinite for a miss."""
        forward = direction >= 0
        nearest = Variable(math.inf)
        pace = np.where(forward, 1.0, -1.0) / np.maximum(abs(direction), 1e-20)
        ends = (array([[*-self.half, -1e-3], [*self.half, self.top + 1e-3]]) - origin) * pace
        enters = ends.min(0).max()
        leaves = ends.max(0).min()
        for distance in Table([enters, leaves]):
            spot = origin + distance * direction
            with when((enters <= leaves) & (distance >= 0) & (spot[2] >= 0) & (spot[2] <= self.top)):
                nearest.set(select(spot[2] <= self.height(spot), minimum(nearest.get(), distance), nearest.get()))
        enters = maximum(enters, 0.0)
        cell = Variable(self.cell_of(origin + enters * direction))
        for _, keep_going in iterate(int(self.cells.sum())):
            column, row = cell.get()
            keep_going((enters <= leaves) & ((array([column, row]) >= 0) & (array([column, row]) < self.cells)).all())
            corners = self._corners(column, row)
            for triangle in self._halves(corners):
                distance = -triangle.height_of(origin) / (triangle.normal @ direction)
                # Drawn a little towards the middle, so that no ray slips between two triangles.
                spot = 0.9999 * (origin + distance * direction) + 0.0001 * triangle.corners.mean(0)
                with when((distance >= 0) & triangle.covers(spot)):
                    nearest.set(minimum(nearest.get(), distance))
            x, y = (np.where(forward[:2], corners[2, :2], corners[0, :2]) - origin[:2]) * pace[:2]
            keep_going(minimum(x, y) < minimum(nearest.get(), leaves))
            steps = np.where(forward[:2], 1, -1)
            cell.set([column + select(x < y, steps[0], 0), row + select(x < y, 0, steps[1])])
        return nearest.get()
