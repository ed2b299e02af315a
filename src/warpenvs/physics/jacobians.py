"""The linearisation of a step, as `mjd_transitionFD` lays it out: one solve, and then a reverse sweep for each row."""

import numpy as np

from warpenvs.compiler import (
    FLOAT32,
    Int,
    Interface,
    Kernel,
    Table,
    Tape,
    TapeLayout,
    Vector,
    array,
    constant,
    frozen,
    select,
    vjp,
    when,
    zeros,
)
from warpenvs.compiler.trace.graph import current
from warpenvs.geometry.spatial import conjugate, join, narrowed, quaternion_product
from warpenvs.physics.constraint.surfaces import precision
from warpenvs.physics.derived.queries import Forms, read_state
from warpenvs.physics.forward import State
from warpenvs.physics.gradients import require_gradients
from warpenvs.physics.integrators import advance
from warpenvs.physics.model import Integrator, Model
from warpenvs.physics.travel import far_step


def jacobian_kernel(model: Model, substeps: int, is_switching: bool = False) -> tuple[Kernel, Forms]:
    """It takes a simulation's state, and the "controls"."""
    require_gradients(model)

    def program(interface: Interface) -> None:
        placed, start, _ = read_state(interface, model, is_switching)
        _write_jacobians(interface, placed, start, interface.read("controls", FLOAT32, model.nu), substeps)

    size = 2 * model.nv + model.na
    outputs: Forms = {"by_state": ((size, size), np.float32), "by_ctrl": ((size, model.nu), np.float32)}
    return Kernel("the model's Jacobians", program, precision(model)), outputs


def _write_jacobians(interface: Interface, model: Model, start: State, ctrl: Vector, substeps: int) -> None:
    def next_state(given: tuple[Vector, ...]) -> Vector:
        shift, qvel, act, controls = given
        state = State(advance(model, start.qpos, shift), qvel, start.warm_start, act)
        after = far_step(model, state, controls, substeps)[0]
        return join(_displacement(model, after.qpos), after.qvel, after.act)

    inputs = (array([constant(0.0, current().real)] * model.nv), *map(narrowed, (start.qvel, start.act, ctrl)))
    tape = Tape(TapeLayout("solves"))
    with tape.recording():
        far_step(model, start, ctrl, substeps)
    with tape.playing():
        after, pull_back = vjp(next_state, inputs)
    size = len(after)
    following = _following_dofs(model, substeps)
    for row, dof in Table(
        [(x, x - model.nv if x - model.nv in following else -1) for x in range(size) if x not in following]
    ):
        *parts, by_ctrl = pull_back(_unit(row, size))
        by_state = np.concatenate(parts) + 0.0
        interface.write("by_state", by_state, at=row)
        interface.write("by_ctrl", by_ctrl + 0.0, at=row)
        with when(dof >= 0):
            interface.write("by_state", _unit(dof, size) + model.timestep * by_state, at=dof)
            interface.write("by_ctrl", model.timestep * by_ctrl + 0.0, at=dof)


def _unit(index: Int, size: int) -> Vector:
    return array([select(index == item, 1.0, 0.0) for item in range(size)])


def _following_dofs(model: Model, substeps: int) -> set[int]:
    """Those that move by just a timestep of their next velocity. Their rows need no sweep of their own."""
    if substeps > 1 or model.integrator == Integrator.RK4:
        return set()
    return {dof for joint in model.joints for dof in joint.dofs[: len(joint.dofs) - 3 * joint.turns_freely]}


def _displacement(model: Model, qpos: Vector) -> Vector:
    """It has the derivative of the dofs' displacement from where `qpos` is."""
    moved = zeros(model.nv)
    for joint in model.joints:
        plain = len(joint.dofs) - 3 * joint.turns_freely
        moved[joint.dof : joint.dof + plain] = qpos[joint.qposadr : joint.qposadr + plain]
        if joint.turns_freely:
            turn = qpos[joint.quaternion]
            moved[joint.spin] = 2 * quaternion_product(conjugate(frozen(turn)), turn)[1:]
    return moved
