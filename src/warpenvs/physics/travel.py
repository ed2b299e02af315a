"""Keeping slow motion far from the origin, where float32 would round each timestep's share of it away.

The coordinates that carry a tree are stepped in float64. Other slides and hinges that can go far are stepped from
zero, beside the travel that they had when the launch began.
"""

import math
from dataclasses import replace

import numpy as np

from warpenvs.compiler import FLOAT32, Bool, Int, Vector, array, cast, select, zeros
from warpenvs.geometry.spatial import narrowed
from warpenvs.physics.forward import State
from warpenvs.physics.integrators import step
from warpenvs.physics.model import Model, Travel
from warpenvs.physics.model.bodies import Joint, JointType
from warpenvs.physics.smooth.kinematics import carrying_joints

_NEAR = 8.0  # m or rad; up to here float32 resolves a millionth


def _goes_far(joint: Joint) -> bool:
    if joint.type == JointType.BALL:
        return False
    return joint.limit is None or max(abs(joint.limit.low), abs(joint.limit.high)) > _NEAR


def far_coordinates(model: Model) -> list[int]:
    """The places in qpos of all that can go far."""
    joints = filter(_goes_far, model.joints)
    return [joint.qposadr + k for joint in joints for k in range(3 if joint.type == JointType.FREE else 1)]


def refined(model: Model, qpos: Vector, far: Vector) -> Vector:
    """A float32 qpos with the float64 values of its `far_coordinates`, but for those that no longer round to it.

    Those are the ones that a user has written since.
    """
    result = qpos.copy()
    for place, value in zip(far_coordinates(model), far, strict=True):
        result[place] = select(cast(value, FLOAT32) == qpos[place], value, qpos[place])
    return result


def split_travel(model: Model, qpos: Vector) -> tuple[Model, Vector]:
    """The model that a launch steps, and the part of qpos that it holds as its `travel`."""
    carrying = {joint.dof for body in model.tops for joint in body.joints[: carrying_joints(body)]}
    total = zeros(model.nq)
    posing = zeros(model.nq)
    for joint in model.joints:
        if _goes_far(joint) and joint.dof not in carrying:
            value = qpos[joint.qposadr]
            turns = np.rint(value * (1 / math.tau)) if joint.type == JointType.HINGE else 0.0
            total[joint.qposadr] = value
            posing[joint.qposadr] = value - turns * math.tau
    return replace(model, travel=Travel(narrowed(total), narrowed(posing))), array(total)


def far_step(model: Model, state: State, ctrl: Vector, substeps: Int) -> tuple[State, Bool]:
    """The next state, and whether contacts overflowed. Its `far_coordinates` keep their precision."""
    model, travel = split_travel(model, state.qpos)
    result = step(model, replace(state, qpos=state.qpos - travel), ctrl, substeps)
    return replace(result.state, qpos=result.state.qpos + travel), result.contact_overflow
