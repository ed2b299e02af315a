"""Summing up the episodes of a rollout, in memory that does not grow."""

import math
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray


@dataclass
class Spread:
    """Running statistics. All but the count are None while it is zero."""

    count: int = 0
    mean: float | None = None
    std: float | None = None
    min: float | None = None
    max: float | None = None

    def add(self, values: NDArray[Any]) -> None:
        if not len(values):
            return
        share = len(values) / (self.count + len(values))
        shift = float(values.mean()) - (self.mean or 0.0)
        variance = (1 - share) * ((self.std or 0.0) ** 2 + share * shift**2) + share * float(values.var())
        self.count = self.count + len(values)
        self.mean = (self.mean or 0.0) + share * shift
        self.std = variance**0.5
        self.min = min(float(values.min()), math.inf if self.min is None else self.min)
        self.max = max(float(values.max()), -math.inf if self.max is None else self.max)


@dataclass(kw_only=True)
class Statistics:
    steps: int = 0  # of each env
    returns: Spread = field(default_factory=Spread)  # of the counted episodes that ended
    lengths: Spread = field(default_factory=Spread)
    unfinished_returns: Spread = field(default_factory=Spread)  # so far, of those that a limit by steps cut short
    diverged: int = 0  # episodes
    contact_overflows: int = 0  # env steps
    seconds: float = 0.0  # spent in `step`
