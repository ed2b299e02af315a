"""Islands: the trees that constraints join. Each goes on until a round gains it less than the tolerance."""

import numpy as np

from warpenvs.compiler import Array, Bool, Int, Real, Table, Variable, repeat, select, when, zeros
from warpenvs.physics.constraint.contacts import ContactRows, ContactSet
from warpenvs.physics.constraint.linalg import nonzero
from warpenvs.physics.constraint.rows import Row
from warpenvs.physics.model import Model
from warpenvs.physics.model.noslip import NoSlip
from warpenvs.physics.smooth.dynamics import Load, joint_space
from warpenvs.physics.smooth.kinematics import Frames


class Islands:
    """They are made of parts. A part is a tree, or the whole model if MuJoCo is told to find no islands."""

    def __init__(
        self,
        model: Model,
        options: NoSlip,
        frames: Frames,
        loads: dict[int, Load],
        rows: list[Row],
        contacts: list[ContactSet],
    ) -> None:
        trees = {link: model.bodies[link].tree if options.islands else model.main_tree for link in model.links}
        parts = {tree: part for part, tree in enumerate(dict.fromkeys(trees.values()))}
        self._count = len(parts)
        self._of_links = Table([parts[tree] for tree in trees.values()])
        self._of_dofs = [parts[tree] for link, tree in trees.items() for _ in model.bodies[link].dofs]
        traces = zeros(len(parts))
        for part, mass in zip(self._of_dofs, joint_space(model, frames, loads)[0].diagonal(), strict=True):
            traces[part] += mass
        self._least_gains = Table(list(options.tolerance * traces))
        self._labels = Array[Int](range(len(parts)))
        self._gains = Array[Real]([0.0] * len(parts))
        self._going_on = Array[Bool]([True] * len(parts))
        if self._count > 1:
            self._connect(rows, contacts)

    def of_row(self, row: Row) -> int:
        """A part of its island."""
        return min(self._parts_of(row), default=0)

    def of_contact(self, rows: ContactRows) -> Int:
        return self._of_links.at(rows.links[1])

    def goes_on(self, part: Int) -> Bool:
        return self._count == 1 or self._going_on.at(part).get()

    def gain(self, part: Int, amount: Real) -> None:
        self._gains.at(part).add(amount)

    def end_round(self) -> Bool:
        """Whether any island goes on."""
        any_goes_on = Variable[Bool](False)
        for part in repeat(self._count):
            excess = Variable(0.0)
            for other in repeat(self._count):
                is_joined = self._labels.at(other).get() == self._labels.at(part).get()
                excess.add(select(is_joined, self._gains.at(other).get() - self._least_gains.at(other), 0.0))
            self._going_on.at(part).set(excess.get() > 0)
            any_goes_on.set(any_goes_on.get() | (excess.get() > 0))
        for part in repeat(self._count):
            self._gains.at(part).set(0.0)
        return any_goes_on.get()

    def _parts_of(self, row: Row) -> set[int]:
        return {self._of_dofs[dof] for dof in np.flatnonzero(nonzero(row.jacobian))}

    def _connect(self, rows: list[Row], contacts: list[ContactSet]) -> None:
        for row in rows:
            for other in sorted(self._parts_of(row))[1:]:
                # A limit that is not reached has no weight, and an equality that is off has no Jacobian.
                with when((row.cost.weight > 0) & (row.jacobian @ row.jacobian > 0)):
                    self._join(other, self.of_row(row))
        for between_bodies in (each for each in contacts if not each.kind.with_world):
            for _, _, contact_rows in between_bodies.slots():
                first, second = map(self._of_links.at, contact_rows.links)
                with when(first != second):
                    self._join(first, second)

    def _join(self, first: Int, second: Int) -> None:
        dropped, kept = (self._labels.at(part).get() for part in (first, second))
        for part in repeat(self._count):
            label = self._labels.at(part)
            label.set(select(label.get() == dropped, kept, label.get()))
