"""The contacts between two sets of geoms, summed. The contacts are listed once, and each sum is a short loop."""

import math
from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass, replace

from warpenvs.compiler import Int, List, Real, Scope, Table, Variable, Vector, minimum, select, when, zeros
from warpenvs.geometry.geoms import GeomType
from warpenvs.physics.collision import collide, pairs_of, total_capacity
from warpenvs.physics.derived.constraint_forces import solved_contacts
from warpenvs.physics.forward import Dynamics
from warpenvs.physics.model import Model
from warpenvs.physics.model.pairs import Pair
from warpenvs.physics.smooth.kinematics import Frames

Sides = tuple[Collection[int], Collection[int]]  # of geoms


@dataclass(frozen=True)
class ListedContact:
    geoms: tuple[Int, Int]
    dist: Real  # m, negative if they overlap
    force: Vector  # N, on the second geom, in the world's axes
    normal_force: Real


@dataclass(frozen=True)
class ContactTotals:
    count: Int
    dist: Real  # the least; 0 without contacts
    force: Vector  # of the first side on the second
    normal_force: Real


def joins(sides: Sides, first: int, second: int) -> bool:
    return (first in sides[0] and second in sides[1]) or (second in sides[0] and first in sides[1])


def contact_list(model: Model) -> List[ListedContact]:
    """Empty, with room for all that a solve can have."""
    return List(total_capacity(model))


def list_solved(model: Model, dynamics: Dynamics, listed: List[ListedContact]) -> None:
    to_world = dynamics.frames.trees[dynamics.frames.shared].rotation
    for contact, (first, second, margin), force in solved_contacts(model, dynamics):
        pushing = force[3:]
        listed.push(
            ListedContact((first, second), margin - contact.depth, to_world @ pushing, pushing @ contact.normal)
        )


class ContactSearches:
    """Finds contacts without a solve, and so without forces.

    Pairs that share a collider's code are searched together and once, so that asking again adds none of that code.
    """

    def __init__(self, model: Model, frames: Frames) -> None:
        self._model = model
        self._frames = frames
        self._found: dict[Hashable, List[ListedContact]] = {}

    def lists(self, sides: Sides) -> list[List[ListedContact]]:
        """They hold all the contacts between the sides, among others."""
        pairs = self._model.pairs
        families = dict.fromkeys(self._family(pair) for pair in pairs if joins(sides, pair.first, pair.second))
        for family in families:
            if family not in self._found:
                self._found[family] = self._search([pair for pair in pairs if self._family(pair) == family])
        return [self._found[family] for family in families]

    def _family(self, pair: Pair) -> Hashable:
        first, second = sorted(self._model.geoms[geom].type for geom in (pair.first, pair.second))
        if first == GeomType.PLANE:
            return first, second
        if first == GeomType.HFIELD:
            return first, second <= GeomType.CAPSULE
        return second <= GeomType.CAPSULE

    def _search(self, pairs: list[Pair]) -> List[ListedContact]:
        part = replace(self._model, pairs=tuple(pairs))
        listed = contact_list(part)
        for kind, contacts in collide(part, self._frames, Scope()).items():
            table = Table([(pair.first, pair.second, pair.margin) for pair in pairs_of(part, kind)])
            for contact in contacts:
                first, second, margin = table[contact.pair]
                listed.push(ListedContact((first, second), margin - contact.depth, zeros(3), 0.0))
        return listed


def contact_totals(model: Model, lists: Iterable[List[ListedContact]], sides: Sides) -> ContactTotals:
    members = Table([(geom in sides[0], geom in sides[1]) for geom in range(len(model.geoms))])
    sums = Variable((0, zeros(3), 0.0))
    least = Variable(math.inf)
    for listed in lists:
        for contact in listed:
            first, second = (members[geom] for geom in contact.geoms)
            forwards = first[0] & second[1]
            backwards = second[0] & first[1]
            with when(forwards | backwards):
                sign = select(forwards, 1.0, 0.0) - select(backwards, 1.0, 0.0)
                sums.add((1, sign * contact.force, contact.normal_force))
                least.set(minimum(least.get(), contact.dist))
    count, force, normal_force = sums.get()
    return ContactTotals(count, select(count > 0, least.get(), 0.0), force, normal_force)
