"""Whether a task's rules give the same in its kernel as in plain NumPy.

Two simulations drift apart whatever their rules, so after each step of physics the NumPy side takes over the kernel's
qpos, qvel and act. All else is its own: draws, controls, variables, and what it reads from MuJoCo.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any

import mujoco
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from warpenvs.checks import checked_count
from warpenvs.compiler import array
from warpenvs.compiler.runtime.buffers import HostBuffers
from warpenvs.compiler.runtime.device import resolve_device
from warpenvs.compiler.trace.graph import current
from warpenvs.envs.building import build_task
from warpenvs.envs.eager import EagerRun
from warpenvs.envs.kernel.engine import Engine
from warpenvs.envs.kernel.parameters import state_name
from warpenvs.envs.kernel.program import FLAG_ROWS, Program
from warpenvs.envs.randomization import Variation
from warpenvs.envs.registry import entry
from warpenvs.physics.derived.contact_totals import ContactTotals, Sides
from warpenvs.rng.seeds import MAX_SEED
from warpenvs.run.policies import Policy, random_actions
from warpenvs.task.built import BuiltTask
from warpenvs.task.eager import EagerMujoco, untraced
from warpenvs.task.mujoco_system import MujocoSystem
from warpenvs.task.state import AppliedForces, EnvState, PhysicalState
from warpenvs.task.system import Advance, Controller, Readings
from warpenvs.task.transition import Outcome

Floats = NDArray[np.float64]
Pairs = Iterator[tuple[str, Any, Any]]  # what it is, the kernel's value, and NumPy's

_ABSOLUTE, _RELATIVE = 1e-4, 1e-3  # the kernel's physics has 32 bits
_OF_FORCES = 1e-2  # more, times 1 + the largest entry, once the rules have read what the solver found
_SAME_STEP = 1e-4  # the scaled error of qvel up to which both solvers have found the same
_MOVED = ("qpos", "qvel", "act")


@dataclass(frozen=True)
class Difference:
    episode: int
    step: int  # 0 for the reset
    what: str
    kernel: float
    numpy: float


@dataclass(frozen=True)
class Agreement:
    task: str
    steps: int  # that agreed
    episodes: int
    contact_steps: int  # those of the steps that ended with contacts in MuJoCo
    cut_short: int  # episodes whose rules read forces from a step that MuJoCo took otherwise
    difference: Difference | None  # the first


def _inputs(state: PhysicalState, forces: AppliedForces) -> dict[str, Any]:
    return {name: getattr(state, name) for name in ("ctrl", *_MOVED, "mocap", "eq_active")} | vars(forces)


class _Tapped(MujocoSystem):
    """Has the kernel write what goes into a step of physics, and what comes out."""

    def __init__(self, task: BuiltTask) -> None:
        vars(self).update(vars(task.system))

    def step(self, state: PhysicalState, forces: AppliedForces) -> Advance:
        return self._tapped(state, forces, super().step(state, forces))

    def step_under(self, state: PhysicalState, forces: AppliedForces, controller: Controller) -> Advance:
        return self._tapped(state, forces, super().step_under(state, forces, controller))

    def _tapped(self, state: PhysicalState, forces: AppliedForces, advance: Advance) -> Advance:
        write = current().interface.write
        write("physics_inputs", [x for values in _inputs(state, forces).values() for x in array(values).flat])
        write("physics_outputs", [x for name in _MOVED for x in getattr(advance.state, name)])
        return advance


class _Following(EagerMujoco):
    """Steps MuJoCo for its forces, and then goes where the kernel went."""

    outputs: Floats  # the kernel's, for the coming step
    inputs: dict[str, Any]
    error: float  # of MuJoCo's own step
    has_contacts: bool
    has_read_forces = False
    has_settled = False

    def step(self, state: PhysicalState, forces: AppliedForces) -> Advance:
        return self._followed(state, forces, super().step(state, forces))

    def step_under(self, state: PhysicalState, forces: AppliedForces, controller: Controller) -> Advance:
        self.has_read_forces = True  # the rule reads states that MuJoCo's solver has led to
        return self._followed(state, forces, super().step_under(state, forces, controller))

    def settle(
        self, state: PhysicalState, forces: AppliedForces, timesteps: int, controller: Controller | None
    ) -> Advance:
        self.has_settled = True
        return super().settle(state, forces, timesteps, controller)

    def _followed(self, state: PhysicalState, forces: AppliedForces, advance: Advance) -> Advance:
        self.inputs = _inputs(state, forces)
        moved = dict(zip(_MOVED, np.split(self.outputs, np.cumsum([len(state.qpos), len(state.qvel)])), strict=True))
        self.error = abs(moved["qvel"] - advance.state.qvel).max() / (1 + abs(advance.state.qvel).max())
        self.has_contacts = advance.solved.ncon > 0
        return replace(advance, state=replace(advance.state, **moved))

    def readings(self, state: PhysicalState, forces: AppliedForces, solved: Any) -> Readings:
        return _Noting(self, super().readings(state, forces, solved), self.lags and solved is not None)


class _Noting(Readings):
    """Tells its system when the rules read what depends on MuJoCo's solver."""

    def __init__(self, system: _Following, readings: Readings, lags: bool) -> None:
        self._system = system
        self._readings = readings
        system.has_read_forces |= lags

    def frame(self, kind: str, index: int) -> Any:
        return self._readings.frame(kind, index)

    def field(self, name: str) -> Any:
        return self._readings.field(name)

    def terrain_height(self, geom: int, offset: Floats, axes: Floats) -> Any:
        return self._readings.terrain_height(geom, offset, axes)

    def ray_distances(self, origins: Floats, directions: Floats, geoms: Collection[int]) -> Floats:
        return self._readings.ray_distances(origins, directions, geoms)

    def contacts(self, sides: Sides, with_forces: bool) -> ContactTotals:
        self._system.has_read_forces = True
        return self._readings.contacts(sides, with_forces)

    def forces(self, name: str) -> Any:
        self._system.has_read_forces = True
        return self._readings.forces(name)

    def contact_force(self, body: int) -> Floats:
        self._system.has_read_forces = True
        return self._readings.contact_force(body)

    def sensor(self, index: int) -> Floats:
        stage = self._system.mj_model.sensor_needstage[index]
        self._system.has_read_forces |= bool(stage == int(mujoco.mjtStage.mjSTAGE_ACC))
        return self._readings.sensor(index)


class _Twins:
    """One env on a kernel, and the same on NumPy."""

    def __init__(self, task: BuiltTask, build_seed: int) -> None:
        terrain = Variation().draw(task, build_seed)[0].hfield_data
        self.system = _Following(task, terrain)
        options = self.system.stepped_model.opt  # the kernel's solver always converges
        options.solver = mujoco.mjtSolver.mjSOL_NEWTON
        options.tolerance = 1e-15
        options.iterations = 200
        options.ls_iterations = 100
        self._run = EagerRun(untraced(task, self.system))

        self._program = Program(task.on(_Tapped(task)), ())
        self._engine = engine = Engine(task, self._program, 1, HostBuffers(resolve_device("cpu")), 1, {})
        if terrain is not None:
            engine.set_table("heights", terrain[:, None])
        shapes = engine.output_shapes(np.float64, np.float64, step=True, final=False)
        for name in ("physics_inputs", "physics_outputs"):
            shapes[name] = ((1, self._program.kernel.arguments[name].width), np.float64)
        self.outputs = {name: np.zeros(*shape) for name, shape in shapes.items()}
        self.has_ended = False
        self.is_lost = False  # MuJoCo could not take the step

    def reset(self, seed: int) -> Pairs:
        self.has_ended = self.is_lost = self.system.has_read_forces = self.system.has_settled = False
        self.system.error = 0.0
        # After an episode that was cut short, the two sides' may differ.
        for name in self._engine.task.persistent:
            self._run.set_variable(name, self._variable(name))
        self._engine.reset(seed, None, {}, self.outputs)
        self._run.seed_steps(seed)
        info = self._run.reset(np.random.default_rng(seed), {}, self._after_settling)
        yield from self._state("reset")
        yield from self._info(info, "the info")
        yield from self._observation()

    def _after_settling(self, state: EnvState) -> EnvState:
        """Take over the kernel's motion, and all that the rule may have worked out from it."""
        if not self.system.has_settled:
            return state
        stored = self._engine.state
        physics = {
            name: stored[name][: len(values), 0].astype(values.dtype)
            for name, values in vars(state.physics).items()
            if name in stored and name != "warm_start"
        }
        variables = {name: self._variable(name).astype(x.dtype) for name, x in self._engine.task.variables.items()}
        parameters = {
            name: {entry: float(stored[state_name(name)][entry, 0]) for entry in entries}
            for name, entries in self._program.own.set_by_reset.items()
        }
        return replace(state, physics=replace(state.physics, **physics), vars=variables, parameters=parameters)

    def step(self, actions: NDArray[Any]) -> Pairs:
        self._engine.step(self._engine.checked_actions(actions, (1,)), self.outputs)
        diverged = self.outputs["flags"][FLAG_ROWS.diverged, 0]
        self.has_ended = bool(diverged or self.outputs["terminated"][0] or self.outputs["truncated"][0])
        self.system.outputs = self.outputs["physics_outputs"][0]
        self.system.has_read_forces = False
        is_discrete = isinstance(self._engine.action_space, spaces.Discrete)
        outcome = self._run.step(np.asarray(actions[0], np.int64 if is_discrete else np.float32))
        if outcome is not None and not diverged:
            yield from self._results(outcome)
            return
        cause = self._run.last_divergence if outcome is None else self._engine.divergences()[0]
        self.is_lost = cause == "the state"
        if not self.is_lost:
            yield f"whether {cause} is finite", not diverged, outcome is not None

    def _results(self, outcome: Outcome) -> Pairs:
        verdict = outcome.verdict
        given = self.outputs["physics_inputs"][0]
        for name, values in self.system.inputs.items():
            yield f"sim.{name} after apply_action", given[: values.size], values.ravel()
            given = given[values.size :]
        yield from self._info(verdict.step_info, "the reward term")
        yield "the reward", self.outputs["reward"][0], verdict.reward
        yield from self._info(verdict.info, "the info")
        yield "terminated", self.outputs["terminated"][0], verdict.terminated
        yield "truncated", self.outputs["truncated"][0], verdict.truncated
        yield from self._state("update")
        yield from self._observation()

    def _info(self, info: dict[str, Any], label: str) -> Pairs:
        for key in self._program.info_keys:
            if key.name in info:
                yield f"{label} {key.name!r}", self.outputs["info"][key.rows, 0], info[key.name]

    def _state(self, rule: str) -> Pairs:
        stored = self._engine.state
        state = self._run.state
        for name in ("qpos", "qvel"):
            yield f"sim.{name} after {rule}", stored[name][:, 0], getattr(state.physics, name)
        for name, value in state.vars.items():
            yield f"the variable {name!r}", self._variable(name), value

    def _variable(self, name: str) -> Floats:
        """The kernel's."""
        return self._engine.variable(name)[:, 0].reshape(self._engine.task.variables[name].shape)

    def _observation(self) -> Pairs:
        row = self.outputs["observation"][0]
        observed = self._run.observation
        if not isinstance(observed, dict):
            yield "the observation", row, observed
            return
        for name, (entries, shape) in self._program.observation_groups.items():
            yield f"the observation {name!r}", row[entries].reshape(shape), observed[name]

    def first_difference(self, pairs: Pairs, episode: int, step: int) -> Difference | None:
        for what, *sides in pairs:
            kernel, eager = (np.asarray(side, float) for side in sides)
            largest = abs(eager[np.isfinite(eager)]).max(initial=0)
            slack = _ABSOLUTE + _OF_FORCES * (1 + largest) * self.system.has_read_forces
            for place in np.argwhere(~np.isclose(kernel, eager, _RELATIVE, slack, equal_nan=True)):
                name = f"{what}, entry {place.tolist()}" if len(place) else what
                return Difference(episode, step, name, float(kernel[*place]), float(eager[*place]))
        return None


def agreement(
    name: str,
    keywords: dict[str, Any],
    steps: int = 1000,
    seed: int = 0,
    policy: Policy | None = None,
    on_progress: Callable[[str], None] = lambda doing: None,
) -> Agreement:
    """Episode i starts from `seed + i`. The policy takes a batch of flat observations; by default it is random."""
    checked_count(steps, "steps", 1, 2**31)
    checked_count(seed, "seed", 0, MAX_SEED - steps)
    task = build_task(name, keywords, ())
    on_progress("compiling")
    twins = _Twins(task, seed)
    draw = _random_policy(task.action_space, seed)

    on_progress("comparing")
    tried = agreed = episodes = contact_steps = cut_short = 0
    difference = None
    while tried < steps and difference is None:
        difference = twins.first_difference(twins.reset(seed + episodes), episodes, 0)
        for step in range(1, min(entry(name).max_episode_steps, steps - tried) + 1):
            if difference is not None or twins.has_ended:
                break
            tried += 1
            actions = (policy or draw)(twins.outputs["observation"].copy())
            difference = twins.first_difference(twins.step(actions), episodes, step)
            if twins.is_lost or (difference and twins.system.has_read_forces and twins.system.error > _SAME_STEP):
                cut_short += 1
                difference = None
                break
            if difference is None:
                agreed += 1
                contact_steps += twins.system.has_contacts
        episodes += 1
    return Agreement(name, agreed, episodes, contact_steps, cut_short, difference)


def _random_policy(space: Any, seed: int) -> Policy:
    if isinstance(space, spaces.Box):
        low = np.where(space.bounded_below, space.low, np.minimum(space.high, 1) - 2)
        space = spaces.Box(low, np.where(space.bounded_above, space.high, low + 2), dtype=space.dtype.type)
    draw = random_actions(space, 1, seed)
    return lambda observations: draw()
