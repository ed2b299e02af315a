"""Contacts, as rows of MuJoCo's convex problem."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from warpenvs.compiler import (
    FLOAT32,
    FLOAT64,
    DType,
    Int,
    List,
    Matrix,
    Real,
    Table,
    Vector,
    array,
    maximum,
    minimum,
    traced,
)
from warpenvs.compiler.graph import current
from warpenvs.physics.collision import Contact, Kind, pairs_of
from warpenvs.physics.kinematics import Frames, link_motions
from warpenvs.physics.laws import Bilateral, Cone, Unilateral, impedance
from warpenvs.physics.model import Model, Surface
from warpenvs.physics.spatial import Pose, cross, force_at, join, normalized

MIN_FRICTION = 1e-5  # MuJoCo's
MAX_FLOAT32_STIFFNESS = 1e4  # a contact row's weight over the mass that it acts on; about 5 by default
_MAX_FLOAT32_CONE = 5e4  # the same, where a cone that starts soft is held to it


@dataclass(frozen=True)
class ContactRows:
    """The rows of one contact: the edges of its friction pyramid, or the axes of its cone."""

    contact: Contact
    links: tuple[Int, Int]  # the places in `Model.links` of the two bodies' welds; the first only if it can move
    forces: Matrix  # (rows, 6): spatial, on the second body; in its tree's frame if the first cannot move, else shared
    law: Bilateral
    invweight: Real
    reference: Vector


class LinkMotions:
    """The links' velocities or accelerations, for contacts to look up."""

    def __init__(self, model: Model, frames: Frames, rates: Vector) -> None:
        own, shared = (link_motions(model, axes, rates) for axes in (frames.axes, frames.shared_axes(model)))
        self._own = self._shared = Table([own[link] for link in model.links])
        if len(frames.trees) > 2:
            self._shared = Table([shared[link] for link in model.links])

    def across(self, kind: Kind, links: tuple[Int, Int]) -> Vector:
        """Of the second link, relative to the first."""
        return self._own[links[1]] if kind.with_world else self._shared[links[1]] - self._shared[links[0]]


def contact_rows(
    model: Model, frames: Frames, velocities: LinkMotions, kind: Kind, found: List[Contact]
) -> List[ContactRows]:
    pairs, places = pairs_of(model, kind), {link: place for place, link in enumerate(model.links)}
    bodies = [(model.geoms[pair.first].body, model.geoms[pair.second].body) for pair in pairs]
    links: Table[Any] = Table([tuple(places.get(model.bodies[body].weld, 0) for body in two) for two in bodies])
    surfaces, rows = _Surfaces(model, kind), List[ContactRows].following(found)
    shared_frames = Table(
        [frames.seen_from(model.bodies[link].tree, frames.shared, Pose.identity()) for link in places]
    )
    for contact in found:
        (surface, invweight), touching = surfaces[contact.pair], links[contact.pair]
        forces = _forces(contact, surface.friction, kind.condim)
        if kind.with_world:
            forces = np.stack(list(map(shared_frames[touching[1]].force, forces)))
        give = _give(surface.friction[0], kind.condim, model)
        weight, stiffness = impedance(surface.softness, contact.depth, invweight * give)
        law: Bilateral = Unilateral(weight)
        spring, damping = stiffness * contact.depth, surface.softness.damping
        if kind.condim > 1 and model.elliptic:
            slope = surface.friction[0] * model.impratio**-0.5
            if current().real == FLOAT32:
                weight = minimum(weight, _MAX_FLOAT32_CONE / (invweight * surface.friction[0] ** 2))
            law, forces[0] = Cone(weight, slope, weight / (1 + slope**2)), slope * forces[0]
            spring = slope * spring * np.eye(kind.condim)[0]
            damping = array([damping, *[surface.friction_damping] * (kind.condim - 1)])
        elif kind.condim > 1:
            forces = np.stack([forces[0] + sign * friction for friction in forces[1:] for sign in (1, -1)])
        reference = spring - damping * (forces @ velocities.across(kind, touching))
        rows.push(ContactRows(contact, touching, forces, law, invweight, reference))
    return rows


class _Surfaces:
    """Each pair's surface and inverse weight. What differs by env is mixed only for the pairs that touch."""

    def __init__(self, model: Model, kind: Kind) -> None:
        pairs = pairs_of(model, kind)
        geoms = sorted({geom for pair in pairs for geom in (pair.first, pair.second)})
        places = {geom: place for place, geom in enumerate(geoms)}
        self._changes_friction = any(traced(model.geoms[geom].friction) for geom in geoms)
        self._frictions = Table([model.geoms[geom].friction for geom in geoms])
        self._invweights = Table([model.invweights.bodies[model.geoms[geom].body] for geom in geoms])
        self._pairs = Table(
            [
                (x.surface, x.deciding_friction, [places[geom] for geom in (x.first, x.second, *x.deciding)])
                for x in pairs
            ]
        )

    def __getitem__(self, pair: Int) -> tuple[Surface, Real]:
        surface, nominal, (first, second, *deciding) = self._pairs[pair]
        if self._changes_friction:
            sliding = surface.friction[:2] - nominal + maximum(*[self._frictions[geom] for geom in deciding])
            surface = replace(surface, friction=join(np.maximum(sliding, MIN_FRICTION), surface.friction[2:]))
        return surface, self._invweights[first] + self._invweights[second]


def _forces(contact: Contact, friction: Vector, condim: int) -> Matrix:
    """A unit push, and the most friction that it allows about each of the contact's other axes."""
    normal = contact.normal
    second = normalized(cross(normal, contact.along), contact.across)
    first = cross(second, normal)
    forces = [force_at(contact.point, way) for way in (normal, friction[0] * first, friction[1] * second)]
    forces += [join(size * way, np.zeros(3)) for size, way in zip(friction[2:], (normal, first, second), strict=True)]
    return np.stack(forces[:condim])


def _give(sliding: Real, condim: int, model: Model) -> Real:
    """How much softer than a frictionless contact each row is."""
    if condim == 1:
        return 1.0
    return sliding**2 * (1 / model.impratio) * (1.0 if model.elliptic else 2 * (1 + sliding**2))


def _stiffness(model: Model, surface: Surface, condim: int) -> float:
    """The weight of a contact's stiffest direction, over the mass that it acts on."""
    shares = surface.softness.first_impedance, surface.softness.last_impedance
    if model.elliptic and condim > 1:
        # Robots' feet often have an impedance that rises to 1 at a depth that they hardly reach.
        share = max(shares) if min(shares) > 0.5 else min(shares)
        return float(share / (1 - share) * max(1, model.impratio))
    return float(max(shares) / (1 - max(shares)) / _give(surface.friction[0], condim, model))


def precision(model: Model) -> DType:
    """float32, unless contacts are so stiff that it would lose the mass matrix beside them, as at tiny friction."""
    stiffest = max((_stiffness(model, pair.surface, pair.condim) for pair in model.pairs), default=0)
    return FLOAT64 if stiffest > MAX_FLOAT32_STIFFNESS else FLOAT32


def least_friction(model: Model) -> float:
    """The sliding friction below which a model that computes in float32 would be too stiff for it."""
    softnesses = [pair.surface.softness for pair in model.pairs if pair.condim > 1]
    if not softnesses or model.elliptic or precision(model) == FLOAT64:
        return 0.0
    share = max(max(each.first_impedance, each.last_impedance) for each in softnesses)
    return (share / (1 - share) * model.impratio / (2 * MAX_FLOAT32_STIFFNESS)) ** 0.5
