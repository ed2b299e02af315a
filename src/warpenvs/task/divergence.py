"""What must stay finite for a step to count, each under the words that a divergence is reported in."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from warpenvs.task.built import BuiltTask
from warpenvs.task.calls import Observation
from warpenvs.task.meters import Meter
from warpenvs.task.state import MAX_STATE, EnvState
from warpenvs.task.transition import Verdict

MAX_OUTPUT = float(np.finfo(np.float32).max)
ACTION = "the action"


@dataclass(frozen=True)
class Watched:
    values: Any
    bound: float = MAX_OUTPUT  # on their size


def watched(
    task: BuiltTask, state: EnvState, verdict: Verdict, observation: Observation, meter: Meter
) -> dict[str, Watched]:
    """In the order in which a step makes them, so that the first to fail is the nearest to the cause."""
    physics = state.physics
    stored = task.conventions.stored
    found = {f"sim.{name}": Watched(getattr(physics, name)) for name in ("ctrl", "mocap") if name in stored}
    found["the state"] = Watched([*physics.qpos, *physics.qvel], MAX_STATE)
    found |= {f"sim.{name}": Watched(getattr(physics, name)) for name in ("act", "bodies") if name in stored}
    found |= {f"the term {name!r}": Watched(value) for name, value in verdict.step_info.items()}
    found["the reward"] = Watched(verdict.reward)
    found |= {f"the variable {name!r}": Watched(value) for name, value in state.vars.items()}
    if meter.terms:
        found["a measured term"] = Watched(meter.watched)
    if isinstance(observation, dict):
        return found | {f"the observation {name!r}": Watched(group) for name, group in observation.items()}
    return found | {"the observation": Watched(observation)}


def report(task_name: str, cause: str, env: int | None = None) -> str:
    subject = task_name if env is None else f"env {env} of {task_name}"
    return f"{subject} diverged, which ends its episode: {cause} was not finite, or out of range"
