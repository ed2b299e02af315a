"""The settings of the pass that takes the slip out of friction."""

from dataclasses import dataclass


@dataclass(frozen=True)
class NoSlip:
    iterations: int
    tolerance: float
