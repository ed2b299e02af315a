"""Equalities that an env switches on and off, and the poses at which its connects and welds have taken hold."""

from dataclasses import replace
from typing import Any

import numpy as np

from warpenvs.compiler import Vector, array, map_record, select
from warpenvs.compiler.trace.scalar import same
from warpenvs.geometry.spatial import Pose, conjugate, join, narrowed, quaternion_matrix, quaternion_product
from warpenvs.physics.model import Model
from warpenvs.physics.model.constraints import ConnectOrWeld

RELPOSE_SIZE = 7  # the position and quaternion of an equality's second body in its first; all zero for the model's


def relpose(first: Any, second: Any) -> Vector:
    """Of two frames, each with a `position`, a `rotation` and a `quaternion`."""
    position = narrowed(array(second.position - first.position)) @ first.rotation
    return join(position, quaternion_product(conjugate(first.quaternion), array(second.quaternion)))


def with_switches(model: Model, eq_active: Vector, relposes: Vector) -> Model:
    """`eq_active` has a bool for each of the source's equalities, and `relposes` a `relpose` for each."""
    rows = narrowed(array(relposes)).reshape(-1, RELPOSE_SIZE)
    equalities = []
    for equality in model.equalities:
        if isinstance(equality, ConnectOrWeld) and not all(same(x, 0) for x in rows[equality.id]):
            equality = _holding(equality, rows[equality.id])
        equalities.append(replace(equality, active=eq_active[equality.id]))
    return replace(model, equalities=tuple(equalities))


def _holding(equality: ConnectOrWeld, row: Vector) -> ConnectOrWeld:
    """As in MuJoCo, a connect's anchor is given in its first body, and a weld's in its second. The other one moves."""
    first, second = equality.anchors
    between = Pose(row[:3], quaternion_matrix(row[3:]))
    if equality.torque_scale is None:
        moved = first, Pose((first.position - between.position) @ between.rotation, second.rotation)
    else:
        moved = between @ second, second
    is_set = np.any(row[3:] != 0)
    return replace(equality, anchors=map_record(lambda new, old: select(is_set, new, old), moved, equality.anchors))
