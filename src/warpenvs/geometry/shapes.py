"""Convex shapes, by what collision asks of them: the farthest point, and the facet that faces, in a direction."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import numpy as np

from warpenvs.compiler import (
    BOOL,
    INT,
    Array,
    Bool,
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
    repeat,
    select,
    when,
    zeros,
)
from warpenvs.geometry.assets import Assets, Hull
from warpenvs.geometry.geoms import Geom, GeomType
from warpenvs.geometry.spatial import Pose, join, normalized

MAX_CORNERS = 16  # of a facet; a polygon with more is thinned out
_LEVEL = 1e-6  # rad: a cap that tilts by less keeps its corners in place, where rounding errors would spin them


@dataclass(frozen=True)
class Shape:
    type: Int
    pose: Pose
    size: Vector  # MuJoCo's, but a sphere is a capsule of no length
    box: Matrix  # as a geom's
    bounding_radius: Real
    scale: Real
    hull: Hull

    @staticmethod
    def of(geom: Geom, pose: Pose, assets: Assets) -> "Shape":
        size = array(geom.size) * ([1, 0, 0] if geom.type == GeomType.SPHERE else 1)
        hull = assets.hulls.get(geom.asset, Hull()) if geom.type == GeomType.MESH else Hull()
        return Shape(int(geom.type), pose, size, array(geom.box), geom.bounding_radius, geom.scale, hull)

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


class Solid:
    """A shape that is known to be of one of some types. Directions are unit vectors."""

    def __init__(self, shape: Shape, types: Collection[GeomType], assets: Assets) -> None:
        self.shape = shape
        self.types = sorted(types)
        self._assets = assets

    def moved(self, shift: Vector) -> "Solid":
        pose = Pose(self.shape.center + shift, self.shape.pose.rotation)
        return Solid(replace(self.shape, pose=pose), self.types, self._assets)

    def is_a(self, *kinds: GeomType) -> Bool:
        """A constant, where the types decide it."""
        possible = [kind for kind in self.types if kind in kinds]
        if len(possible) in (0, len(self.types)):
            return np.bool_(bool(possible))
        return array([self.shape.type == int(kind) for kind in possible]).any()

    @property
    def rounding(self) -> Real:
        """The shape is all within this of its core, which for a sphere or capsule is a point or a segment."""
        return select(self.is_a(GeomType.SPHERE, GeomType.CAPSULE), self.shape.radius, 0.0)

    def farthest(self, direction: Vector) -> Vector:
        return self.farthest_in_core(direction) + self.rounding * direction

    def farthest_in_core(self, direction: Vector) -> Vector:
        shape = self.shape
        point = Variable(zeros(3))
        local = direction @ shape.pose.rotation
        for kind in (kind for kind in self.types if kind != GeomType.SPHERE):
            with when(self.is_a(kind)):
                if kind == GeomType.MESH:
                    point.set(shape.scale * hull_vertex(self._assets, shape.hull, local)[:3])
                else:
                    point.set(_FARTHEST[kind](shape.size, local))
        return shape.pose.point(point.get())

    def facet(self, direction: Vector) -> Facet:
        """The one at the farthest point that looks most along the direction."""
        shape = self.shape
        local = direction @ shape.pose.rotation
        corners = Array.blank(zeros(3), MAX_CORNERS)
        found = Variable((zeros(3), 0))
        whole = Variable((0, 0))  # the first row in `hull_corners`, and the count
        for kind in (kind for kind in self.types if kind in (*_FACETS, GeomType.MESH)):
            with when(self.is_a(kind)):
                if kind == GeomType.MESH:
                    face = _HullFace.facing(self._assets, shape, local)
                    whole.set((face.start, face.size))
                    normal, count, corner = face.thinned(MAX_CORNERS)
                else:
                    normal, count, corner = _FACETS[kind](shape.size, local)
                found.set((shape.pose.rotation @ normal, count))
                for index in repeat(count, most=MAX_CORNERS):
                    corners.at(index).set(shape.pose.point(corner(index)))
        normal, count = found.get()
        radius = select(self.is_a(GeomType.CAPSULE, GeomType.CYLINDER), shape.radius, 0.0)
        if GeomType.MESH not in self.types:
            return Facet(normal, count, corners, radius)
        start, size = whole.get()

        def every_corner(index: Int) -> Vector:
            corner = Variable(zeros(3))
            for row in distinct(start + index):
                corner.set(self._assets.table("hull_corners")(row))
            return shape.pose.point(shape.scale * corner.get())

        return Facet(normal, count, corners, radius, (size, every_corner))


def _signed(size: Real, direction: Real) -> Real:
    return select(direction < 0, -size, size)


def _rim(size: Vector, direction: Vector) -> Vector:
    return join(size[0] * normalized(direction[:2], (1.0, 0.0)), [_signed(size[1], direction[2])])


_FARTHEST: dict[GeomType, Callable[[Vector, Vector], Vector]] = {
    GeomType.CAPSULE: lambda size, way: array([0.0, 0.0, _signed(size[1], way[2])]),
    GeomType.ELLIPSOID: lambda size, way: size * normalized(size * way, (1.0, 0.0, 0.0)),
    GeomType.CYLINDER: _rim,
    GeomType.BOX: lambda size, way: array(list(map(_signed, size, way))),
}

_SQUARE = [(1.0, 1.0), (-1.0, 1.0), (-1.0, -1.0), (1.0, -1.0)]


def largest_axis(values: Vector) -> Vector:
    """1 at the largest of three, and 0 at the others."""
    first = (values[0] >= values[1]) & (values[0] >= values[2])
    second = np.logical_not(first) & (values[1] >= values[2])
    return np.where(array([first, second, np.logical_not(first | second)]), 1.0, 0.0)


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
    rim = _rim(size, way + np.array([_LEVEL, 0, 0]))
    up = _signed(1.0, way[2])
    on_cap = abs(way[2]) > math.sqrt(0.5)

    def corner(index: Int) -> Vector:
        angles = 2 * math.pi * np.arange(MAX_CORNERS) / MAX_CORNERS
        cosine, sine = Table(np.c_[np.cos(angles), np.sin(angles)].tolist())[index]
        on_rim = join(cosine * rim[:2] + sine * up * array([-rim[1], rim[0]]), rim[2:])
        return np.where(on_cap, on_rim, side_corner(index))

    return np.where(on_cap, array([0.0, 0.0, up]), side_normal), select(on_cap, MAX_CORNERS, 2), corner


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


@dataclass(frozen=True)
class _HullFace:
    normal: Vector
    start: Int  # its first row in `hull_corners`
    size: Int  # 0 if the mesh has no polygons
    vertex: Vector  # the farthest
    place: Int  # of that among the corners
    scale: Real
    assets: Assets

    @staticmethod
    def facing(assets: Assets, shape: Shape, way: Vector) -> "_HullFace":
        """Of the faces at the farthest vertex, the one that looks most along a direction."""
        vertex = hull_vertex(assets, shape.hull, way)
        best = Variable(zeros(6))
        first, count = (cast(x, INT) for x in vertex[3:])
        for own in distinct(first):
            best.set(_farthest_row(assets.table("hull_faces"), own, count, way))
        face = best.get()
        start, size, place = (cast(x, INT) for x in face[3:])
        return _HullFace(face[:3], start, select(count > 0, size, 0), vertex[:3], place, shape.scale, assets)

    def thinned(self, most: int) -> Polygon:
        """The farthest vertex comes first."""
        kept = clip(self.size, 1, most)

        def corner(index: Int) -> Vector:
            around = self.place + cast(index * (self.size / kept) + 0.01, INT)
            found = self.assets.table("hull_corners")(
                self.start + select(around < self.size, around, around - self.size)
            )
            return self.scale * np.where(index == 0, self.vertex, found)

        return self.normal, kept, corner


def hull_face(assets: Assets, shape: Shape, way: Vector, most: int) -> Polygon:
    return _HullFace.facing(assets, shape, way).thinned(most)
