"""The lengths of tendons."""

from dataclasses import dataclass

from warpenvs.compiler import Real, Vector, narrow, sqrt, zeros
from warpenvs.geometry.spatial import force_at, normalized
from warpenvs.physics.model import Model
from warpenvs.physics.smooth.kinematics import Frames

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
    coordinates = []
    axes = frames.shared_axes(model)
    for tendon in model.tendons:
        total = Coordinate(0.0, zeros(model.nv))
        for joint, weight in tendon.joints.items():
            total = total.plus(joint_coordinate(model, qpos, joint).times(weight))
        for *ends, weight in tendon.stretches:
            first, second = sites = [model.sites[end] for end in ends]
            start, end = (frames.shared_pose(model, site.body).point(site.pose.position) for site in sites)
            pull = force_at(end, normalized(end - start, (1.0, 0.0, 0.0)))
            jacobian = model.signs(first.body, second.body) * (axes @ pull)
            body_forces = ((first.body, -pull), (second.body, pull))
            total = total.plus(Coordinate(sqrt((end - start) @ (end - start)), jacobian, body_forces).times(weight))
        coordinates.append(total)
    return coordinates
