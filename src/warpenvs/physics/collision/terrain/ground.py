"""A height field as a solid around one shape: whether a touch that a face, an edge or a peak reports is real."""

from dataclasses import dataclass, replace

import numpy as np

from warpenvs.compiler import Bool, Matrix, Real, Table, Variable, Vector, array, maximum, select
from warpenvs.geometry.geoms import GeomType
from warpenvs.geometry.shapes import Shape
from warpenvs.geometry.spatial import Pose, join
from warpenvs.physics.collision.terrain.field import Terrain


@dataclass(frozen=True)
class Touch:
    """With the margin counted as part of the shape."""

    point: Vector  # on the shape
    normal: Vector
    depth: Real  # m, positive


@dataclass(frozen=True)
class Offer:
    """A touch that may be real."""

    touch: Touch
    spare: Vector  # another point of the shape, which is in the field even if the touch's has come out behind it
    free: Matrix  # projects on the directions in which a shorter way out has not been looked for


class Ground:
    """Points are counted from the middle of the shape's box, along the field's axes."""

    def __init__(self, terrain: Terrain, shape: Shape, margin: Real) -> None:
        rotation = shape.pose.rotation
        self.terrain = terrain
        self.shape = replace(shape, pose=Pose(-(rotation @ shape.box[0]), rotation))
        self.margin = margin
        self.middle = shape.pose.point(shape.box[0])  # in the field's frame
        self.half_sizes = shape.box[1] + margin
        self.reach = abs(rotation) @ shape.box[1] + margin
        self.slack = terrain.rounding(self.middle) + 1e-6 * self.reach.max()

    def holds(self, point: Vector, strictly: bool = False) -> Bool:
        """Whether a point is inside. So is one that has come through a thin base, unless it must be strictly."""
        terrain = self.terrain
        place = self.middle + point
        height, normal = terrain.surface(place)
        over_base = place[2] + terrain.base
        inside = (abs(place[:2]) <= terrain.half + self.slack).all() & (over_base >= -self.slack)
        inside = inside & ((place[2] - height) * normal[2] <= self.slack)
        if strictly:
            return inside
        middle_over_base = self.middle[2] + terrain.base
        crossing = self.middle[:2] + point[:2] * (middle_over_base / (middle_over_base - over_base))
        return inside | (over_base * middle_over_base < 0) & (abs(crossing) < terrain.half).all()

    def behind(self, touch: Touch, inward: Vector) -> Vector:
        """A spare for an edge or a peak, which may be sharp: where the shape ends, straight behind that."""
        on_field = touch.point + touch.depth * touch.normal
        behind = on_field + touch.depth / maximum(-(touch.normal @ inward), 0.1) * inward
        limits = self.half_sizes + (self.slack + 0.01 * touch.depth)
        is_within = (abs(np.stack([on_field, behind]) @ self.shape.pose.rotation) <= limits).all(1).any()
        return np.where(is_within, behind, touch.point)

    def overlap(self, offer: Offer) -> tuple[Bool, Bool]:
        """Whether there is one, and whether it goes on towards the shape's middle for as far as it is deep.

        A corner that has just entered a wall is also far under the top, which must not throw it up.
        """
        touch = offer.touch
        rotation = self.shape.pose.rotation
        most = select(self.shape.type == int(GeomType.ELLIPSOID), 0.0, touch.depth)  # which has no corners
        step = offer.free @ (rotation @ np.clip(-touch.point @ rotation, -most, most))
        overlaps = Variable[Bool](False)
        goes_on = Variable[Bool](False)
        for point, is_step in Table([(x + k * step, bool(k)) for x in (touch.point, offer.spare) for k in (0, 1)]):
            holds = self.holds(point)
            overlaps.set(overlaps.get() | holds & ~is_step)
            goes_on.set(goes_on.get() | holds & is_step)
        return overlaps.get(), goes_on.get()

    def way_out(self, touch: Touch) -> Real:
        """m: the least that the whole shape would have to move, along an axis, to be rid of a touch."""
        terrain = self.terrain
        place = self.middle + touch.point
        top = maximum(terrain.height(place), place[2] + touch.depth * touch.normal[2])
        ways = join(terrain.half - abs(self.middle[:2]), [self.middle[2] + terrain.base]) + self.reach
        return array([*ways, top - self.middle[2] + self.reach[2]]).min() + self.slack
