"""Adhesion actuators, which pull a body evenly along the normals of its contacts.

Contacts in a `gap` count too, though the solver never sees them. So the pairs of these bodies have a search of their
own, with the gap added to the margin.
"""

from dataclasses import replace
from functools import reduce

import numpy as np

from warpenvs.compiler import Array, Bool, Scope, Table, Vector, maximum, zeros
from warpenvs.geometry.spatial import force_at
from warpenvs.physics.collision import collide, pairs_of
from warpenvs.physics.model import Model
from warpenvs.physics.model.pairs import Pair
from warpenvs.physics.smooth.kinematics import Frames


class Adhesion:
    def __init__(self, model: Model, frames: Frames) -> None:
        self._model = model
        self._frames = frames
        self._rows: dict[tuple[int, int], int] = {}  # of the totals, by a body and a link that it may touch
        self.overflow: Bool = np.False_
        gaps = {geoms: gap for actuator in model.actuators for geoms, gap in actuator.gaps.items()}
        if not gaps:
            return
        pairs = [replace(x, margin=x.margin + gaps[_geoms(x)]) for x in model.pairs if _geoms(x) in gaps]
        reaching = replace(model, pairs=tuple(pairs))
        places = {_geoms(x): (self._row(x.first, x.second), self._row(x.second, x.first)) for x in pairs}
        self._totals = Array([(0.0, zeros(6))] * len(self._rows))  # contacts, and their unit pulls
        found = collide(reaching, frames, Scope())
        for kind, contacts in found.items():
            rows = Table([places[_geoms(pair)] for pair in pairs_of(reaching, kind)])
            for contact in contacts:
                first, second = rows.at(contact.pair)
                pull = force_at(contact.point, contact.normal)
                self._totals.at(first).add((1.0, pull))
                self._totals.at(second).add((1.0, -pull))
        self.overflow = reduce(np.logical_or, [contacts.overflow for contacts in found.values()])

    def jacobian(self, body: int) -> Vector:
        """The force on each dof of a unit of adhesion."""
        axes = self._frames.shared_axes(self._model)
        total = zeros(self._model.nv)
        contacts = 0.0
        for (owner, link), row in self._rows.items():
            if owner == body:
                count, pull = self._totals[row].get()
                total += self._model.signs(link, body) * (axes @ pull)
                contacts += count
        return total * (1 / maximum(contacts, 1.0))

    def _row(self, geom: int, other: int) -> int:
        body, touched = (self._model.geoms[each].body for each in (geom, other))
        return self._rows.setdefault((body, self._model.bodies[touched].weld), len(self._rows))


def _geoms(pair: Pair) -> frozenset[int]:
    return frozenset((pair.first, pair.second))
