"""Forward dynamics: from a state and controls to accelerations."""

from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from warpenvs.compiler import Bool, Scope, Vector, differentiating, zeros
from warpenvs.physics.collision import collide
from warpenvs.physics.constraint.contacts import ContactSet, LinkMotions
from warpenvs.physics.constraint.equalities import equality_rows
from warpenvs.physics.constraint.implicit import ImplicitSolver
from warpenvs.physics.constraint.rows import friction_rows, limit_rows
from warpenvs.physics.constraint.solver import Solver
from warpenvs.physics.model import Model, Travel
from warpenvs.physics.smooth.actuation import Actuation, actuation
from warpenvs.physics.smooth.dynamics import Load, link_loads
from warpenvs.physics.smooth.fluid import with_fluid
from warpenvs.physics.smooth.forces import applied, passive
from warpenvs.physics.smooth.kinematics import Frames, kinematics, to_tree_axes
from warpenvs.physics.smooth.tendons import Coordinate, tendon_coordinates


@dataclass(frozen=True)
class State:
    qpos: Vector  # (nq,)
    qvel: Vector  # (nv,)
    warm_start: Vector  # (nv,): the last solve's answer, as the next one's guess
    act: Vector = field(default_factory=lambda: zeros(0))  # (na,)


@dataclass(frozen=True)
class Dynamics:
    qpos: Vector
    qvel: Vector  # in the dofs of `Frames.axes`
    frames: Frames
    loads: dict[int, Load]
    tendons: list[Coordinate]
    actuation: Actuation
    solver: Solver
    acceleration: Vector  # in the dofs of `Frames.axes`
    contact_overflow: Bool


def forward(model: Model, state: State, ctrl: Vector, launch: Scope | None = None) -> Dynamics:
    """`launch` is the scope around a loop of evaluations, in which each leaves what makes the next one quicker."""
    if launch is None or differentiating():  # a reverse sweep would have to save all that for each evaluation
        launch = Scope()
    travel = model.travel or Travel(zeros(model.nq), zeros(model.nq))
    qpos = state.qpos + travel.total
    frames = kinematics(model, state.qpos + travel.posing)
    qvel = to_tree_axes(model, frames, state.qvel)
    tendons = tendon_coordinates(model, frames, qpos)
    found = collide(model, frames, launch)
    velocities = LinkMotions(model, frames, qvel)
    contacts = [ContactSet(model, frames, velocities, kind, each) for kind, each in found.items()]
    rows = [
        *equality_rows(model, frames, qpos, qvel, tendons),
        *friction_rows(model, frames, qvel, tendons),
        *limit_rows(model, qpos, qvel, tendons),
    ]
    driven = actuation(model, frames, qpos, qvel, state.act, ctrl, tendons)
    force = passive(model, frames, qpos, qvel, tendons) + driven.total + applied(model, frames)
    loads = with_fluid(model, frames, qvel, link_loads(model, frames, qvel))
    solver = (ImplicitSolver if differentiating() else Solver)(model, frames, loads, force, rows, contacts, launch)
    overflow = reduce(np.logical_or, [each.overflow for each in found.values()], np.False_)
    return Dynamics(qpos, qvel, frames, loads, tendons, driven, solver, solver.solve(state.warm_start), overflow)
