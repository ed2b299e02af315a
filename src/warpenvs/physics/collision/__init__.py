"""Finding contacts. A pair of shapes is supported if `COLLIDERS` has a row for it."""

from dataclasses import dataclass

import numpy as np

from warpenvs.compiler import Int, List, Real, Vector, narrow, when
from warpenvs.physics.collision import planes
from warpenvs.physics.collision.planes import Plane
from warpenvs.physics.kinematics import Frames
from warpenvs.physics.model import Geom, GeomType, Model, Pair, Surface

MAX_CONTACTS = 64  # per env and condim; a fallen humanoid has about 20

COLLIDERS = {
    (GeomType.PLANE, GeomType.SPHERE): planes.plane_sphere,
    (GeomType.PLANE, GeomType.CAPSULE): planes.plane_capsule,
    (GeomType.PLANE, GeomType.ELLIPSOID): planes.plane_ellipsoid,
    (GeomType.PLANE, GeomType.CYLINDER): planes.plane_cylinder,
    (GeomType.PLANE, GeomType.BOX): planes.plane_box,
}


@dataclass(frozen=True)
class Contact:
    """A contact between the world and a moving body, in the frame of that body's tree."""

    couple: Int  # its number in `Model.couples`
    link: Int  # the place in `Model.links` of the body's weld
    point: Vector  # m, midway between the surfaces
    normal: Vector  # into the body
    along: Vector  # the first axis of the friction pyramid, before it is made perpendicular to the normal
    across: Vector  # a unit vector perpendicular to the normal, for when `along` is no use
    depth: Real  # m, positive inside the margin
    surface: Surface


def collide(model: Model, frames: Frames) -> dict[int, List[Contact]]:
    """The contacts, by condim."""
    found = {condim: List[Contact](MAX_CONTACTS) for condim in sorted({pair.condim for pair in model.pairs})}
    for pair in model.pairs:
        _collide_pair(model, frames, pair, found[pair.condim])
    return found


def _collide_pair(model: Model, frames: Frames, pair: Pair, found: List[Contact]) -> None:
    geom, body = pair.second, model.bodies[pair.second.body]
    plane, link = _plane(frames, pair.first, body.tree), model.links.index(body.weld)
    couple = model.couples[pair.first.body, geom.body]
    for touch in COLLIDERS[pair.first.type, geom.type](
        plane, frames.bodies[geom.body] @ geom.pose, geom.size, pair.margin
    ):
        with when(touch.counts & (touch.distance < pair.margin)):
            point = touch.center - plane.normal * (touch.radius + 0.5 * touch.distance)
            depth = pair.margin - touch.distance
            found.push(Contact(couple, link, point, plane.normal, touch.along, plane.tangent, depth, pair.surface))


def _plane(frames: Frames, geom: Geom, tree: int) -> Plane:
    """A plane, which never moves, in the frame of a tree."""
    pose, frame = frames.bodies[geom.body] @ geom.pose, frames.trees[tree]
    normal = pose.rotation[:, 2]
    tangent = np.eye(3)[1 if abs(normal[1]) < 0.5 else 2]
    tangent = tangent - (tangent @ normal) * normal
    height = narrow(normal @ (frame.position - pose.position))
    return Plane(normal @ frame.rotation, height, (tangent / np.linalg.norm(tangent)) @ frame.rotation)
