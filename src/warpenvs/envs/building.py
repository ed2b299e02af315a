"""From a task's name and keywords to a task that is ready to run."""

import importlib
from collections.abc import Iterable
from typing import Any

from warpenvs.envs.registry import entry
from warpenvs.task.built import BuiltTask
from warpenvs.task.contract import Task
from warpenvs.task.keywords import defaults


def task_class(name: str) -> type[Task]:
    found = entry(name).task
    if not isinstance(found, str):
        return found
    module, _, class_name = found.partition(":")
    return getattr(importlib.import_module(f"warpenvs.tasks.{module}"), class_name)


def takes_keyword(name: str, keyword: str) -> bool:
    """Whether it is a keyword of the task itself. That comes before an env's keyword that is newer than the task."""
    return hasattr(task_class(name), keyword) and keyword in defaults(task_class(name))


def build_task(name: str, keywords: dict[str, Any], env_keywords: Iterable[str]) -> BuiltTask:
    """The named task with these keywords. `env_keywords` are the others that the caller takes, for error messages."""
    return task_class(name).__build__(name, keywords, env_keywords)
