"""Starting each solve from the residuals that the last one ended with.

The solver is done once it has the right rows active, and rows that held a moment ago mostly still do. The last
accelerations say less: a stiff row's residual is a small difference, whose sign any change of the state can turn.
None of this outlasts a launch, so a snapshot need not hold it.
"""

from collections.abc import Iterator

import numpy as np

from warpenvs.compiler import Array, Int, Place, Scope, Variable, Vector, distinct, repeat, select, when, zeros

_PER_PAIR = 4  # contacts
_MOST_PLACES = 64


class RowMemory:
    """Of one limit, equality or dry friction."""

    def __init__(self, launch: Scope) -> None:
        with launch.ahead():
            self._last = Variable(zeros(1) + np.nan)

    def recall(self, guess: Vector) -> Vector:
        last = self._last.get()
        return np.where(last == last, last, guess)

    def keep(self, residuals: Vector, acts: bool) -> None:
        self._last.set(np.where(acts, residuals, np.nan))


class ContactMemory:
    """Of the contacts of one kind. Each has a place by its pair; if two want the same, one is forgotten."""

    def __init__(self, launch: Scope, pairs: int, rows: int) -> None:
        self._pairs = pairs
        places = min(_PER_PAIR * pairs, _MOST_PLACES)
        with launch.ahead():
            self._residuals = Array.blank(zeros(rows), places)
            self._tags = Array.blank(0, places)  # the stamp of the solve that wrote each place, plus the pair
            for place in repeat(places):
                self._tags.at(place).set(-1)
            self._stamp = Variable(0)
        self._latest = Variable((-1, 0))  # the pair of the contact before, and its place

    def recall(self, pair: Int, residuals: Place[Vector]) -> None:
        """Overwrite the residuals if the last solve had this contact. Call it for each contact in order."""
        for place in self._place(pair):
            with when(self._tags.at(place).get() == self._stamp.get() + pair):
                residuals.set(self._residuals.at(place).get())

    def forget(self) -> None:
        """Between recalling and keeping."""
        stamp = self._stamp.get()
        self._stamp.set(select(stamp < 2**30, stamp + self._pairs, 0))
        self._latest.set((-1, 0))

    def keep(self, pair: Int, residuals: Vector) -> None:
        """Call it for each contact in order."""
        for place in self._place(pair):
            self._tags.at(place).set(self._stamp.get() + pair)
            self._residuals.at(place).set(residuals)

    def _place(self, pair: Int) -> Iterator[Int]:
        before, place = self._latest.get()
        size = len(self._tags)
        further = place + (self._pairs % size or 1)
        place = select(before == pair, select(further < size, further, further - size), pair % size)
        self._latest.set((pair, place))
        return distinct(place)
