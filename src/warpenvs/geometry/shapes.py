"""Convex shapes, by what collision asks of them: the farthest point, and the facet that faces, in a direction."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np

from warpenvs.compiler import (
    INT,
    Array,
    Int,
    Matrix,
    Real,
    Table,
    Variable,
    Vector,
    array,
    cast,
    clip,
    distinct,
    maximum,
    minimum,
    repeat,
    select,
    when,
    zeros,
)
from warpenvs.geometry.assets import Assets, Hull
from warpenvs.geometry.geoms import Geom, GeomType
from warpenvs.geometry.spatial import Pose, cross, join, normalized

MAX_CORNERS = 8  # of a facet; a polygon with more is thinned out
_SLIVER = 1e-3  # a line along a round side is a rectangle of this share of the radius in width


@dataclass(frozen=True)
class Shape:
    type: Int
    pose: Pose
    size: Vector  # MuJoCo's, but a sphere is a capsule of no length
    box: Matrix  # as a geom's
    bounding_radius: Real
    core: Vector  # half sizes of a box about the origin that lies well inside it
    scale: Real
    hull: Hull

    @staticmethod
    def of(geom: Geom, pose: Pose, assets: Assets) -> "Shape":
        radius, half_length, _ = size = array(geom.size) * ([1, 0, 0] if geom.type == GeomType.SPHERE else 1)
        cores = {
            GeomType.BOX: lambda: size - size.min(),
            GeomType.CAPSULE: lambda: array([0.0, 0.0, half_length]),
            GeomType.CYLINDER: lambda: array([0.7, 0.7, 1]) * (size[[0, 0, 1]] - minimum(radius, half_length)),
        }
        hull = assets.hulls.get(geom.asset, Hull()) if geom.type == GeomType.MESH else Hull()
        core = cores.get(geom.type, lambda: zeros(3))()
        return Shape(int(geom.type), pose, size, array(geom.box), geom.bounding_radius, core, geom.scale, hull)

    @property
    def center(self) -> Vector:
        return self.pose.position

    @property
    def axis(self) -> Vector:
        return self.pose.rotation[:, 2]

    @property
    def radius(self) -> Real:
        return self.size[0]

    @property
    def half_length(self) -> Real:
        return self.size[1]


@dataclass(frozen=True)
class ContactPoint:
    """Where two shapes are nearest, or overlap most."""

    point: Vector  # m, midway between the surfaces
    normal: Vector  # from the first shape to the second
    distance: Real  # m, negative if they overlap
    number: Int = 0  # tells it from the pair's others, as long as the shapes move little; uniform


@dataclass(frozen=True)
class Facet:
    """A flat part of a surface. Its corners go anticlockwise, seen from outside."""

    normal: Vector
    count: Int  # 0 if there is none
    corners: Array[Vector]


class Solid:
    """A shape that is known to be of one of some types. Directions are unit vectors."""

    def __init__(self, shape: Shape, types: Collection[GeomType], assets: Assets) -> None:
        self.shape = shape
        self.types = sorted(types)
        self._assets = assets

    def farthest(self, direction: Vector) -> Vector:
        shape = self.shape
        point = Variable(zeros(3))
        local = direction @ self.shape.pose.rotation
        for kind in self.types:
            with when(shape.type == int(kind)):
                if kind == GeomType.MESH:
                    point.set(shape.scale * hull_vertex(self._assets, shape.hull, local)[:3])
                else:
                    point.set(_FARTHEST[kind](shape.size, local))
        return shape.pose.point(point.get())

    def facet(self, direction: Vector) -> Facet:
        shape = self.shape
        local = direction @ self.shape.pose.rotation
        corners = Array.blank(zeros(3), MAX_CORNERS)
        found = Variable((zeros(3), 0))
        for kind in (kind for kind in self.types if kind in (*_FACETS, GeomType.MESH)):
            with when(shape.type == int(kind)):
                if kind == GeomType.MESH:
                    normal, count, corner = hull_face(self._assets, shape, local, MAX_CORNERS)
                else:
                    normal, count, corner = _FACETS[kind](shape.size, local)
                found.set((shape.pose.rotation @ normal, count))
                for index in repeat(count, most=MAX_CORNERS):
                    corners.at(index).set(shape.pose.point(corner(index)))
        return Facet(*found.get(), corners)


def _signed(size: Real, direction: Real) -> Real:
    return select(direction < 0, -size, size)


def _rim(size: Vector, direction: Vector) -> Vector:
    return join(size[0] * normalized(direction[:2], (1.0, 0.0)), [_signed(size[1], direction[2])])


_FARTHEST: dict[GeomType, Callable[[Vector, Vector], Vector]] = {
    GeomType.SPHERE: lambda size, way: size[0] * way,
    GeomType.CAPSULE: lambda size, way: size[0] * way + array([0.0, 0.0, _signed(size[1], way[2])]),
    GeomType.ELLIPSOID: lambda size, way: size * normalized(size * way, (1.0, 0.0, 0.0)),
    GeomType.CYLINDER: _rim,
    GeomType.BOX: lambda size, way: array(list(map(_signed, size, way))),
}

Polygon = tuple[Vector, Int, Callable[[Int], Vector]]  # a normal, a count, and the corners by index
_SQUARE = [(1.0, 1.0), (-1.0, 1.0), (-1.0, -1.0), (1.0, -1.0)]


def largest_axis(values: Vector) -> Vector:
    """1 at the largest of three, and 0 at the others."""
    first = (values[0] >= values[1]) & (values[0] >= values[2])
    second = np.logical_not(first) & (values[1] >= values[2])
    return np.where(array([first, second, np.logical_not(first | second)]), 1.0, 0.0)


def _rectangle(normal: Vector, middle: Vector, first: Vector, second: Vector) -> Polygon:
    return normal, 4, lambda index: middle + array(Table(_SQUARE)[index]) @ np.stack([first, second])


def _box_face(size: Vector, way: Vector) -> Polygon:
    axis = largest_axis(abs(way))
    normal = axis * np.where(way < 0, -1.0, 1.0)
    return _rectangle(normal, size * normal, size * np.roll(axis, 1), size * np.roll(normal, 2))


def _side(size: Vector, way: Vector) -> Polygon:
    normal = join(normalized(way[:2], (1.0, 0.0)), [0.0])
    sideways = _SLIVER * size[0] * cross(np.eye(3)[2], normal)
    return _rectangle(normal, size[0] * normal, sideways, array([0.0, 0.0, size[1]]))


def _cylinder_face(size: Vector, way: Vector) -> Polygon:
    side_normal, _, side_corner = _side(size, way)
    rim = _rim(size, way)
    up = _signed(1.0, way[2])
    on_cap = abs(way[2]) > math.sqrt(0.5)

    def corner(index: Int) -> Vector:
        angles = 2 * math.pi * np.arange(MAX_CORNERS) / MAX_CORNERS
        cosine, sine = Table(np.c_[np.cos(angles), np.sin(angles)].tolist())[index]
        on_rim = join(cosine * rim[:2] + sine * up * array([-rim[1], rim[0]]), rim[2:])
        return np.where(on_cap, on_rim, side_corner(index))

    return np.where(on_cap, array([0.0, 0.0, up]), side_normal), select(on_cap, MAX_CORNERS, 4), corner


_FACETS: dict[GeomType, Callable[[Vector, Vector], Polygon]] = {
    GeomType.CAPSULE: _side,
    GeomType.CYLINDER: _cylinder_face,
    GeomType.BOX: _box_face,
}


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


def hull_face(assets: Assets, shape: Shape, way: Vector, most: int) -> Polygon:
    """Of the faces at the farthest vertex, the one that looks most along a direction. That vertex comes first."""
    vertex = hull_vertex(assets, shape.hull, way)
    best = Variable(zeros(6))
    first, count = (cast(x, INT) for x in vertex[3:])
    for own in distinct(first):
        best.set(_farthest_row(assets.table("hull_faces"), own, count, way))
    face = best.get()
    start, size, place = (cast(x, INT) for x in face[3:])
    kept = minimum(size, most)

    def corner(index: Int) -> Vector:
        around = place + cast(index * (face[4] / kept) + 0.01, INT)
        found = assets.table("hull_corners")(start + select(around < size, around, around - size))
        return shape.scale * np.where(index == 0, vertex[:3], found)

    return face[:3], select(count > 0, kept, 1), corner
