"""Registering users' own tasks. Their pickles name `_registered`, so it stays in this module."""

from __future__ import annotations

import numbers
import sys
from contextlib import suppress
from typing import Any

from gymnasium.envs.registration import parse_env_id, spec
from gymnasium.error import Error

from warpenvs.envs.registry import BUNDLED_TASKS, NAMESPACE, Entry, add, import_from_anywhere
from warpenvs.task.contract import Task


class _Name(str):
    """A task's name. Unpickling it imports the module that registered the task, as a spawned worker must."""

    module: str

    def __reduce__(self) -> tuple[Any, ...]:
        return _registered, (str(self), self.module)


def _registered(name: str, module: str) -> _Name:
    if module not in sys.modules:
        with suppress(ImportError):  # building the env says that there is no such task
            import_from_anywhere(module)
    named = _Name(name)
    named.module = module
    return named


def register(id: str, task: type[Task], max_episode_steps: int = 1000, reward_threshold: float | None = None) -> None:
    """Make a task known under a Gymnasium id to `gymnasium.make`, `gymnasium.make_vec` and the adapters.

    Args:
        id: The id, such as "MyRobot-v0". It may not have a colon, or be that of a task of warpenvs.
        task: A subclass of `Task` that has `observe` and `reward`, and no `__init__`.
        max_episode_steps: The default time limit of an episode, in steps.
        reward_threshold: The return at which the task counts as solved, for Gymnasium's `EnvSpec`.

    Raises:
        TypeError: If `task` is not such a class.
        ValueError: If the id is malformed or taken, or the time limit is not a positive int.
    """
    if not isinstance(id, str):
        raise TypeError(f'id must be a string, such as "MyRobot-v0", got {id!r}')
    if not (isinstance(task, type) and issubclass(task, Task)):
        raise TypeError(f"task must be a subclass of warpenvs.Task, got {task!r}")
    try:
        parse_env_id(id)
    except Error as error:
        raise ValueError(error) from None
    if ":" in id or id.removeprefix(f"{NAMESPACE}/") in BUNDLED_TASKS:
        raise ValueError(f"the id {id!r} {'has a colon' if ':' in id else 'is taken by a task of warpenvs'}")
    if not isinstance(max_episode_steps, numbers.Integral) or max_episode_steps < 1:
        raise ValueError(f"max_episode_steps must be a positive int, got {max_episode_steps!r}")
    for method in ("observe", "reward"):
        if getattr(task, method) is getattr(Task, method):
            raise TypeError(f"{task.__name__} needs a method {method}")
    if task.__init__ is not object.__init__:
        advice = "Class attributes are keywords as they are, and setup() can work out the rest."
        raise TypeError(f"{task.__name__} must not have an __init__ or be a dataclass. {advice}")
    summary = (task.__doc__ or "").strip().partition("\n")[0]
    add(Entry(task, summary, int(max_episode_steps), reward_threshold, id))
    keywords = spec(id).kwargs
    caller = sys._getframe(1).f_globals.get("__name__", "__main__")
    keywords["task"] = _registered(keywords["task"], caller if caller in sys.modules else "__main__")
