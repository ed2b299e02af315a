"""Running a task's rules on one env, with errors for what they must not do or return."""

import numbers
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
from gymnasium import spaces

from warpenvs.compiler import Bool, Real, Vector
from warpenvs.compiler.strict import Scalar, kind_of_all, objects
from warpenvs.compiler.trace.scalar import Value, same
from warpenvs.task.built import BuiltTask
from warpenvs.task.inputs import inputs_readable
from warpenvs.task.lint import model_unchanged, traced_once
from warpenvs.task.measuring import current_meter
from warpenvs.task.meters import Meter
from warpenvs.task.rng import Rng
from warpenvs.task.sim import FORCES, Sim
from warpenvs.task.state import EnvState
from warpenvs.task.values import one_bool, unchanged

Observation = Vector | dict[str, Any]  # a vector, or named groups of any shape

_ENV_KEYS = ("diverged", "contact_overflow", "final_obs", "final_info")
_WRAPPER_KEYS = ("episode", "terminal_observation", "TimeLimit.truncated")  # Gymnasium's and SB3's
_NUMBERS = (float, Scalar, Value, numbers.Real, np.bool_)


class Calls:
    """The rules share one `sim`, and so all that follows from its state. The given state is not changed."""

    def __init__(self, task: BuiltTask, state: EnvState) -> None:
        self._task = task
        self._rules = task.rules
        self._name = task.name
        self._arithmetic = task.conventions.arithmetic
        self._sim = Sim(task.system, state, self._arithmetic)

    @property
    def state(self) -> EnvState:
        """As the calls so far have left it."""
        return self._sim._state()

    def reset(self, rng: Rng, options: Mapping[str, Real]) -> None:
        with self._calling("reset") as sim:
            self._rules.reset(sim, rng, **options)
        self._check_changes("reset")

    def step(self, action: Any, rng: Any) -> Bool:
        """Apply the action and step the physics. Returns whether contacts overflowed."""
        with self._calling("apply_action") as sim:
            if self._rules.apply_action(sim, self._action(action), rng) is not None:  # type: ignore[func-returns-value]
                raise TypeError(
                    f"{self._name}.apply_action returns a value, which nothing uses. Assign it to sim.ctrl."
                )
        overflow = sim._step(lambda: self._calling("apply_action"))
        self._check_changes("apply_action")
        return overflow

    def reward(self, action: Any) -> Real | dict[str, Real]:
        with self._reading("reward") as sim:
            reward = self._rules.reward(sim, self._action(action))
            if isinstance(reward, Mapping):
                return self._named(reward, "reward", 0)
            return self._numbers(reward, "reward", 0)

    def info(self) -> dict[str, Any]:
        with self._reading("info") as sim:
            return self._named(self._rules.info(sim), "info", 1)

    def step_info(self, action: Any) -> dict[str, Any]:
        return self._named(self._task.conventions.step_info(self._sim, self._action(action)), "step_info", 1)

    def terminated(self) -> Bool:
        return self._test("terminated")

    def truncated(self) -> Bool:
        return self._test("truncated") if self._task.truncates else False

    def _test(self, method: str) -> Bool:
        with self._reading(method) as sim:
            return one_bool(f"{self._name}.{method}", getattr(self._rules, method)(sim), self._arithmetic)

    def update(self, action: Any, rng: Any) -> None:
        with self._calling("update") as sim:
            self._rules.update(sim, None if action is None else self._action(action), rng)
        self._check_changes("update")

    def observe(self, meter: Meter | None = None) -> Observation:
        meter = meter or Meter(self._arithmetic)
        with self._reading("observe") as sim:
            token = current_meter.set(meter)
            try:
                observed = self._rules.observe(sim)
            finally:
                current_meter.reset(token)
            meter.finish()
            if not isinstance(observed, Mapping):
                return self._group(self._numbers(observed, "observation", 1))
            if not observed:
                raise ValueError(f"{self._name}.observe returns an empty dict")
            groups = self._named(observed, "observe", None)
        return {name: self._group(groups[name]) for name in sorted(groups)}  # as Gymnasium flattens them

    def _group(self, values: Any) -> Any:
        values = self._arithmetic.lower(values, "f")
        if not values.size:
            raise ValueError(f"{self._name}.observe returns an empty array")
        return values if self._task.conventions.scalar_groups else values.reshape(values.shape or 1)

    def _action(self, action: Any) -> Any:
        space = self._task.action_space
        action = self._arithmetic.lift(action)
        if self._task.conventions.clips_actions and isinstance(space, spaces.Box):
            return np.clip(action, space.low, space.high)
        return action

    @contextmanager
    def _calling(self, method: str) -> Iterator[Sim]:
        task = self._task
        loans = self._sim._loans
        loans.clear()
        settings = self._sim._start.parameters
        with ExitStack() as checks:
            # A model with meshes is slow to compare, and a rule may run many times.
            if task.conventions.lints and method not in task.called:
                checks.enter_context(model_unchanged(self._rules, method))
            if task.conventions.lints and self._arithmetic.is_traced:  # untraced, a rule may keep notes for debugging
                checks.enter_context(traced_once(self._rules, method))
            task.called.add(method)
            checks.enter_context(inputs_readable(task.inputs, self._arithmetic))
            yield self._sim
        if method != "reset" and self._sim._start.parameters is not settings:
            raise ValueError(f"{self._name}.{method} calls sim.set_parameter. Only reset may.")
        for loan in loans:
            if loan.has_unread_write:
                raise ValueError(
                    f"{self._name}.{method} writes to {loan.name}, which is a copy, so the env does not change. "
                    "Move things through qpos, qvel or mocap_pos, and set parameters with "
                    "sim.set_parameter in reset. For an array to work in, take its .copy()."
                )

    @contextmanager
    def _reading(self, method: str) -> Iterator[Sim]:
        before = self._sim._contents()
        with self._calling(method) as sim:
            yield sim
        if not unchanged(before, sim._contents()):
            raise ValueError(f"{self._name}.{method} changes sim. Only reset, apply_action and update may.")

    def _check_changes(self, method: str) -> None:
        if not all(same(x, 0) for x in self._sim._contents(*FORCES)):
            raise ValueError(f"{self._name}.{method} applies a force, which would be lost. Do that in apply_action.")
        for name, first in self._task.variables.items():
            value = getattr(self._sim.vars, name)
            what = f"{self._name}'s variable {name}"
            if kind_of_all(value, first) != first.dtype.kind:
                kind = "a bool" if first.dtype.kind == "b" else "an int"
                raise ValueError(f"{what} starts as {kind}, and cannot hold more. Start it at 0.0.")
            known = [x for x in objects(value).flat if isinstance(x, numbers.Integral)]
            if first.dtype.kind == "i" and not all(-(2**31) <= int(x) < 2**31 for x in known):
                raise ValueError(f"{what} is an int of 32 bits, which cannot hold {value}")

    def _numbers(self, value: Any, what: str, most_axes: int | None) -> Any:
        values = objects(value)
        if not all(isinstance(x, _NUMBERS) for x in values.flat):
            advice = " Join vectors with np.hstack." if values.ndim else ""
            raise TypeError(f"{self._name}'s {what} must be numbers, got {type(value).__name__}.{advice}")
        if most_axes is not None and values.ndim > most_axes:
            if values.size != 1:
                form = "a vector" if most_axes else "one number"
                raise ValueError(f"{self._name}'s {what} must be {form}, got the shape {values.shape}")
            values = values.reshape((1,) * most_axes)
        return self._arithmetic.lower(values, "f")[()]

    def _named(self, values: Any, method: str, most_axes: int | None) -> dict[str, Any]:
        if not isinstance(values, Mapping):
            raise TypeError(f"{self._name}.{method} must return a dict, got {type(values).__name__}")
        taken = _ENV_KEYS if method == "observe" else _ENV_KEYS + _WRAPPER_KEYS
        for key in values:
            if not isinstance(key, str) or key.startswith("_") or key in taken:
                raise ValueError(f"{self._name}.{method} has the key {key!r}, which is no string, or one that envs use")
        return {key: self._numbers(value, f"{method} {key!r}", most_axes) for key, value in values.items()}
