"""Newton's method for the accelerations, run to convergence.

Each iteration takes the quadratic that fits the cost where it stands, and solves for its minimum, the Newton point. If
the quadratic still fits there, that is the answer. Without cones or dry friction, most solves take one or two.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from warpenvs.compiler import (
    FLOAT32,
    FLOAT64,
    Bool,
    Int,
    Real,
    Scope,
    Sums,
    Variable,
    Vector,
    array,
    iterate,
    kept,
    select,
    when,
    zeros,
)
from warpenvs.compiler.trace.graph import current
from warpenvs.physics.collision import Contact
from warpenvs.physics.constraint import articulated
from warpenvs.physics.constraint.articulated import Articulated
from warpenvs.physics.constraint.contacts import ContactRows, ContactSet, LinkMotions
from warpenvs.physics.constraint.costs import EllipticCost, EqualityCost, FrictionLossCost, LimitCost, PyramidalCost
from warpenvs.physics.constraint.joint_space import JointSpace
from warpenvs.physics.constraint.noslip import Islands, Shifts, Sweeps
from warpenvs.physics.constraint.quadratic import BodyContact, Quadratic, RowTerm
from warpenvs.physics.constraint.residuals import Residuals
from warpenvs.physics.constraint.rows import Row
from warpenvs.physics.constraint.warm_start import ContactMemory, RowMemory
from warpenvs.physics.model import Model
from warpenvs.physics.model.noslip import NoSlip
from warpenvs.physics.smooth.dynamics import Load
from warpenvs.physics.smooth.kinematics import Frames

MAX_ITERATIONS = 50
# (m/s^2)^2: on the cost that the quadratic leaves unexplained, each row's over the mass that it acts on.
TOLERANCES = {FLOAT32: 1e-7, FLOAT64: 1e-16}
# Full steps nearly always get there sooner, but can cycle. After so many, a line search makes every step a descent.
# The last cost here that a model has decides.
FULL_STEPS = {EqualityCost: 1, LimitCost: 2, PyramidalCost: 2, FrictionLossCost: 8, EllipticCost: 1}
MAX_SEARCH_STEPS = 20


class Solver:
    """One problem, in the dofs of `Frames.axes`: the links' loads, a force on each dof, and the constraints."""

    def __init__(
        self,
        model: Model,
        frames: Frames,
        loads: dict[int, Load],
        force: Vector,
        rows: list[Row],
        contacts: list[ContactSet],
        launch: Scope,
    ) -> None:
        self._model = model
        self._frames = frames
        self._loads = loads
        self._force = force
        self._launch = launch
        self._rows = [(row, Residuals(row.cost, row.invweight, Variable(zeros(1)), Variable(zeros(1)))) for row in rows]
        self._contacts = {each: [each.found.beside(zeros(each.kind.condim)) for _ in range(2)] for each in contacts}
        self._with_world = [each for each in contacts if each.kind.with_world]
        self._between_bodies = [each for each in contacts if not each.kind.with_world]
        self._algebra = self._algebra_for(loads, force)
        costs = {*(type(row.cost) for row in rows), *(each.cost for each in contacts)}
        self._full_steps = [1, *(steps for cost, steps in FULL_STEPS.items() if cost in costs)][-1]
        self._curved = EllipticCost in costs
        self._noslip = model.noslip if costs & {PyramidalCost, EllipticCost, FrictionLossCost} else None
        self._sweeps: Sweeps | None = None
        self._shifts: Shifts | None = None

    def _algebra_for(self, loads: dict[int, Load], force: Vector) -> Articulated | JointSpace:
        suits = articulated.suits(self._model, [row for row, _ in self._rows], [each.kind for each in self._contacts])
        algebra = Articulated if suits else JointSpace
        return algebra(self._model, self._frames, loads, force, [each.kind for each in self._between_bodies])

    def solve(self, guess: Vector) -> Vector:
        """The accelerations. The guess decides only how soon they are found."""
        return kept(lambda: self._converged(guess))

    def _converged(self, guess: Vector) -> Vector:
        if not self._rows and not self._contacts:
            return self._algebra.minimum(self._quadratic(self._launch)).acceleration
        noslip = self._noslip
        with self._launch.ahead():
            is_first = Variable[Bool](True)
        with self._warm_started(guess):
            # Recalled residuals are those of no point, so they need a full step. Cones do better without one.
            full_steps = select(is_first.get() & self._curved, 0, self._full_steps)
            if noslip is not None and noslip.primal:
                answer = self._iterate_with_shifts(noslip, guess, full_steps)
            else:
                answer = self._iterate(guess, full_steps)
        is_first.set(False)
        return answer if noslip is None or noslip.primal else answer + self._sweep(noslip)

    def _sweep(self, noslip: NoSlip) -> Vector:
        """What the noslip pass adds to the accelerations."""
        rows = [(row, residuals.ahead.get()) for row, residuals in self._rows]
        contacts = {each: ahead for each, (_, ahead) in self._contacts.items()}
        self._sweeps = Sweeps(self._model, noslip, self._islands(noslip), self._frames, self._loads, rows, contacts)
        return self._sweeps.run()

    def _iterate_with_shifts(self, noslip: NoSlip, guess: Vector, full_steps: Int) -> Vector:
        """The soft problem, and then one solve for each of noslip's iterations."""
        self._shifts = shifts = Shifts(self._islands(noslip), self._rows, self._contacts)
        answer = Variable(guess)
        later_full_steps = 0 if self._curved else self._full_steps
        for solves, keep_going in iterate(2**31 - 1):
            answer.set(self._iterate(answer.get(), select(solves == 0, full_steps, later_full_steps)))
            keep_going(solves < noslip.iterations)
            keep_going(shifts.are_unsettled())
            shifts.advance()
        return answer.get()

    def _islands(self, noslip: NoSlip) -> Islands:
        rows = [row for row, _ in self._rows]
        return Islands(self._model, noslip, self._frames, self._loads, rows, list(self._contacts))

    @contextmanager
    def _warm_started(self, guess: Vector) -> Iterator[None]:
        of_rows = [RowMemory(self._launch) for _ in self._rows]
        of_contacts = {each: ContactMemory(self._launch, self._model, each.kind) for each in self._contacts}
        for memory, (row, residuals) in zip(of_rows, self._rows, strict=True):
            residuals.here.set(memory.recall(row.residuals(guess)))
        motions = LinkMotions(self._model, self._frames, guess)
        for contacts, contact, rows, residuals in self._each_contact(self._contacts):
            residuals.here.set(of_contacts[contacts].recall(contact, contacts.residuals(rows, motions)))
        yield
        for memory, (row, residuals) in zip(of_rows, self._rows, strict=True):
            memory.keep(residuals.ahead.get(), row.cost.weight > 0)
        for each in of_contacts.values():
            each.forget()
        for contacts, contact, _, residuals in self._each_contact(self._contacts):
            of_contacts[contacts].keep(contact, residuals.ahead.get())

    def _iterate(self, guess: Vector, full_steps: Int) -> Vector:
        point, answer = Variable(guess), Variable(guess)
        for iteration, keep_going in iterate(MAX_ITERATIONS):
            minimum = self._algebra.minimum(self._quadratic(self._launch))
            target = minimum.acceleration
            answer.set(target)
            keep_going(self._unexplained(target) > TOLERANCES[current().real])
            with when(iteration < full_steps):
                point.set(target)
                for residuals in self._residuals():
                    here, ahead = residuals.here.get(), residuals.ahead.get()
                    # A line search must start from the residuals as they are.
                    residuals.here.set(
                        np.where(iteration < full_steps - 1, residuals.cost.next_start(here, ahead), ahead)
                    )
            with when(iteration >= full_steps):
                length = self._line_search(minimum.energy(target - point.get()))
                point.add(length * (target - point.get()))
                for residuals in self._residuals():
                    residuals.here.add(length * (residuals.ahead.get() - residuals.here.get()))
        return answer.get()

    def row_forces(self) -> list[tuple[Row, Real]]:
        """After `solve`."""
        forces = [-row.cost.gradient(residuals.ahead.get()) for row, residuals in self._rows]
        if self._sweeps is not None:
            forces = [self._sweeps.row_forces(index, soft) for index, soft in enumerate(forces)]
        return [(row, force[0]) for (row, _), force in zip(self._rows, forces, strict=True)]

    def contact_forces(self) -> Iterator[tuple[ContactSet, Contact, ContactRows, Vector]]:
        """After `solve`: a loop over the contacts, each with its spatial force in the frame of its rows."""
        for contacts, (_, ahead) in self._contacts.items():
            for slot, contact, rows in contacts.slots():
                forces = -rows.cost.gradient(ahead(slot).get())
                if self._sweeps is not None:
                    forces = self._sweeps.contact_forces(contacts, slot, forces)
                yield contacts, contact, rows, rows.force(forces)

    def _each_row(self) -> Iterator[tuple[Row, Residuals]]:
        for index, (row, residuals) in enumerate(self._rows):
            yield row if self._shifts is None else self._shifts.row(index, row), residuals

    def _each_contact(
        self, kinds: Iterable[ContactSet]
    ) -> Iterator[tuple[ContactSet, Contact, ContactRows, Residuals]]:
        for contacts in kinds:
            here, ahead = self._contacts[contacts]
            for slot, contact, rows in contacts.slots():
                if self._shifts is not None:
                    rows = self._shifts.contact(contacts, slot, rows)
                yield contacts, contact, rows, Residuals(rows.cost, rows.invweight, here(slot), ahead(slot))

    def _residuals(self) -> Iterator[Residuals]:
        for _, residuals in self._rows:
            yield residuals
        for *_, residuals in self._each_contact(self._contacts):
            yield residuals

    def _evaluate(self, acceleration: Vector) -> Iterator[tuple[Residuals, Vector]]:
        for row, residuals in self._each_row():
            yield residuals, row.residuals(acceleration)
        motions = LinkMotions(self._model, self._frames, acceleration)
        for contacts, _, rows, residuals in self._each_contact(self._contacts):
            yield residuals, contacts.residuals(rows, motions)

    def _quadratic(self, scope: Scope, pull: float = 1.0) -> Quadratic:
        """The one that fits the costs where the residuals now are. `pull` scales its linear terms."""
        terms = []
        for row, residuals in self._each_row():
            here = residuals.here.get()
            ((weight, _),) = row.cost.quadratic(here, row.jacobian[None])
            terms.append(RowTerm(row.jacobian, weight, pull * (weight * row.aref - row.cost.constant(here)[0])))
        world = Sums(Load(zeros(21), zeros(6)), len(self._model.links), scope)
        for *_, rows, residuals in self._each_contact(self._with_world):
            world.add(rows.links[1], replace(rows, aref=pull * rows.aref).load(residuals.here.get()))

        def body_contacts() -> Iterator[BodyContact]:
            for contacts, contact, rows, residuals in self._each_contact(self._between_bodies):
                pulled = replace(rows, aref=pull * rows.aref).terms(residuals.here.get())
                yield BodyContact(contacts.kind, contact.pair, rows.links, pulled)

        return Quadratic(terms, world, frozenset().union(*(each.links for each in self._with_world)), body_contacts)

    def _unexplained(self, target: Vector) -> Real:
        """Keep the residuals at the Newton point, and say how wrong the quadratic is there."""
        cost = Variable(0.0)
        for residuals, values in self._evaluate(target):
            residuals.ahead.set(values)
            cost.add(residuals.invweight * residuals.cost.misfit(residuals.here.get(), values))
        return cost.get()

    def _line_search(self, curvature: Real) -> Real:
        """The share of the step to the Newton point that minimises the cost, by Newton's method in a bracket."""

        def rows_along(t: Real) -> Vector:
            total = Variable(zeros(2))
            for residuals in self._residuals():
                total.add(residuals.cost.along(residuals.here.get(), residuals.ahead.get() - residuals.here.get(), t))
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
