"""A task's tunables as single numbers, each with the range of its slider."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from warpenvs.envs.vector import WarpVectorEnv

_REACH = 4  # times its starting value, for a tunable that declares no range
_LEAST_POSITIONS = 100
_INT_LIMIT = 2**31 - 1


@dataclass(frozen=True)
class Dial:
    name: str
    index: tuple[int, ...]  # in the tunable's array; empty if it is one number
    value: Any  # a bool, an int or a float, as are the rest
    low: Any
    high: Any
    step: Any

    @property
    def label(self) -> str:
        return f"{self.name}{list(self.index) or ''}"

    def turn(self, envs: WarpVectorEnv, value: Any) -> None:
        """The range holds here too, since a number that is being typed may lie anywhere."""
        values = np.array(envs.get_tunable(self.name))
        values[self.index] = min(max(value, self.low), self.high)
        envs.set_tunable(self.name, values)


def dials(envs: WarpVectorEnv) -> list[Dial]:
    return [
        dial(name, index, number.item(), envs._task.inputs.tunable(name).range)
        for name, values in envs.tunables.items()
        for index, number in np.ndenumerate(values)
    ]


def dial(name: str, index: tuple[int, ...], value: Any, declared: tuple[float, float] | None) -> Dial:
    """The range is widened to hold the value, unless that is infinite: the slider then starts at an end."""
    if isinstance(value, bool):
        return Dial(name, index, value, False, True, True)
    finite = [value] if math.isfinite(value) else []
    ends = [*(declared or ((0, _REACH * value) if value and finite else (-1, 1))), *finite]
    low = min(ends)
    high = max(ends)
    if isinstance(value, int):
        return Dial(name, index, value, max(math.floor(low), -_INT_LIMIT), min(math.ceil(high), _INT_LIMIT), 1)
    step = 10.0 ** math.floor(math.log10((high - low or 1) / _LEAST_POSITIONS))
    return Dial(name, index, float(min(max(value, low), high)), float(low), float(high), step)
