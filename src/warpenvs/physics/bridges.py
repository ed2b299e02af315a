"""Contacts between two moving bodies, which join dofs that the mass matrix keeps apart."""

from collections.abc import Iterable

import numpy as np

from warpenvs.compiler import Array, Matrix, Real, Table, Vector, array, repeat
from warpenvs.physics.collision import Kind, pairs_of
from warpenvs.physics.contacts import ContactRows
from warpenvs.physics.kinematics import Frames
from warpenvs.physics.linalg import Factor, StoredSystem, solve, worth_unrolling
from warpenvs.physics.model import Model

# A kind of contact, one of them, and its quadratic: weights, each with a spatial force and then a reference.
Bridge = tuple[Kind, ContactRows, list[tuple[Real, Vector]]]


class Bridges:
    """Adds such contacts to the joint-space equations, in loops over the dofs between each one's bodies."""

    def __init__(self, model: Model, frames: Frames, kinds: Iterable[Kind]) -> None:
        couples, signs = {}, {}
        self._pattern = np.zeros((model.nv, model.nv), dtype=bool)
        for kind in kinds:
            geoms = [(model.geoms[pair.first], model.geoms[pair.second]) for pair in pairs_of(model, kind)]
            couples[kind] = [tuple(model.bodies[geom.body].weld for geom in two) for two in geoms]
        for couple in dict.fromkeys(couple for each in couples.values() for couple in each):
            signs[couple] = model.signs(*couple)
            self._pattern |= np.outer(signs[couple], signs[couple]) != 0
        in_trees = np.array([np.isin(range(model.nv), model.chain(dof)) for dof in range(model.nv)])
        self._unrolled = worth_unrolling(self._pattern | in_trees)
        self._dofs = np.flatnonzero(self._pattern.any(0) | (not self._unrolled)).tolist()
        steps, spans = list[tuple[int, int, float]](), {}
        for couple, moved in signs.items():
            path = [(place, place * (place + 1) // 2, moved[dof]) for place, dof in enumerate(self._dofs) if moved[dof]]
            spans[couple] = len(steps), len(path)
            steps += path
        self._paths, self._axes = Table(steps), Table(list(frames.shared_axes(model)[self._dofs]))
        self._spans = {kind: Table([spans[couple] for couple in each]) for kind, each in couples.items()}
        self._longest = max(length for _, length in spans.values())

    def solve(self, matrix: Matrix, force: Vector, bridges: Iterable[Bridge]) -> tuple[Vector, Factor | StoredSystem]:
        dofs = self._dofs
        system = StoredSystem(matrix[np.ix_(dofs, dofs)], force[dofs])
        self._add(system, bridges)
        if not self._unrolled:
            return system.solve(), system
        for index, (row, column) in enumerate(np.array(dofs, dtype=int)[np.transpose(np.tril_indices(len(dofs)))]):
            if self._pattern[row, column]:
                matrix[row, column] = system.entries.at(index).get()
        force[dofs] = [system.target.at(place).get() for place in range(len(dofs))]
        return solve(matrix, force)

    def _add(self, system: StoredSystem, bridges: Iterable[Bridge]) -> None:
        for kind, rows, terms in bridges:
            first, count = self._spans[kind][rows.contact.pair]
            weights, ways = array([weight for weight, _ in terms]), np.stack([row for _, row in terms])
            columns, places = Array.blank(weights, self._longest), self._paths
            for i in repeat(count):
                place, start, sign = places.at(first + i)
                columns.at(i).set(column := sign * (ways[:, :6] @ self._axes.at(place)))
                weighted = weights * column
                system.target.at(place).add(weighted @ ways[:, 6])
                for j in repeat(i + 1):
                    system.entries.at(start + places.at(first + j)[0]).add(weighted @ columns.at(j).get())
