"""Contacts, as rows of MuJoCo's convex problem."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from warpenvs.compiler import (
    FLOAT32,
    Int,
    List,
    Matrix,
    Real,
    Table,
    Vector,
    array,
    minimum,
    zeros,
)
from warpenvs.compiler.trace.graph import current
from warpenvs.geometry.spatial import cross, join, lower, lower_outer, skew, symmetric, velocity_at
from warpenvs.physics.collision import Contact, ContactKind, contact_axes, pairs_of
from warpenvs.physics.constraint.costs import EllipticCost, EqualityCost, LimitCost, PyramidalCost, impedance
from warpenvs.physics.constraint.quadratic import ContactTerm
from warpenvs.physics.constraint.surfaces import Surfaces, give
from warpenvs.physics.model import WORLD, Model
from warpenvs.physics.smooth.dynamics import Load
from warpenvs.physics.smooth.kinematics import Frames, link_motions

_MAX_FLOAT32_CONE = 5e4  # as `MAX_FLOAT32_STIFFNESS`, for a cone that starts soft and is held to it


@dataclass(frozen=True)
class ContactRows:
    """The rows of one contact: along its normal, and then along or about each of its axes of friction.

    All is in the second body's tree's frame if the first body cannot move, and else in the shared frame.
    """

    links: tuple[Int, Int]  # the places in `Model.links` of the two bodies' welds; the first only if it can move
    point: Vector
    axes: Matrix  # the normal and the two tangents
    scales: Vector  # (condim,): each row's force or torque per unit of its own
    cost: EqualityCost
    invweight: Real
    aref: Vector

    def rates(self, motion: Vector) -> Vector:
        """Of the rows, under a spatial velocity or acceleration."""
        return _rates(self.point, self.axes, self.scales, motion)

    def force(self, amounts: Vector) -> Vector:
        """The spatial force on the second body, when each row pushes by its amount."""
        return self._about_origin(amounts @ self._forces())

    def unit_forces(self) -> Matrix:
        """Likewise for each row by itself, when it pushes by one."""
        return np.stack([self._about_origin(force) for force in self._forces()])

    def terms(self, y: Vector) -> list[ContactTerm]:
        """Of the quadratic near the residuals y."""
        return [replace(term, force=self._about_origin(term.force)) for term in self._terms(y)]

    def load(self, y: Vector) -> Load:
        """The sum of those terms. About the point it is mostly zeros, so it is summed there and moved once."""
        inertia, force = zeros(21), zeros(6)
        for term in self._terms(y):
            inertia = inertia + lower_outer(term.weight * term.force, term.force)
            force = force + term.weight * term.force * term.aref
        matrix = symmetric(inertia)
        arm = skew(self.point)
        mixed = matrix[:3, 3:] + arm @ matrix[3:, 3:]
        turning = matrix[:3, :3] + arm @ matrix[3:, :3] + mixed @ arm.T
        return Load(lower(np.block([[turning, mixed], [mixed.T, matrix[3:, 3:]]])), self._about_origin(force))

    def _terms(self, y: Vector) -> list[ContactTerm]:
        rows = np.hstack([self._forces(), self.aref[:, None]])
        return [ContactTerm(weight, row[:6], row[6]) for weight, row in self.cost.quadratic(y, rows)]

    def _forces(self) -> Matrix:
        """Each row's spatial force, about the point."""
        unit = np.block([[zeros(3, 3), self.axes], [self.axes, zeros(3, 3)]])
        return self.scales[:, None] * unit[: len(self.scales)]

    def _about_origin(self, force: Vector) -> Vector:
        return join(force[:3] + cross(self.point, force[3:]), force[3:])


def _rates(point: Vector, axes: Matrix, scales: Vector, motion: Vector) -> Vector:
    return scales * join(axes @ velocity_at(motion, point), axes @ motion[:3])[: len(scales)]


class LinkMotions:
    """The links' velocities or accelerations, for contacts to look up."""

    def __init__(self, model: Model, frames: Frames, rates: Vector) -> None:
        own, shared = (link_motions(model, axes, rates) for axes in (frames.axes, frames.shared_axes(model)))
        self._own = self._shared = Table([own[link] for link in model.links])
        if len(frames.trees) > 2:
            self._shared = Table([shared[link] for link in model.links])

    def across(self, kind: ContactKind, links: tuple[Int, Int]) -> Vector:
        """Of the second link, relative to the first."""
        if kind.with_world:
            return self._own.at(links[1])
        return self._shared.at(links[1]) - self._shared.at(links[0])


class ContactSet:
    """The contacts of one kind, each with its rows."""

    def __init__(
        self, model: Model, frames: Frames, velocities: LinkMotions, kind: ContactKind, found: List[Contact]
    ) -> None:
        self.kind = kind
        self.found = found
        self.pairs = pairs_of(model, kind)
        self._model = model
        self._frames = frames
        self._velocities = velocities
        places = {link: place for place, link in enumerate(model.links)}
        welds = [model.bodies[geom.body].weld for geom in model.geoms]
        self.couples = [(welds[pair.first], welds[pair.second]) for pair in self.pairs]
        self.links = {link for two in self.couples for link in two} - {WORLD}
        self._links: Table[Any] = Table([tuple(places.get(link, 0) for link in two) for two in self.couples])
        self._surfaces = Surfaces(model, kind)
        self._trees = Table([frames.shared_tree(model.bodies[link].tree) for link in places])
        self._stored = List[Any].following(found)
        for contact in found:
            rows = self._rows(contact)
            # Contacts between bodies have more room and are rarer, so their rows are worked out at each use.
            if kind.with_world:
                self._stored.push((rows.axes[1:], rows.cost.weight, rows.aref))
        self.cost = type(rows.cost)

    def slots(self) -> Iterator[tuple[Int, Contact, ContactRows]]:
        """A loop in the kernel."""
        for slot, contact in self.found.slots():
            yield slot, contact, self._rows_in(slot, contact)

    def at(self, slot: Int) -> tuple[Contact, ContactRows]:
        """In a slot that the running lanes own."""
        contact = self.found.at(slot)
        return contact, self._rows_in(slot, contact)

    def _rows_in(self, slot: Int, contact: Contact) -> ContactRows:
        rows = self._rows(contact)
        if not self.kind.with_world:
            return rows
        tangents, weight, aref = self._stored.at(slot)
        return replace(
            rows, axes=np.vstack([rows.axes[:1], tangents]), cost=replace(rows.cost, weight=weight), aref=aref
        )

    def residuals(self, rows: ContactRows, accelerations: LinkMotions) -> Vector:
        return rows.rates(accelerations.across(self.kind, rows.links)) - rows.aref

    def _rows(self, contact: Contact) -> ContactRows:
        model = self._model
        condim = self.kind.condim
        surface, invweight = self._surfaces.at(contact.pair)
        links = self._links.at(contact.pair)
        point = contact.point
        axes = contact_axes(self._frames, contact)
        if self.kind.with_world:
            # Back by the very pose that placed the geom, so that its rounding errors cancel, or a ball would roll.
            tree = self._trees.at(links[1])
            point = (point - tree.position) @ tree.rotation
            axes = axes @ tree.rotation
        scales = join([1.0], surface.friction)[:condim]
        softness = give(surface.friction[0], condim, model)
        weight, stiffness = impedance(surface.solver_params, contact.depth, invweight * softness)
        cost: EqualityCost = LimitCost(weight) if condim == 1 else PyramidalCost(weight)
        damping = surface.solver_params.damping
        if condim > 1 and model.elliptic:
            scales[0] = slope = surface.friction[0] * model.impratio**-0.5
            if current().real == FLOAT32:
                weight = minimum(weight, _MAX_FLOAT32_CONE / (invweight * surface.friction[0] ** 2))
            cost = EllipticCost(weight, slope, 1 / (1 + slope**2))
            damping = array([damping, *[surface.friction_damping] * (condim - 1)])
        aref = -damping * _rates(point, axes, scales, self._velocities.across(self.kind, links))
        aref[0] += scales[0] * stiffness * contact.depth
        return ContactRows(links, point, axes, scales, cost, invweight, aref)
