"""An env's reset and step, as functions from one state to the next. They know nothing of a kernel's arrays."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from warpenvs.compiler import Bool, Real
from warpenvs.task.built import BuiltTask
from warpenvs.task.calls import Calls, Observation
from warpenvs.task.meters import Meter
from warpenvs.task.rng import Rng
from warpenvs.task.state import EnvState


@dataclass(frozen=True)
class Verdict:
    """What the rules make of the state that an action has led to."""

    reward: Real
    info: dict[str, Any]  # for people to read, so it may be infinite or NaN
    step_info: dict[str, Any]  # the terms of the reward, and all else that is not reported after a reset
    terminated: Bool
    truncated: Bool = False  # by the task's own rule


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    observation: Observation
    contact_overflow: Bool


def reset(task: BuiltTask, rng: Rng, options: Mapping[str, Real], last: EnvState | None = None) -> EnvState:
    """`last` is the state that the persistent variables are taken from."""
    variables = dict(task.variables)
    if last is not None:
        arithmetic = task.conventions.arithmetic
        for name in task.persistent:
            kept = arithmetic.lift(last.vars[name])
            # Or the env would diverge in every episode from now on.
            variables[name] = arithmetic.lower(np.where(np.isfinite(kept), kept, variables[name]))
    calls = Calls(task, replace(task.initial, vars=variables))
    calls.reset(rng, options)
    return calls.state


def transition(
    task: BuiltTask, state: EnvState, action: Any, rng: Rng | None, applied: Any = None, meter: Meter | None = None
) -> tuple[EnvState, Outcome]:
    """`applied` is the action as it reaches the robot, if noise has changed it. The episode is left to the caller."""
    calls = Calls(task, state)
    contact_overflow = calls.step(action if applied is None else applied, rng)
    verdict = judge(task, calls, action)
    calls.update(action, rng)
    observation = calls.observe(meter)
    return calls.state, Outcome(verdict, observation, contact_overflow)


def judge(task: BuiltTask, calls: Calls, action: Any) -> Verdict:
    reward = calls.reward(action)
    terms = reward if isinstance(reward, dict) else {}
    total = sum(terms.values()) if isinstance(reward, dict) else reward
    info = calls.info()
    if shared := sorted(terms.keys() & info.keys()):
        raise ValueError(f"{task.name}'s reward and info both have the key {shared[0]!r}")
    return Verdict(total, info, calls.step_info(action) | terms, calls.terminated(), calls.truncated())


def refresh(
    task: BuiltTask, state: EnvState, meter: Meter | None = None
) -> tuple[EnvState, Observation, dict[str, Any]]:
    """For a state that no step has led to: itself with its variables up to date, its observation and its info."""
    calls = Calls(task, state)
    observation, info = calls.observe(meter), calls.info()
    if task.conventions.updates_at_once:
        calls.update(None, None)
    return calls.state, observation, info
