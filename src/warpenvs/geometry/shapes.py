"""Convex shapes, by what collision asks of them: the farthest point, and the facet that faces, in a direction."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import numpy as np

from warpenvs.compiler import (
    Array,
    Bool,
    Int,
    Matrix,
    Real,
    Variable,
    Vector,
    array,
    distinct,
    repeat,
    select,
    when,
    zeros,
)
from warpenvs.geometry.assets import Assets, Hull
from warpenvs.geometry.facets import FACETS, MAX_CORNERS, Facet, rim, signed
from warpenvs.geometry.geoms import Geom, GeomType
from warpenvs.geometry.hull_lookups import HullFace, hull_vertex
from warpenvs.geometry.spatial import Pose, normalized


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


class Solid:
    """A shape that is known to be of one of some types. Directions are unit vectors."""

    def __init__(self, shape: Shape, types: Collection[GeomType], assets: Assets) -> None:
        self.shape = shape
        self.types = sorted(types)
        self._assets = assets

    def moved(self, shift: Vector) -> "Solid":
        pose = Pose(self.shape.center + shift, self.shape.pose.rotation)
        return Solid(replace(self.shape, pose=pose), self.types, self._assets)

    def known_as(self, kind: GeomType) -> "Solid":
        return Solid(self.shape, [kind], self._assets)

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
        for kind in (kind for kind in self.types if kind in (*FACETS, GeomType.MESH)):
            with when(self.is_a(kind)):
                if kind == GeomType.MESH:
                    face = HullFace.facing(self._assets, shape.hull, shape.scale, local)
                    whole.set((face.start, face.size))
                    normal, count, corner = face.thinned(MAX_CORNERS)
                else:
                    normal, count, corner = FACETS[kind](shape.size, local)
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


_FARTHEST: dict[GeomType, Callable[[Vector, Vector], Vector]] = {
    GeomType.CAPSULE: lambda size, way: array([0.0, 0.0, signed(size[1], way[2])]),
    GeomType.ELLIPSOID: lambda size, way: size * normalized(size * way, (1.0, 0.0, 0.0)),
    GeomType.CYLINDER: rim,
    GeomType.BOX: lambda size, way: array(list(map(signed, size, way))),
}
