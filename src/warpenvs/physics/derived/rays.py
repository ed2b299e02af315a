"""Where rays meet geoms: for rangefinders, touch sensors and a task's own rays."""

import math

import numpy as np

from warpenvs.compiler import Array, Bool, Real, Table, Variable, Vector, array, repeat, select, when
from warpenvs.compiler.trace.graph import current
from warpenvs.geometry.geoms import GeomType
from warpenvs.geometry.rays.shapes import SHAPES
from warpenvs.geometry.rays.triangles import Triangles
from warpenvs.geometry.spatial import Pose
from warpenvs.physics.collision.terrain import Terrain, field_pose
from warpenvs.physics.derived.geom_poses import geom_poses
from warpenvs.physics.model import Model
from warpenvs.physics.smooth.kinematics import Frames


def distance_to_shape(kind: GeomType, origin: Vector, direction: Vector, size: Vector) -> Real:
    """Along a unit ray in the shape's frame, to its surface, from outside or in. Infinite for a miss."""
    origin, direction, size = array(origin), array(direction), array(size)
    ahead, _ = SHAPES[kind](origin, direction, size)
    if kind == GeomType.PLANE:
        return select(ahead >= 0, ahead, math.inf)
    behind = -SHAPES[kind](origin, -direction, size)[0]
    return select(ahead >= 0, ahead, select(behind >= 0, behind, math.inf))


def meets_shape(kind: GeomType, origin: Vector, direction: Vector, size: Vector) -> Bool:
    return distance_to_shape(kind, origin, direction, size) < math.inf


def _distance_to_terrain(terrain: Terrain, origin: Vector, direction: Vector) -> Real:
    """As in MuJoCo, the base is a box of its own, so a ray from inside the hills meets its lid."""
    size = np.r_[terrain.half, 0.5 * terrain.base]
    to_base = distance_to_shape(GeomType.BOX, origin + array([0.0, 0.0, size[2]]), direction, size)
    return np.minimum(to_base, terrain.cast(origin, direction))


def distances(model: Model, frames: Frames, rays: list[tuple[int, Vector, Vector]]) -> Vector:
    """To the nearest visible geom, or -1. A ray is a body to see through, an origin and a direction, both shared."""
    seen = {index: model.geoms[index] for index in model.assets.visible}
    poses = Array.blank(Pose.identity(), len(seen))
    pose_of = geom_poses(model, frames, list(seen), lambda body: frames.shared_pose(model, body))
    if seen:
        for place in repeat(len(seen)):
            poses.at(place).set(pose_of(place))
    tables = {
        kind: Table([(g.body, place, array(g.size), g.scale, model.assets.visible[k]) for place, (k, g) in alike])
        for kind in (*SHAPES, GeomType.MESH)
        if (alike := [each for each in enumerate(seen.items()) if each[1][1].type == kind])
    }
    results = Array.blank(0.0, len(rays))
    table = Table(rays)
    for ray in repeat(len(rays)):
        own, origin, direction = table[ray]
        nearest = Variable(math.inf)
        for kind, geoms in tables.items():
            for body, place, size, scale, mesh in geoms:
                with when(body != own):
                    pose = poses.at(place).get()
                    start = (origin - pose.position) @ pose.rotation
                    way = direction @ pose.rotation
                    if kind == GeomType.MESH:
                        crossing = Triangles(current().interface).cast(mesh, start / scale, way / scale, 0.0, 1e30)
                        distance = select(crossing.triangle >= 0, crossing.distance, math.inf)
                    else:
                        distance = distance_to_shape(kind, start, way, size)
                    nearest.set(np.minimum(nearest.get(), distance))
        for geom in (each for each in seen.values() if each.type == GeomType.HFIELD):
            with when(geom.body != own):
                local = field_pose(frames, frames.bodies[geom.body] @ geom.pose)
                terrain = Terrain(model.assets, geom.asset)
                distance = _distance_to_terrain(terrain, local.point(origin), local.rotation @ direction)
                nearest.set(np.minimum(nearest.get(), distance))
        results.at(ray).set(select(nearest.get() < math.inf, nearest.get(), -1.0))
    return array([results.at(ray).get() for ray in range(len(rays))])
