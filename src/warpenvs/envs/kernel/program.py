"""The one kernel of an env: step, autoreset, masked reset and set_state, around any task's rules.

The autoreset mode, the time limit and the output types are run-time arguments, so they share one compilation.
"""

from dataclasses import dataclass, fields, replace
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
    when,
    zeros,
)
from warpenvs.envs.kernel.parameters import PerEnvParameters
from warpenvs.envs.keywords import MAX_STATE
from warpenvs.envs.task import Sim, Task
from warpenvs.physics.forward import State
from warpenvs.rng.generator import Generator
from warpenvs.rng.seeds import STEPS

STEP, RESET, SET_STATE = 1, 2, 3  # the `command` argument; at 0, a launch only seeds, sets a parameter or observes
NEXT_STEP, SAME_STEP = 1, 2  # the `autoreset` argument; 0 disables it
MAX_STEPS = 2**31 - 2

_MAX_OUTPUT = float(np.finfo(np.float32).max)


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
class _Episode:
    steps: Int = 0
    ended: Bool = False  # at the last step
    has_terminated: Bool = False
    diverged: Bool = False


@dataclass(frozen=True)
class _Transition:
    """What a step gave. For an env that did not step, or diverged, all is zero."""

    info: Vector
    reward: Real
    taken: Bool = False
    terminated: Bool = False
    contact_overflow: Bool = False


class Program:
    """A task's kernel, and the shapes that tracing it revealed."""

    observation_size: int
    observation_groups: dict[str, tuple[slice, tuple[int, ...]]]  # each one's entries and shape, if it has groups
    info_keys: list[InfoKey]  # those of `Task.info` come first
    info_rows: int

    def __init__(self, task: Task[Any], parameters: tuple[str, ...]) -> None:
        """`parameters` are those that differ by env."""
        self._task, self._parameter_names = task, parameters
        try:
            self.kernel = Kernel(task.name, self._trace, task.precision(), task.lanes)
        except IndexError as error:
            raise ValueError(
                f"the model does not fit the task ({error}): {task.name} with {task.keywords()}"
            ) from error

    def _trace(self, interface: Interface) -> None:
        self._io, self._rng = interface, Generator(interface)
        self._parameters = PerEnvParameters(interface, self._task, self._parameter_names)
        self._declare_state()
        command, autoreset = interface.parameter("command", INT), interface.parameter("autoreset", INT)
        selected, before = interface.selected("mask"), self._episode()
        self._rng.seed_on_request()
        self._step_rng = Generator(interface, "step_streams", STEPS) if self._task.draws_in_steps else None
        if self._step_rng:
            self._step_rng.seed_on_request()
        seeded = self._parameters.seed_on_request()

        overdue = (command == STEP) & (autoreset == NEXT_STEP) & before.ended
        stepping = (command == STEP) & ~overdue
        transition = self._step(stepping & ~before.diverged)
        ended, diverged = self._finish_step(stepping, before, transition)
        interface.write("final_observation", self._observation.get())
        interface.write("final_qpos", self._qpos.get(), transposed=True)
        interface.write("final_size", self._parameters.values("size"), transposed=True)
        if "mocap" in self._carried:
            interface.write("final_mocap", self._carried["mocap"].get(), transposed=True)
        interface.write("final_info", np.where(ended, transition.info, 0.0), transposed=True)

        resetting = overdue | (ended & (autoreset == SAME_STEP)) | (selected & (command == RESET))
        setting = selected & (command == SET_STATE)
        info, changed = Variable(transition.info), self._parameters.update(seeded, resetting, selected)
        with when(resetting):
            self._reset()
        with when(setting):
            self._set_state()
        with when(resetting | setting | changed):
            info.set(self._refresh(resetting))

        taken = transition.taken
        flags = Flags(
            taken | resetting, taken & ~resetting, ended, ended & taken, diverged, transition.contact_overflow
        )
        interface.write("observation", self._observation.get())
        interface.write("info", info.get(), transposed=True)
        interface.write("flags", list(vars(flags).values()), transposed=True)

    def _declare_state(self) -> None:
        task, state, initial = self._task, self._io.state, self._task.initial
        self._qpos, self._qvel = state("qpos", FLOAT64, len(initial.qpos)), state("qvel", FLOAT64, len(initial.qvel))
        self._warm_start = state("warm_start", FLOAT32, len(initial.warm_start))
        self._counters = state("episode", INT, len(fields(_Episode)))
        self._carried = {name: state(name, FLOAT64, len(values)) for name, values in task.carried().items()}

        # A trial of the task's rules, for their shapes. Nothing uses its results, so it leaves no code.
        sim = self._sim(task)
        sim.previous = task.remember(sim)
        self.observation_size, self.observation_groups, self.info_keys, self.info_rows = 0, {}, [], 0
        observation = task.observe(sim)
        for name, group in sorted(observation.items()) if isinstance(observation, dict) else ():
            first, self.observation_size = self.observation_size, self.observation_size + group.size
            self.observation_groups[name] = slice(first, self.observation_size), group.shape
        self.observation_size = len(_joined(observation))
        at_reset = task.info(sim)
        for name, value in self._score(task, sim, self._action()[0])[1].items():
            first, self.info_rows = self.info_rows, self.info_rows + array(value).size
            rows = slice(first, self.info_rows) if isinstance(value, np.ndarray) else first
            self.info_keys.append(InfoKey(name, rows, name in at_reset))
        self._observation = state("observation", FLOAT32, self.observation_size)
        self._previous = state("previous", FLOAT64, len(sim.previous))

    def _sim(self, task: Task[Any]) -> Sim:
        sim = task.sim(State(self._qpos.get(), self._qvel.get(), self._warm_start.get()))
        sim.carried = {name: place.get() for name, place in self._carried.items()}
        return sim

    def _save(self, sim: Sim | State) -> None:
        self._qpos.set(sim.qpos)
        self._qvel.set(sim.qvel)
        self._warm_start.set(sim.warm_start)
        for name, values in sim.carried.items() if isinstance(sim, Sim) else ():
            self._carried[name].set(values)

    def _episode(self) -> _Episode:
        steps, *flags = self._counters.get()
        return _Episode(steps, *[flag != 0 for flag in flags])

    def _save_episode(self, episode: _Episode) -> None:
        self._counters.set(array(list(vars(episode).values())))

    def _action(self) -> tuple[Any, Bool]:
        """The action, and whether it is one."""
        space = self._task.action_space()
        if isinstance(space, spaces.Discrete):
            (action,) = self._io.read("action", INT, 1)
            return action, (action >= 0) & (action < int(space.n))
        action = self._io.read("action", FLOAT32, space.shape[0])
        return action, np.isfinite(action).all()

    def _score(self, task: Task[Any], sim: Sim, action: Any) -> tuple[Real, dict[str, Real]]:
        """The reward and the info of a step."""
        reward = task.reward(sim, action)
        terms = reward if isinstance(reward, dict) else {}
        total = sum(terms.values()) if isinstance(reward, dict) else reward
        return total, {**task.info(sim), **task.step_info(sim, action), **terms}

    def _noisy(self, observation: Vector) -> Vector:
        if "observation_noise" not in self._parameter_names:
            return observation
        space = self._task.observation_space(len(observation))
        return np.clip(self._parameters.noisy("observation_noise", observation), space.low, space.high)

    def _step(self, running: Bool) -> _Transition:
        """Step the running envs. One that diverges keeps its state and observation from before."""
        zero = constant(0.0, FLOAT64)
        transition = Variable(_Transition(array([zero] * self.info_rows), zero))
        with when(running):
            task = self._parameters.task()
            sim, (action, valid) = self._sim(task), self._action()
            sim.previous, sim.has_terminated = self._previous.get(), self._episode().has_terminated
            sim.rng = self._step_rng
            task.step(sim, self._parameters.noisy("action_noise", action))
            (reward, info), terminated = self._score(task, sim, action), task.terminated(sim)
            values = _flattened(info)
            task.conclude(sim, action)
            observation = self._noisy(_joined(task.observe(sim)))
            sound = _within(MAX_STATE, *sim.qpos, *sim.qvel)
            # What `Task.info` reports is for people to read, so it may be infinite or NaN.
            scored = _flattened({key.name: info[key.name] for key in self.info_keys if not key.at_reset})
            sound &= _within(_MAX_OUTPUT, reward, *observation, *scored, *_flattened(sim.carried))
            with when(valid & sound):
                self._save(sim)
                self._observation.set(observation)
                self._previous.set(task.remember(sim))
                transition.set(_Transition(values, reward, True, terminated, sim.contact_overflow))
        return transition.get()

    def _finish_step(self, stepping: Bool, before: _Episode, transition: _Transition) -> tuple[Bool, Bool]:
        """Count the step and write its reward and flags. Returns which envs ended, and which of those diverged."""
        steps, limit = minimum(before.steps + 1, MAX_STEPS), self._io.parameter("max_episode_steps", INT)
        diverged = stepping & ~transition.taken
        truncated = diverged | (stepping & (limit > 0) & (steps >= limit))
        ended = transition.terminated | truncated
        with when(stepping):
            self._save_episode(_Episode(steps, ended, before.has_terminated | transition.terminated, diverged))
        self._io.write("reward", transition.reward)
        self._io.write("terminated", transition.terminated)
        self._io.write("truncated", truncated)
        return ended, diverged

    def _reset(self) -> None:
        task, initial = self._parameters.task(), self._task.initial
        sim = task.sim(State(array(initial.qpos), array(initial.qvel), array(initial.warm_start)))
        sim.carried = {name: array(values) for name, values in task.carried().items()}
        options = {name: self._io.parameter(option_argument(name), FLOAT64) for name in task.reset_options}
        task.reset(sim, self._rng, **options)
        self._save(sim)
        self._save_episode(_Episode())

    def _set_state(self) -> None:
        initial, read = self._task.initial, self._io.read
        qpos, qvel = read("qpos", FLOAT64, len(initial.qpos)), read("qvel", FLOAT64, len(initial.qvel))
        self._save(replace(initial, qpos=qpos, qvel=qvel))

    def _refresh(self, was_reset: Bool) -> Vector:
        """Make all that follows from the state match it. Returns the info of a reset."""
        task = self._parameters.task()
        sim = self._sim(task)
        observation, info = _joined(task.observe(sim)), _flattened(task.info(sim))
        self._previous.set(task.remember(sim))
        with when(was_reset | _within(_MAX_OUTPUT, *observation)):
            self._observation.set(observation)
        with when(was_reset & ("observation_noise" in self._parameter_names)):
            self._observation.set(self._noisy(observation))
        return np.concatenate([info, zeros(self.info_rows - len(info))])


def option_argument(name: str) -> str:
    return f"option_{name}"


def _flattened(info: dict[str, Any]) -> Vector:
    return array([x for value in info.values() for x in array(value).flat])


def _joined(observation: Vector | dict[str, Vector]) -> Vector:
    """Groups are in the order of their names, as Gymnasium flattens them."""
    return _flattened(dict(sorted(observation.items()))) if isinstance(observation, dict) else observation


def _within(bound: float, *values: Real) -> Bool:
    """False for NaN too."""
    return (abs(array(values) + 0.0) <= bound).all()
