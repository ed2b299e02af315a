"""From a task's name and keywords to its rules."""

import dataclasses
import importlib
import typing
from collections.abc import Iterable
from typing import Any

from warpenvs.checks import convert, suggestion
from warpenvs.envs import custom
from warpenvs.envs.custom.adapter import CustomTask
from warpenvs.envs.registry import entry
from warpenvs.envs.task import Task
from warpenvs.task.keywords import defaults


def build_task(name: str, keywords: dict[str, Any], env_keywords: Iterable[str]) -> Task[Any]:
    """The named task with these keywords. `env_keywords` are the others that the caller takes, for error messages."""
    task_class: Any = entry(name).task
    if isinstance(task_class, str):
        module, _, class_name = task_class.partition(":")
        task_class = getattr(importlib.import_module(f"warpenvs.tasks.{module}"), class_name)
    if issubclass(task_class, custom.Task):
        _check_names(name, keywords, [*defaults(task_class), *env_keywords])
        return CustomTask.of(task_class, keywords)
    _check_names(name, keywords, [*[field.name for field in dataclasses.fields(task_class)], *env_keywords])
    hints = typing.get_type_hints(task_class)
    return task_class(**{keyword: convert(keyword, value, hints[keyword]) for keyword, value in keywords.items()})


def _check_names(name: str, keywords: Iterable[str], known: list[str]) -> None:
    for keyword in keywords:
        if keyword not in known:
            raise TypeError(
                f"{name} has no keyword {keyword!r}.{suggestion(keyword, known)} It has: {', '.join(known)}."
            )
