"""A contact's rows in held coordinates, which only the dofs between its links and the world have a part in.

They are worked out at each visit. That takes no longer than reading them back would, and no memory for each contact.
"""

from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from warpenvs.compiler import Array, Int, Matrix, Real, Table, Variable, Vector, repeat, zeros
from warpenvs.geometry.spatial import Pose, lower_outer, symmetric
from warpenvs.physics.constraint.contacts import ContactRows, ContactSet
from warpenvs.physics.constraint.held import HeldFactor
from warpenvs.physics.model import WORLD, Model
from warpenvs.physics.smooth.kinematics import Frames


@dataclass(frozen=True)
class _Span:
    """Of the table of chains: dofs, each the parent of the one before."""

    first: Int
    count: Int


class Paths:
    """What all contacts share."""

    def __init__(self, model: Model, frames: Frames, factor: HeldFactor, held: Array[Real]) -> None:
        """`held` has the change of the accelerations so far."""
        chains = [model.moving(link) for link in model.links]
        trees = [model.bodies[link].tree for link in model.links]
        self.model = model
        self.held = held
        self.chains = Table([dof for chain in chains for dof in chain])
        self.starts = dict(zip(model.links, accumulate(map(len, chains), initial=0), strict=False))
        self.dofs = Table(list(zip(factor.axes, factor.ratios, 1 / factor.pivots, strict=True)))
        self.to_trees = Table([frames.seen_from(tree, frames.shared, Pose.identity()) for tree in trees])

    def spans(self, first: int, second: int) -> tuple[_Span, _Span, _Span]:
        """The dofs that move only the first link, only the second, and both."""
        chains = self.model.moving(first), self.model.moving(second)
        common = len({*chains[0]} & {*chains[1]})
        own = _Span(self.starts[second], len(chains[1]) - common)
        other = _Span(0, 0) if first == WORLD else _Span(self.starts[first], len(chains[0]) - common)
        return other, own, _Span(own.first + own.count, common)


class HeldFriction:
    """The rows of friction of one contact."""

    def __init__(self, paths: Paths, contacts: ContactSet, pair: Int, rows: ContactRows) -> None:
        spans = {couple: paths.spans(*couple) for couple in dict.fromkeys(contacts.couples)}
        first, second, both = Table([spans[couple] for couple in contacts.couples]).at(pair)
        forces = rows.unit_forces()[1:]
        size = len(forces)
        self._paths = paths
        self._responses = Array.blank(zeros(size), paths.model.nv)
        self._mobility = Variable(zeros(size * (size + 1) // 2))
        self._change = Variable(zeros(size))
        if contacts.kind.with_world:
            self._spans = [second]
            self._climb(second, forces)
            return
        self._spans = [first, second, both]
        on_first, on_second = (np.stack([*map(paths.to_trees.at(link).force, forces)]) for link in rows.links)
        self._climb(both, self._climb(first, -on_first) + self._climb(second, on_second))

    @property
    def mobility(self) -> Matrix:
        return symmetric(self._mobility.get())

    @property
    def change(self) -> Vector:
        """Of the rows' residuals, by the pass so far."""
        return self._change.get()

    def push(self, forces: Vector) -> None:
        """Add these to the rows' forces."""
        for span in self._spans:
            for step in repeat(span.count):
                dof = self._paths.chains.at(span.first + step)
                self._paths.held.at(dof).add(forces @ self._responses.at(dof).get())

    def _climb(self, span: _Span, forces: Matrix) -> Matrix:
        """What the dofs pass on of each row's spatial force."""
        passed = Variable(forces)
        for step in repeat(span.count):
            dof = self._paths.chains.at(span.first + step)
            axis, ratios, inverse_pivot = self._paths.dofs.at(dof)
            jacobian = passed.get()[:, :3] @ axis[:3] + passed.get()[:, 3:] @ axis[3:]
            passed.add(-np.outer(jacobian, ratios))
            self._responses.at(dof).set(response := jacobian * inverse_pivot)
            self._mobility.add(lower_outer(response, jacobian))
            self._change.add(jacobian * self._paths.held.at(dof).get())
        return passed.get()
