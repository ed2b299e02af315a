"""Where a shape touches a plane: MuJoCo's points, so that the forces are MuJoCo's too."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from warpenvs.compiler import Bool, Int, Real, Table, Variable, Vector, array, repeat, select, when, zeros
from warpenvs.geometry.assets import Assets
from warpenvs.geometry.geoms import GeomType
from warpenvs.geometry.hull_lookups import HullFace
from warpenvs.geometry.shapes import Shape
from warpenvs.geometry.spatial import normalized


@dataclass(frozen=True)
class Plane:
    normal: Vector
    height: Real  # m, of the frame's origin above the plane

    def distance(self, point: Vector) -> Real:
        return self.height + self.normal @ point


@dataclass(frozen=True)
class PlaneContact:
    """A point of a shape that may be touching."""

    center: Vector  # of the ball that touches
    radius: Real  # 0 for a corner
    distance: Real  # m, between the surfaces; negative if they overlap
    number: Int = 0  # as a `ContactPoint`'s
    counts: Bool = True
    along: Vector = field(default_factory=lambda: zeros(3))  # as a `Contact`'s


def plane_sphere(plane: Plane, shape: Shape, margin: Real, assets: Assets) -> Iterator[PlaneContact]:
    yield PlaneContact(shape.center, shape.size[0], plane.distance(shape.center) - shape.size[0])


def plane_capsule(plane: Plane, shape: Shape, margin: Real, assets: Assets) -> Iterator[PlaneContact]:
    axis = shape.axis
    radius, half_length, _ = shape.size
    middle = plane.distance(shape.center) - radius
    rise = half_length * (plane.normal @ axis)
    with when(middle - abs(rise) < margin):
        yield PlaneContact(shape.center + half_length * axis, radius, middle + rise, along=axis)
        yield PlaneContact(shape.center - half_length * axis, radius, middle - rise, 1, along=axis)


def plane_ellipsoid(plane: Plane, shape: Shape, margin: Real, assets: Assets) -> Iterator[PlaneContact]:
    lowest = shape.pose.point(
        -shape.size * normalized(shape.size * (plane.normal @ shape.pose.rotation), (1.0, 0.0, 0.0))
    )
    yield PlaneContact(lowest, 0.0, plane.distance(lowest))


def plane_cylinder(plane: Plane, shape: Shape, margin: Real, assets: Assets) -> Iterator[PlaneContact]:
    """The lowest point of each rim, and two more that make a triangle on the lower one."""
    up = plane.normal @ shape.pose.rotation
    radius, half_length, _ = shape.size
    x, y = radius * normalized(-up[:2], (1.0, 0.0))
    arms = array([[x, y, 0.0], [y, -x, 0.0], [0.0, 0.0, select(up[2] > 0, -half_length, half_length)]])
    with when(plane.distance(shape.center) + up @ (arms[0] + arms[2]) < margin):
        rims = np.array([[1, 0, 1], [1, 0, -1], [-0.5, 0.75**0.5, 1], [-0.5, -(0.75**0.5), 1]])
        for number, weights in Table(rims.tolist()).numbered():
            point = shape.pose.point(array(weights) @ arms)
            yield PlaneContact(point, 0.0, plane.distance(point), number)


def plane_box(plane: Plane, shape: Shape, margin: Real, assets: Assets) -> Iterator[PlaneContact]:
    """The corners below the centre, up to four."""
    up = plane.normal @ shape.pose.rotation
    middle = plane.distance(shape.center)
    with when(middle - abs(up) @ shape.size < margin):
        found = Variable(0)
        corners = [shape.size * (x, y, z) for z in (-1, 1) for y in (-1, 1) for x in (-1, 1)]
        for number, corner in Table(corners).numbered():
            rise = up @ corner
            counts = (rise <= 0) & (middle + rise < margin) & (found.get() < 4)
            found.add(counts)
            yield PlaneContact(shape.pose.point(corner), 0.0, middle + rise, number, counts)


def plane_mesh(plane: Plane, shape: Shape, margin: Real, assets: Assets) -> Iterator[PlaneContact]:
    """The lowest vertex, and up to three more of its face that are below the centre."""
    up = plane.normal @ shape.pose.rotation
    middle = plane.distance(shape.center)
    with when(middle + up @ shape.box[0] - abs(up) @ shape.box[1] < margin):
        _, count, corner = HullFace.facing(assets, shape.hull, shape.scale, -up).thinned(4)
        for index in repeat(count, most=4):
            rise = up @ (local := corner(index))
            yield PlaneContact(shape.pose.point(local), 0.0, middle + rise, index, (index == 0) | (rise <= 0))


COLLIDERS = {
    GeomType.SPHERE: plane_sphere,
    GeomType.CAPSULE: plane_capsule,
    GeomType.ELLIPSOID: plane_ellipsoid,
    GeomType.CYLINDER: plane_cylinder,
    GeomType.BOX: plane_box,
    GeomType.MESH: plane_mesh,
}
