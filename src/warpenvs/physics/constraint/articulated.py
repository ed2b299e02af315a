"""A quadratic's minimum by the articulated-body recursion, whose cost is linear in the number of dofs.

The recursion factors the Hessian of the trees as `L.T @ diag(pivots) @ L`. `L @ acceleration` is what each dof would
do if all above it were held still, so in those "held" coordinates that Hessian is diagonal. There, each term of a
contact between bodies is one Sherman-Morrison update.
"""

from dataclasses import dataclass

import numpy as np

from warpenvs.compiler import Array, Int, Real, Variable, Vector, array, repeat, select, when, zeros
from warpenvs.geometry.spatial import lower_outer, symmetric
from warpenvs.physics.collision import ContactKind
from warpenvs.physics.constraint.contacts import LinkMotions
from warpenvs.physics.constraint.joint_space import JointSpace
from warpenvs.physics.constraint.linalg import nonzero
from warpenvs.physics.constraint.quadratic import ContactTerm, Minimum, Quadratic
from warpenvs.physics.constraint.rows import Row
from warpenvs.physics.model import WORLD, Model
from warpenvs.physics.smooth.dynamics import Load
from warpenvs.physics.smooth.kinematics import Frames, carrying_joints

# Each update passes over all earlier ones. An env with more terms than this solves in joint space.
MOST_UPDATES = 13
_FEWEST_DOFS = 10  # with fewer, as a planar walker has, the Hessian is as quick to eliminate


def suits(model: Model, rows: list[Row], kinds: list[ContactKind]) -> bool:
    """Whether each row is of one dof, and contacts are mostly with the world, as those of a robot that walks are."""
    if model.nv < _FEWEST_DOFS:
        return False
    if any(nonzero(row.jacobian).sum() != 1 for row in rows) or not any(kind.with_world for kind in kinds):
        return False
    trees = {model.bodies[link].tree for link in model.links}
    roams = len(trees) == 1 and carrying_joints(model.bodies[model.main_tree]) > 0
    return roams or all(kind.with_world for kind in kinds)


@dataclass(frozen=True)
class _Factor:
    model: Model
    axes: np.ndarray  # (nv, 6)
    ratios: np.ndarray  # (nv, 6): how much less each dof accelerates, per spatial acceleration of what carries it
    pivots: Vector

    def released(self, held: Vector) -> Vector:
        """The dofs' accelerations, from the held coordinates."""
        accelerations = zeros(self.model.nv)
        motions = {WORLD: zeros(6)}
        for link in self.model.links:
            motion = motions[self.model.parent_link(link)]
            for dof in self.model.bodies[link].dofs:
                accelerations[dof] = _minus_dot(held[dof], self.ratios[dof], motion)
                motion = motion + self.axes[dof] * accelerations[dof]
            motions[link] = motion
        return accelerations

    def held_jacobian(self, links: tuple[Int, Int], force: Vector) -> Vector:
        """Of a spatial force on the second link and its opposite on the first."""
        model = self.model
        jacobian = zeros(self.model.nv)
        passed = dict.fromkeys((WORLD, *model.links), zeros(6))
        for place, link in reversed(list(enumerate(model.links))):
            total = passed[link] + select(links[1] == place, 1.0, select(links[0] == place, -1.0, 0.0)) * force
            for dof in reversed(model.bodies[link].dofs):
                jacobian[dof] = self.axes[dof] @ total
                total = total - jacobian[dof] * self.ratios[dof]
            passed[model.parent_link(link)] = passed[model.parent_link(link)] + total
        return jacobian


class Articulated:
    def __init__(
        self, model: Model, frames: Frames, loads: dict[int, Load], force: Vector, kinds: list[ContactKind]
    ) -> None:
        """`kinds` are those of the contacts between bodies."""
        self._model = model
        self._frames = frames
        self._loads = loads
        self._force = force
        self._kinds = kinds

    def minimum(self, quadratic: Quadratic) -> Minimum:
        factor, held = self._eliminate(quadratic)
        acceleration = self._with_body_contacts(quadratic, factor, held) if self._kinds else factor.released(held)
        return Minimum(acceleration, lambda x: self._energy(quadratic, factor, x))

    def _eliminate(self, quadratic: Quadratic) -> tuple[_Factor, Vector]:
        """From the leaves up, each dof passes on the part of its load that it does not give way to."""
        model = self._model
        axes = self._frames.axes
        pivots = array(model.armature)
        forces = self._force.copy()
        for row in quadratic.rows:
            (dof,) = np.flatnonzero(nonzero(row.jacobian)).tolist()
            pivots[dof] += row.weight * (row.jacobian[dof] * row.jacobian[dof])
            forces[dof] += row.force * row.jacobian[dof]
        ratios = zeros(model.nv, 6)
        held = zeros(model.nv)
        loads = dict(self._loads)
        for link in reversed(model.links):
            load = quadratic.stiffened(model, link, loads[link])
            for dof in reversed(model.bodies[link].dofs):
                momentum = symmetric(load.inertia) @ axes[dof]
                pivots[dof] += axes[dof] @ momentum
                force = forces[dof] + axes[dof] @ load.force
                ratios[dof] = momentum * (1 / pivots[dof])
                held[dof] = force * (1 / pivots[dof])
                load = Load(load.inertia - lower_outer(ratios[dof], momentum), load.force - force * ratios[dof])
            if (parent := model.parent_link(link)) != WORLD:
                loads[parent] += load
        return _Factor(model, axes, ratios, pivots), held

    def _with_body_contacts(self, quadratic: Quadratic, factor: _Factor, held: Vector) -> Vector:
        """The accelerations, with the contacts between bodies."""
        # Each lane packs its own terms, so that a group makes only as many updates as its busiest lane.
        terms = Array.blank(((0, 0), ContactTerm(0.0, zeros(6), 0.0)), MOST_UPDATES)
        count = Variable(0)
        for body_contact in quadratic.body_contacts():
            for term in body_contact.terms:
                with when(term.weight > 0):
                    terms[count.get()].set((body_contact.links, term))
                    count.add(1)
        updated = Variable(held)
        with when((count.get() > 0) & (count.get() <= MOST_UPDATES)):
            updated.set(_updated(factor, held, terms, count.get()))
        acceleration = Variable(factor.released(updated.get()))
        with when(count.get() > MOST_UPDATES):
            crowded = JointSpace(self._model, self._frames, self._loads, self._force, self._kinds, looped=True)
            acceleration.set(crowded.minimum(quadratic).acceleration)
        return acceleration.get()

    def _energy(self, quadratic: Quadratic, factor: _Factor, x: Vector) -> Real:
        model = self._model
        total = 0.0
        motions = {WORLD: zeros(6)}
        for link in model.links:
            motion = motions[model.parent_link(link)]
            for dof in model.bodies[link].dofs:
                total += factor.pivots[dof] * _minus_dot(-x[dof], factor.ratios[dof], motion) ** 2
                motion = motion + factor.axes[dof] * x[dof]
            motions[link] = motion
        if not self._kinds:
            return total
        with_bodies = Variable(total)
        links = LinkMotions(model, self._frames, x)
        for body_contact in quadratic.body_contacts():
            across = links.across(body_contact.kind, body_contact.links)
            with_bodies.add(sum(term.weight * (term.force @ across) ** 2 for term in body_contact.terms))
        return with_bodies.get()


def _updated(factor: _Factor, held: Vector, terms: Array[tuple[tuple[Int, Int], ContactTerm]], count: Int) -> Vector:
    """The minimum in held coordinates, after one update for each term."""
    moved = Variable(held)
    done = Array.blank((held, 0.0), len(terms))
    for index in repeat(count, most=len(terms)):
        links, term = terms.at(index).get()
        jacobian = factor.held_jacobian(links, term.force)
        response = Variable(jacobian * (1 / factor.pivots))  # to a unit force, under the terms so far
        for earlier in repeat(index):
            other, other_gain = done.at(earlier).get()
            response.add(-(other_gain * _dot(other, jacobian)) * other)
        gain = term.weight / (1 + term.weight * _dot(jacobian, response.get()))
        moved.add(gain * (term.aref - _dot(jacobian, moved.get())) * response.get())
        done.at(index).set((response.get(), gain))
    return moved.get()


def _dot(a: Vector, b: Vector) -> Real:
    """As four sums, which the processor runs side by side."""
    return sum(a[first::4] @ b[first::4] for first in range(min(4, len(a))))


def _minus_dot(start: Real, a: Vector, b: Vector) -> Real:
    """`start - a @ b` for spatial vectors, as two short chains of multiply-adds."""
    for x, y in zip(a[:3], b[:3], strict=True):
        start = start - x * y
    return start - a[3:] @ b[3:]
