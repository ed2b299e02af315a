"""`contact` sensors. One loop in the kernel serves them all, so its code does not grow with their number."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

import numpy as np

from warpenvs.compiler import (
    Array,
    Bool,
    Int,
    List,
    Matrix,
    Real,
    Scope,
    Table,
    Variable,
    Vector,
    array,
    maximum,
    minimum,
    repeat,
    select,
    sqrt,
    when,
    zeros,
)
from warpenvs.geometry.geoms import GeomType
from warpenvs.geometry.spatial import Pose, cross, join, velocity_at
from warpenvs.physics.collision import Contact, collide, contact_axes, pairs_of, total_capacity
from warpenvs.physics.derived.volumes import contains
from warpenvs.physics.model import Model
from warpenvs.physics.model.pairs import Pair
from warpenvs.physics.model.sensors import CONTACT_FIELDS, ContactQuery, Reduction
from warpenvs.physics.smooth.kinematics import Frames, link_motions

# A contact, its two geoms and margin, and the spatial force on the second.
Found = tuple[Contact, tuple[Int, Int, Real], Vector]


@dataclass(frozen=True)
class _SensedContact:
    """In the shared frame, and between its geoms in MuJoCo's order."""

    geoms: tuple[Int, Int]
    place: tuple[Int, Int]  # MuJoCo sorts contacts by their bodies, and then by their geoms
    dist: Real
    point: Vector
    normal: Vector
    tangent: Vector
    force: Vector  # on the second geom
    torque: Vector  # likewise, about the point
    linvel: Vector  # of the second geom at the point, relative to the first
    angvel: Vector


@dataclass(frozen=True)
class _QueryRow:
    sides: tuple[tuple[Int, Int], tuple[Int, Int]]  # each a start and a stop among the geoms
    site_type: Int  # -1 for none
    site_pose: Pose
    site_size: Vector
    reduction: Int
    first_slot: Int
    num: Int


def contact_readings(
    model: Model, frames: Frames, qvel: Vector, queries: Sequence[ContactQuery], solved: Iterable[Found] | None = None
) -> list[Vector]:
    """Each sensor's values. Without a loop over the `solved` contacts, they are found anew, and have no force."""
    pairs = [pair for pair in model.pairs if any(query.matches(pair.first, pair.second) for query in queries)]
    slots = _Slots(model, frames, queries)
    if pairs:
        slots.fill(_gathered(model, frames, qvel, pairs, solved))
    return slots.values()


def _gap(model: Model, pair: Pair) -> float:
    return model.gaps.get(frozenset((pair.first, pair.second)), 0.0)


def _searched(model: Model, frames: Frames, pairs: list[Pair], gaps_only: bool) -> Iterator[Found]:
    """A loop over the contacts of these pairs. As in MuJoCo, those in a gap count, though they exert no force."""
    widened = replace(model, pairs=tuple(replace(pair, margin=pair.margin + _gap(model, pair)) for pair in pairs))
    for kind, contacts in collide(widened, frames, Scope()).items():
        table = Table([(pair.first, pair.second, pair.margin, _gap(model, pair)) for pair in pairs_of(widened, kind)])
        for contact in contacts:
            first, second, margin, gap = table[contact.pair]
            with when(contact.depth <= gap if gaps_only else True):
                yield contact, (first, second, margin), zeros(6)


def _gathered(
    model: Model, frames: Frames, qvel: Vector, pairs: list[Pair], solved: Iterable[Found] | None
) -> List[_SensedContact]:
    searched = pairs if solved is None else [pair for pair in pairs if _gap(model, pair)]
    room = total_capacity(replace(model, pairs=tuple(searched))) + (0 if solved is None else total_capacity(model))
    gathered = List[_SensedContact](room)
    watched = {geom for pair in pairs for geom in (pair.first, pair.second)}
    geoms = Table([(index in watched, int(geom.type), geom.body) for index, geom in enumerate(model.geoms)])
    of_links = link_motions(model, frames.shared_axes(model), qvel)
    motions = Table([of_links[body.weld] for body in model.bodies])
    for source in (solved or (), _searched(model, frames, searched, solved is not None) if searched else ()):
        for contact, (first, second, margin), force in source:
            (has_first, first_type, first_body), (has_second, second_type, second_body) = geoms[first], geoms[second]
            with when(has_first & has_second):
                swapped = (first_type > second_type) | ((first_type == second_type) & (first > second))
                sign = select(swapped, -1.0, 1.0)
                motion = sign * (motions[second_body] - motions[first_body])
                listed = select(swapped, second, first), select(swapped, first, second)
                bodies = minimum(first_body, second_body), maximum(first_body, second_body)
                sensed = _SensedContact(
                    geoms=listed,
                    place=(bodies[0] * len(model.bodies) + bodies[1], listed[0] * len(model.geoms) + listed[1]),
                    dist=margin - contact.depth,
                    point=contact.point,
                    normal=sign * contact.normal,
                    tangent=contact_axes(frames, contact)[1],
                    force=sign * force[3:],
                    torque=sign * (force[:3] - cross(contact.point, force[3:])),
                    linvel=velocity_at(motion, contact.point),
                    angvel=motion[:3],
                )
                gathered.push(sensed)
    return gathered


def _precedes(keys: Sequence[Real], others: Sequence[Real]) -> Bool:
    """As tuples are compared."""
    precedes: Bool = np.False_
    for key, other in reversed(list(zip(keys, others, strict=True))):
        precedes = (key < other) | ((key == other) & precedes)
    return precedes


class _Slots:
    """The slots of all the sensors. Each has every field, since one that is never read costs nothing."""

    def __init__(self, model: Model, frames: Frames, queries: Sequence[ContactQuery]) -> None:
        self._model = model
        self._frames = frames
        self._queries = queries
        self._to_world = frames.trees[frames.shared]
        self._starts = [0, *accumulate(query.num for query in queries)]
        self._empty = {name: zeros(size) for name, size in CONTACT_FIELDS.items()}
        self._slots = Array.blank(self._empty, self._starts[-1])
        for slot in repeat(len(self._slots)):
            self._slots.at(slot).set(self._empty)

    def values(self) -> list[Vector]:
        return [
            join(*[self._slots.at(start + slot).get()[name] for slot in range(query.num) for name in query.fields])
            for query, start in zip(self._queries, self._starts[:-1], strict=True)
        ]

    def fill(self, contacts: List[_SensedContact]) -> None:
        self._contacts = contacts
        self._signs = contacts.beside(0.0)  # of the directions, for the sensor at hand; 0 for one that is not wanted
        for query in Table(list(map(self._row, self._queries, self._starts))):
            found = Variable(0)
            for slot, contact in contacts.slots():
                sign = self._sign(query, contact)
                self._signs(slot).set(sign)
                found.add(sign != 0)
            with when((query.reduction == int(Reduction.NETFORCE)) & (found.get() > 0)):
                self._slots.at(query.first_slot).set(self._net(found.get()))
            with when(query.reduction != int(Reduction.NETFORCE)):
                for place in repeat(minimum(query.num, found.get())):
                    self._take_next(query, query.first_slot + place, found.get())

    def _row(self, query: ContactQuery, first_slot: int) -> _QueryRow:
        first, second = ((side.start, side.stop) for side in query.sides)
        row = _QueryRow((first, second), -1, Pose.identity(), zeros(3), int(query.reduction), first_slot, query.num)
        if query.site < 0:
            return row
        site = self._model.sites[query.site]
        pose = self._frames.shared_pose(self._model, site.body) @ site.pose
        return replace(row, site_type=int(site.type), site_pose=pose, site_size=array(site.size))

    def _sign(self, query: _QueryRow, contact: _SensedContact) -> Real:
        """1 if the contact leads from the sensor's first side to its second, -1 if only the other way, else 0."""

        def leads(geoms: Sequence[Int]) -> Bool:
            return array([(low <= x) & (x < high) for x, (low, high) in zip(geoms, query.sides, strict=True)]).all()

        sign = Variable(select(leads(contact.geoms), 1.0, select(leads(contact.geoms[::-1]), -1.0, 0.0)))
        types: list[GeomType] = [self._model.sites[each.site].type for each in self._queries if each.site >= 0]
        for kind in sorted(set(types)):
            with when(query.site_type == int(kind)):
                local = (contact.point - query.site_pose.position) @ query.site_pose.rotation
                sign.set(select(contains(kind, query.site_size, local), sign.get(), 0.0))
        return sign.get()

    def _wanted(self) -> Iterator[tuple[Int, _SensedContact, Real]]:
        for slot, contact in self._contacts.slots():
            sign = self._signs(slot).get()
            with when(sign != 0):
                yield slot, contact, sign

    def _take_next(self, query: _QueryRow, target: Int, found: Int) -> None:
        """Move the first of the wanted contacts, in the sensor's order, to one of its slots."""
        first = Variable[Any](((math.inf, 0, 0), -1))
        for slot, contact, _ in self._wanted():
            rank = select(query.reduction == int(Reduction.MINDIST), contact.dist, 0.0)
            rank = select(query.reduction == int(Reduction.MAXFORCE), -(contact.force @ contact.force), rank)
            keys = (rank, *contact.place)
            with when(_precedes(keys, first.get()[0])):
                first.set((keys, slot))
        for slot, contact, sign in self._wanted():
            with when(slot == first.get()[1]):
                self._signs(slot).set(0.0)
                self._slots[target].set(self._single(contact, sign, found))

    def _single(self, contact: _SensedContact, sign: Real, found: Int) -> dict[str, Vector]:
        """Forces and velocities are in the contact's frame, which a sign of -1 turns about its third axis."""
        axes: Matrix = np.stack([sign * contact.normal, sign * contact.tangent, cross(contact.normal, contact.tangent)])
        slot = {name: axes @ (sign * getattr(contact, name)) for name in ("force", "torque", "linvel", "angvel")}
        return slot | {
            "found": array([found]),
            "dist": array([contact.dist]),
            "pos": self._to_world.point(contact.point),
            "normal": self._to_world.rotation @ axes[0],
            "tangent": self._to_world.rotation @ axes[1],
        }

    def _net(self, found: Int) -> dict[str, Vector]:
        """The sum of the wanted contacts, in the world's axes, about their centre as weighted by force."""
        totals = Variable((0.0, zeros(3), zeros(3), zeros(3)))
        for _, contact, sign in self._wanted():
            size = sqrt(contact.force @ contact.force)
            about_origin = contact.torque + cross(contact.point, contact.force)
            totals.add((size, size * contact.point, sign * contact.force, sign * about_origin))
        weight, weighted, force, about_origin = totals.get()
        center = weighted / maximum(weight, 1e-15)
        return self._empty | {
            "found": array([found]),
            "force": self._to_world.rotation @ force,
            "torque": self._to_world.rotation @ (about_origin - cross(center, force)),
            "pos": np.where(weight > 0, self._to_world.point(center), 0.0),
            "normal": array([1.0, 0.0, 0.0]),
            "tangent": array([0.0, 1.0, 0.0]),
        }
