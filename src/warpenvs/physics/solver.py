"""Newton's method for the accelerations, run to convergence.

The cost is quadratic while the same rows stay active, so each iteration solves for that quadratic's minimum, the
Newton point. If no row switches on the way there, it is the answer; most solves take one or two iterations.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from warpenvs.compiler import Array, List, Matrix, Place, Real, Variable, Vector, iterate, select, traced, when, zeros
from warpenvs.physics.collision import Kind
from warpenvs.physics.constraints import ContactRows, LimitRow, by_link
from warpenvs.physics.dynamics import Load, joint_space
from warpenvs.physics.kinematics import Frames
from warpenvs.physics.linalg import Factor, solve
from warpenvs.physics.model import Model
from warpenvs.physics.spatial import lower_outer

MAX_ITERATIONS = 50
TOLERANCE = 1e-7  # (m/s^2)^2: on the cost that switched rows leave unexplained, each over the mass that it acts on
# Full steps nearly always get there sooner, but can cycle. After these, a line search makes every step a descent.
FULL_STEPS = 2
MAX_SEARCH_STEPS = 20


@dataclass(frozen=True)
class Reactions:
    limits: Vector  # (nv,)
    couples: list[Vector]  # for each of `Model.couples`: the spatial force on the second body, in its tree's frame


@dataclass(frozen=True)
class _Residuals:
    """Of one limit, or of the rows of one contact."""

    weight: Real
    invweight: Real
    here: Place[Vector]
    ahead: Place[Vector]  # at the Newton point

    def active_weights(self) -> list[Real]:
        return [select(y < 0, self.weight, 0.0) for y in self.here.get()]

    def added_to(self, load: Load, jacobian: Matrix, reference: Vector) -> Load:
        """The load, with the quadratic cost of the rows that are active here."""
        for weight, row, wanted in zip(self.active_weights(), jacobian, reference, strict=True):
            load += Load(lower_outer(weight * row, row), weight * row * wanted)
        return load

    def forces(self) -> Vector:
        """At the Newton point."""
        return -self.weight * np.minimum(self.ahead.get(), 0.0)


class Solver:
    """One problem, in the dofs of `Frames.axes`: the links' loads, a force on each dof, and the constraints."""

    def __init__(
        self,
        model: Model,
        frames: Frames,
        loads: dict[int, Load],
        force: Vector,
        limits: list[LimitRow],
        contacts: dict[Kind, List[ContactRows]],
    ) -> None:
        self._model, self._frames, self._loads, self._force = model, frames, loads, force
        self._limits = [
            (row, _Residuals(row.weight, row.invweight, Variable(zeros(1)), Variable(zeros(1)))) for row in limits
        ]
        self._contacts = {
            kind: (rows, rows.beside(rows.like.reference * 0.0), rows.beside(rows.like.reference * 0.0))
            for kind, rows in contacts.items()
        }
        self._with_world = [kind for kind in contacts if kind.trees is None]
        self._between_bodies = [kind for kind in contacts if kind.trees is not None]

    def solve(self, guess: Vector) -> Vector:
        """The accelerations. The guess decides only how soon they are found."""
        if not self._limits and not self._contacts:
            return self._newton_point()[0]
        for residuals, values in self._evaluate(guess):
            residuals.here.set(values)
        point, answer = Variable(guess), Variable(guess)
        for iteration, keep_going in iterate(MAX_ITERATIONS):
            target, hessian = self._newton_point()
            answer.set(target)
            keep_going(self._switched_cost(target) > TOLERANCE)
            step, length = target - point.get(), Variable(1.0)
            with when(iteration >= FULL_STEPS):
                length.set(self._line_search(hessian.energy(step)))
            point.add(length.get() * step)
            for residuals in self._residuals():
                residuals.here.add(length.get() * (residuals.ahead.get() - residuals.here.get()))
        return answer.get()

    def reactions(self) -> Reactions:
        """The constraints' forces, after `solve`."""
        limits, couples = zeros(self._model.nv), self._model.couples
        for limit, residuals in self._limits:
            limits[limit.dof] += limit.side * residuals.forces()[0]
        totals = Array([zeros(6)] * max(len(couples), 1))
        for contact, residuals in self._each_contact(self._contacts):
            totals[contact.couple].add(residuals.forces() @ contact.forces)
        return Reactions(limits, [totals[couple].get() for couple in couples.values()])

    def _each_contact(self, kinds: Iterable[Kind]) -> Iterator[tuple[ContactRows, _Residuals]]:
        for rows, here, ahead in map(self._contacts.__getitem__, kinds):
            for slot, contact in rows.slots():
                yield contact, _Residuals(contact.weight, contact.invweight, here(slot), ahead(slot))

    def _residuals(self) -> Iterator[_Residuals]:
        for _, residuals in self._limits:
            yield residuals
        for _, residuals in self._each_contact(self._contacts):
            yield residuals

    def _evaluate(self, acceleration: Vector) -> Iterator[tuple[_Residuals, Vector]]:
        for limit, residuals in self._limits:
            yield residuals, limit.side * acceleration[[limit.dof]] - limit.reference
        of_links = by_link(self._model, self._frames, acceleration)
        for contact, residuals in self._each_contact(self._with_world):
            yield residuals, contact.jacobian @ of_links[contact.link] - contact.reference
        for contact, residuals in self._each_contact(self._between_bodies):
            yield residuals, contact.jacobian @ acceleration - contact.reference

    def _newton_point(self) -> tuple[Vector, Factor]:
        hessian, force = joint_space(self._model, self._frames, self._stiffened_loads())
        force += self._force
        for limit, residuals in self._limits:
            (weight,) = residuals.active_weights()
            hessian[limit.dof, limit.dof] += weight
            force[limit.dof] += weight * (limit.side * limit.reference)
        for kind in self._between_bodies:
            # These fill in the block of the dofs that they can move.
            dofs = [
                dof for dof, column in enumerate(self._contacts[kind][0].like.jacobian.T) if any(map(traced, column))
            ]
            rows, columns = (np.array(dofs, dtype=int)[index] for index in np.tril_indices(len(dofs)))
            block = Variable(Load(hessian[rows, columns], force[dofs]))
            for contact, residuals in self._each_contact([kind]):
                block.set(residuals.added_to(block.get(), contact.jacobian[:, dofs], contact.reference))
            hessian[rows, columns], force[dofs] = block.get().inertia, block.get().force
        return solve(hessian, force)

    def _stiffened_loads(self) -> dict[int, Load]:
        """A contact with the world adds to its link's inertia, which keeps the mass matrix's sparsity."""
        if not self._with_world:
            return self._loads
        loads = Array(list(self._loads.values()))
        for contact, residuals in self._each_contact(self._with_world):
            load = loads[contact.link]
            load.set(residuals.added_to(load.get(), contact.jacobian, contact.reference))
        return {link: loads[index].get() for index, link in enumerate(self._loads)}

    def _switched_cost(self, target: Vector) -> Real:
        """Keep the residuals at the Newton point, and say how far the rows that switch on the way make it wrong."""
        cost = Variable(0.0)
        for residuals, values in self._evaluate(target):
            residuals.ahead.set(values)
            switched = zip(values, (values < 0) ^ (residuals.here.get() < 0), strict=True)
            cost.add(
                residuals.weight * residuals.invweight * sum(select(changed, y, 0.0) ** 2 for y, changed in switched)
            )
        return cost.get()

    def _line_search(self, curvature: Real) -> Real:
        """The share of the step to the Newton point that minimises the cost, by Newton's method in a bracket."""
        length, low, high = Variable(1.0), Variable(0.0), Variable(4.0)
        for _, keep_going in iterate(MAX_SEARCH_STEPS):
            # Along the step, the cost is the quadratic plus a correction from each row that has switched.
            t = length.get()
            slope, bend = Variable((t - 1) * curvature), Variable(curvature)
            for residuals in self._residuals():
                rows = zip(residuals.here.get(), residuals.ahead.get(), residuals.active_weights(), strict=True)
                for start, end, weight in rows:
                    y = start + t * (end - start)
                    change = (select(y < 0, residuals.weight, 0.0) - weight) * (end - start)
                    slope.add(change * y)
                    bend.add(change * (end - start))
            keep_going(abs(slope.get()) > 1e-3 * curvature)
            low.set(select(slope.get() < 0, t, low.get()))
            high.set(select(slope.get() < 0, high.get(), t))
            guess = t - slope.get() / bend.get()
            length.set(select((low.get() < guess) & (guess < high.get()), guess, 0.5 * (low.get() + high.get())))
        return length.get()
