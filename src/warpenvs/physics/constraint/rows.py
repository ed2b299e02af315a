"""Limits and dry friction, as rows of MuJoCo's convex problem."""

from collections.abc import Iterator
from dataclasses import dataclass

from warpenvs.compiler import Real, Vector, array, select, sqrt, zeros
from warpenvs.geometry.spatial import normalized, rotation_vector
from warpenvs.physics.constraint.costs import EqualityCost, FrictionLossCost, LimitCost, impedance
from warpenvs.physics.model import Model
from warpenvs.physics.model.bodies import JointType
from warpenvs.physics.model.constraints import FrictionLoss, Limit
from warpenvs.physics.smooth.kinematics import Frames, joint_quaternion, to_tree_axes
from warpenvs.physics.smooth.tendons import BodyForces, Coordinate, joint_coordinate


@dataclass(frozen=True)
class Row:
    """A constraint whose residual is `jacobian @ acceleration - aref`."""

    cost: EqualityCost
    jacobian: Vector
    aref: Real
    invweight: Real
    body_forces: BodyForces = ()

    def residuals(self, acceleration: Vector) -> Vector:
        return array([self.jacobian @ acceleration - self.aref])


def limit_rows(model: Model, qpos: Vector, qvel: Vector, tendons: list[Coordinate]) -> Iterator[Row]:
    for index, joint in enumerate(model.joints):
        if (limit := joint.limit) is None:
            continue
        invweight = model.invweights.dofs[joint.dof]
        if joint.type == JointType.BALL:
            turn = rotation_vector(joint_quaternion(joint, qpos))
            jacobian = zeros(model.nv)
            jacobian[joint.dofs] = -normalized(turn, (1.0, 0.0, 0.0))
            yield _limit_row(
                limit, sqrt(turn @ turn) - (limit.high - limit.margin), Coordinate(0.0, jacobian), qvel, invweight
            )
        else:
            yield from _range_rows(limit, joint_coordinate(model, qpos, index), qvel, invweight)
    for tendon, at, invweight in zip(model.tendons, tendons, model.invweights.tendons, strict=True):
        if tendon.limit is not None:
            yield from _range_rows(tendon.limit, at, qvel, invweight)


def _range_rows(limit: Limit, at: Coordinate, qvel: Vector, invweight: Real) -> Iterator[Row]:
    below = limit.low + limit.margin - at.value
    above = at.value - (limit.high - limit.margin)
    sides = [(1.0, below), (-1.0, above)]
    if limit.is_wide:
        sides = [(select(below > above, 1.0, -1.0), select(below > above, below, above))]
    for side, depth in sides:
        yield _limit_row(limit, depth, at.times(side), qvel, invweight)


def _limit_row(limit: Limit, depth: Real, at: Coordinate, qvel: Vector, invweight: Real) -> Row:
    weight, stiffness = impedance(limit.solver_params, depth, invweight)
    aref = stiffness * depth - limit.solver_params.damping * (at.jacobian @ qvel)
    return Row(LimitCost(select(depth > 0, weight, 0.0)), at.jacobian, aref, invweight, at.body_forces)


def friction_rows(model: Model, frames: Frames, qvel: Vector, tendons: list[Coordinate]) -> Iterator[Row]:
    def row(friction: FrictionLoss, at: Coordinate, invweight: Real) -> Row:
        cost = FrictionLossCost(impedance(friction.solver_params, 0.0, invweight)[0], friction.loss)
        return Row(cost, at.jacobian, -friction.solver_params.damping * (at.jacobian @ qvel), invweight, at.body_forces)

    for dof, friction in model.frictionloss.items():
        jacobian = zeros(model.nv)
        jacobian[dof] = 1.0
        yield row(friction, Coordinate(0.0, to_tree_axes(model, frames, jacobian)), model.invweights.dofs[dof])
    for tendon, at, invweight in zip(model.tendons, tendons, model.invweights.tendons, strict=True):
        if tendon.friction is not None:
            yield row(tendon.friction, at, invweight)
