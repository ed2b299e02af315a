"""Finding contacts, in the shared frame."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from warpenvs.compiler import Int, List, Matrix, Real, Table, Vector, array, narrow, sqrt, traced, when, zeros
from warpenvs.physics.collision import planes, rounded
from warpenvs.physics.collision.convex import convex_convex
from warpenvs.physics.collision.planes import Plane
from warpenvs.physics.collision.shapes import Meeting, Shape, Solid
from warpenvs.physics.collision.terrain import Terrain, field_pose, terrain_capsule, terrain_solid
from warpenvs.physics.kinematics import Frames
from warpenvs.physics.model import WORLD, Geom, GeomType, Model, Pair
from warpenvs.physics.spatial import Pose, cross, normalized

# Per env and `Kind`.
MAX_CONTACTS = 64  # with the world; a fallen humanoid has about 20
MAX_CONTACTS_BETWEEN_BODIES = 128  # the pads of a closed Panda gripper have about 100
_MOST_UNROLLED = 24  # pairs with planes; written out they run a little faster, and take longer to compile

_ROUND = (GeomType.SPHERE, GeomType.CAPSULE)
# A sphere or capsule has a collider of its own with these. All other pairs of solids take `convex_convex`.
_WITH_ROUND: dict[GeomType, Callable[[Shape, Shape, Real], Iterator[Meeting]]] = {
    GeomType.SPHERE: rounded.capsule_capsule,
    GeomType.CAPSULE: rounded.capsule_capsule,
    GeomType.CYLINDER: rounded.capsule_cylinder,
    GeomType.BOX: rounded.capsule_box,
}


@dataclass(frozen=True)
class Kind:
    """What contacts have in common if their rows have one form."""

    condim: int
    with_world: bool  # the first body cannot move


@dataclass(frozen=True)
class Contact:
    pair: Int  # its place among the pairs of its kind
    point: Vector  # m, midway between the surfaces
    normal: Vector  # into the second body
    along: Vector  # the first axis of friction, before it is made perpendicular to the normal; zero for the usual
    depth: Real  # m, positive inside the margin


def _kind(model: Model, pair: Pair) -> Kind:
    return Kind(pair.condim, model.bodies[model.geoms[pair.first].body].weld == WORLD)


def pairs_of(model: Model, kind: Kind) -> list[Pair]:
    return [pair for pair in model.pairs if _kind(model, pair) == kind]


def collide(model: Model, frames: Frames) -> dict[Kind, List[Contact]]:
    return _Search(model, frames).found


@dataclass(frozen=True)
class _Test:
    """One pair, as a row of a loop over those that share a collider."""

    kind: Int
    pair: Int
    geoms: tuple[Int, Int]  # in the collider's order
    margin: Real
    sign: Real  # -1 if that order is not the pair's


class _Search:
    def __init__(self, model: Model, frames: Frames) -> None:
        self._model, self._frames = model, frames
        self._kinds = list(dict.fromkeys(_kind(model, pair) for pair in model.pairs))
        self.found = {
            kind: List[Contact](MAX_CONTACTS if kind.with_world else MAX_CONTACTS_BETWEEN_BODIES)
            for kind in self._kinds
        }
        groups: defaultdict[tuple[Any, Any], list[_Test]] = defaultdict(list)
        for number, kind in enumerate(self._kinds):
            for place, pair in enumerate(pairs_of(model, kind)):
                first, second = sorted((pair.first, pair.second), key=lambda geom: model.geoms[geom].type)
                test = _Test(number, place, (first, second), pair.margin, 1.0 if first == pair.first else -1.0)
                groups[self._method(model.geoms[first], model.geoms[second])].append(test)
        self._few_planes = sum(len(x) for (method, _), x in groups.items() if method == self._planes) <= _MOST_UNROLLED
        for (method, detail), tests in groups.items():
            method(detail, tests)

    def _method(self, first: Geom, second: Geom) -> tuple[Any, Any]:
        if first.type == GeomType.PLANE:
            return self._planes, second.type
        if first.type == GeomType.HFIELD:
            return self._terrain, (first.asset, second.type in _ROUND)
        return self._solids, _WITH_ROUND.get(second.type) if first.type in _ROUND else None

    def _shape(self, index: int) -> Shape:
        geom = self._model.geoms[index]
        return Shape.of(geom, self._frames.shared_pose(self._model, geom.body) @ geom.pose, self._model.assets)

    def _loop(self, tests: list[_Test], first: Callable[[int], Any]) -> Iterator[tuple[_Test, Any, Shape]]:
        """The tests, each with what `first` makes of its first geom, and the shape of its second."""
        places = [{geom: k for k, geom in enumerate(dict.fromkeys(x.geoms[side] for x in tests))} for side in (0, 1)]
        firsts, seconds = Table(list(map(first, places[0]))), Table(list(map(self._shape, places[1])))
        for test in Table([replace(x, geoms=(places[0][x.geoms[0]], places[1][x.geoms[1]])) for x in tests]):
            yield test, firsts[test.geoms[0]], seconds[test.geoms[1]]

    def _solid(self, shape: Shape, tests: list[_Test], side: int) -> Solid:
        return Solid(shape, {self._model.geoms[test.geoms[side]].type for test in tests}, self._model.assets)

    def _push(self, test: _Test, tests: list[_Test], contact: Contact) -> None:
        for number in sorted({each.kind for each in tests}):
            with when(test.kind == number):
                self.found[self._kinds[number]].push(contact)

    def _push_meeting(self, test: _Test, tests: list[_Test], meeting: Meeting) -> None:
        with when(meeting.distance < test.margin):
            normal, depth = test.sign * meeting.normal, test.margin - meeting.distance
            self._push(test, tests, Contact(test.pair, meeting.point, normal, zeros(3), depth))

    def _planes(self, kind: GeomType, tests: list[_Test]) -> None:
        written_out = ((test, self._plane(test.geoms[0]), self._shape(test.geoms[1])) for test in tests)
        for test, plane, shape in written_out if self._few_planes else self._loop(tests, self._plane):
            for touch in planes.COLLIDERS[kind](plane, shape, test.margin, self._model.assets):
                with when(touch.counts & (touch.distance < test.margin)):
                    point = touch.center - plane.normal * (touch.radius + 0.5 * touch.distance)
                    depth = test.margin - touch.distance
                    contact = Contact(test.pair, point, plane.normal, touch.along, depth)
                    self._push(test, [test] if self._few_planes else tests, contact)

    def _plane(self, index: int) -> Plane:
        geom, frames = self._model.geoms[index], self._frames
        pose, frame = frames.bodies[geom.body] @ geom.pose, frames.trees[frames.shared]
        normal = array(pose.rotation[:, 2])
        height = narrow(normal @ (frame.position - pose.position))
        return Plane(normal @ frame.rotation, height)

    def _solids(self, collider: Any, tests: list[_Test]) -> None:
        for test, a, b in self._loop(tests, self._shape):
            with when(
                (b.center - a.center) @ (b.center - a.center)
                < (a.bounding_radius + b.bounding_radius + test.margin) ** 2
            ):
                if collider is None:
                    multi_point = self._model.multi_point or (a.type == int(GeomType.BOX)) & (b.type == a.type)
                    meetings = convex_convex(
                        self._solid(a, tests, 0), self._solid(b, tests, 1), test.margin, multi_point
                    )
                else:
                    meetings = collider(a, b, test.margin)
                for meeting in meetings:
                    self._push_meeting(test, tests, meeting)

    def _terrain(self, detail: tuple[int, bool], tests: list[_Test]) -> None:
        field, is_round = detail
        terrain = Terrain(self._model.assets, field)
        shared: Pose
        for test, shared, shape in self._loop(tests, lambda geom: field_pose(self._frames, self._model.geoms[geom])):
            shape = replace(shape, pose=shared @ shape.pose)
            if is_round:
                meetings = terrain_capsule(terrain, shape, test.margin)
            else:
                meetings = terrain_solid(terrain, self._solid(shape, tests, 1), test.margin)
            for meeting in meetings:
                point, normal = np.stack([meeting.point - shared.position, meeting.normal]) @ shared.rotation
                self._push_meeting(test, tests, Meeting(point, normal, meeting.distance))


def contact_axes(frames: Frames, contact: Contact) -> Matrix:
    """The normal and the two tangents. MuJoCo turns them by the world's y axis, or by z for a normal near y."""
    normal, (_, world_y, world_z) = contact.normal, frames.trees[frames.shared].rotation
    usual = cross(normal, np.where(abs(world_y @ normal) < 0.5, world_y, world_z))
    second = usual * (1 / sqrt(usual @ usual))
    if any(map(traced, contact.along)) or any(contact.along):
        upright = np.where(contact.along @ contact.along > 0, cross(second, normal), second)
        second = normalized(cross(normal, contact.along), upright)
    return np.stack([normal, cross(second, normal), second])
