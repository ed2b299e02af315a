"""The last step's impulses, from which the next one starts. Without them a stack would sag and topple."""

import math

import numpy as np

from warpenvs.compiler import Bool, Int, Real, Variable, Vector, array, iterate, repeat, when
from warpenvs.compiler.trace.graph import current
from warpenvs.compiler.trace.state_rows import StateRows
from warpenvs.scenes.contacts import HardContact
from warpenvs.scenes.impulses import ImpulseSolver

_ROWS_PER_SLOT = 6  # a stack needs 4; any more contacts start from zero
_WIDTH = 7  # floats in a row: the pair, the arm and the impulse


class WarmStart:
    """It declares state, so a kernel has one. Only `count` rows are ever read: a reset need only zero that."""

    def __init__(self, count: Int, slots: int) -> None:
        self.count = Variable(count)
        self._slots = slots
        self._room = _ROWS_PER_SLOT * slots
        self._rows = StateRows(current().interface, "impulses", self._room, _WIDTH)

    def _pair(self, contact: HardContact) -> Int:
        """It rises along the contacts."""
        return np.where(contact.first < 0, contact.second, (contact.second + 1) * self._slots + contact.first)

    def hand_to(self, solver: ImpulseSolver) -> None:
        """Each old impulse goes to the nearest contact of its pair. The total is kept, even if the points change."""
        contacts = solver.contacts
        start = Variable[Int](0)
        for row in repeat(self.count.get(), most=self._room):
            (pair,), arm, impulse = np.split(self._rows.get(row), [1, 4])
            nearest = Variable[tuple[Real, Int]]((math.inf, -1))
            first = start.get()
            for offset, keep_going in iterate(len(contacts.rows)):
                contact = contacts.rows[first + offset].get()
                keep_going((first + offset < contacts.count) & (self._pair(contact) <= pair))
                with when(self._pair(contact) < pair):
                    start.add(1)
                square = (contact.arm - arm) @ (contact.arm - arm)
                with when((self._pair(contact) == pair) & (square < nearest.get()[0])):
                    nearest.set((square, first + offset))
            solver.impulses[nearest.get()[1]].add(impulse)
        self.count.set(0)

    def keep(self, contact: HardContact, impulse: Vector, wanted: Bool) -> None:
        """In the order of the contacts."""
        with when(wanted & (self.count.get() < self._room)):
            self._rows.set(self.count.get(), array([self._pair(contact), *contact.arm, *impulse]))
            self.count.add(1)
