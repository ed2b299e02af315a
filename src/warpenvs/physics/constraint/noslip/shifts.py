"""The primal form: the whole problem is solved again, with friction's reference accelerations shifted.

A row that is shifted by the slip that its force takes can give that force without slipping. This is the method of
multipliers. Unlike the sweeps, it lets the normal forces change too.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

from warpenvs.compiler import Bool, Int, Place, Variable, Vector, when, zeros
from warpenvs.physics.constraint.contacts import ContactRows, ContactSet
from warpenvs.physics.constraint.costs import FrictionLossCost
from warpenvs.physics.constraint.noslip.islands import Islands
from warpenvs.physics.constraint.residuals import Residuals
from warpenvs.physics.constraint.rows import Row


class Shifts:
    """They start at zero in each evaluation of the dynamics."""

    def __init__(
        self,
        islands: Islands,
        rows: list[tuple[Row, Residuals]],
        contacts: dict[ContactSet, list[Callable[[Int], Place[Vector]]]],
    ) -> None:
        """`contacts` has the solver's residuals by slot, `here` and `ahead`."""
        self._islands = islands
        self._rows = rows
        self._contacts = contacts
        losses = [index for index, (row, _) in enumerate(rows) if isinstance(row.cost, FrictionLossCost)]
        self._of_rows = {index: Variable(zeros(1)) for index in losses}
        self._of_contacts = {each: each.found.beside(zeros(each.kind.condim)) for each in contacts}
        for each, shifts in self._of_contacts.items():
            for slot, _ in each.found.slots():
                shifts(slot).set(zeros(each.kind.condim))

    def row(self, index: int, row: Row) -> Row:
        return replace(row, aref=row.aref + self._of_rows[index].get()[0]) if index in self._of_rows else row

    def contact(self, contacts: ContactSet, slot: Int, rows: ContactRows) -> ContactRows:
        return replace(rows, aref=rows.aref + self._of_contacts[contacts](slot).get())

    def are_unsettled(self) -> Bool:
        """After a solve: whether any island's shifts would change by more than the tolerance."""
        for part, residuals, shift in self._each():
            if shift is not None:
                change = residuals.cost.shift(residuals.ahead.get()) - shift.get()
                self._islands.gain(part, 0.5 * residuals.cost.sticking_weight * (change @ change))
        return self._islands.end_round()

    def advance(self) -> None:
        """Change those islands' shifts, and leave the solver the residuals of its last answer."""
        for part, residuals, shift in self._each():
            ahead = residuals.ahead.get()
            residuals.here.set(ahead)
            if shift is not None:
                with when(self._islands.goes_on(part)):
                    wanted = residuals.cost.shift(ahead)
                    residuals.here.add(shift.get() - wanted)
                    shift.set(wanted)

    def _each(self) -> Iterator[tuple[Int, Residuals, Place[Vector] | None]]:
        for index, (row, residuals) in enumerate(self._rows):
            yield self._islands.of_row(row), residuals, self._of_rows.get(index)
        for contacts, (here, ahead) in self._contacts.items():
            for slot, _, rows in contacts.slots():
                residuals = Residuals(rows.cost, rows.invweight, here(slot), ahead(slot))
                yield self._islands.of_contact(rows), residuals, self._of_contacts[contacts](slot)
