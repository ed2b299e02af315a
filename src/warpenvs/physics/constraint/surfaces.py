"""The friction and softness of each pair of geoms, and the precision that they need."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from warpenvs.compiler import (
    FLOAT32,
    FLOAT64,
    DType,
    Int,
    Real,
    Table,
    Vector,
    differentiating,
    maximum,
    narrow,
    select,
    traced,
    with_slope,
)
from warpenvs.geometry.spatial import join
from warpenvs.physics.collision import ContactKind, pairs_of
from warpenvs.physics.model import Model
from warpenvs.physics.model.pairs import ContactParams, Pair

MIN_FRICTION = 1e-5  # MuJoCo's
MAX_FLOAT32_STIFFNESS = 1e4  # a contact row's weight over the mass that it acts on; about 5 by default


class Surfaces:
    """Each pair's surface and inverse weight. What differs by env is mixed only for the pairs that touch."""

    def __init__(self, model: Model, kind: ContactKind) -> None:
        pairs = pairs_of(model, kind)
        geoms = sorted({geom for pair in pairs for geom in (pair.first, pair.second)})
        places = {geom: place for place, geom in enumerate(geoms)}
        self._changes_friction = any(traced(model.geoms[geom].friction) for geom in geoms)
        self._friction = _friction_by_place(model, geoms)
        self._invweights = Table([model.invweights.bodies[model.geoms[geom].body] for geom in geoms])
        stand_ins = _stand_ins(model)
        self._pairs = Table(
            [
                (x.surface, _ratios(x, stand_ins), [places[geom] for geom in (x.first, x.second, *x.deciding)])
                for x in pairs
            ]
        )

    def at(self, pair: Int) -> tuple[ContactParams, Real]:
        surface, ratios, (first, second, *deciding) = self._pairs.at(pair)
        if self._changes_friction:
            sliding = ratios * _higher(*map(self._friction, deciding))
            surface = replace(surface, friction=join(np.maximum(sliding, MIN_FRICTION), surface.friction[2:]))
        return surface, self._invweights.at(first) + self._invweights.at(second)


def _higher(a: Real, b: Real) -> Real:
    """Frictions are mostly equal, and then each has half the slope, as central differences find."""
    higher = maximum(a, b)
    return with_slope(higher, select(a == b, 0.5 * (a + b), higher)) if differentiating() else higher


def _friction_by_place(model: Model, geoms: list[int]) -> Callable[[Int], Real]:
    if (frictions := model.frictions) is None:
        return Table([model.geoms[geom].friction for geom in geoms]).at
    ids = Table(geoms)
    return lambda place: narrow(frictions.at(ids.at(place)).get())


def nominal_friction(model: Model) -> Vector:
    """Of each geom, as the parameter that may differ by env."""
    stand_ins = _stand_ins(model)
    return np.array([stand_ins.get(index, geom.friction) for index, geom in enumerate(model.geoms)])


def _stand_ins(model: Model) -> dict[int, float]:
    """No factor changes a zero. So where a pair has friction and its geoms have none, one of them takes the pair's."""
    frictions: dict[int, float] = {}
    for pair in model.pairs:
        if not pair.deciding_friction and (own := float(pair.surface.friction[:2].max())) > MIN_FRICTION:
            geom = pair.deciding[-1]
            frictions[geom] = max(own, frictions.get(geom, 0.0))
    return frictions


def _ratios(pair: Pair, stand_ins: dict[int, float]) -> Vector:
    """Of a pair's two sliding frictions to that of its geoms. They are 1, unless it is explicit or overridden."""
    nominal = max(pair.deciding_friction, *[stand_ins.get(geom, 0.0) for geom in pair.deciding])
    return pair.surface.friction[:2] / max(nominal, MIN_FRICTION)


def give(sliding: Real, condim: int, model: Model) -> Real:
    """How much softer than a frictionless contact each row is."""
    if condim == 1:
        return 1.0
    return sliding**2 * (1 / model.impratio) * (1.0 if model.elliptic else 2 * (1 + sliding**2))


def _stiffness(model: Model, surface: ContactParams, condim: int) -> float:
    """The weight of a contact's stiffest direction, over the mass that it acts on."""
    shares = surface.solver_params.first_impedance, surface.solver_params.last_impedance
    if model.elliptic and condim > 1:
        # Robots' feet often have an impedance that rises to 1 at a depth that they hardly reach.
        share = max(shares) if min(shares) > 0.5 else min(shares)
        return float(share / (1 - share) * max(1, model.impratio))
    return float(max(shares) / (1 - max(shares)) / give(surface.friction[0], condim, model))


def precision(model: Model) -> DType:
    """float32, unless contacts are so stiff that it would lose the mass matrix beside them, as at tiny friction."""
    stiffest = max((_stiffness(model, pair.surface, pair.condim) for pair in model.pairs), default=0)
    return FLOAT64 if stiffest > MAX_FLOAT32_STIFFNESS else FLOAT32


def least_friction(model: Model) -> Vector:
    """For each geom, the sliding friction below which a model that computes in float32 would be too stiff for it."""
    least = np.zeros(len(model.geoms))
    if model.elliptic or precision(model) == FLOAT64:
        return least
    nominal = nominal_friction(model).tolist()
    for pair in (pair for pair in model.pairs if pair.condim > 1):
        params = pair.surface.solver_params
        share = max(params.first_impedance, params.last_impedance)
        sliding = (share / (1 - share) * model.impratio / (2 * MAX_FLOAT32_STIFFNESS)) ** 0.5
        # The pair takes the higher of its geoms' frictions, so the lower one may be anything.
        highest = max(nominal[geom] for geom in pair.deciding)
        for geom in (geom for geom in pair.deciding if nominal[geom] == highest):
            least[geom] = max(least[geom], sliding * highest / pair.surface.friction[0])
    return least
