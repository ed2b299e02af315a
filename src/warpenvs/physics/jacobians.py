"""The linearisation of a step, as `mjd_transitionFD` lays it out: one solve, and then a reverse sweep for each row."""

import numpy as np

from warpenvs.compiler import (
    FLOAT32,
    Interface,
    Kernel,
    Tape,
    TapeLayout,
    Vector,
    array,
    constant,
    frozen,
    repeat,
    select,
    vjp,
    zeros,
)
from warpenvs.compiler.trace.graph import current
from warpenvs.geometry.spatial import conjugate, join, narrowed, quaternion_product
from warpenvs.physics.constraint.surfaces import precision
from warpenvs.physics.derived.queries import Forms, read_state
from warpenvs.physics.forward import State
from warpenvs.physics.gradients import require_gradients
from warpenvs.physics.integrators import advance
from warpenvs.physics.model import Model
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
    for row in repeat(len(after)):
        *by_state, by_ctrl = pull_back(join([select(row == item, 1.0, 0.0) for item in range(len(after))]))
        interface.write("by_state", np.concatenate(by_state) + 0.0, at=row)
        interface.write("by_ctrl", by_ctrl + 0.0, at=row)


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
