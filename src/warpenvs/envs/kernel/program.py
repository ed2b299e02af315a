"""The one kernel of an env: step, autoreset, masked reset and set_state, around any task's rules.

The autoreset mode, the time limit and the output types are run-time arguments, so they share one compilation.
"""

import itertools
from collections.abc import Collection, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from gymnasium import spaces

from warpenvs.compiler import (
    FLOAT32,
    FLOAT64,
    INT,
    Bool,
    Int,
    Interface,
    Kernel,
    Real,
    Variable,
    Vector,
    array,
    constant,
    minimum,
    part,
    select,
    when,
    zeros,
)
from warpenvs.envs.kernel.backward import BackwardKernels, Beginning, Record
from warpenvs.envs.kernel.observations import ObservationStore, TrialMeter, flattened, joined
from warpenvs.envs.kernel.parameters import NewEntries, OwnEntries, PerEnvParameters
from warpenvs.envs.kernel.rings import RefreshingMeter, Rings, SteppingMeter
from warpenvs.envs.kernel.state import StateStore
from warpenvs.render.appearance import SHOWN
from warpenvs.rng.generator import Generator
from warpenvs.rng.legacy import LegacyGenerator
from warpenvs.rng.seeds import STEPS
from warpenvs.task.built import BuiltTask
from warpenvs.task.calls import Calls, Observation
from warpenvs.task.divergence import ACTION, MAX_OUTPUT, watched
from warpenvs.task.rng import Rng
from warpenvs.task.state import EnvState, EpisodeStatus
from warpenvs.task.switches import NewSwitches
from warpenvs.task.transition import judge, refresh, reset, transition

STEP, RESET, SET_STATE = 1, 2, 3  # the `command` argument; at 0, a launch only seeds, sets a parameter or observes
NEXT_STEP, SAME_STEP = 1, 2  # the `autoreset` argument; 0 disables it
MAX_STEPS = 2**31 - 2
_OF_STEP, _OF_REFRESH = range(2)  # the tapes of a differentiable env


@dataclass(frozen=True)
class Flags:
    """The rows of the `flags` output, in order."""

    has_info: Any  # the keys of `Task.info` are set
    has_step_info: Any  # the other keys are set
    ended: Any
    has_final_info: Any
    diverged: Any  # the alarms come last
    contact_overflow: Any


FLAG_COUNT = len(fields(Flags))
FLAG_ROWS = Flags(*range(FLAG_COUNT))


@dataclass(frozen=True)
class InfoKey:
    name: str
    rows: int | slice  # of the `info` output: one for a number, a range for a vector
    at_reset: bool


@dataclass(frozen=True)
class _Report:
    """What a step gave. For an env that did not step, or diverged, all is zero."""

    info: Vector
    reward: Real
    taken: Bool = False
    terminated: Bool = False
    contact_overflow: Bool = False
    truncated: tuple[Bool, ...] = ()  # one, if the task has that rule


class Program:
    """A task's kernel, and the shapes that tracing it revealed."""

    observation_size: int
    observation_groups: dict[str, tuple[slice, tuple[int, ...]]]  # each one's entries and shape, if it has groups
    info_keys: list[InfoKey]  # those of `Task.info` come first
    info_rows: int
    measured_size: int  # an env's floats in the rings of `measured`
    divergence_causes: list[str]  # the `divergence` output counts these from 1
    backward: BackwardKernels | None = None

    def __init__(
        self, task: BuiltTask, drawn: Iterable[tuple[str, tuple[int, ...]]], gradients: Collection[str] | None = None
    ) -> None:
        """`drawn` are the parameters that `randomize` names, each with the entries that it chose.

        With `gradients` it has `backward` kernels, which also give those by these of the parameters.
        """
        self._task = task
        self._is_differentiable = gradients is not None
        self.own = OwnEntries(dict(drawn))
        try:
            self.kernel = self._traced_kernel()
        except IndexError as error:
            raise ValueError(f"the model does not fit the task ({error}): {task.name} with {task.keywords}") from error
        if gradients is not None and self._records is not None:
            # Now, and not at their first use, since a rule may read a global that has changed by then.
            names = {*gradients} - {*self.own.set_by_reset}
            self.backward = BackwardKernels(self._task, self._records, names, self._rings.terms, self.observation_size)

    def _traced_kernel(self) -> Kernel:
        """Only running the rules shows which equalities and parameters they change, so a trace may start again."""
        while True:
            task = self._task
            try:
                return Kernel(task.name, self._trace, task.system.precision(), task.lanes)
            except NewSwitches as found:
                self._task = task.on(task.system.switching(found.ids))
            except NewEntries as more:
                self.own = more.own

    def _trace(self, interface: Interface) -> None:
        self._io = interface
        self._rng = (LegacyGenerator if self._task.conventions.legacy_streams else Generator)(interface)
        self._parameters = PerEnvParameters(interface, self._task, self.own)
        self._store = store = StateStore(interface, self._task)
        trial = TrialMeter(self._task.conventions.arithmetic)
        observation = self._find_shapes(trial)
        self._rings = Rings(interface, trial.terms)
        self.measured_size = self._rings.size
        # The env's own noise changes every entry, so that none is as a ring has it.
        stretches = [] if "observation_noise" in self.own.drawn else trial.stretches(observation)
        self._observation = ObservationStore(interface, self.observation_size, self._rings, stretches)
        self._records = (Record("step"), Record("refresh")) if self._is_differentiable else None

        command, autoreset = interface.parameter("command", INT), interface.parameter("autoreset", INT)
        selected = interface.selected("mask")
        before = store.load_episode()
        self._rng.seed_on_request()
        step_rng = self._step_rng()
        seeded = self._parameters.seed_on_request()

        overdue = (command == STEP) & (autoreset == NEXT_STEP) & before.ended
        stepping = (command == STEP) & ~overdue
        report = self._step(stepping & ~before.diverged, step_rng)
        ended, diverged = self._finish_step(stepping, before, report)
        # The stretches' loops run even if nothing is written.
        with when(autoreset == SAME_STEP) if stretches else nullcontext(), part():
            self._observation.write("final_observation")
        interface.write("final_qpos", store.array("qpos"), transposed=True)
        for name in (name for name in SHOWN if name == "size" or name in self.own.names):
            interface.write(f"final_{name}", self._parameters.values(name), transposed=True)
        interface.write("final_mocap", store.array("mocap"), transposed=True)
        interface.write("final_info", np.where(ended, report.info, 0.0), transposed=True)

        resetting = overdue | (ended & (autoreset == SAME_STEP)) | (selected & (command == RESET))
        setting = selected & (command == SET_STATE)
        info = Variable(report.info)
        changed = self._parameters.update(seeded, resetting, selected)
        with when(resetting), part():
            self._reset()
        with when(setting), part():
            self._set_state()
        refreshing = resetting | setting | changed
        with when(refreshing):
            at_reset = Variable(report.info[: self._reset_info_rows])
            with part():
                at_reset.set(self._refresh(resetting))
            info.set(np.concatenate([at_reset.get(), zeros(self.info_rows - self._reset_info_rows)]))

        taken = report.taken
        flags = Flags(taken | resetting, taken & ~resetting, ended, ended & taken, diverged, report.contact_overflow)
        with part():
            self._observation.write("observation")
        interface.write("info", info.get(), transposed=True)
        interface.write("flags", list(vars(flags).values()), transposed=True)
        if self._records is not None:
            self._records[_OF_STEP].finish(interface, taken, resetting)
            self._records[_OF_REFRESH].finish(interface, refreshing, resetting)

    def _find_shapes(self, meter: TrialMeter) -> Vector:
        """By a trial of the task's rules. Nothing uses its results, so it leaves no code. Returns its observation."""
        # With the env's own parameters, or a choice by one would be settled here, and a ring taken for the result.
        task = self._parameters.task()
        calls = Calls(task, self._store.load())
        observation = calls.observe(meter)
        self.observation_size = len(joined(observation))
        self.observation_groups = {}
        if isinstance(observation, dict):
            self.observation_groups = {name: (x, observation[name].shape) for name, x in _spans(observation).items()}

        verdict = judge(task, calls, self._action()[0])
        info = verdict.info | verdict.step_info
        self.info_rows = len(flattened(info))
        self._reset_info_rows = len(flattened(verdict.info))
        self.info_keys = [
            InfoKey(name, span if isinstance(info[name], np.ndarray) else span.start, name in verdict.info)
            for name, span in _spans(info).items()
        ]
        return joined(observation)

    def _step_rng(self) -> Rng | None:
        conventions = self._task.conventions
        if not conventions.draws_in_steps:
            return None
        generator = Generator(self._io, "step_streams", STEPS)
        generator.seed_on_request()
        return Rng(generator, conventions.arithmetic)

    def _action(self) -> tuple[Any, Bool]:
        """The action, and whether it is one."""
        space = self._task.action_space
        if isinstance(space, spaces.Discrete):
            (action,) = self._io.read("action", INT, 1)
            return action, (action >= 0) & (action < int(space.n))
        action = self._io.read("action", FLOAT32, space.shape[0])
        return action, np.isfinite(action).all()

    def _recording(self, record: int, state: EnvState, action: Any = None) -> AbstractContextManager[None]:
        """Around what a backward kernel traces again, if there is one."""
        if self._records is None:
            return nullcontext()
        return self._records[record].recording(Beginning(state, self._parameters.own_values(), action))

    def _grouped(self, observation: Vector) -> Observation:
        return {name: observation[entries] for name, (entries, _) in self.observation_groups.items()} or observation

    def _step(self, running: Bool, rng: Rng | None) -> _Report:
        """Step the running envs. One that diverges keeps its state and observation from before."""
        zero = constant(0.0, FLOAT64)
        report = Variable(_Report(array([zero] * self.info_rows), zero, truncated=(False,) * self._task.truncates))
        with when(running):
            task = self._parameters.task()
            state = self._store.load()
            action, valid = self._action()
            meter = SteppingMeter(task.conventions.arithmetic, self._rings, rng)
            noise = self._parameters.noise
            with self._recording(_OF_STEP, state, action):
                state, outcome = transition(task, state, action, rng, noise.on_action(action), meter)
                observation = noise.on_observation(joined(outcome.observation))
            verdict = outcome.verdict

            sound = {ACTION: valid}
            unchecked = self._grouped(self._observation.without_stretches(observation))
            for cause, each in watched(task, state, verdict, unchecked, meter).items():
                sound[cause] = _within(each.bound, *array(each.values).flat)
            self.divergence_causes = list(sound)
            is_sound = array(list(sound.values())).all()
            with when(~is_sound):
                self._io.write("divergence", _first_failure(list(sound.values())))
            with when(is_sound):
                with part():
                    self._store.save(state)
                    self._observation.set(observation)
                self._rings.set_cursors(meter.cursors)
                info = flattened(verdict.info | verdict.step_info)
                truncated = (verdict.truncated,) * task.truncates
                report.set(_Report(info, verdict.reward, True, verdict.terminated, outcome.contact_overflow, truncated))
        return report.get()

    def _finish_step(self, stepping: Bool, before: EpisodeStatus, report: _Report) -> tuple[Bool, Bool]:
        """Count the step and write its reward and flags. Returns which envs ended, and which of those diverged."""
        steps = minimum(before.steps + 1, MAX_STEPS)
        limit = self._io.parameter("max_episode_steps", INT)
        diverged = stepping & ~report.taken
        truncated = diverged | (stepping & (limit > 0) & (steps >= limit))
        for by_rule in report.truncated:
            truncated = truncated | by_rule
        ended = report.terminated | truncated
        with when(stepping):
            self._store.save_episode(EpisodeStatus(steps, ended, before.has_terminated | report.terminated, diverged))
        self._io.write("reward", report.reward)
        self._io.write("terminated", report.terminated)
        self._io.write("truncated", truncated)
        return ended, diverged

    def _reset(self) -> None:
        task = self._parameters.task()
        options = {name: self._io.parameter(option_argument(name), FLOAT64) for name in task.conventions.reset_options}
        last = self._store.load() if task.persistent else None
        state = reset(task, Rng(self._rng, task.conventions.arithmetic), options, last)
        self._store.save(state)
        self._parameters.keep(state.parameters)
        self._store.save_episode(EpisodeStatus())

    def _set_state(self) -> None:
        initial = self._task.system.initial
        qpos = self._io.read("qpos", FLOAT64, len(initial.qpos))
        qvel = self._io.read("qvel", FLOAT64, len(initial.qvel))
        self._store.save_motion(qpos, qvel)

    def _refresh(self, was_reset: Bool) -> Vector:
        """Make all that follows from the state match it. Returns the info of a reset."""
        arithmetic = self._task.conventions.arithmetic
        meter = RefreshingMeter(arithmetic, self._rings, Rng(self._rng, arithmetic), was_reset)
        task = self._parameters.task()
        state = self._store.load()
        with self._recording(_OF_REFRESH, state):
            state, observed, reported = refresh(task, state, meter)
            observation = joined(observed)
            if self._task.conventions.updates_at_once:
                self._store.save_variables(state)
            with when(was_reset | _within(MAX_OUTPUT, *self._observation.without_stretches(observation))):
                self._observation.set(observation)
            with when(was_reset & ("observation_noise" in self.own.drawn)):
                self._observation.set(self._parameters.noise.on_observation(observation))
        return flattened(reported)


def option_argument(name: str) -> str:
    return f"option_{name}"


def _spans(named: dict[str, Any]) -> dict[str, slice]:
    """Where each lies once they are flattened."""
    ends = [0, *itertools.accumulate(array(value).size for value in named.values())]
    return dict(zip(named, map(slice, ends, ends[1:]), strict=True))


def _first_failure(tests: list[Bool]) -> Int:
    """Counting from 1."""
    first = constant(0, INT)
    for number, passed in reversed(list(enumerate(tests, start=1))):
        first = select(passed, first, number)
    return first


def _within(bound: float, *values: Real) -> Bool:
    """False for NaN too."""
    return (abs(array(values) + 0.0) <= bound).all()
