"""The `distance`, `normal` and `fromto` sensors. Two loops in the kernel serve them all."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from warpenvs.compiler import Array, Int, Real, Table, Vector, array, narrow, select, sqrt, when, zeros
from warpenvs.geometry.convex import nearest
from warpenvs.geometry.geoms import Geom, GeomType
from warpenvs.geometry.shapes import ContactPoint, Shape, Solid
from warpenvs.geometry.spatial import Pose, join
from warpenvs.physics.model import Model
from warpenvs.physics.model.sensors import DistanceQuery, SensedShape
from warpenvs.physics.smooth.kinematics import Frames


@dataclass(frozen=True)
class DistanceReading:
    """In the world. At the cutoff and past it, the distance is the cutoff, and the others are zero."""

    distance: Real
    normal: Vector  # along `fromto`, so it turns round when the shapes overlap
    fromto: Vector  # the nearest point of the first side, and that of the second


def distance_readings(model: Model, frames: Frames, queries: Sequence[DistanceQuery]) -> list[DistanceReading]:
    search = _Nearest(model, frames, queries)
    to_world = frames.trees[frames.shared]
    readings = []
    for index in range(len(queries)):
        best = search.best.at(index).get()
        normal = to_world.rotation @ best.normal
        middle = to_world.point(best.point)
        half = 0.5 * best.distance * normal
        fromto = np.where(best.normal @ best.normal > 0, join(middle - half, middle + half), 0.0)
        readings.append(DistanceReading(best.distance, select(best.distance < 0, -1.0, 1.0) * normal, fromto))
    return readings


def _geom(model: Model, shape: SensedShape) -> Geom:
    if not shape.is_site:
        return model.geoms[shape.id]
    site = model.sites[shape.id]
    radius, half_length, _ = size = array(site.size)
    half_sizes = {
        GeomType.SPHERE: array([radius] * 3),
        GeomType.CAPSULE: array([radius, radius, half_length + radius]),
        GeomType.CYLINDER: array([radius, radius, half_length]),
    }.get(site.type, size)
    box = np.stack([zeros(3), half_sizes])
    return Geom(site.type, site.body, site.pose, size, sqrt(half_sizes @ half_sizes), box, friction=0.0, asset=-1)


class _Nearest:
    """Finds the `best` pair of shapes for each query, in the shared frame."""

    def __init__(self, model: Model, frames: Frames, queries: Sequence[DistanceQuery]) -> None:
        self._model = model
        self._frames = frames
        self.best = Array([ContactPoint(zeros(3), zeros(3), query.cutoff) for query in queries])
        self._cutoffs = Table([query.cutoff for query in queries])
        geoms = {shape: _geom(model, shape) for query in queries for side in query.sides for shape in side}
        self._planes = [geom for geom in geoms.values() if geom.type == GeomType.PLANE]
        self._solids = [geom for geom in geoms.values() if geom.type != GeomType.PLANE]
        planes = {shape: k for k, shape in enumerate(x for x in geoms if geoms[x].type == GeomType.PLANE)}
        solids = {shape: k for k, shape in enumerate(x for x in geoms if x not in planes)}
        poses = [frames.shared_pose(model, geom.body) @ geom.pose for geom in self._solids]
        self._shapes = Table(
            [Shape.of(geom, pose, model.assets) for geom, pose in zip(self._solids, poses, strict=True)]
        )
        couples = [(index, a, b) for index, query in enumerate(queries) for a, b in product(*query.sides)]
        with_planes = [(k, planes[a], solids[b], 1.0) for k, a, b in couples if a in planes and b in solids]
        with_planes += [(k, planes[b], solids[a], -1.0) for k, a, b in couples if b in planes and a in solids]
        self._from_planes(with_planes)
        self._between_solids([(k, solids[a], solids[b]) for k, a, b in couples if a in solids and b in solids])

    def _solid(self, place: Int, among: Sequence[int]) -> Solid:
        return Solid(self._shapes.at(place), {self._solids[each].type for each in among}, self._model.assets)

    def _offer(self, query: Int, found: ContactPoint) -> None:
        with when(found.distance < self.best.at(query).get().distance):
            self.best.at(query).set(found)

    def _plane(self, geom: Geom) -> tuple[Vector, Real]:
        """Its normal, and the height above it of the shared frame's origin, however far that has gone."""
        frames = self._frames
        shared = frames.trees[frames.shared]
        pose: Pose = frames.trees[self._model.bodies[geom.body].tree] @ frames.bodies[geom.body] @ geom.pose
        normal = array(pose.rotation[:, 2])
        return normal @ shared.rotation, narrow(normal @ (shared.position - pose.position))

    def _from_planes(self, rows: list[tuple[int, int, int, float]]) -> None:
        """A row is a query, a plane, a solid, and -1 if the solid is the sensor's first."""
        planes = Table([self._plane(geom) for geom in self._planes])
        for query, plane, solid, sign in Table(rows):
            normal, height = planes.at(plane)
            lowest = self._solid(solid, [row[2] for row in rows]).farthest(-normal)
            distance = height + normal @ lowest
            self._offer(query, ContactPoint(lowest - 0.5 * distance * normal, sign * normal, distance))

    def _between_solids(self, rows: list[tuple[int, int, int]]) -> None:
        for query, first, second in Table(rows):
            a = self._solid(first, [row[1] for row in rows])
            b = self._solid(second, [row[2] for row in rows])
            between = b.shape.center - a.shape.center
            least = sqrt(between @ between) - (a.shape.bounding_radius + b.shape.bounding_radius)
            with when(least < self.best.at(query).get().distance):
                self._offer(query, nearest(a, b, self._cutoffs.at(query)))
