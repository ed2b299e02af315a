"""A quadratic's minimum by eliminating its Hessian over the dofs. This takes any rows, and any number of contacts."""

import numpy as np

from warpenvs.compiler import Array, Matrix, Table, Vector, array, repeat
from warpenvs.geometry.spatial import lower_outer
from warpenvs.physics.collision import ContactKind, pairs_of
from warpenvs.physics.constraint.linalg import Factor, StoredSystem, nonzero, solve, solve_any, worth_unrolling
from warpenvs.physics.constraint.quadratic import Minimum, Quadratic
from warpenvs.physics.model import Model
from warpenvs.physics.smooth.dynamics import Load, joint_space
from warpenvs.physics.smooth.kinematics import Frames


class JointSpace:
    def __init__(
        self,
        model: Model,
        frames: Frames,
        loads: dict[int, Load],
        force: Vector,
        kinds: list[ContactKind],
        looped: bool = False,
    ) -> None:
        """`kinds` are those of the contacts between bodies. With them, `looped` trades speed for shorter code."""
        self._model = model
        self._frames = frames
        self._loads = loads
        self._force = force
        self._body_contacts = _BodyContacts(model, frames, kinds, looped) if kinds else None

    def minimum(self, quadratic: Quadratic) -> Minimum:
        loads = {link: quadratic.stiffened(self._model, link, load) for link, load in self._loads.items()}
        hessian, force = joint_space(self._model, self._frames, loads)
        force += self._force
        for row in quadratic.rows:
            dofs = np.flatnonzero(nonzero(row.jacobian))
            lower_part = tuple(dofs[index] for index in np.tril_indices(len(dofs)))
            hessian[lower_part] += lower_outer(row.weight * row.jacobian[dofs], row.jacobian[dofs])
            force += row.force * row.jacobian
        if self._body_contacts is None:
            acceleration, factor = solve_any(hessian, force)
        else:
            acceleration, factor = self._body_contacts.solve(hessian, force, quadratic)
        return Minimum(acceleration, factor.energy)


class _BodyContacts:
    """Contacts between moving bodies join dofs that the mass matrix keeps apart. Loops over those dofs add them."""

    def __init__(self, model: Model, frames: Frames, kinds: list[ContactKind], looped: bool) -> None:
        couples, signs = {}, {}
        self._pattern = np.zeros((model.nv, model.nv), dtype=bool)
        for kind in kinds:
            geoms = [(model.geoms[pair.first], model.geoms[pair.second]) for pair in pairs_of(model, kind)]
            couples[kind] = [tuple(model.bodies[geom.body].weld for geom in two) for two in geoms]
        for couple in dict.fromkeys(couple for each in couples.values() for couple in each):
            signs[couple] = model.signs(*couple)
            self._pattern |= np.outer(signs[couple], signs[couple]) != 0
        in_trees = np.array([np.isin(range(model.nv), model.chain(dof)) for dof in range(model.nv)])
        self._unrolled = not looped and worth_unrolling(self._pattern | in_trees)
        self._dofs = np.flatnonzero(self._pattern.any(0) | (not self._unrolled)).tolist()
        steps = list[tuple[int, int, float]]()
        spans = {}
        for couple, moved in signs.items():
            path = [(place, place * (place + 1) // 2, moved[dof]) for place, dof in enumerate(self._dofs) if moved[dof]]
            spans[couple] = len(steps), len(path)
            steps += path
        self._paths, self._axes = Table(steps), Table(list(frames.shared_axes(model)[self._dofs]))
        self._spans = {kind: Table([spans[couple] for couple in each]) for kind, each in couples.items()}
        self._longest = max(length for _, length in spans.values())

    def solve(self, matrix: Matrix, force: Vector, quadratic: Quadratic) -> tuple[Vector, Factor | StoredSystem]:
        dofs = self._dofs
        system = StoredSystem(matrix[np.ix_(dofs, dofs)], force[dofs])
        self._add(system, quadratic)
        if not self._unrolled:
            return system.solve(), system
        for index, (row, column) in enumerate(np.array(dofs, dtype=int)[np.transpose(np.tril_indices(len(dofs)))]):
            if self._pattern[row, column]:
                matrix[row, column] = system.entries.at(index).get()
        force[dofs] = [system.target.at(place).get() for place in range(len(dofs))]
        return solve(matrix, force)

    def _add(self, system: StoredSystem, quadratic: Quadratic) -> None:
        for body_contact in quadratic.body_contacts():
            first, count = self._spans[body_contact.kind][body_contact.pair]
            weights = array([term.weight for term in body_contact.terms])
            references = array([term.aref for term in body_contact.terms])
            forces = np.stack([term.force for term in body_contact.terms])
            columns = Array.blank(weights, self._longest)
            places = self._paths
            for i in repeat(count):
                place, start, sign = places.at(first + i)
                columns.at(i).set(column := sign * (forces @ self._axes.at(place)))
                weighted = weights * column
                system.target.at(place).add(weighted @ references)
                for j in repeat(i + 1):
                    system.entries.at(start + places.at(first + j)[0]).add(weighted @ columns.at(j).get())
