"""What a ray meets among the things of one image."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from warpenvs.compiler import (
    INT,
    Bool,
    Int,
    Interface,
    Matrix,
    Real,
    Variable,
    Vector,
    cast,
    repeat,
    select,
    when,
    zeros,
)
from warpenvs.geometry.geoms import GeomType
from warpenvs.geometry.rays.shapes import SHAPES, box, capsule_blocks
from warpenvs.geometry.rays.triangles import Triangles
from warpenvs.render.records import Envelope, Look, Thing, reader

_SOLIDS = (GeomType.CAPSULE, GeomType.SPHERE, GeomType.BOX, GeomType.CYLINDER, GeomType.ELLIPSOID)
_LIMBS = (GeomType.CAPSULE, GeomType.CYLINDER)
_DONE = -1e30  # as the distance of a ray that is to meet nothing more


@dataclass(frozen=True)
class Hit:
    distance: Real  # in multiples of the ray's direction
    thing: Int  # its row; -1 for none
    triangle: Int  # of a mesh, or -1
    detail: Vector  # a solid's normal in its own frame, of any length; or the weights of the triangle's corners


@dataclass(frozen=True)
class Ray:
    origin: Vector
    direction: Vector
    near: Real
    far: Real
    past: Int = -1  # a mesh that it has entered, and is not to meet again
    # If it leaves the camera, or the floor where the camera sees that: the rectangle of its tile in the image, and
    # the field of an `Envelope` which that must touch. One such test serves all lanes.
    tile: Matrix | None = None
    outline: str = "seen"


def _largest(values: Iterable[Real]) -> Real:
    """Half the cost of `max`, since it passes on only the first value's NaN."""
    return functools.reduce(lambda a, b: select(b > a, b, a), values)


def _least(values: Iterable[Real]) -> Real:
    return functools.reduce(lambda a, b: select(b < a, b, a), values)


class Things:
    """Those of one image, which is the same for all running lanes."""

    def __init__(self, interface: Interface, image: Int) -> None:
        self._count = lambda name: interface.parameter(f"{name}_count", INT)
        self.look = reader(interface, "looks", Look)
        self.thing = reader(interface, "things", Thing, image * self._count("thing"))
        self._bound = reader(interface, "bounds", Envelope, image * self._count("thing"))
        self._group_bound = reader(interface, "group_bounds", Envelope, image * self._count("group"))
        self._group = interface.lookup("groups", INT, 2, checked=False)
        self._triangles = Triangles(interface)

    def nearest(self, ray: Ray, geoms_only: Bool = np.False_) -> Hit:
        """The first surface that faces the ray; a triangle faces both ways."""
        ground = Variable[tuple[Real, Int]]((ray.far, -1))
        first = int(ray.outline == "mirrored")  # such a ray leaves the floor
        for row in repeat(self._count("plane") - first):
            self._meet_plane(ray, first + row, ground)
        hit = Variable(Hit(*ground.get(), -1, zeros(3)))
        self._meet_groups(ray, select(geoms_only, self._count("geom_group"), self._count("group")), hit, nearest=True)
        return hit.get()

    def is_clear(self, ray: Ray) -> Bool:
        """Of all but planes, along a ray of length one."""
        hit = Variable(Hit(ray.far, -1, -1, zeros(3)))
        self._meet_groups(ray, self._count("group"), hit, nearest=False)
        return hit.get().distance > _DONE

    def _meet_plane(self, ray: Ray, row: Int, hit: Variable[tuple[Real, Int]]) -> None:
        thing = self.thing(row)
        start, way = (ray.origin - thing.position) @ thing.rotation, ray.direction @ thing.rotation
        with when(way[2] < 0):
            distance = -start[2] / way[2]
            beyond = abs(start[:2] + distance * way[:2]) - thing.size[:2]
            is_met = _largest([ray.near - distance, distance - hit.get()[0], *beyond]) < 0
            hit.set((select(is_met, distance, hit.get()[0]), select(is_met, row, hit.get()[1])))

    def _meet_groups(self, ray: Ray, count: Int, hit: Variable[Hit], nearest: bool) -> None:
        pace = 1 / (ray.direction + 1e-20)
        start = ray.origin * pace

        def passes(bound: Envelope) -> Bool:
            if ray.tile is not None:
                center, size = getattr(bound, ray.outline).T
                return _largest(abs(center - ray.tile[:, 0]) - size - ray.tile[:, 1]) <= 0
            center, size = bound.box.T
            middles, halves = center * pace - start, size * abs(pace)
            return _largest([*(middles - halves), ray.near]) <= _least([*(middles + halves), hit.get().distance])

        for group in repeat(count):
            with when(passes(self._group_bound(group))):
                first, size = self._group(group)
                for index in repeat(size):
                    with when(passes(self._bound(first + index))):
                        self._meet_solid(ray, first + index, hit, nearest)

    def _meet_solid(self, ray: Ray, row: Int, hit: Variable[Hit], nearest: bool) -> None:
        look, thing = self.look(row), self.thing(row)
        start, way = (ray.origin - thing.position) @ thing.rotation, ray.direction @ thing.rotation
        limit = hit.get().distance

        def take(distance: Real, triangle: Int, detail: Vector) -> None:
            hit.set(Hit(distance if nearest else _DONE, row, triangle, detail))

        # Many rays through the bounds of a slanted limb pass far from its axis.
        moment = start[0] * way[1] - start[1] * way[0]
        nears_axis = moment**2 <= 1.001 * thing.size[0] ** 2 * (way[:2] @ way[:2]) + 1e-12
        for kind in _SOLIDS:
            with when(look.type == int(kind)), when(nears_axis if kind in _LIMBS else np.True_):
                distance, normal = SHAPES[kind](start, way, thing.size)
                if kind == GeomType.CAPSULE and not nearest:
                    distance = capsule_blocks(start, way, thing.size)
                with when((ray.near < distance) & (distance < limit)):
                    take(distance, -1, normal)
        with when(look.mesh >= 0):
            start, way = start * (1 / thing.size[0]), way * (1 / thing.size[0])
            with when((box(start - look.box_center, way, look.box_size)[0] < limit) & (row != ray.past)):
                crossing = self._triangles.cast(cast(look.mesh, INT), start, way, ray.near, limit, nearest)
                with when(crossing.triangle >= 0):
                    take(crossing.distance, crossing.triangle, crossing.weights)
