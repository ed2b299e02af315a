"""The backward kernels of an env: of its step, and of the refresh that follows a reset or a change from outside.

Each traces the task's rules again, from what the env's kernel has put on a tape. The cotangent of all that an env
carries from one launch to the next is one row, its *memory*.
"""

import itertools
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from warpenvs.compiler import (
    FLOAT32,
    FLOAT64,
    Bool,
    Interface,
    Kernel,
    Tape,
    TapeLayout,
    Variable,
    Vector,
    array,
    cast,
    constant,
    map_record,
    select,
    sqrt,
    vjp,
    when,
    with_slope,
    zeros,
)
from warpenvs.envs.kernel.noise import StepNoise
from warpenvs.envs.kernel.observations import joined
from warpenvs.envs.kernel.parameters import OwnValues, state_name
from warpenvs.envs.kernel.rings import RecallingMeter, remembered_frames
from warpenvs.rng.generator import Generator
from warpenvs.task.built import BuiltTask
from warpenvs.task.meters import MeasuredTerm
from warpenvs.task.rng import Rng
from warpenvs.task.state import EnvState
from warpenvs.task.transition import refresh, transition

Arrays = dict[str, Vector]


@dataclass(frozen=True)
class Beginning:
    """What a step or a refresh starts from."""

    state: EnvState
    own: OwnValues
    action: Any = None


class Record:
    """A tape of the env's kernel, with the places on it that a backward kernel starts from."""

    def __init__(self, name: str) -> None:
        """In the root block of that kernel."""
        self.layout = TapeLayout(name)
        self._tape: Tape | None = Tape(self.layout)

    @contextmanager
    def recording(self, beginning: Beginning) -> Iterator[None]:
        assert self._tape is not None
        self.beginning = self._tape.put(beginning)
        with self._tape.recording():
            yield

    def finish(self, interface: Interface, has_run: Bool, was_reset: Bool) -> None:
        assert self._tape is not None
        self.flags = self._tape.put((has_run, was_reset))
        self._tape.write(interface)
        self._tape = None  # or it would keep the whole trace


class BackwardKernels:
    """They take cotangents under the names of the outputs, and give those of the inputs under "by_" and their names."""

    def __init__(
        self,
        task: BuiltTask,
        records: tuple[Record, Record],
        parameters: Collection[str],
        terms: list[MeasuredTerm],
        observation_size: int,
    ) -> None:
        """`records` are of the step and of the refresh. `parameters` are those that get gradients."""
        self._task = task
        self.of_step, self.of_refresh = records
        self.parameters = sorted(parameters)
        self._terms = terms
        self._observation_size = observation_size
        sizes = {name: len(values) for name, values in self._carried(task.initial).items()}
        sizes |= {_frames(number): remembered_frames(term) * term.size for number, term in enumerate(terms)}
        *starts, self.memory_size = itertools.accumulate(sizes.values(), initial=0)
        self.spans = {name: slice(x, x + sizes[name]) for name, x in zip(sizes, starts, strict=True)}  # of the memory
        real = task.system.precision()
        self.step = Kernel(f"the gradient of {task.name}", self._trace_step, real, task.lanes)
        self.refresh = Kernel(f"the gradient of {task.name}'s resets", self._trace_refresh, real, task.lanes)

    def _carried(self, state: EnvState) -> Arrays:
        """Its floats that outlast a launch. The warm start changes no result, so it has no gradient."""
        task = self._task
        stored = {*task.conventions.stored, *(["eq_relpose"] if task.system.switched else [])}
        names = ["qpos", "qvel", *(name for name in ("act", "ctrl", "mocap", "eq_relpose") if name in stored)]
        floats = [name for name, first in task.variables.items() if first.dtype.kind == "f"]
        physics = {name: array(getattr(state.physics, name)) for name in names}
        return physics | {variable_key(name): array(state.vars[name]).ravel() for name in floats}

    def _inputs(self, beginning: Beginning) -> tuple[Arrays, Arrays, Any]:
        """Only the derivatives of earlier frames matter, since the tape has what was observed of them."""
        memory = self._carried(beginning.state)
        for number in range(len(self._terms)):
            span = self.spans[_frames(number)]
            memory[_frames(number)] = array([constant(0.0, FLOAT32)] * (span.stop - span.start))
        return memory, {name: beginning.own.values[name] for name in self.parameters}, beginning.action

    def _resumed(
        self, beginning: Beginning, memory: Arrays, parameters: Arrays, generator: Generator
    ) -> tuple[BuiltTask, EnvState, StepNoise]:
        """As the env's kernel had them, but from the inputs that are being differentiated."""
        state = beginning.state
        physics = {name: values for name, values in memory.items() if name in vars(state.physics)}
        variables = {
            name: memory[key].reshape(np.shape(values)) if (key := variable_key(name)) in memory else values
            for name, values in state.vars.items()
        }
        own = replace(beginning.own, values=beginning.own.values | parameters)
        system = self._task.system
        if system.constant_count(parameters):
            own = replace(own, constants=with_slope(own.constants, system.constants(own.of_system)))
        task = self._task.on(system.with_parameters(own.of_system, own.constants)) if own.of_system else self._task
        deviations = {name: values.item for name, values in own.values.items() if name not in own.of_system}
        resumed = replace(state, physics=replace(state.physics, **physics), vars=variables)
        return task, resumed, StepNoise(task, deviations, generator)

    def _meter(self, memory: Arrays, rng: Rng | None, was_reset: Bool | None) -> RecallingMeter:
        past = [memory[_frames(number)] for number in range(len(self._terms))]
        return RecallingMeter(self._task.conventions.arithmetic, self._terms, past, rng, was_reset)

    def _memory(self, state: EnvState, meter: RecallingMeter) -> Vector:
        return np.concatenate([*self._carried(state).values(), *meter.past])

    def _stepped(self, beginning: Beginning, generator: Generator, inputs: tuple[Arrays, Arrays, Any]) -> Any:
        memory, parameters, action = inputs
        task, state, noise = self._resumed(beginning, memory, parameters, generator)
        rng = Rng(generator, task.conventions.arithmetic) if task.conventions.draws_in_steps else None
        meter = self._meter(memory, rng, None)
        state, outcome = transition(task, state, action, rng, noise.on_action(action), meter)
        return self._memory(state, meter), noise.on_observation(joined(outcome.observation)), outcome.verdict.reward

    def _refreshed(self, beginning: Beginning, generator: Generator, was_reset: Bool, inputs: tuple[Any, ...]) -> Any:
        memory, parameters, _ = inputs
        task, state, noise = self._resumed(beginning, memory, parameters, generator)
        meter = self._meter(memory, Rng(generator, task.conventions.arithmetic), was_reset)
        state, observed, _ = refresh(task, state, meter)
        observation = joined(observed)
        return self._memory(state, meter), np.where(was_reset, noise.on_observation(observation), observation)

    def _pulled_back(self, tape: Tape, beginning: Beginning, function: Callable[..., Any], given: Any) -> Arrays:
        """The inputs' cotangents, by their names as arguments."""
        with tape.playing():
            _, pull_back = vjp(function, self._inputs(beginning))
        memory, parameters, action = pull_back(given)
        found = {state_name(name): values for name, values in parameters.items()}
        found["memory"] = np.concatenate([*memory.values()])
        return found | ({"action": action} if isinstance(action, np.ndarray) else {})

    def _given(self, interface: Interface) -> tuple[Vector, Vector]:
        """Of the memory and of the observation. A later launch may have shown that again, as the "latest"."""
        observed = [interface.read(name, FLOAT32, self._observation_size) for name in ("observation", "latest")]
        return interface.read("memory", FLOAT32, self.memory_size), observed[0] + observed[1]

    def _trace_step(self, interface: Interface) -> None:
        tape = Tape(self.of_step.layout)
        tape.read(interface)
        has_run, was_reset = tape.get(self.of_step.flags)
        beginning = tape.get(self.of_step.beginning)
        memory, observation = (np.where(was_reset, 0.0, each) for each in self._given(interface))
        observation = observation + interface.read("final_observation", FLOAT32, self._observation_size)
        (reward,) = interface.read("reward", FLOAT32, 1)
        function = partial(self._stepped, beginning, Generator(interface))  # whose draws all come from the tape
        widths = {state_name(name): len(beginning.own.values[name]) for name in self.parameters}
        widths["memory"] = self.memory_size
        if isinstance(beginning.action, np.ndarray):
            widths["action"] = len(beginning.action)
        results = Variable({name: zeros(width) for name, width in widths.items()})
        with when(has_run):
            results.set(self._pulled_back(tape, beginning, function, (memory, observation, reward)))
        bound = interface.parameter("max_gradient_norm", FLOAT64)
        with when(bound > 0):
            results.set(_clipped(results.get(), bound))
        for name, values in results.get().items():
            interface.write(f"by_{name}", values)

    def _trace_refresh(self, interface: Interface) -> None:
        """An env that was not refreshed passes its cotangents on."""
        tape = Tape(self.of_refresh.layout)
        tape.read(interface)
        has_run, was_reset = tape.get(self.of_refresh.flags)
        beginning = tape.get(self.of_refresh.beginning)
        memory, observation = self._given(interface)
        function = partial(self._refreshed, beginning, Generator(interface), was_reset)
        parameters = {state_name(name): zeros(len(beginning.own.values[name])) for name in self.parameters}
        results = Variable(parameters | {"memory": memory})
        with when(has_run):
            results.set(self._pulled_back(tape, beginning, function, (memory, observation)))
        for name, values in (results.get() | {"observation": np.where(has_run, 0.0, observation)}).items():
            interface.write(f"by_{name}", values)


def variable_key(name: str) -> str:
    """Among the spans of the memory."""
    return f"vars.{name}"


def _frames(term: int) -> str:
    return f"frames {term}"


def _clipped(cotangents: Arrays, bound: Any) -> Arrays:
    """All by one factor, which brings those of the memory and the action within the bound; or zero if not finite."""
    measured = array([cast(x, FLOAT64) for name in ("memory", "action") for x in cotangents.get(name, ())])
    norm = sqrt(measured @ measured)
    factor = cast(select(norm > bound, bound / norm, 1.0), FLOAT32)
    return map_record(lambda x: select(np.isfinite(norm) & np.isfinite(x), factor * x, 0.0), cotangents)
