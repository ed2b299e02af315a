"""A tunable's course over training: straight lines between points of env steps and values."""

import bisect
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from warpenvs.checks import between, convert, refuse
from warpenvs.task.built import BuiltTask
from warpenvs.task.inputs import tunable_value

Points = list[list[Any]]  # each is [env steps, value]


def checked_schedule(given: Any, key: str) -> dict[str, Points]:
    """As plain lists, which a checkpoint stores as JSON."""
    if not isinstance(given, Mapping):
        refuse(key, "a table, from the names of tunables to their points", given)
    return {name: _checked_points(points, f"{key}.{name}") for name, points in given.items()}


def _checked_points(given: Any, key: str) -> Points:
    pairs = isinstance(given, (list, tuple)) and all(isinstance(x, (list, tuple)) and len(x) == 2 for x in given)
    if not (pairs and given):
        refuse(key, "a list of [steps, value], such as [[0, 0.0], [1e6, 1.0]]", given)
    steps = [between(0, math.inf)(convert(f"the steps of {key}", x, int), f"the steps of {key}") for x, _ in given]
    if steps != sorted(steps):
        refuse(f"the steps of {key}", "in rising order", steps)
    values = [value.tolist() if isinstance(value, (np.ndarray, np.generic)) else value for _, value in given]
    return [list(point) for point in zip(steps, values, strict=True)]


def check_tunables(schedule: dict[str, Points], task: BuiltTask) -> None:
    """Every point is checked before training, so that none can end a run halfway."""
    for name, points in schedule.items():
        tunable = task.inputs.tunable(name)
        for _, value in points:
            if not np.isfinite(tunable_value(f"schedule.{name}", tunable, value)).all():
                refuse(f"each value of schedule.{name}", "finite", value)


def follow(schedule: dict[str, Points], envs: Any, steps: int) -> dict[str, NDArray[Any]]:
    """Give the tunables their values after so many steps, and return those."""
    values = {}
    for name, points in schedule.items():
        value = _value_at(points, steps)
        is_whole = np.asarray(envs.get_tunable(name)).dtype.kind != "f"
        envs.set_tunable(name, np.rint(value) if is_whole else value)
        values[name] = np.asarray(envs.get_tunable(name))
    return values


def _value_at(points: Points, steps: int) -> NDArray[np.float64]:
    """It is level before the first point and after the last. Of points with equal steps, the last holds from there."""
    passed = bisect.bisect_right(points, steps, key=lambda point: point[0])
    start, first = points[max(passed - 1, 0)]
    end, last = points[min(passed, len(points) - 1)]
    share = (steps - start) / (end - start) if end > start else 0.0
    first = np.asarray(first, float)
    return first + share * (np.asarray(last, float) - first)
