"""Limits and contacts as the rows of MuJoCo's convex problem.

A row has a residual `y = jacobian @ acceleration - reference`. While `y` is negative the row is active, costs
`weight * y**2 / 2`, and pushes with the force `-weight * y`.
"""

from collections.abc import Iterator
from dataclasses import dataclass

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
    clip,
    maximum,
    narrow,
    select,
    zeros,
)
from warpenvs.physics.collision import Contact, Kind
from warpenvs.physics.kinematics import Frames, link_motions
from warpenvs.physics.model import Model, Softness, Surface
from warpenvs.physics.spatial import cross, force_at, join, normalized

MAX_FLOAT32_STIFFNESS = 1e4  # a contact row's weight over the mass that it acts on; about 5 by default


@dataclass(frozen=True)
class LimitRow:
    dof: int
    side: Real  # the jacobian: 1 at the lower limit, -1 at the upper
    weight: Real  # 0 away from the limit
    invweight: Real
    reference: Real


@dataclass(frozen=True)
class ContactRows:
    """The edges of one contact's friction pyramid."""

    couple: Int
    link: Int  # the place in `Model.links` of the second body's weld
    forces: Matrix  # (rows, 6): each edge as a spatial force on the second body
    jacobian: Matrix  # on that link's motion if the first body cannot move, which makes it `forces`; else (rows, nv)
    weight: Real
    invweight: Real
    reference: Vector


def spring(softness: Softness, depth: Real, invweight: Real) -> tuple[Real, Real]:
    """The weight of a row that is `depth` past its margin, and its reference acceleration at rest."""
    x, midpoint, power = clip(depth * softness.inverse_width, 0.0, 1.0), softness.midpoint, softness.power
    # What is left of the rise, and not the rise itself, so that `1 - impedance` does not cancel in float32.
    left = select(
        x < midpoint, 1 - x**power * midpoint ** (1 - power), (1 - x) ** power * (1 - midpoint) ** (1 - power)
    )
    shortfall = left * (softness.last_impedance - softness.first_impedance)
    impedance, slack = softness.last_impedance - shortfall, (1 - softness.last_impedance) + shortfall
    return impedance / (slack * maximum(invweight, 1e-15)), softness.stiffness * impedance * depth


def limit_rows(model: Model, qpos: Vector, qvel: Vector) -> Iterator[LimitRow]:
    for joint in model.joints:
        if (limit := joint.limit) is None:
            continue
        position = narrow(qpos[joint.address])
        below, above = limit.low + limit.margin - position, position - (limit.high - limit.margin)
        sides = [(1.0, below), (-1.0, above)]
        if limit.high - limit.low > 2 * limit.margin:  # only the nearer limit can act, so one row serves both
            sides = [(select(below > above, 1.0, -1.0), select(below > above, below, above))]
        for side, depth in sides:
            weight, reference = spring(limit.softness, depth, limit.invweight)
            reference -= limit.softness.damping * side * qvel[joint.dof]
            yield LimitRow(joint.dof, side, select(depth > 0, weight, 0.0), limit.invweight, reference)


def by_link(model: Model, frames: Frames, rates: Vector) -> Table[Vector]:
    """The links' motions, to be indexed by a contact's `link`."""
    motions = link_motions(model, frames, rates)
    return Table([motions[link] for link in model.links])


def contact_rows(model: Model, frames: Frames, qvel: Vector, kind: Kind, found: List[Contact]) -> List[ContactRows]:
    couples = [(first, second, model.bodies[first].tree, model.bodies[second].tree) for first, second in model.couples]
    links = Table([model.links.index(model.bodies[second].weld) for _, second, *_ in couples])
    if kind.trees is None:
        velocities = by_link(model, frames, qvel)
    else:
        axes = frames.axes_seen_from(model, *kind.trees)
        # Zero for other trees' couples, so that the dofs which these contacts cannot move fold away.
        signs = Table([model.couple_signs(a, b) * (tuple(trees) == kind.trees) for a, b, *trees in couples])
    rows = List[ContactRows]()
    for contact in found:
        forces, surface, link = _pyramid(contact, kind.condim), contact.surface, links[contact.couple]
        jacobian = forces if kind.trees is None else forces @ axes.T * signs[contact.couple]
        velocity = jacobian @ (velocities[link] if kind.trees is None else qvel)
        give = _give(surface, kind.condim, model.impratio)
        weight, reference = spring(surface.softness, contact.depth, surface.invweight * give)
        reference = reference - surface.softness.damping * velocity
        rows.push(ContactRows(contact.couple, link, forces, jacobian, weight, surface.invweight, reference))
    return rows


def precision(model: Model) -> DType:
    """float32, unless contacts are so stiff that it would lose the mass matrix beside them, as at tiny friction."""
    for pair in model.pairs:
        impedance = max(pair.surface.softness.first_impedance, pair.surface.softness.last_impedance)
        if impedance / (1 - impedance) > MAX_FLOAT32_STIFFNESS * _give(pair.surface, pair.condim, model.impratio):
            return FLOAT64
    return FLOAT32


def _give(surface: Surface, condim: int, impratio: float) -> Real:
    """How much softer than a frictionless contact each edge of the pyramid is."""
    slide = surface.friction[0]
    return 1.0 if condim == 1 else 2 * slide**2 * (1 + slide**2) * (1 / impratio)


def _pyramid(contact: Contact, condim: int) -> Matrix:
    """The edges of the friction pyramid."""
    normal, (slide, spin, roll) = contact.normal, contact.surface.friction
    push = force_at(contact.point, normal)
    if condim == 1:
        return array([push])
    second = normalized(cross(normal, contact.along), contact.across)
    first = cross(second, normal)
    frictions = [force_at(contact.point, slide * tangent) for tangent in (first, second)]
    frictions += [join(torque, zeros(3)) for torque in (spin * normal, roll * first, roll * second)]
    edges = [push + sign * friction for friction in frictions[: condim - 1] for sign in (1, -1)]
    return np.stack(edges)


def least_friction(model: Model) -> float:
    """The sliding friction below which a model that computes in float32 would be too stiff for it."""
    softnesses = [pair.surface.softness for pair in model.pairs if pair.condim > 1]
    if not softnesses or precision(model) == FLOAT64:
        return 0.0
    impedance = max(max(each.first_impedance, each.last_impedance) for each in softnesses)
    return (impedance / (1 - impedance) * model.impratio / (2 * MAX_FLOAT32_STIFFNESS)) ** 0.5
