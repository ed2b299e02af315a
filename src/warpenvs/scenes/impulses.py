"""The impulses of hard contacts with Coulomb's round friction cone, by projected Gauss-Seidel."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from warpenvs.compiler import (
    Array,
    Int,
    Matrix,
    Real,
    Variable,
    Vector,
    array,
    iterate,
    maximum,
    minimum,
    select,
    sqrt,
    when,
    zeros,
)
from warpenvs.geometry.spatial import cross, lower, skew, symmetric
from warpenvs.scenes.bodies import Bodies, Motion, World
from warpenvs.scenes.contacts import FLOOR, UP, HardContact, HardContacts

_MAX_SWEEPS = 100
_TOLERANCE = 1e-4  # m/s: a contact whose velocity changes by less does not call for another sweep


@dataclass(frozen=True)
class _Row:
    """What the sweeps need of a contact, besides the contact."""

    normal_mass: Real  # kg
    sliding_mass: Real  # kg: the least in any direction, since one number for all keeps friction the same in all
    coupling: Vector  # the change of velocity for a unit impulse along the normal
    friction: Real
    restitution: Real


@dataclass(frozen=True)
class Link:
    """A contact, with the bodies that it can move: each with its arm, and the sign of the impulse on it."""

    index: Int
    contact: HardContact
    ends: list[tuple[Int, Vector, float]]


class ImpulseSolver:
    """Changes the bodies' motions in place, and keeps each contact's total impulse."""

    def __init__(self, bodies: Bodies, contacts: HardContacts, world: World) -> None:
        self._bodies = bodies
        self.contacts = contacts
        room = len(contacts.rows)
        self.rows = Array.blank(_Row(0.0, 0.0, zeros(3), 0.0, 0.0), room)
        self.impulses = Array.blank(zeros(3), room)  # N s, on the second body
        self.targets = Array.blank(0.0, room)  # m/s: the least speed at which the two must part
        for link in self.links():
            self.rows.at(link.index).set(self._row(link, world))
            self.impulses.at(link.index).set(zeros(3))

    def links(self) -> Iterator[Link]:
        """The loop's body is traced twice, so that the floor's contacts pay for one body and a constant normal."""
        for index, contact in self.contacts:
            second = (contact.second, contact.arm, 1.0)
            with when(contact.first == FLOOR):
                yield Link(index, replace(contact, normal=array(UP)), [second])
            with when(contact.first != FLOOR):
                here, there = (self._bodies.placements[x].get().position for x in (contact.second, contact.first))
                yield Link(index, contact, [second, (contact.first, contact.arm + (here - there), -1.0)])

    def _row(self, link: Link, world: World) -> _Row:
        normal = link.contact.normal
        mobility = zeros(3, 3)
        for index, arm, _ in link.ends:
            frame = self._bodies.frames[index].get()
            mobility = mobility + frame.inverse_mass * np.eye(3) + skew(arm) @ frame.inverse_inertia @ skew(arm).T
        mobility = symmetric(lower(mobility))
        sides = [self._bodies.fixed[index].get() for index, _, _ in link.ends]
        others = (
            (sides[1].friction, sides[1].restitution) if sides[1:] else (world.floor_friction, world.floor_restitution)
        )
        coupling = mobility @ normal
        masses = 1 / (normal @ coupling), 1 / _largest_across(mobility, normal)
        return _Row(*masses, coupling, sides[0].friction * others[0], sides[0].restitution * others[1])

    def velocity(self, link: Link, motions: Array[Motion] | None = None) -> Vector:
        """Of the second body's point, as the first's sees it."""
        motions = self._bodies.motions if motions is None else motions
        return sum((sign * motions[index].get().at(arm) for index, arm, sign in link.ends), zeros(3))

    def apply(self, link: Link, impulse: Vector) -> None:
        for index, arm, sign in link.ends:
            frame = self._bodies.frames[index].get()
            push = sign * impulse
            self._bodies.motions[index].add(Motion(frame.inverse_mass * push, frame.inverse_inertia @ cross(arm, push)))

    def solve(self) -> None:
        """A sweep visits only the bodies that the last one changed, so one hard pile does not slow the rest."""
        due = Array[Int]([0] * self._bodies.slots)
        last = Variable[Int](0)
        for sweep, keep_going in iterate(_MAX_SWEEPS):
            for link in self.links():
                with when(array([due[index].get() for index, _, _ in link.ends]).max() >= sweep):
                    with when(self._relax(link) > _TOLERANCE**2):
                        last.set(sweep + 1)
                        for index, _, _ in link.ends:
                            due[index].set(sweep + 1)
            keep_going(last.get() > sweep)

    def _relax(self, link: Link) -> Real:
        """Satisfy one contact, given the others. Returns about the square of its change of velocity."""
        row = self.rows.at(link.index).get()
        normal = link.contact.normal
        old = self.impulses.at(link.index).get()
        velocity = self.velocity(link)
        push = maximum(old @ normal + row.normal_mass * (self.targets.at(link.index).get() - velocity @ normal), 0.0)
        grip = old - row.sliding_mass * (velocity + (push - old @ normal) * row.coupling)
        grip = grip - (grip @ normal) * normal
        limit = row.friction * push
        square = grip @ grip
        new = push * normal + grip * select(square > limit * limit, limit / sqrt(maximum(square, 1e-36)), 1.0)
        self.impulses.at(link.index).set(new)
        self.apply(link, new - old)
        return (new - old) @ (new - old) / minimum(row.normal_mass, row.sliding_mass) ** 2


def _largest_across(matrix: Matrix, normal: Vector) -> Real:
    """The larger eigenvalue of a symmetric matrix within the plane across a normal."""
    along = matrix @ normal
    trace = np.trace(matrix) - normal @ along
    squares = (matrix * matrix).sum() - 2 * (along @ along) + (normal @ along) ** 2
    return 0.5 * (trace + sqrt(maximum(2 * squares - trace * trace, 0.0)))
