"""Advancing the state in time."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from warpenvs.compiler import Bool, Int, Table, Variable, Vector, repeat, when, zeros
from warpenvs.compiler.scalar import same
from warpenvs.physics.derived import Derived
from warpenvs.physics.dynamics import joint_space
from warpenvs.physics.forward import Dynamics, State, forward
from warpenvs.physics.kinematics import from_tree_axes, narrow_qpos, narrowed
from warpenvs.physics.linalg import solve
from warpenvs.physics.model import Integrator, JointType, Model
from warpenvs.physics.solver import Reactions
from warpenvs.physics.spatial import cross, quaternion_product, rotation_quaternion, unit_quaternion

# Forward dynamics at a state; the flag says whether this is the integrator's last evaluation of the substep.
Evaluate = Callable[[State, Bool], Dynamics]


@dataclass(frozen=True)
class Step:
    state: State
    derived: Derived  # of the last evaluation of the dynamics, as `mj_step` leaves them: just before `state`
    contact_overflow: Bool


def step(model: Model, state: State, ctrl: Vector, substeps: Int) -> Step:
    """Advance by `substeps` timesteps. A float64 `qpos` keeps its precision in the coordinates that carry a tree."""
    current = Variable(State(narrow_qpos(model, state.qpos), narrowed(state.qvel), narrowed(state.warm_start)))
    final = Variable((current.get(), Reactions(zeros(model.nv), [zeros(6)] * len(model.couples))))
    overflow, ctrl = Variable[Bool](False), narrowed(ctrl)
    for substep in repeat(substeps):

        def evaluate(at: State, last: Bool, substep: Int = substep) -> Dynamics:
            dynamics = forward(model, at, ctrl)
            overflow.set(overflow.get() | dynamics.contact_overflow)
            with when(last & (substep == substeps - 1)):
                final.set((at, dynamics.solver.reactions()))
            return dynamics

        current.set(INTEGRATORS[model.integrator](model, current.get(), evaluate))
    at, reactions = final.get()
    return Step(current.get(), Derived(model, at.qpos, at.qvel, ctrl, reactions), overflow.get())


def advance(model: Model, qpos: Vector, change: Vector) -> Vector:
    """`qpos` moved by a displacement of the dofs."""
    moved = qpos.copy()
    for joint in model.joints:
        at, dof = joint.address, joint.dof
        if joint.type == JointType.FREE:
            moved[at : at + 3] += change[dof : dof + 3]
            turn = rotation_quaternion(change[dof + 3 : dof + 6])
            moved[at + 3 : at + 7] = quaternion_product(unit_quaternion(qpos[at + 3 : at + 7]), turn)
        else:
            moved[at] += change[dof]
    return moved


def euler(model: Model, state: State, evaluate: Evaluate) -> State:
    """Semi-implicit Euler, with joint damping taken implicitly."""
    dynamics, h = evaluate(state, True), model.timestep
    acceleration = dynamics.acceleration
    if not all(same(damping, 0) for damping in model.damping):  # (M + h B) a' = M a
        mass, _ = joint_space(model, dynamics.frames, dynamics.loads)
        acceleration = acceleration - solve(mass + np.diag(h * model.damping), h * model.damping * acceleration)[0]
    qvel = state.qvel + h * from_tree_axes(model, dynamics.frames, acceleration)
    return State(advance(model, state.qpos, h * qvel), qvel, dynamics.acceleration)


def runge_kutta(model: Model, start: State, evaluate: Evaluate) -> State:
    """The classical fourth-order method; for free joints, Munthe-Kaas's form of it."""
    h, warm_start = model.timestep, Variable(start.warm_start)
    # Changes of position and velocity: from the start to the coming stage, and over the whole step.
    ahead, total = Variable(zeros(2, model.nv)), Variable(zeros(2, model.nv))
    for weight, reach, last in Table(
        [(h / 6, h / 2, False), (h / 3, h / 2, False), (h / 3, h, False), (h / 6, 0.0, True)]
    ):
        moved, sped = ahead.get()
        stage = State(advance(model, start.qpos, moved), start.qvel + sped, warm_start.get())
        dynamics = evaluate(stage, last)
        rates = np.stack(
            [
                _displacement_rate(model, moved, stage.qvel),
                from_tree_axes(model, dynamics.frames, dynamics.acceleration),
            ]
        )
        warm_start.set(dynamics.acceleration)
        ahead.set(reach * rates)
        total.add(weight * rates)
    moved, sped = total.get()
    return State(advance(model, start.qpos, moved), start.qvel + sped, warm_start.get())


def _displacement_rate(model: Model, moved: Vector, qvel: Vector) -> Vector:
    """How fast a displacement grows. For a rotation vector, that is not quite the angular velocity."""
    rate = qvel.copy()
    for joint in model.joints:
        if joint.type == JointType.FREE:
            turning = slice(joint.dof + 3, joint.dof + 6)
            twist = cross(moved[turning], qvel[turning])
            rate[turning] += twist * (1 / 2) + cross(moved[turning], twist) * (1 / 12)
    return rate


INTEGRATORS: dict[Integrator, Callable[[Model, State, Evaluate], State]] = {
    Integrator.EULER: euler,
    Integrator.RK4: runge_kutta,
}
