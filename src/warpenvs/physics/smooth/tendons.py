"""The lengths of tendons."""

from dataclasses import dataclass

import numpy as np

from warpenvs.compiler import Matrix, Real, Vector, array, narrow, zeros
from warpenvs.geometry.spatial import force_at
from warpenvs.physics.model import Model
from warpenvs.physics.model.drives import Stretch
from warpenvs.physics.smooth.kinematics import Frames
from warpenvs.physics.smooth.stretches import MeasuredStretches, site_in_link
from warpenvs.physics.smooth.wrapping import straight

_MOST_UNROLLED = 32  # straight stretches, which are quicker written out, but take longer to compile

BodyForces = tuple[tuple[int, Vector], ...]  # bodies, each with a spatial force in the shared frame


@dataclass(frozen=True)
class Coordinate:
    """A length or an angle."""

    value: Real
    jacobian: Vector  # on the dofs of `Frames.axes`
    body_forces: BodyForces = ()  # on bodies, of a unit force along it, if that reaches them from outside their joints

    def times(self, factor: Real) -> "Coordinate":
        body_forces = tuple((body, factor * force) for body, force in self.body_forces)
        return Coordinate(factor * self.value, factor * self.jacobian, body_forces)

    def plus(self, other: "Coordinate") -> "Coordinate":
        return Coordinate(
            self.value + other.value, self.jacobian + other.jacobian, self.body_forces + other.body_forces
        )


def joint_coordinate(model: Model, qpos: Vector, index: int) -> Coordinate:
    """Of a slide or a hinge."""
    joint = model.joints[index]
    jacobian = zeros(model.nv)
    jacobian[joint.dof] = 1.0
    return Coordinate(narrow(qpos[joint.qposadr]), jacobian)


def tendon_coordinates(model: Model, frames: Frames, qpos: Vector) -> list[Coordinate]:
    stretches = [(index, stretch) for index, tendon in enumerate(model.tendons) for stretch in tendon.stretches]
    changing = [(index, stretch) for index, stretch in stretches if not _is_rigid(model, stretch)]
    looped = [(index, stretch) for index, stretch in changing if stretch.wrap or len(changing) > _MOST_UNROLLED]
    measured = MeasuredStretches(model, frames, looped) if looped else None
    axes = frames.shared_axes(model)
    coordinates = []
    for index, tendon in enumerate(model.tendons):
        total = Coordinate(0.0, zeros(model.nv))
        for joint, weight in tendon.joints.items():
            total = total.plus(joint_coordinate(model, qpos, joint).times(weight))
        in_loops = {stretch for owner, stretch in looped if owner == index}
        for stretch in tendon.stretches:
            if stretch not in in_loops:
                total = total.plus(_straight_coordinate(model, frames, axes, stretch).times(stretch.weight))
        if measured and in_loops:
            total = total.plus(
                Coordinate(measured.length(index), measured.jacobian(index), measured.body_forces(index))
            )
        coordinates.append(total)
    return coordinates


def _is_rigid(model: Model, stretch: Stretch) -> bool:
    first, second = (model.bodies[model.sites[site].body].weld for site in stretch.sites)
    return first == second and stretch.wrap is None


def _straight_coordinate(model: Model, frames: Frames, axes: Matrix, stretch: Stretch) -> Coordinate:
    first, second = sites = [model.sites[site] for site in stretch.sites]
    if _is_rigid(model, stretch):  # in the link's frame, its length is a constant
        (link, start), (_, end) = (site_in_link(model, site) for site in stretch.sites)
        route = straight(array(start), end)
        if first.body == second.body:
            return Coordinate(route.length, zeros(model.nv))
        pull = frames.shared_pose(model, link).force(force_at(end, route.arriving))
    else:
        start, end = (frames.shared_pose(model, site.body).point(site.pose.position) for site in sites)
        route = straight(start, end)
        pull = force_at(end, route.arriving)
    jacobian = array(model.signs(first.body, second.body))
    dofs = np.flatnonzero(model.signs(first.body, second.body))
    jacobian[dofs] *= axes[dofs] @ pull
    return Coordinate(route.length, jacobian, ((first.body, -pull), (second.body, pull)))
