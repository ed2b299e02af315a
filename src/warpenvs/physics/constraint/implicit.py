"""The derivative of the solver's answer, which no iteration enters.

The answer is where the forces balance. When anything changes, it moves by the Hessian's inverse times the force that
is then left over.
"""

from collections.abc import Iterator
from dataclasses import replace

from warpenvs.compiler import Array, Real, Scope, Vector, frozen, with_pull_back, zeros
from warpenvs.physics.collision import Contact
from warpenvs.physics.constraint.contacts import ContactRows, ContactSet, LinkMotions
from warpenvs.physics.constraint.rows import Row
from warpenvs.physics.constraint.solver import Solver
from warpenvs.physics.smooth.dynamics import inertial_forces
from warpenvs.physics.smooth.kinematics import on_dofs


class ImplicitSolver(Solver):
    """For code that is being differentiated. The model must not have noslip."""

    def solve(self, guess: Vector) -> Vector:
        answer = super().solve(guess)
        self._answer = with_pull_back(answer, self._unbalanced(answer), self._response)
        return self._answer

    def _unbalanced(self, acceleration: Vector) -> Vector:
        """The force that is left over on each dof. It also leaves the residuals there, for the Hessian."""
        model = self._model
        frames = self._frames
        own = [(link, load.force) for link, load in self._loads.items()]
        total = self._force.copy()
        for row, residuals in self._rows:
            residuals.here.set(frozen(values := row.residuals(acceleration)))
            total -= row.cost.gradient(values)[0] * row.jacobian
        if self._with_world:
            own += self._on_links(self._with_world, acceleration)
        if self._between_bodies:
            total += on_dofs(model, frames.shared_axes(model), self._on_links(self._between_bodies, acceleration))
        return total - inertial_forces(model, frames, self._loads, acceleration, own)

    def _on_links(self, kinds: list[ContactSet], acceleration: Vector) -> list[tuple[int, Vector]]:
        """The spatial forces of those contacts, in the frame of their rows."""
        links = self._model.links
        motions = LinkMotions(self._model, self._frames, acceleration)
        totals = Array([zeros(6)] * len(links))
        for contacts, _, rows, residuals in self._each_contact(kinds):
            residuals.here.set(frozen(values := contacts.residuals(rows, motions)))
            force = rows.force(-rows.cost.gradient(values))
            totals.at(rows.links[1]).add(force)
            if not contacts.kind.with_world:
                totals.at(rows.links[0]).add(-force)
        touching = set[int]().union(*(each.links for each in kinds))
        return [(link, totals.at(place).get()) for place, link in enumerate(links) if link in touching]

    def _response(self, force: Vector) -> Vector:
        """The Hessian's inverse times a force. It is the minimum of the same quadratic, with no force but that."""
        loads = {link: replace(load, force=zeros(6)) for link, load in self._loads.items()}
        return self._algebra_for(loads, force).minimum(self._quadratic(Scope(), pull=0.0)).acceleration

    def row_forces(self) -> list[tuple[Row, Real]]:
        return [(row, -row.cost.gradient(row.residuals(self._answer))[0]) for row, _ in self._rows]

    def contact_forces(self) -> Iterator[tuple[ContactSet, Contact, ContactRows, Vector]]:
        motions = LinkMotions(self._model, self._frames, self._answer)
        for contacts, contact, rows, _ in self._each_contact(self._contacts):
            yield contacts, contact, rows, rows.force(-rows.cost.gradient(contacts.residuals(rows, motions)))
