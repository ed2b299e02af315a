"""Capsules around geoms and links, which say how far apart those are at least."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from warpenvs.compiler import Real, Vector, array, maximum, select, sqrt
from warpenvs.geometry.geoms import Geom, GeomType
from warpenvs.geometry.spatial import Pose, largest_axis
from warpenvs.physics.collision.planes import Plane

_SLACK = 2e-3  # of a size: more than the colliders' tolerances, and than `gap` is out by for parallel axes


@dataclass(frozen=True)
class Bound:
    center: Vector
    axis: Vector
    half_length: Real
    radius: Real

    @staticmethod
    def of(geom: Geom) -> "Bound":
        """In the geom's own frame."""
        middle, half_sizes = array(geom.box)
        if geom.type in (GeomType.SPHERE, GeomType.CAPSULE, GeomType.CYLINDER):
            axis = array([0.0, 0.0, 1.0])
            radius = geom.size[0]
            half_length = 0.0 if geom.type == GeomType.SPHERE else geom.size[1]
        else:
            axis = largest_axis(half_sizes)
            half_length = axis @ half_sizes
            across = (1 - axis) * half_sizes
            radius = sqrt(across @ across)
        return Bound(middle, axis, half_length, radius + _SLACK * (half_length + radius))

    @staticmethod
    def around(parts: Sequence["Bound"], axis: Vector) -> "Bound":
        if len(parts) == 1:
            return parts[0]
        ends = np.stack([x.center + side * x.half_length * x.axis for x in parts for side in (1, -1)])
        center = 0.5 * (ends.min(0) + ends.max(0))
        along = (ends - center) @ axis
        aside = [sqrt(x @ x) for x in ends - center - np.outer(along, axis)]
        radii = array([x.radius for x in parts for _ in range(2)])
        return Bound(center, axis, abs(along).max(), (aside + radii).max())

    @property
    def reach(self) -> Real:
        """From the origin."""
        return sqrt(self.center @ self.center) + self.half_length + self.radius

    def placed(self, pose: Pose) -> "Bound":
        return Bound(pose.point(self.center), pose.rotation @ self.axis, self.half_length, self.radius)

    def gap(self, other: "Bound") -> Real:
        """Never more than the distance between what they bound."""
        between = other.center - self.center
        cosine = self.axis @ other.axis
        along = self.axis @ between
        along_other = other.axis @ between
        s = self._within((along - cosine * along_other) / maximum(1 - cosine**2, 1e-6))
        t = other._within(s * cosine - along_other)
        way = between + t * other.axis - self._within(t * cosine + along) * self.axis
        return sqrt(way @ way) - (self.radius + other.radius)

    def rough_gap(self, other: "Bound") -> Real:
        """Less again, and quicker: that of the spheres around them."""
        between = other.center - self.center
        return sqrt(between @ between) - (self.half_length + self.radius + other.half_length + other.radius)

    def height(self, plane: Plane) -> Real:
        """Of its lowest point."""
        return plane.distance(self.center) - self.half_length * abs(plane.normal @ self.axis) - self.radius

    def _within(self, along: Real) -> Real:
        """`clip`, without its care for NaN, which would make the slowest chain here longer."""
        along = select(along < self.half_length, along, self.half_length)
        return select(along > -self.half_length, along, -self.half_length)
