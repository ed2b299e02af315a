"""The env of `backend="mujoco"`: the debugger of a task's rules, and the check before they are deployed."""

import copy
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded
from numpy.typing import NDArray

from warpenvs.compiler.runtime.buffers import checked, to_numpy
from warpenvs.envs.attributes import SingleAttributes
from warpenvs.envs.building import build_task
from warpenvs.envs.draws import drawn_values, require_free_of_builds
from warpenvs.envs.keywords import reset_options
from warpenvs.envs.randomization import NOISES, Variation, checked_draws, parameter
from warpenvs.envs.rendering import CAMERA_KEYWORDS
from warpenvs.rng.legacy import HostLegacyGenerator
from warpenvs.rng.seeds import RANDOMIZATION, STEPS
from warpenvs.task.built import BuiltTask
from warpenvs.task.calls import Observation
from warpenvs.task.divergence import ACTION, report, watched
from warpenvs.task.eager import EagerMujoco, EagerRng, NotFinite, untraced
from warpenvs.task.meters import EagerMeter, FrameQueue
from warpenvs.task.parameters import merged
from warpenvs.task.state import EnvState, PhysicalState
from warpenvs.task.transition import Outcome, refresh, reset, transition

# The kernel's keywords that have no meaning here, with the values that ask for nothing.
_KERNEL_ONLY = {"device": "cpu", "render_mode": None, "variation": None}
_KERNEL_ONLY |= dict.fromkeys(CAMERA_KEYWORDS)


class EagerRun:
    """One env's state and streams, moved by the functions that a kernel traces."""

    def __init__(self, task: BuiltTask) -> None:
        self.task = task
        self.state = task.initial
        self.is_ready = False
        self.step_stream = np.random.default_rng()
        self.legacy_stream = HostLegacyGenerator(None) if task.conventions.legacy_streams else None
        self.observation: Observation = {}
        self.queues: list[FrameQueue] | None = None  # of `measured`
        self.last_divergence: str | None = None
        self.reported: set[str | None] = set()  # the causes that the env has warned of

    def seed_steps(self, seed: int) -> None:
        """And the resets of a task on `RandomState`, which ignore the stream that they are given."""
        self.step_stream = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(0, STEPS)))
        if self.legacy_stream is not None:
            self.legacy_stream = HostLegacyGenerator(seed)

    def reset(
        self, stream: np.random.Generator, options: dict[str, float], review: Callable[[EnvState], EnvState]
    ) -> dict[str, Any]:
        """`review` has the start that the rule has made, before anything is observed or measured."""
        if self.queues is None:  # only a run of `observe` shows what to draw for
            self.move(self.state)
        rng = EagerRng(self.legacy_stream or stream)
        start = review(reset(self.task, rng, options, self.state))
        info = self._refresh(start, EagerMeter(self.queues, rng, is_reset=True))
        self.is_ready = True
        return info

    def move(self, state: EnvState) -> dict[str, Any]:
        """Returns the info there."""
        return self._refresh(state, EagerMeter(self.queues, None))

    def _refresh(self, state: EnvState, meter: EagerMeter) -> dict[str, Any]:
        self.state, self.observation, info = refresh(self.task, state, meter)
        self.queues = meter.queues
        return info

    def set_variable(self, name: str, values: NDArray[Any]) -> None:
        first = self.task.variables[name]
        values = np.broadcast_to(values, first.shape).astype(first.dtype)
        self.state = replace(self.state, vars=self.state.vars | {name: values})

    def step(self, action: NDArray[Any]) -> Outcome | None:
        """None if it diverges. It then keeps its state and observation, and diverges again until it is reset."""
        if self.state.episode.diverged:
            return None
        try:
            self.state, outcome = self._sound_transition(action)
        except NotFinite as error:
            self.last_divergence = error.cause
            self.state = replace(self.state, episode=replace(self.state.episode, diverged=True))
            return None
        self.observation = outcome.observation
        return outcome

    def _sound_transition(self, action: NDArray[Any]) -> tuple[EnvState, Outcome]:
        if not np.isfinite(action).all():
            raise NotFinite(ACTION)
        rng = EagerRng(self.step_stream)
        meter = EagerMeter(self.queues, rng)
        state, outcome = transition(self.task, self.state, action, rng, meter=meter)
        for cause, each in watched(self.task, state, outcome.verdict, outcome.observation, meter).items():
            if not (np.abs(each.values) <= each.bound).all():
                raise NotFinite(cause)
        self.queues = meter.queues
        return state, outcome


class EagerEnv(SingleAttributes, gymnasium.Env[Any, Any]):
    """A single env, with the seeds, spaces and outputs of one on a kernel."""

    def __init__(self, *, task: str, observation: Any = "state", build_seed: int = 0, keywords: dict[str, Any]) -> None:
        self._arguments = copy.deepcopy(
            {"task": task, "observation": observation, "build_seed": build_seed, "keywords": keywords}
        )
        for name, nothing in _KERNEL_ONLY.items():
            if keywords.get(name, nothing) not in (nothing, {}):
                raise ValueError(f'backend="mujoco" takes no {name}=, which needs a kernel')
        if not isinstance(observation, str) or observation not in ("state", "flat"):
            raise ValueError(f'with backend="mujoco", observation must be "state" or "flat", got {observation!r}')
        own = {name: value for name, value in keywords.items() if name not in (*_KERNEL_ONLY, "randomize")}
        built = build_task(task, own, ["backend", "observation", "randomize"])
        built, self._draws = checked_draws(built, keywords.get("randomize"))
        if refused := sorted(self._draws.keys() & {*NOISES}):
            raise ValueError(f'backend="mujoco" cannot randomize {refused[0]}, which needs a kernel')
        self._draw_stream: np.random.Generator | None = None
        self._system = EagerMujoco(built, Variation().draw(built, build_seed)[0].hfield_data)
        self._stepper = EagerRun(untraced(built, self._system))
        self._stepper.move(built.initial)

        self._is_flat = observation == "flat" or not isinstance(self._stepper.observation, dict)
        self._flat_space = built.conventions.observation_space(len(_joined(self._stepper.observation)))
        self.observation_space = self._space(self._observation())
        self.action_space = built.action_space
        self.metadata = {"render_modes": [], "render_fps": built.system.render_fps}
        self._task = built

    def _space(self, observation: Any) -> spaces.Space[Any]:
        if self._is_flat:
            return self._flat_space
        return spaces.Dict({name: spaces.Box(-np.inf, np.inf, x.shape, x.dtype) for name, x in observation.items()})

    def _observation(self) -> Any:
        observed = self._stepper.observation
        dtype = self._flat_space.dtype
        if isinstance(observed, dict) and not self._is_flat:
            return {name: group.astype(dtype) for name, group in observed.items()}
        return _joined(observed).astype(dtype)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        chosen = reset_options(self._task, options)
        self._warn_if_model_changed()
        super().reset(seed=int(seed) if isinstance(seed, np.integer) else seed)
        if seed is not None:
            self._stepper.seed_steps(int(seed) % 2**64)
        self._draw(seed)
        info = self._stepper.reset(self.np_random, chosen, self._checked_start)
        return self._observation(), info

    def _checked_start(self, state: EnvState) -> EnvState:
        task = self._task
        for name, entries in state.parameters.items():
            require_free_of_builds(task.name, name, parameter(task, name), self._draws.get(name, ()), entries)
        return state

    def _draw(self, seed: int | None) -> None:
        """The parameters that are due at a reset."""
        moments = ["reset"]
        if seed is not None or self._draw_stream is None:
            entropy = None if seed is None else int(seed) % 2**64
            self._draw_stream = np.random.default_rng(np.random.SeedSequence(entropy, spawn_key=(0, RANDOMIZATION)))
            # A single env on a kernel draws those of its build as it is seeded.
            moments.insert(0, "build")
        for moment in moments:
            for name, draws in sorted(self._draws.items()):
                values = drawn_values(parameter(self._task, name), draws, moment, self._draw_stream)
                if values:
                    self._system.drawn = merged(self._system.drawn, {name: values})

    def get_parameter(self, name: str) -> NDArray[np.float64]:
        """A copy of this episode's values of a parameter."""
        nominal = parameter(self._task, name).nominal
        system = self._system.with_settings(self._stepper.state.parameters)
        return np.array(system.parameter_values.get(name, nominal)).reshape(nominal.shape)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        self._require_reset("step()")
        outcome = self._stepper.step(self._checked(action))
        conventions = self._task.conventions
        if outcome is None:
            if self.last_divergence not in self._stepper.reported:
                self._stepper.reported.add(self.last_divergence)
                warnings.warn(report(self._task.name, str(self.last_divergence)), RuntimeWarning, stacklevel=2)
            return self._observation(), conventions.reward_type(0), False, True, {"diverged": True}
        verdict = outcome.verdict
        info = conventions.typed_info(verdict.info | verdict.step_info, getattr(action, "dtype", None) == np.float32)
        return self._observation(), conventions.reward_type(verdict.reward), verdict.terminated, verdict.truncated, info

    def _checked(self, action: Any) -> NDArray[Any]:
        """As a kernel reads it."""
        space = self._task.action_space
        if isinstance(space, spaces.Discrete):
            action = to_numpy(checked(action, "the action", (), "iub"))
            if not 0 <= action < space.n:
                raise ValueError(f"the action must be from 0 to {space.n - 1}, got {action}")
            return action.astype(np.int64)
        try:
            action = to_numpy(checked(action, "the action", space.shape))
        except ValueError as error:
            raise ValueError(f"Action dimension mismatch: {error}") from None  # in Gymnasium's words
        with np.errstate(over="ignore"):
            return action.astype(np.float32)

    def _require_reset(self, doing: str) -> None:
        if not self._stepper.is_ready:
            raise ResetNeeded(f"call reset() before {doing}")

    @property
    def last_divergence(self) -> str | None:
        return self._stepper.last_divergence

    @property
    def qpos(self) -> NDArray[np.float64]:
        return self._stepper.state.physics.qpos.copy()

    @property
    def qvel(self) -> NDArray[np.float64]:
        return self._stepper.state.physics.qvel.copy()

    def get_variable(self, name: str) -> Any:
        """A copy of one of `sim.vars`."""
        dtype = self._first_value(name).dtype
        return np.array(self._stepper.state.vars[name], dtype)[()]

    def set_variable(self, name: str, values: Any) -> None:
        self._stepper.set_variable(name, to_numpy(self._checked_variable(name, values, ())))

    def _send_input(self, name: str) -> None:
        """The rules read them where they are."""

    def _physics(self) -> PhysicalState:
        return self._stepper.state.physics

    def _eager_system(self) -> EagerMujoco:
        return self._system.with_settings(self._stepper.state.parameters)

    def set_state(self, qpos: Any, qvel: Any) -> None:
        """Move the env, and refresh what follows from its state. Its episode goes on."""
        self._require_reset("set_state()")
        state = self._stepper.state
        initial = self._system.initial
        qpos = to_numpy(checked(qpos, "qpos", initial.qpos.shape))
        qvel = to_numpy(checked(qvel, "qvel", initial.qvel.shape))
        physics = replace(state.physics, qpos=qpos, qvel=qvel, warm_start=initial.warm_start)
        self._stepper.move(replace(state, physics=physics))

    def __getstate__(self) -> dict[str, Any]:
        """For `pickle` and `copy.deepcopy`: how to build the env again, its run, and what others have set on it."""
        run = {name: value for name, value in vars(self._stepper).items() if name != "task"}
        kept = {name: x for name, x in vars(self).items() if name[0] != "_" or name.startswith("_np_random")}
        inputs = {"tunables": dict(self.tunables), "tables": dict(self._task.inputs.replaced)}
        kept["_draw_stream"] = self._draw_stream
        return {"arguments": self._arguments, "run": run, "kept": kept, "drawn": self._system.drawn, **inputs}

    def __setstate__(self, state: dict[str, Any]) -> None:
        type(self).__init__(self, **state["arguments"])
        vars(self._stepper).update(state["run"])
        vars(self).update(state["kept"])
        self._system.drawn = state["drawn"]
        for name, value in state["tunables"].items():
            self.set_tunable(name, value)
        for name, values in state["tables"].items():
            self.set_table(name, values)


def _joined(observation: Observation) -> NDArray[Any]:
    return np.concatenate([x.ravel() for x in observation.values()]) if isinstance(observation, dict) else observation
