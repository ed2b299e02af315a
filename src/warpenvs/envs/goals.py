"""The methods of a goal-conditioned task that hindsight replay calls, outside the kernel and on NumPy's arrays."""

from collections.abc import Callable
from typing import Any

from gymnasium import spaces

from warpenvs.task.arithmetic import NUMPY
from warpenvs.task.built import BuiltTask
from warpenvs.task.inputs import inputs_readable

GOAL_METHODS = ("compute_reward", "compute_terminated", "compute_truncated")  # as Gymnasium-Robotics names them
_GROUPS = ("achieved_goal", "desired_goal")


def goal_method(task: BuiltTask, observations: spaces.Space[Any], name: str) -> Callable[..., Any]:
    """Only an env that observes goals has one. Another task's method of that name is a helper of its own."""
    if not isinstance(observations, spaces.Dict) or not all(group in observations.spaces for group in _GROUPS):
        raise AttributeError(f"{name} is for an env that observes the groups {' and '.join(_GROUPS)}")
    if not callable(method := getattr(task.rules, name, None)):
        raise AttributeError(f"{task.name} has no method {name}(achieved_goal, desired_goal, info)")
    return inputs_readable(task.inputs, NUMPY)(method)
