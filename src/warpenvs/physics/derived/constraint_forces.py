"""What a solve leaves behind: accelerations, and the forces of constraints."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from warpenvs.compiler import Array, Int, Matrix, Real, Table, Variable, Vector, when, zeros
from warpenvs.geometry.spatial import Pose
from warpenvs.physics.collision import Contact
from warpenvs.physics.derived.rays import meets_shape
from warpenvs.physics.forward import Dynamics
from warpenvs.physics.model import Model


@dataclass(frozen=True)
class ConstraintForces:
    """Spatial forces are in the shared frame, and dofs are those of `Frames.axes`."""

    acceleration: Vector  # (nv,)
    rows: Vector  # (nv,): the force of all but contacts
    contacts: Matrix  # (nbody, 6)
    attachments: Matrix  # (nbody, 6): of connects, welds and tendons through sites, which `rows` also has
    touch: Vector  # (nsite,): the normal force of the contacts in each site that a touch sensor reads

    @staticmethod
    def none(model: Model) -> "ConstraintForces":
        bodies = zeros(len(model.bodies), 6)
        return ConstraintForces(zeros(model.nv), zeros(model.nv), bodies, bodies, zeros(len(model.sites)))


def solved_contacts(model: Model, dynamics: Dynamics) -> Iterator[tuple[Contact, tuple[Int, Int, Real], Vector]]:
    """A loop over the contacts, each with its two geoms and margin, and the spatial force on the second."""
    frames = dynamics.frames
    trees = Table([frames.shared_tree(model.bodies[link].tree) for link in model.links])
    for contacts, contact, rows, force in dynamics.solver.contact_forces():
        geoms = Table([(pair.first, pair.second, pair.margin) for pair in contacts.pairs])[contact.pair]
        yield contact, geoms, trees[rows.links[1]].force(force) if contacts.kind.with_world else force


def constraint_forces(model: Model, dynamics: Dynamics) -> ConstraintForces:
    rows = zeros(model.nv)
    attachments = zeros(len(model.bodies), 6)
    for row, force in dynamics.solver.row_forces():
        rows += force * row.jacobian
        for body, push in row.body_forces:
            attachments[body] += force * push
    owners = Table([geom.body for geom in model.geoms])
    totals = Array(list(zeros(len(model.bodies), 6)))
    sensed = sorted({sensor.target for sensor in model.sensors if sensor.type == "TOUCH" and not sensor.refusal})
    sites = {site: _site_pose(model, dynamics, site) for site in sensed}
    pressed = zeros(len(model.sites))
    touch = {site: Variable[Any](0.0) for site in sensed}
    for contact, geoms, force in solved_contacts(model, dynamics):
        first, second = (owners[geom] for geom in geoms[:2])
        totals[first].add(-force)
        totals[second].add(force)
        for index, pose in sites.items():
            site = model.sites[index]
            with when((first == site.body) | (second == site.body)):
                # As in MuJoCo, a contact also counts if its normal, drawn out of the body, leads into the site.
                way = np.where(second == site.body, -contact.normal, contact.normal) @ pose.rotation
                with when(meets_shape(site.type, (contact.point - pose.position) @ pose.rotation, way, site.size)):
                    touch[index].add(force[3:] @ contact.normal)
    pressed[sensed] = [total.get() for total in touch.values()]
    contacts = np.stack([totals[body].get() for body in range(len(totals))])
    return ConstraintForces(dynamics.acceleration, rows, contacts, attachments, pressed)


def _site_pose(model: Model, dynamics: Dynamics, site: int) -> Pose:
    return dynamics.frames.shared_pose(model, model.sites[site].body) @ model.sites[site].pose
