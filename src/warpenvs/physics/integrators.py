"""Advancing the state in time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from warpenvs.compiler import (
    Bool,
    Int,
    Matrix,
    Scope,
    Table,
    Variable,
    Vector,
    array,
    differentiating,
    kept,
    part,
    repeat,
    when,
    with_pull_back,
    zeros,
)
from warpenvs.geometry.spatial import (
    cross,
    lower,
    narrowed,
    quaternion_product,
    rotation_quaternion,
    skew,
    symmetric,
    unit_quaternion,
)
from warpenvs.physics.constraint.linalg import nonzero, solve_any, solve_unsymmetric
from warpenvs.physics.derived.constraint_forces import ConstraintForces, constraint_forces
from warpenvs.physics.derived.contact_totals import contact_list, list_solved
from warpenvs.physics.derived.data import Derived
from warpenvs.physics.derived.solver_sensors import no_solver_readings, solver_readings
from warpenvs.physics.forward import Dynamics, State, forward
from warpenvs.physics.model import Integrator, Model
from warpenvs.physics.model.bodies import JointType
from warpenvs.physics.smooth.actuation import next_activations
from warpenvs.physics.smooth.dynamics import inertial_forces, joint_space
from warpenvs.physics.smooth.fluid import fluid_damping
from warpenvs.physics.smooth.kinematics import from_tree_axes, narrow_qpos, to_tree_axes

# Forward dynamics at a state; the flag says whether this is the integrator's last evaluation of the substep.
Evaluate = Callable[[State, Bool], Dynamics]


@dataclass(frozen=True)
class Step:
    state: State
    derived: Derived  # of the last evaluation of the dynamics, as `mj_step` leaves them: just before `state`
    contact_overflow: Bool


class Feedback(Protocol):
    """Gives each timestep its controls, and the model under its applied forces and mocap poses."""

    def at(self, substep: Int, state: State) -> tuple[Model, Vector]: ...

    def last(self) -> tuple[Model, Vector]:
        """After the loop, what its last trip was given."""


def step(
    model: Model,
    state: State,
    ctrl: Vector,
    substeps: Int,
    feedback: Feedback | None = None,
    lists_contacts: bool = False,
) -> Step:
    """Advance by `substeps` timesteps. A float64 `qpos` keeps its precision in the coordinates that carry a tree."""
    current = Variable(State(narrow_qpos(model, state.qpos), *map(narrowed, (state.qvel, state.warm_start, state.act))))
    final = Variable((current.get(), ConstraintForces.none(model), no_solver_readings(model)))
    overflow = Variable[Bool](False)
    ctrl = narrowed(ctrl)
    listed = contact_list(model) if lists_contacts else None
    with part():
        launch = Scope()
        for substep in repeat(substeps):
            start = current.get()
            if feedback is not None:
                model, ctrl = feedback.at(substep, start)

            def evaluate(
                at: State, last: Bool, substep: Int = substep, model: Model = model, ctrl: Vector = ctrl
            ) -> Dynamics:
                dynamics = forward(model, at, ctrl, launch)
                overflow.set(overflow.get() | dynamics.contact_overflow | dynamics.actuation.contact_overflow)
                with when(last & (substep == substeps - 1)):
                    final.set((at, constraint_forces(model, dynamics), solver_readings(model, dynamics)))
                    if listed is not None:
                        list_solved(model, dynamics, listed)
                return dynamics

            current.set(INTEGRATORS[model.integrator](model, start, evaluate))
    if feedback is not None:
        model, ctrl = feedback.last()
    at, solved, sensed = final.get()
    return Step(current.get(), Derived(model, at.qpos, at.qvel, ctrl, solved, at.act, sensed, listed), overflow.get())


def advance(model: Model, qpos: Vector, change: Vector) -> Vector:
    """`qpos` moved by a displacement of the dofs."""
    moved = qpos.copy()
    for joint in model.joints:
        at = joint.qposadr
        dof = joint.dof
        if joint.type == JointType.FREE:
            moved[at : at + 3] += change[dof : dof + 3]
        if joint.turns_freely:
            turn = rotation_quaternion(change[joint.spin])
            moved[joint.quaternion] = quaternion_product(unit_quaternion(qpos[joint.quaternion]), turn)
        else:
            moved[at] += change[dof]
    return moved


def euler(model: Model, state: State, evaluate: Evaluate) -> State:
    """Semi-implicit Euler, with joint damping taken implicitly."""
    return _damped_step(
        model, state, evaluate(state, True), np.diag(array(model.damping) * float(model.implicit_damping))
    )


def implicit_fast(model: Model, state: State, evaluate: Evaluate) -> State:
    """Also takes the damping of tendons, actuators and fluids implicitly, and a lone free body's gyroscopic forces."""
    dynamics = evaluate(state, True)
    qvel = to_tree_axes(model, dynamics.frames, state.qvel)
    damping = np.diag(array(model.damping)) + fluid_damping(model, dynamics.frames, qvel)
    dampers = [
        *zip([tendon.damping for tendon in model.tendons], dynamics.tendons, strict=True),
        *zip(dynamics.actuation.damping, dynamics.actuation.coordinates, strict=True),
    ]
    for strength, at in dampers:
        dofs = np.flatnonzero(nonzero(at.jacobian))
        if len(dofs) and {*dofs} <= {*model.chain(dofs[-1])}:  # MuJoCo leaves those that span branches explicit
            damping[np.ix_(dofs, dofs)] += np.outer(strength * at.jacobian[dofs], at.jacobian[dofs])
    trees = [model.bodies[link].tree for link in model.links]
    lone = [tree for tree in trees if model.bodies[tree].floats and trees.count(tree) == 1]
    return _damped_step(model, state, dynamics, damping, lone)


def _damped_step(model: Model, state: State, dynamics: Dynamics, damping: Matrix, lone: Sequence[int] = ()) -> State:
    """With the accelerations a' of (M + h D) a' = M a, where D is how fast forces fall as velocities grow."""
    h = model.timestep
    acceleration = dynamics.acceleration
    if nonzero(damping).any() or lone:
        mass, _ = joint_space(model, dynamics.frames, dynamics.loads)
        change = _damped_change(model, dynamics, mass + h * damping, h * damping)
        for tree in lone:
            block = np.ix_(dofs := model.bodies[tree].dofs, dofs)
            inertia = symmetric(dynamics.loads[tree].inertia)
            spin = state.qvel[dofs[3:]]
            falling = h * (damping[block] + _gyroscopic_derivative(inertia, spin))
            change[dofs] = solve_unsymmetric(symmetric(lower(mass[block])) + falling, falling @ acceleration[dofs])
        acceleration = acceleration - change
    qvel = state.qvel + h * from_tree_axes(model, dynamics.frames, acceleration)
    act = next_activations(model, state.act, dynamics.actuation.act_rate, dynamics.actuation.lengths)
    return State(advance(model, state.qpos, h * qvel), qvel, dynamics.acceleration, act)


def _damped_change(model: Model, dynamics: Dynamics, matrix: Matrix, resistance: Matrix) -> Vector:
    """The x of `matrix @ x = resistance @ a`, where the matrix is the lower triangle of M + resistance."""
    change = kept(lambda: solve_any(matrix, resistance @ dynamics.acceleration)[0])
    if not differentiating():
        return change
    inertial = inertial_forces(model, dynamics.frames, dynamics.loads, change)
    unbalanced = resistance @ (dynamics.acceleration - change) - inertial
    return with_pull_back(change, unbalanced, lambda force: solve_any(matrix, force)[0])


def _gyroscopic_derivative(inertia: Matrix, spin: Vector) -> Matrix:
    """Of the force and the torque that a free body's spin calls for, by its six velocities."""
    derivative = zeros(6, 6)
    for rows, block in ((slice(0, 3), inertia[3:, :3]), (slice(3, 6), inertia[:3, :3])):
        derivative[rows, 3:] = skew(spin) @ block - skew(block @ spin)
    return derivative


def runge_kutta(model: Model, start: State, evaluate: Evaluate) -> State:
    """The classical fourth-order method; for rotations, Munthe-Kaas's form of it."""
    h = model.timestep
    warm_start = Variable(start.warm_start)
    lengths = Variable(zeros(model.nu))  # of the actuators, at the start
    # Changes of position, velocity and activation: from the start to the coming stage, and over the whole step.
    ahead, total = (Variable(zeros(2 * model.nv + model.na)) for _ in range(2))
    parts = [model.nv, 2 * model.nv]
    stages = Table([(h / 6, h / 2, False), (h / 3, h / 2, False), (h / 3, h, False), (h / 6, 0.0, True)])
    for number, (weight, reach, last) in stages.numbered():
        moved, sped, activated = np.split(ahead.get(), parts)
        stage = State(advance(model, start.qpos, moved), start.qvel + sped, warm_start.get(), start.act + activated)
        dynamics = evaluate(stage, last)
        acceleration = from_tree_axes(model, dynamics.frames, dynamics.acceleration)
        rates = np.hstack([_displacement_rate(model, moved, stage.qvel), acceleration, dynamics.actuation.act_rate])
        warm_start.set(dynamics.acceleration)
        with when(number == 0):
            lengths.set(dynamics.actuation.lengths)
        ahead.set(reach * rates)
        total.add(weight * rates)
    moved, sped, activated = np.split(total.get(), parts)
    act = next_activations(model, start.act, activated * (1 / h), lengths.get())
    return State(advance(model, start.qpos, moved), start.qvel + sped, warm_start.get(), act)


def _displacement_rate(model: Model, moved: Vector, qvel: Vector) -> Vector:
    """How fast a displacement grows. For a rotation vector, that is not quite the angular velocity."""
    rate = qvel.copy()
    for joint in model.joints:
        if joint.turns_freely:
            twist = cross(moved[joint.spin], qvel[joint.spin])
            rate[joint.spin] += twist * (1 / 2) + cross(moved[joint.spin], twist) * (1 / 12)
    return rate


INTEGRATORS: dict[Integrator, Callable[[Model, State, Evaluate], State]] = {
    Integrator.EULER: euler,
    Integrator.RK4: runge_kutta,
    Integrator.IMPLICITFAST: implicit_fast,
}
