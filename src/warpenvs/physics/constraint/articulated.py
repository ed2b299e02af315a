"""A quadratic's minimum by the articulated-body recursion, whose cost is linear in the number of dofs.

In the recursion's held coordinates, each term of a contact between bodies is one Sherman-Morrison update.
"""

from functools import partial

import numpy as np

from warpenvs.compiler import Array, Int, Real, Variable, Vector, array, repeat, when, zeros
from warpenvs.geometry.spatial import Pose
from warpenvs.physics.collision import ContactKind
from warpenvs.physics.constraint.contacts import LinkMotions
from warpenvs.physics.constraint.held import HeldFactor, eliminate
from warpenvs.physics.constraint.joint_space import JointSpace
from warpenvs.physics.constraint.linalg import dot, nonzero
from warpenvs.physics.constraint.quadratic import ContactTerm, Minimum, Quadratic
from warpenvs.physics.constraint.rows import Row
from warpenvs.physics.model import WORLD, Model
from warpenvs.physics.smooth.dynamics import Load
from warpenvs.physics.smooth.kinematics import Frames, carrying_joints

# Each update passes over all earlier ones. An env with more terms than this solves in joint space.
MOST_UPDATES = 13
_FEWEST_DOFS = 10  # with fewer, as a planar walker has, the Hessian is as quick to eliminate
# Of a tree beside others. Their contacts often exceed the updates, which is worth risking only if eliminating is slow.
_MANY_DOFS = 60


def suits(model: Model, rows: list[Row], kinds: list[ContactKind]) -> bool:
    """Whether each row is of one dof, and contacts are mostly with the world, as those of a robot that walks are."""
    if model.nv < _FEWEST_DOFS:
        return False
    if any(nonzero(row.jacobian).sum() != 1 for row in rows) or not any(kind.with_world for kind in kinds):
        return False
    trees = {model.bodies[link].tree for link in model.links}
    main_dofs = sum(len(body.dofs) for body in model.bodies if body.tree == model.main_tree)
    roams = (len(trees) == 1 or main_dofs >= _MANY_DOFS) and carrying_joints(model.bodies[model.main_tree]) > 0
    return roams or all(kind.with_world for kind in kinds)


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

    def _eliminate(self, quadratic: Quadratic) -> tuple[HeldFactor, Vector]:
        model = self._model
        pivots = array(model.armature)
        forces = self._force.copy()
        for row in quadratic.rows:
            (dof,) = np.flatnonzero(nonzero(row.jacobian)).tolist()
            pivots[dof] += row.weight * (row.jacobian[dof] * row.jacobian[dof])
            forces[dof] += row.force * row.jacobian[dof]
        return eliminate(model, self._frames.axes, self._loads, pivots, forces, partial(quadratic.stiffened, model))

    def _with_body_contacts(self, quadratic: Quadratic, factor: HeldFactor, held: Vector) -> Vector:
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
            updated.set(_updated(self._frames, factor, held, terms, count.get()))
        acceleration = Variable(factor.released(updated.get()))
        with when(count.get() > MOST_UPDATES):
            crowded = JointSpace(self._model, self._frames, self._loads, self._force, self._kinds, looped=True)
            acceleration.set(crowded.minimum(quadratic).acceleration)
        return acceleration.get()

    def _energy(self, quadratic: Quadratic, factor: HeldFactor, x: Vector) -> Real:
        model = self._model
        total = factor.energy(x)
        if not self._kinds:
            return total
        with_bodies = Variable(total)
        links = LinkMotions(model, self._frames, x)
        for body_contact in quadratic.body_contacts():
            across = links.across(body_contact.kind, body_contact.links)
            with_bodies.add(sum(term.weight * (term.force @ across) ** 2 for term in body_contact.terms))
        return with_bodies.get()


def _updated(
    frames: Frames, factor: HeldFactor, held: Vector, terms: Array[tuple[tuple[Int, Int], ContactTerm]], count: Int
) -> Vector:
    """The minimum in held coordinates, after one update for each term."""
    moved = Variable(held)
    done = Array.blank((held, 0.0), len(terms))
    for index in repeat(count, most=len(terms)):
        links, term = terms.at(index).get()
        forces = {tree: _in_tree(frames, tree, term.force) for tree in frames.trees if tree != WORLD}
        jacobian = factor.contact_jacobian(links, forces)
        response = Variable(jacobian * (1 / factor.pivots))  # to a unit force, under the terms so far
        for earlier in repeat(index):
            other, other_gain = done.at(earlier).get()
            response.add(-(other_gain * dot(other, jacobian)) * other)
        gain = term.weight / (1 + term.weight * dot(jacobian, response.get()))
        moved.add(gain * (term.aref - dot(jacobian, moved.get())) * response.get())
        done.at(index).set((response.get(), gain))
    return moved.get()


def _in_tree(frames: Frames, tree: int, force: Vector) -> Vector:
    return frames.seen_from(tree, frames.shared, Pose.identity()).force(force)
