"""Newton's method for the accelerations, run to convergence.

Each iteration takes the quadratic that fits the cost where it stands, and solves for its minimum, the Newton point. If
the quadratic still fits there, that is the answer. Without cones or dry friction, most solves take one or two.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from warpenvs.compiler import (
    FLOAT32,
    FLOAT64,
    Array,
    List,
    Matrix,
    Place,
    Real,
    Variable,
    Vector,
    array,
    iterate,
    select,
    when,
    zeros,
)
from warpenvs.compiler.graph import current
from warpenvs.physics.bridges import Bridges
from warpenvs.physics.collision import Kind
from warpenvs.physics.constraints import Row
from warpenvs.physics.contacts import ContactRows, LinkMotions
from warpenvs.physics.dynamics import Load, joint_space
from warpenvs.physics.kinematics import Frames
from warpenvs.physics.laws import Bilateral, Bounded, Cone, Unilateral
from warpenvs.physics.linalg import Factor, StoredSystem, nonzero, solve_any
from warpenvs.physics.model import Model
from warpenvs.physics.spatial import lower_outer

MAX_ITERATIONS = 50
# (m/s^2)^2: on the cost that the quadratic leaves unexplained, each row's over the mass that it acts on.
TOLERANCES = {FLOAT32: 1e-7, FLOAT64: 1e-16}
# Full steps nearly always get there sooner, but can cycle. After so many, a line search makes every step a descent.
# The last law here that a model has decides.
FULL_STEPS = {Unilateral: 2, Bounded: 8, Cone: 0}
MAX_SEARCH_STEPS = 20


@dataclass(frozen=True)
class _Residuals:
    """Of one row, or of the rows of one contact."""

    law: Bilateral
    invweight: Real
    here: Place[Vector]
    ahead: Place[Vector]  # at the Newton point

    def quadratic(self, jacobian: Matrix, reference: Vector) -> list[tuple[Real, Vector]]:
        """Weights, each with a jacobian and then a reference."""
        return self.law.quadratic(self.here.get(), np.hstack([jacobian, reference[:, None]]))

    def forces(self) -> Vector:
        return -self.law.gradient(self.ahead.get())


class Solver:
    """One problem, in the dofs of `Frames.axes`: the links' loads, a force on each dof, and the constraints."""

    def __init__(
        self,
        model: Model,
        frames: Frames,
        loads: dict[int, Load],
        force: Vector,
        rows: list[Row],
        contacts: dict[Kind, List[ContactRows]],
    ) -> None:
        self._model, self._frames, self._loads, self._force = model, frames, loads, force
        self._rows = [(row, _Residuals(row.law, row.invweight, Variable(zeros(1)), Variable(zeros(1)))) for row in rows]
        self._contacts = {
            kind: (found, found.beside(found.like.reference * 0.0), found.beside(found.like.reference * 0.0))
            for kind, found in contacts.items()
        }
        self._with_world = [kind for kind in contacts if kind.with_world]
        self._between_bodies = [kind for kind in contacts if not kind.with_world]
        self._bridges = Bridges(model, frames, self._between_bodies) if self._between_bodies else None
        laws = {*(type(row.law) for row in rows), *(type(found.like.law) for found in contacts.values())}
        self._full_steps = [0, *(steps for law, steps in FULL_STEPS.items() if law in laws)][-1]
        self._curved = Cone in laws

    def solve(self, guess: Vector) -> Vector:
        """The accelerations. The guess decides only how soon they are found."""
        if not self._rows and not self._contacts:
            return self._newton_point()[0]
        for residuals, values in self._evaluate(guess):
            residuals.here.set(values)
        point, answer, full_steps = Variable(guess), Variable(guess), self._full_steps
        for iteration, keep_going in iterate(MAX_ITERATIONS):
            target, hessian = self._newton_point()
            answer.set(target)
            keep_going(self._unexplained(target) > TOLERANCES[current().real])
            with when(iteration < full_steps):
                point.set(target)
                for residuals in self._residuals():
                    here, ahead = residuals.here.get(), residuals.ahead.get()
                    # A line search must start from the residuals as they are.
                    residuals.here.set(
                        np.where(iteration < full_steps - 1, residuals.law.next_start(here, ahead), ahead)
                    )
            with when(iteration >= full_steps):
                length = self._line_search(hessian.energy(target - point.get()))
                point.add(length * (target - point.get()))
                for residuals in self._residuals():
                    residuals.here.add(length * (residuals.ahead.get() - residuals.here.get()))
        return answer.get()

    def row_forces(self) -> list[tuple[Row, Real]]:
        """After `solve`."""
        return [(row, residuals.forces()[0]) for row, residuals in self._rows]

    def contact_forces(self) -> Iterator[tuple[Kind, ContactRows, Vector]]:
        """After `solve`: a loop over the contacts, each with its spatial force in the frame of its rows."""
        for kind, rows, residuals in self._each_contact(self._contacts):
            yield kind, rows, residuals.forces() @ rows.forces

    def _each_contact(self, kinds: Iterable[Kind]) -> Iterator[tuple[Kind, ContactRows, _Residuals]]:
        for kind in kinds:
            found, here, ahead = self._contacts[kind]
            for slot, rows in found.slots():
                yield kind, rows, _Residuals(rows.law, rows.invweight, here(slot), ahead(slot))

    def _residuals(self) -> Iterator[_Residuals]:
        for _, residuals in self._rows:
            yield residuals
        for *_, residuals in self._each_contact(self._contacts):
            yield residuals

    def _evaluate(self, acceleration: Vector) -> Iterator[tuple[_Residuals, Vector]]:
        for row, residuals in self._rows:
            yield residuals, array([row.jacobian @ acceleration - row.reference])
        motions = LinkMotions(self._model, self._frames, acceleration)
        for kind, rows, residuals in self._each_contact(self._contacts):
            yield residuals, rows.forces @ motions.across(kind, rows.links) - rows.reference

    def _newton_point(self) -> tuple[Vector, Factor | StoredSystem]:
        hessian, force = joint_space(self._model, self._frames, self._stiffened_loads())
        force += self._force
        for row, residuals in self._rows:
            dofs = np.flatnonzero(nonzero(row.jacobian))
            ((weight, _),) = residuals.quadratic(row.jacobian[None], array([row.reference]))
            lower_part = tuple(dofs[index] for index in np.tril_indices(len(dofs)))
            hessian[lower_part] += lower_outer(weight * row.jacobian[dofs], row.jacobian[dofs])
            force += (weight * row.reference - row.law.constant(residuals.here.get())[0]) * row.jacobian
        if self._bridges is None:
            return solve_any(hessian, force)
        bridges = (
            (kind, rows, residuals.quadratic(rows.forces, rows.reference))
            for kind, rows, residuals in self._each_contact(self._between_bodies)
        )
        return self._bridges.solve(hessian, force, bridges)

    def _stiffened_loads(self) -> dict[int, Load]:
        """A contact with the world adds to its link's inertia, which keeps the mass matrix's sparsity."""
        if not self._with_world:
            return self._loads
        loads = Array(list(self._loads.values()))
        for _, rows, residuals in self._each_contact(self._with_world):
            total = (place := loads[rows.links[1]]).get()
            for weight, row in residuals.quadratic(rows.forces, rows.reference):
                total += Load(lower_outer(weight * row[:6], row[:6]), weight * row[:6] * row[6])
            place.set(total)
        return {link: loads[index].get() for index, link in enumerate(self._loads)}

    def _unexplained(self, target: Vector) -> Real:
        """Keep the residuals at the Newton point, and say how wrong the quadratic is there."""
        cost = Variable(0.0)
        for residuals, values in self._evaluate(target):
            residuals.ahead.set(values)
            cost.add(residuals.invweight * residuals.law.misfit(residuals.here.get(), values))
        return cost.get()

    def _line_search(self, curvature: Real) -> Real:
        """The share of the step to the Newton point that minimises the cost, by Newton's method in a bracket."""

        def rows_along(t: Real) -> Vector:
            total = Variable(zeros(2))
            for residuals in self._residuals():
                total.add(residuals.law.along(residuals.here.get(), residuals.ahead.get() - residuals.here.get(), t))
            return total.get()

        start = rows_along(0.0) if self._curved else zeros(2)
        length, low, high, moved = Variable(1.0), Variable(0.0), Variable(4.0), Variable(8.0)
        for _, keep_going in iterate(MAX_SEARCH_STEPS):
            # Along the step, the cost is the quadratic plus what each row has departed from its part of that.
            t = length.get()
            slope, bend = rows_along(t) - start + array([(t - 1) * curvature - t * start[1], curvature])
            keep_going(abs(slope) > (0.1 if self._curved else 1e-3) * curvature)
            low.set(select(slope < 0, t, low.get()))
            high.set(select(slope < 0, high.get(), t))
            guess = t - slope / bend
            # Newton's method can also bounce between the ends of the bracket.
            good = (low.get() < guess) & (guess < high.get()) & (abs(guess - t) < 0.5 * moved.get())
            length.set(select(good, guess, 0.5 * (low.get() + high.get())))
            moved.set(abs(length.get() - t))
        return length.get()
