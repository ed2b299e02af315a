"""Forward dynamics: from a state and controls to accelerations."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from warpenvs.compiler import Bool, Vector
from warpenvs.physics.collision import collide
from warpenvs.physics.constraints import contact_rows, limit_rows
from warpenvs.physics.dynamics import Load, link_loads
from warpenvs.physics.fluid import with_fluid
from warpenvs.physics.forces import actuation, passive
from warpenvs.physics.kinematics import Frames, kinematics, to_tree_axes
from warpenvs.physics.model import Model
from warpenvs.physics.solver import Solver


@dataclass(frozen=True)
class State:
    qpos: Vector  # (nq,)
    qvel: Vector  # (nv,)
    warm_start: Vector  # (nv,): the last solve's answer, as the next one's guess


@dataclass(frozen=True)
class Dynamics:
    frames: Frames
    loads: dict[int, Load]
    solver: Solver
    acceleration: Vector  # in the dofs of `Frames.axes`
    contact_overflow: Bool


def forward(model: Model, state: State, ctrl: Vector) -> Dynamics:
    frames = kinematics(model, state.qpos)
    qvel = to_tree_axes(model, frames, state.qvel)
    contacts = collide(model, frames)
    rows = {kind: contact_rows(model, frames, qvel, kind, found) for kind, found in contacts.items()}
    limits = list(limit_rows(model, state.qpos, qvel))
    force = passive(model, state.qpos, state.qvel) + actuation(model, state.qpos, state.qvel, ctrl)
    loads = with_fluid(model, frames, qvel, link_loads(model, frames, qvel))
    solver = Solver(model, frames, loads, to_tree_axes(model, frames, force), limits, rows)
    overflow = reduce(np.logical_or, [found.overflow for found in contacts.values()], np.False_)
    return Dynamics(frames, loads, solver, solver.solve(state.warm_start), overflow)
