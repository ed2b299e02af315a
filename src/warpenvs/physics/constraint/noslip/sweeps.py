"""Gauss-Seidel sweeps over friction loss and then over the contacts.

A few sweeps do not converge, so the answer depends on the order, which is MuJoCo's. The accelerations change in held
coordinates, where the mass matrix is diagonal.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from warpenvs.compiler import Array, Int, List, Place, Real, Table, Variable, Vector, array, iterate, when, zeros
from warpenvs.geometry.spatial import join
from warpenvs.physics.collision import MOST_NUMBERS, capacity
from warpenvs.physics.constraint.contacts import ContactSet
from warpenvs.physics.constraint.costs import EllipticCost, FrictionLossCost
from warpenvs.physics.constraint.held import eliminate
from warpenvs.physics.constraint.linalg import dot, nonzero
from warpenvs.physics.constraint.noslip.blocks import FrictionBlock
from warpenvs.physics.constraint.noslip.islands import Islands
from warpenvs.physics.constraint.noslip.paths import HeldFriction, Paths
from warpenvs.physics.constraint.rows import Row
from warpenvs.physics.model import Model
from warpenvs.physics.model.noslip import NoSlip
from warpenvs.physics.smooth.dynamics import Load
from warpenvs.physics.smooth.kinematics import Frames


@dataclass(frozen=True)
class _Loss:
    """A row of friction loss."""

    part: int  # of `Islands`
    jacobian: Vector  # in held coordinates, as is the next
    response: Vector  # to a unit force
    mobility: Real
    slip: Vector  # (1,): the residual that the solver left
    most: Vector  # (1,)
    force: Place[Vector]


@dataclass(frozen=True)
class _Visit:
    """To a contact that presses."""

    rank: Int
    kind: Int  # its place among those with friction
    slot: Int


class Sweeps:
    """The pass, from the residuals that the solver left: those of each row, and of each contact by its slot."""

    def __init__(
        self,
        model: Model,
        options: NoSlip,
        islands: Islands,
        frames: Frames,
        loads: dict[int, Load],
        rows: list[tuple[Row, Vector]],
        contacts: dict[ContactSet, Callable[[Int], Place[Vector]]],
    ) -> None:
        self._model = model
        self._options = options
        self._residuals = contacts
        self._factor, _ = eliminate(model, frames.axes, loads, array(model.armature), zeros(model.nv))
        self._held = Array[Real]([0.0] * model.nv)
        self._paths = Paths(model, frames, self._factor, self._held)
        self._islands = islands
        self._losses = dict(self._enter_rows(rows))
        # For each contact, the forces of friction and their limits.
        self._frictions = {each: each.found.beside(_friction_like(each)) for each in contacts if each.kind.condim > 1}
        self._visits = self._enter_contacts()

    def run(self) -> Vector:
        """The change of the accelerations."""
        in_order = self._visits.sorted_by(lambda visit: visit.rank)
        for _, keep_going in iterate(self._options.iterations):
            for part, losses in groupby(self._losses.values(), lambda loss: loss.part):
                with when(self._islands.goes_on(part)):
                    self._sweep_losses(part, list(losses))
            for visit in in_order():
                for kind, contacts in enumerate(self._frictions):
                    with when(visit.kind == kind):
                        self._visit(contacts, visit.slot)
            keep_going(self._islands.end_round())
        return self._factor.released(self._changes())

    def row_forces(self, index: int, soft: Vector) -> Vector:
        """After `run`, in place of the solver's."""
        return self._losses[index].force.get() if index in self._losses else soft

    def contact_forces(self, contacts: ContactSet, slot: Int, soft: Vector) -> Vector:
        """Likewise."""
        if contacts not in self._frictions:
            return soft
        return join(soft[:1], self._frictions[contacts](slot).get()[0])

    def _changes(self) -> Vector:
        return array([self._held.at(dof).get() for dof in range(self._model.nv)])

    def _enter_rows(self, rows: list[tuple[Row, Vector]]) -> Iterator[tuple[int, _Loss]]:
        islands = self._islands
        for index, (row, residuals) in enumerate(rows):
            part = islands.of_row(row)
            islands.gain(part, row.cost.softness(residuals))
            if isinstance(row.cost, FrictionLossCost) and nonzero(row.jacobian).any():
                jacobian = self._factor.row_jacobian(row.jacobian)
                response = jacobian * (1 / self._factor.pivots)
                most = array([row.cost.most])
                force = Variable(-row.cost.gradient(residuals))
                yield index, _Loss(part, jacobian, response, jacobian @ response, residuals, most, force)

    def _enter_contacts(self) -> List[_Visit]:
        islands = self._islands
        visits = List[_Visit](sum(capacity(self._model, contacts.kind) for contacts in self._frictions))
        for contacts, residuals_at in self._residuals.items():
            ranks = Table([MOST_NUMBERS * self._options.rank(pair) for pair in contacts.pairs])
            for slot, contact, rows in contacts.slots():
                residuals = residuals_at(slot).get()
                islands.gain(islands.of_contact(rows), rows.cost.softness(residuals))
                if contacts in self._frictions:
                    forces = -rows.cost.gradient(residuals)
                    self._frictions[contacts](slot).set((forces[1:], rows.cost.grip(residuals)))
                    with when(forces[0] > 0):
                        rank = ranks.at(contact.pair) + contact.key % MOST_NUMBERS
                        visits.push(_Visit(rank, list(self._frictions).index(contacts), slot))
        return visits

    def _sweep_losses(self, part: int, losses: list[_Loss]) -> None:
        changes = self._changes()
        gain = 0.0
        for loss in losses:
            block = FrictionBlock(array([[loss.mobility]]), loss.slip + dot(loss.jacobian, changes), loss.force.get())
            force = block.within_box(loss.most)
            loss.force.set(force)
            changes = changes + (force - block.forces) * loss.response
            gain += block.gain(force)
        for dof in np.flatnonzero(np.any([nonzero(loss.response) for loss in losses], axis=0)).tolist():
            self._held.at(dof).set(changes[dof])
        self._islands.gain(part, gain)

    def _visit(self, contacts: ContactSet, slot: Int) -> None:
        contact, rows = contacts.at(slot)
        part = self._islands.of_contact(rows)
        with when(self._islands.goes_on(part)):
            friction = self._frictions[contacts](slot)
            old, most = friction.get()
            held = HeldFriction(self._paths, contacts, contact.pair, rows)
            block = FrictionBlock(held.mobility, self._residuals[contacts](slot).get()[1:] + held.change, old)
            new = block.within_ball(most) if contacts.cost is EllipticCost else block.within_box(most)
            friction.set((new, most))
            held.push(new - old)
            self._islands.gain(part, block.gain(new))


def _friction_like(contacts: ContactSet) -> tuple[Vector, Vector]:
    axes = contacts.kind.condim - 1
    return zeros(axes), zeros(1 if contacts.cost is EllipticCost else axes)
