"""Finding a convex mesh's farthest vertex, and a face there, in the tables of `hulls`."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from warpenvs.compiler import (
    INT,
    Int,
    Real,
    Variable,
    Vector,
    cast,
    clip,
    distinct,
    maximum,
    repeat,
    select,
    zeros,
)
from warpenvs.geometry.assets import Assets, Hull
from warpenvs.geometry.facets import Polygon
from warpenvs.geometry.spatial import largest_axis


def hull_vertex(assets: Assets, hull: Hull, way: Vector) -> Vector:
    """The row of `hull_points` that lies farthest along a direction."""
    axis = largest_axis(abs(way))
    points = assets.table("hull_points")
    major = axis @ way
    cell = cast(2 * (axis[1] + 2 * axis[2]), INT) + (major < 0)
    for shift in (1, 2):
        place = (np.roll(axis, shift) @ way / maximum(abs(major), 1e-30) + 1) * (0.5 * hull.resolution)
        cell = cell * hull.resolution + clip(cast(place, INT), 0, hull.resolution - 1)
    best = Variable(zeros(5))
    # Few lanes get this far, so they take turns: reading a row for all lanes costs no more than for one.
    for own in distinct(hull.first_cell + cell):
        first, count = assets.table("hull_cells")(own)
        best.set(_farthest_row(points, first, count, way))
    return best.get()


def _farthest_row(table: Callable[[Int], Vector], first: Int, count: Int, way: Vector) -> Vector:
    best = Variable((-math.inf, table(first)))
    for index in repeat(count):
        reach, kept = best.get()
        row = table(first + index)
        better = row[:3] @ way > reach
        best.set((select(better, row[:3] @ way, reach), np.where(better, row, kept)))
    return best.get()[1]


@dataclass(frozen=True)
class HullFace:
    normal: Vector
    start: Int  # its first row in `hull_corners`
    size: Int  # 0 if the mesh has no polygons
    vertex: Vector  # the farthest
    place: Int  # of that among the corners
    scale: Real
    assets: Assets

    @staticmethod
    def facing(assets: Assets, hull: Hull, scale: Real, way: Vector) -> "HullFace":
        """Of the faces at the farthest vertex, the one that looks most along a direction."""
        vertex = hull_vertex(assets, hull, way)
        best = Variable(zeros(6))
        first, count = (cast(x, INT) for x in vertex[3:])
        for own in distinct(first):
            best.set(_farthest_row(assets.table("hull_faces"), own, count, way))
        face = best.get()
        start, size, place = (cast(x, INT) for x in face[3:])
        return HullFace(face[:3], start, select(count > 0, size, 0), vertex[:3], place, scale, assets)

    def thinned(self, most: int) -> Polygon:
        """The farthest vertex comes first."""
        kept = clip(self.size, 1, most)

        def corner(index: Int) -> Vector:
            around = self.place + cast(index * (self.size / kept) + 0.01, INT)
            around = select(around < self.size, around, around - self.size)
            found = self.assets.table("hull_corners")(self.start + around)
            return self.scale * np.where(index == 0, self.vertex, found)

        return self.normal, kept, corner
