"""Starting each solve from the residuals that the last one ended with.

The solver is done once it has the right rows active, and rows that held a moment ago mostly still do. The last
accelerations say less: a stiff row's residual is a small difference, whose sign any change of the state can turn.
None of this outlasts a launch, so a snapshot need not hold it.
"""

import numpy as np

from warpenvs.compiler import Array, Bool, Int, Scope, Variable, Vector, repeat, select, zeros
from warpenvs.physics.collision import MOST_NUMBERS, Contact, ContactKind, capacity, pairs_of
from warpenvs.physics.model import Model

_MOST_PLACES = 32


class RowMemory:
    """Of one limit, equality or dry friction."""

    def __init__(self, launch: Scope) -> None:
        with launch.ahead():
            self._last = Variable(zeros(1) + np.nan)

    def recall(self, guess: Vector) -> Vector:
        last = self._last.get()
        return np.where(last == last, last, guess)

    def keep(self, residuals: Vector, acts: Bool) -> None:
        self._last.set(np.where(acts, residuals, np.nan))


class ContactMemory:
    """Of the contacts of one kind. Each has a place by its pair and number; if two want the same, one is forgotten."""

    def __init__(self, launch: Scope, model: Model, kind: ContactKind) -> None:
        self._pairs = len(pairs_of(model, kind))
        places = min(2 * capacity(model, kind), _MOST_PLACES)
        with launch.ahead():
            self._residuals = Array.blank(zeros(kind.condim), places)
            self._tags = Array.blank(0, places)  # the stamp of the solve that wrote each place, plus the contact's key
            for place in repeat(places):
                self._tags.at(place).set(-1)
            self._stamp = Variable(0)

    def recall(self, contact: Contact, guess: Vector) -> Vector:
        """The contact's residuals in the last solve, if that had it."""
        place, tag = self._find(contact)
        return np.where(self._tags.at(place).get() == tag, self._residuals.at(place).get(), guess)

    def forget(self) -> None:
        """Between recalling and keeping."""
        stamp = self._stamp.get()
        self._stamp.set(select(stamp < 2**30, stamp + MOST_NUMBERS * self._pairs, 0))

    def keep(self, contact: Contact, residuals: Vector) -> None:
        place, tag = self._find(contact)
        self._tags.at(place).set(tag)
        self._residuals.at(place).set(residuals)

    def _find(self, contact: Contact) -> tuple[Int, Int]:
        number = contact.key % MOST_NUMBERS
        size = len(self._tags)
        return (contact.pair + number * (self._pairs % size or 1)) % size, self._stamp.get() + contact.key
