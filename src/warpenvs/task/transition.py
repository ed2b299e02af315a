"""An env's reset and step, as functions from one state to the next. They know nothing of a kernel's arrays."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from warpenvs.compiler import Bool, Real
from warpenvs.task.built import BuiltTask
from warpenvs.task.calls import Calls, Observation
from warpenvs.task.rng import Rng
from warpenvs.task.state import EnvState


@dataclass(frozen=True)
class Verdict:
    """What the rules make of the state that an action has led to."""

    reward: Real
    info: dict[str, Any]  # for people to read, so it may be infinite or NaN
    step_info: dict[str, Any]  # the terms of the reward, and all else that is not reported after a reset
    terminated: Bool


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    observation: Observation
    contact_overflow: Bool


def reset(task: BuiltTask, rng: Rng, options: Mapping[str, Real]) -> EnvState:
    calls = Calls(task, task.initial)
    calls.reset(rng, options)
    return calls.state


def transition(
    task: BuiltTask, state: EnvState, action: Any, rng: Rng | None, applied: Any = None
) -> tuple[EnvState, Outcome]:
    """`applied` is the action as it reaches the robot, if noise has changed it. The episode is left to the caller."""
    calls = Calls(task, state)
    contact_overflow = calls.step(action if applied is None else applied, rng)
    verdict = judge(task, calls, action)
    calls.update(action, rng)
    observation = calls.observe()
    return calls.state, Outcome(verdict, observation, contact_overflow)


def judge(task: BuiltTask, calls: Calls, action: Any) -> Verdict:
    reward = calls.reward(action)
    terms = reward if isinstance(reward, dict) else {}
    total = sum(terms.values()) if isinstance(reward, dict) else reward
    info = calls.info()
    if shared := sorted(terms.keys() & info.keys()):
        raise ValueError(f"{task.name}'s reward and info both have the key {shared[0]!r}")
    return Verdict(total, info, calls.step_info(action) | terms, calls.terminated())


def refresh(task: BuiltTask, state: EnvState) -> tuple[EnvState, Observation, dict[str, Any]]:
    """For a state that no step has led to: itself with its variables up to date, its observation and its info."""
    calls = Calls(task, state)
    observation, info = calls.observe(), calls.info()
    if task.conventions.updates_at_once:
        calls.update(None, None)
    return calls.state, observation, info
