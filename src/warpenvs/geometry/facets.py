"""The flat parts of surfaces, and those of the primitive shapes."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from warpenvs.compiler import (
    BOOL,
    Array,
    Bool,
    Int,
    Real,
    Table,
    Variable,
    Vector,
    array,
    cast,
    distinct,
    maximum,
    select,
    when,
    zeros,
)
from warpenvs.geometry.geoms import GeomType
from warpenvs.geometry.spatial import join, largest_axis, normalized

MAX_CORNERS = 16  # of a facet; a polygon with more is thinned out
_LEVEL = 1e-6  # rad: a cap that tilts by less keeps its corners in place, where rounding errors would spin them
_SQUARE = [(1.0, 1.0), (-1.0, 1.0), (-1.0, -1.0), (1.0, -1.0)]

Polygon = tuple[Vector, Int, Callable[[Int], Vector]]  # a normal, a count, and the corners by index


@dataclass(frozen=True)
class Facet:
    """A flat part of a surface: a polygon, a disc, or a line along a round side, which has two corners.

    The corners go anticlockwise, seen from outside. If there would be too many, they are only some of the rim's points.
    """

    normal: Vector
    count: Int  # 0 if there is no facet
    corners: Array[Vector]
    radius: Real = 0.0  # of a disc, or of a line's round side
    of_hull: tuple[Int, Callable[[Int], Vector]] | None = None  # the count and the corners of a mesh's whole polygon

    @property
    def is_line(self) -> Bool:
        return cast(self.count == 2, BOOL) & cast(self.radius > 0, BOOL)

    @property
    def is_disc(self) -> Bool:
        return cast(self.count > 2, BOOL) & cast(self.radius > 0, BOOL)

    @property
    def center(self) -> Vector:
        """Of a disc."""
        return 0.5 * (self.corners.at(0).get() + self.corners.at(len(self.corners) // 2).get())

    @property
    def whole_count(self) -> Int:
        return self.count if self.of_hull is None else maximum(self.count, self.of_hull[0])

    @property
    def is_thinned(self) -> Bool:
        return self.is_disc if self.of_hull is None else self.is_disc | (self.of_hull[0] > self.count)

    def rolled(self, direction: Vector) -> "Facet":
        """A line moves round its side, to face the direction. Its corners are changed in place."""
        normal = Variable(self.normal)
        with when(self.is_line):
            ends = [self.corners.at(end) for end in range(2)]
            axis = normalized(ends[1].get() - ends[0].get(), zeros(3))
            normal.set(normalized(direction - (direction @ axis) * axis, self.normal))
            for end in ends:
                end.add(self.radius * (normal.get() - self.normal))
        return replace(self, normal=normal.get())

    def last_corner(self) -> Vector:
        found = Variable(zeros(3))
        for index in distinct(self.count - 1):
            found.set(self.corners[index].get())
        return found.get()

    def whole_corner(self, index: Int) -> Vector:
        """Of a polygon, with none left out."""
        found = Variable(zeros(3))
        for own in distinct(index):
            found.set(self.corners[own].get())
        if self.of_hull is not None:
            with when(self.of_hull[0] > self.count):
                found.set(self.of_hull[1](index))
        return found.get()


def signed(size: Real, direction: Real) -> Real:
    return select(direction < 0, -size, size)


def rim(size: Vector, direction: Vector) -> Vector:
    return join(size[0] * normalized(direction[:2], (1.0, 0.0)), [signed(size[1], direction[2])])


def _box_face(size: Vector, way: Vector) -> Polygon:
    axis = largest_axis(abs(way))
    normal = axis * np.where(way < 0, -1.0, 1.0)
    sides = size * np.stack([np.roll(axis, 1), np.roll(normal, 2)])
    return normal, 4, lambda index: size * normal + array(Table(_SQUARE)[index]) @ sides


def _side(size: Vector, way: Vector) -> Polygon:
    normal = join(normalized(way[:2], (1.0, 0.0)), [0.0])
    return normal, 2, lambda index: join(size[0] * normal[:2], [select(index == 0, size[1], -size[1])])


def _cylinder_face(size: Vector, way: Vector) -> Polygon:
    side_normal, _, side_corner = _side(size, way)
    start = rim(size, way + np.array([_LEVEL, 0, 0]))
    up = signed(1.0, way[2])
    on_cap = abs(way[2]) > math.sqrt(0.5)

    def corner(index: Int) -> Vector:
        angles = 2 * math.pi * np.arange(MAX_CORNERS) / MAX_CORNERS
        cosine, sine = Table(np.c_[np.cos(angles), np.sin(angles)].tolist())[index]
        on_rim = join(cosine * start[:2] + sine * up * array([-start[1], start[0]]), start[2:])
        return np.where(on_cap, on_rim, side_corner(index))

    return np.where(on_cap, array([0.0, 0.0, up]), side_normal), select(on_cap, MAX_CORNERS, 2), corner


FACETS: dict[GeomType, Callable[[Vector, Vector], Polygon]] = {
    GeomType.CAPSULE: _side,
    GeomType.CYLINDER: _cylinder_face,
    GeomType.BOX: _box_face,
}
