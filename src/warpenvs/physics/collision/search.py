"""Taking each pair that is near to its collider, in the shared frame."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, TypeVar

import numpy as np

from warpenvs.compiler import Int, List, Real, Scope, Table, array, narrow, when, zeros
from warpenvs.geometry.assets import HeightField
from warpenvs.geometry.convex import convex_convex
from warpenvs.geometry.geoms import Geom, GeomType
from warpenvs.geometry.shapes import ContactPoint, Shape, Solid
from warpenvs.geometry.spatial import Pose
from warpenvs.physics.collision import planes, rounded
from warpenvs.physics.collision.broad import Candidate, Carriers
from warpenvs.physics.collision.contact import MOST_NUMBERS, Contact, ContactKind, capacity, kind_of, pairs_of
from warpenvs.physics.collision.near import through_tape
from warpenvs.physics.collision.planes import Plane
from warpenvs.physics.collision.terrain import Terrain, capsule_contacts, field_pose, solid_contacts
from warpenvs.physics.model import Model
from warpenvs.physics.smooth.kinematics import Frames

T = TypeVar("T")

_MOST_UNROLLED = 24  # surfaces, or pairs with planes; written out they run a little faster, and take longer to compile
_NO_FIELD = HeightField(0, 0, 0, np.zeros(4))

_ROUND = (GeomType.SPHERE, GeomType.CAPSULE)


def collide(model: Model, frames: Frames, launch: Scope) -> dict[ContactKind, List[Contact]]:
    return _Search(model, frames, launch).found


@dataclass(frozen=True)
class _Test:
    """One pair, as a row of a loop over those that share a collider."""

    kind: Int
    key: Int  # of its first contact
    geoms: tuple[Int, Int]  # in the collider's order
    margin: Real
    sign: Real  # -1 if that order is not the pair's


@dataclass(frozen=True)
class _Group:
    """The pairs that share a collider."""

    run: Callable[..., None]
    detail: Any
    tests: list[_Test]


@dataclass(frozen=True)
class _Surface:
    """A plane or a height field."""

    pose: Pose  # in the world
    field: HeightField


def _candidates(groups: list[_Group]) -> list[Candidate]:
    return [(*test.geoms, test.margin) for group in groups for test in group.tests]


class _Search:
    def __init__(self, model: Model, frames: Frames, launch: Scope) -> None:
        self._model = model
        self._frames = frames
        self._kinds = list(dict.fromkeys(kind_of(model, pair) for pair in model.pairs))
        self.found = {kind: List[Contact](capacity(model, kind)) for kind in self._kinds}
        groups = self._groups()
        solids = [group for group in groups if group.run == self._solids]
        surfaces = [group for group in groups if group.run == self._terrain]
        on_planes = [group for group in groups if group.run == self._planes]
        if sum(len(group.tests) for group in on_planes) > _MOST_UNROLLED:
            surfaces += on_planes
        else:
            self._write_out(on_planes)
        of_surfaces, of_solids = _candidates(surfaces), _candidates(solids)
        carried = {geom for _, geom, _ in of_surfaces + of_solids} | {geom for geom, _, _ in of_solids}
        if carried:
            self._carriers = Carriers(model, frames, carried, launch)
        if surfaces:
            below = sorted({geom for geom, _, _ in of_surfaces})
            self._test(
                surfaces, self._carriers.near_surfaces(of_surfaces, below, self._of_surfaces(below, self._plane))
            )
        if solids:
            self._test(solids, self._carriers.near_each_other(of_solids))

    def _groups(self) -> list[_Group]:
        model = self._model
        tests = defaultdict[tuple[Any, Any], list[_Test]](list)
        for number, kind in enumerate(self._kinds):
            for place, pair in enumerate(pairs_of(model, kind)):
                first, second = sorted((pair.first, pair.second), key=lambda geom: model.geoms[geom].type)
                sign = 1.0 if first == pair.first else -1.0
                test = _Test(number, MOST_NUMBERS * place, (first, second), pair.margin, sign)
                tests[self._method(model.geoms[first], model.geoms[second])].append(test)
        return [_Group(*method, each) for method, each in tests.items()]

    def _method(self, first: Geom, second: Geom) -> tuple[Any, Any]:
        if first.type == GeomType.PLANE:
            return self._planes, second.type
        if first.type == GeomType.HFIELD:
            field = self._model.assets.fields[first.asset]
            return self._terrain, (field.rows, field.columns, second.type in _ROUND)
        return self._solids, rounded.COLLIDERS.get((first.type, second.type))

    def _write_out(self, on_planes: list[_Group]) -> None:
        for group in on_planes:
            for test in group.tests:
                plane = self._plane(self._surface(test.geoms[0]))
                self._planes(replace(group, tests=[test]), test, plane, self._shape(test.geoms[1]))

    def _test(self, groups: list[_Group], near: Iterator[Int]) -> None:
        """`near` is a loop over places among the tests of all these groups."""
        rows = [self._rows(group) for group in groups]
        ends = list(accumulate(len(group.tests) for group in groups))
        for index in through_tape(near, ends[-1]):
            for group, row, end in zip(groups, rows, ends, strict=True):
                start = end - len(group.tests)
                with when(True if len(groups) == 1 else (start <= index) & (index < end)):
                    group.run(group, *row(index - start))

    def _rows(self, group: _Group) -> Callable[[Int], tuple[_Test, Any, Shape]]:
        """By its place, a test with what the collider wants of its first geom, and the shape of its second."""
        firsts, seconds = (list(dict.fromkeys(test.geoms[side] for test in group.tests)) for side in (0, 1))
        of_first, of_second = ({geom: place for place, geom in enumerate(geoms)} for geoms in (firsts, seconds))
        tests = Table([replace(x, geoms=(of_first[x.geoms[0]], of_second[x.geoms[1]])) for x in group.tests])
        first: Callable[[Int], Any]
        if group.run == self._solids:
            first = self._carriers.shapes(firsts)
        elif group.run == self._planes:
            first = self._of_surfaces(firsts, self._plane)
        else:
            first = self._of_surfaces(firsts, self._field)
        second = self._carriers.shapes(seconds)

        def row(place: Int) -> tuple[_Test, Any, Shape]:
            test = tests.at(place)
            return test, first(test.geoms[0]), second(test.geoms[1])

        return row

    def _shape(self, index: int) -> Shape:
        geom = self._model.geoms[index]
        return Shape.of(geom, self._frames.shared_pose(self._model, geom.body) @ geom.pose, self._model.assets)

    def _surface(self, index: int) -> _Surface:
        geom = self._model.geoms[index]
        field = self._model.assets.fields[geom.asset] if geom.type == GeomType.HFIELD else _NO_FIELD
        return _Surface(self._frames.bodies[geom.body] @ geom.pose, field)

    def _of_surfaces(self, geoms: list[int], derive: Callable[[_Surface], T]) -> Callable[[Int], T]:
        """By their places. What a few give is worked out once, and what many give at each use, in no more code."""
        surfaces = list(map(self._surface, geoms))
        if len(surfaces) <= _MOST_UNROLLED:
            return Table(list(map(derive, surfaces))).at
        table = Table(surfaces)
        return lambda place: derive(table.at(place))

    def _plane(self, surface: _Surface) -> Plane:
        """Of a height field, that of its greatest height."""
        frame = self._frames.trees[self._frames.shared]
        normal = array(surface.pose.rotation[:, 2])
        height = narrow(normal @ (frame.position - surface.pose.position))
        return Plane(normal @ frame.rotation, height - surface.field.size[2])

    def _field(self, surface: _Surface) -> tuple[Pose, HeightField]:
        """With the shared frame as seen from it."""
        return field_pose(self._frames, surface.pose), surface.field

    def _solid(self, shape: Shape, group: _Group, side: int) -> Solid:
        return Solid(shape, {self._model.geoms[test.geoms[side]].type for test in group.tests}, self._model.assets)

    def _push(self, group: _Group, test: _Test, contact: Contact) -> None:
        for number in sorted({each.kind for each in group.tests}):
            with when(test.kind == number):
                self.found[self._kinds[number]].push(contact)

    def _push_meeting(self, group: _Group, test: _Test, meeting: ContactPoint) -> None:
        with when(meeting.distance < test.margin):
            normal = test.sign * meeting.normal
            depth = test.margin - meeting.distance
            self._push(group, test, Contact(test.key + meeting.number, meeting.point, normal, zeros(3), depth))

    def _planes(self, group: _Group, test: _Test, plane: Plane, shape: Shape) -> None:
        for touch in planes.COLLIDERS[group.detail](plane, shape, test.margin, self._model.assets):
            with when(touch.counts & (touch.distance < test.margin)):
                point = touch.center - plane.normal * (touch.radius + 0.5 * touch.distance)
                depth = test.margin - touch.distance
                self._push(group, test, Contact(test.key + touch.number, point, plane.normal, touch.along, depth))

    def _solids(self, group: _Group, test: _Test, a: Shape, b: Shape) -> None:
        if group.detail is None:
            multi_point = self._model.multi_point or (a.type == int(GeomType.BOX)) & (b.type == a.type)
            meetings = convex_convex(self._solid(a, group, 0), self._solid(b, group, 1), test.margin, multi_point)
        else:
            meetings = group.detail(a, b, test.margin)
        for meeting in meetings:
            self._push_meeting(group, test, meeting)

    def _terrain(self, group: _Group, test: _Test, ground: tuple[Pose, HeightField], shape: Shape) -> None:
        *_, is_round = group.detail
        shared, field = ground
        terrain = Terrain(replace(self._model.assets, fields=(field,)), 0)
        shape = replace(shape, pose=shared @ shape.pose)
        if is_round:
            meetings = capsule_contacts(terrain, shape, test.margin)
        else:
            meetings = solid_contacts(terrain, self._solid(shape, group, 1), test.margin)
        for meeting in meetings:  # whose points are counted from the shape's centre
            point = shape.center - shared.position + meeting.point
            point, normal = np.stack([point, meeting.normal]) @ shared.rotation
            self._push_meeting(group, test, replace(meeting, point=point, normal=normal))
