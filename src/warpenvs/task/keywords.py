"""The keywords of a user's task: its class attributes that hold plain data or a `Tunable`."""

import inspect
import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from warpenvs.checks import convert
from warpenvs.task.contract import Task
from warpenvs.task.declarations import Tunable
from warpenvs.task.inputs import tunable_value

_RESERVED = """
    task num_envs device output autoreset_mode seed rebuild threads max_episode_steps observation randomize variation
    render_mode width height camera_id camera_name default_camera_config max_geom visual_options
    model dt data state qpos qvel spec metadata closed observation_space engine pictures stepper
"""
_SCALARS: dict[Any, type] = {key: kind for kind in (bool, int, float, str) for key in (kind, kind.__name__)}


def _plain(value: Any) -> Any:
    """As something that can be hashed and written as JSON. Raises `TypeError` if there is no such form."""
    if isinstance(value, (np.ndarray, np.generic)):
        value = value.tolist()
    if isinstance(value, (list, tuple)):
        return tuple(map(_plain, value))
    if value is None or isinstance(value, (bool, int, float)):
        return value
    return os.fspath(value)


def defaults(rules: type[Task]) -> dict[str, Any]:
    found = {}
    for name in dict.fromkeys(name for base in reversed(rules.__mro__) for name in vars(base) if name[0] != "_"):
        value = inspect.getattr_static(rules, name)
        try:
            _plain(value.default if isinstance(value, Tunable) else value)
        except TypeError:
            continue
        if name in _RESERVED.split():
            raise ValueError(f"{rules.__name__}.{name} has a name that envs use themselves; give it another")
        found[name] = value
    return found


def chosen(rules: type[Task], given: Mapping[str, Any]) -> dict[str, Any]:
    """Every keyword with its value, which must be of the kind that its annotation or else its default says."""
    hints = {name: hint for base in reversed(rules.__mro__) for name, hint in inspect.get_annotations(base).items()}
    values = {}
    for name, default in defaults(rules).items():
        if isinstance(default, Tunable):
            values[name] = _plain(tunable_value(name, default, given.get(name, default.default)))
            continue
        value = given.get(name, default)
        usual = _plain(default)
        kind = _SCALARS.get(hints.get(name, type(usual)))
        if name not in hints and kind is int and isinstance(value, (float, np.floating)):
            kind = float
        unbounded = kind is float and isinstance(value, float) and math.isinf(value)
        if kind is not None and name in given and not unbounded:
            value = convert(name, value, kind)
        try:
            values[name] = _plain(value)
        except TypeError:
            raise TypeError(f"{name} must be a number, a string, None or a list of those, got {value!r}") from None
    return values


def instance(rules: type[Task], values: Mapping[str, Any]) -> Task:
    """A value is an array or a list if its default is."""
    task = rules()
    usual = defaults(rules)
    for name, value in values.items():
        if isinstance(usual[name], Tunable):
            continue
        if isinstance(value, tuple) and isinstance(usual[name], np.ndarray):
            value = np.array(value, dtype=float if usual[name].dtype.kind == "f" else None)
        elif isinstance(value, tuple) and isinstance(usual[name], list):
            value = list(value)
        setattr(task, name, value)
    return task
