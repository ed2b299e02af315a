"""Finding contacts. A pair of shapes is supported if `COLLIDERS` has a row for it."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from warpenvs.compiler import Int, List, Real, Table, Vector, narrow, when
from warpenvs.physics.collision import planes, rounded
from warpenvs.physics.collision.planes import Plane
from warpenvs.physics.collision.rounded import Shape
from warpenvs.physics.kinematics import Frames
from warpenvs.physics.model import WORLD, Geom, GeomType, Model, Pair, Surface
from warpenvs.physics.spatial import cross

MAX_CONTACTS = 64  # per env and `Kind`; a fallen humanoid has about 20

COLLIDERS: dict[tuple[GeomType, GeomType], Callable[..., Iterator[Any]]] = {
    (GeomType.PLANE, GeomType.SPHERE): planes.plane_sphere,
    (GeomType.PLANE, GeomType.CAPSULE): planes.plane_capsule,
    (GeomType.PLANE, GeomType.ELLIPSOID): planes.plane_ellipsoid,
    (GeomType.PLANE, GeomType.CYLINDER): planes.plane_cylinder,
    (GeomType.PLANE, GeomType.BOX): planes.plane_box,
    (GeomType.SPHERE, GeomType.SPHERE): rounded.capsule_capsule,
    (GeomType.SPHERE, GeomType.CAPSULE): rounded.capsule_capsule,
    (GeomType.CAPSULE, GeomType.CAPSULE): rounded.capsule_capsule,
    (GeomType.SPHERE, GeomType.CYLINDER): rounded.capsule_cylinder,
    (GeomType.CAPSULE, GeomType.CYLINDER): rounded.capsule_cylinder,
}


@dataclass(frozen=True)
class Kind:
    """What contacts have in common if their rows have one form."""

    condim: int
    trees: tuple[int, int] | None  # of the first and second body; None if the first cannot move


@dataclass(frozen=True)
class Contact:
    """A contact in the frame of its second body's tree."""

    couple: Int  # its number in `Model.couples`
    point: Vector  # m, midway between the surfaces
    normal: Vector  # into the second body
    along: Vector  # the first axis of the friction pyramid, before it is made perpendicular to the normal
    across: Vector  # a unit vector perpendicular to the normal, for when `along` is no use
    depth: Real  # m, positive inside the margin
    surface: Surface


def collide(model: Model, frames: Frames) -> dict[Kind, List[Contact]]:
    found = {kind: List[Contact](MAX_CONTACTS) for kind in dict.fromkeys(_kind(model, pair) for pair in model.pairs)}
    alike = defaultdict(list)
    for pair in model.pairs:
        types, kind = (pair.first.type, pair.second.type), _kind(model, pair)
        collider = COLLIDERS[min(types), max(types)]
        if pair.first.type == GeomType.PLANE:
            _collide_with_plane(model, frames, pair, collider, found[kind])
        else:
            alike[kind, model.bodies[pair.second.body].tree, collider, types[0] > types[1]].append(pair)
    for (kind, tree, collider, swapped), pairs in alike.items():
        _collide_shapes(model, frames, pairs, tree, collider, swapped, found[kind])
    return found


def _kind(model: Model, pair: Pair) -> Kind:
    first, second = model.bodies[pair.first.body].tree, model.bodies[pair.second.body].tree
    return Kind(pair.condim, None if first == WORLD else (first, second))


def _first_tangent(world_y_of_normal: Real) -> Any:
    """MuJoCo turns a friction pyramid by the world's y axis, or by z for a normal near y."""
    return np.where(abs(world_y_of_normal) < 0.5, np.eye(3)[1], np.eye(3)[2])


def _collide_with_plane(model: Model, frames: Frames, pair: Pair, collider: Any, found: List[Contact]) -> None:
    geom, couple = pair.second, model.couples[pair.first.body, pair.second.body]
    plane = _plane(frames, pair.first, model.bodies[geom.body].tree)
    for touch in collider(plane, frames.bodies[geom.body] @ geom.pose, geom.size, pair.margin):
        with when(touch.counts & (touch.distance < pair.margin)):
            point, depth = (
                touch.center - plane.normal * (touch.radius + 0.5 * touch.distance),
                pair.margin - touch.distance,
            )
            found.push(Contact(couple, point, plane.normal, touch.along, plane.tangent, depth, pair.surface))


def _plane(frames: Frames, geom: Geom, tree: int) -> Plane:
    """A plane, which never moves, in the frame of a tree."""
    pose, frame = frames.bodies[geom.body] @ geom.pose, frames.trees[tree]
    normal = pose.rotation[:, 2]
    tangent = _first_tangent(normal[1])
    tangent = tangent - (tangent @ normal) * normal
    height = narrow(normal @ (frame.position - pose.position))
    return Plane(normal @ frame.rotation, height, (tangent / np.linalg.norm(tangent)) @ frame.rotation)


def _collide_shapes(
    model: Model, frames: Frames, pairs: list[Pair], tree: int, collider: Any, swapped: bool, found: List[Contact]
) -> None:
    """One loop over pairs that share a collider. There are too many of them to write each one out."""
    geoms = list(dict.fromkeys(geom for pair in pairs for geom in (pair.first, pair.second)))
    shapes, to_world = Table([_shape(model, frames, geom, tree) for geom in geoms]), frames.trees[tree].rotation
    rows = [
        (
            (geoms.index(pair.first), geoms.index(pair.second)),
            (pair.first.bounding_radius + pair.second.bounding_radius + pair.margin) ** 2,
            (model.couples[pair.first.body, pair.second.body], pair.margin, pair.surface),
        )
        for pair in pairs
    ]
    for indices, reach_squared, (couple, margin, surface) in Table(rows):
        a, b = (shapes[index] for index in (indices[::-1] if swapped else indices))
        with when((b.center - a.center) @ (b.center - a.center) < reach_squared):
            for meeting in collider(a, b, margin):
                with when(meeting.distance < margin):
                    normal = -meeting.normal if swapped else meeting.normal
                    along, depth = _first_tangent(to_world[1] @ normal) @ to_world, margin - meeting.distance
                    found.push(Contact(couple, meeting.point, normal, along, cross(normal, along), depth, surface))


def _shape(model: Model, frames: Frames, geom: Geom, tree: int) -> Shape:
    pose = frames.seen_from(tree, model.bodies[geom.body].tree, frames.bodies[geom.body] @ geom.pose)
    half_length = 0.0 if geom.type == GeomType.SPHERE else geom.size[1]
    return Shape(pose.position, pose.rotation[:, 2], geom.size[0], half_length)
