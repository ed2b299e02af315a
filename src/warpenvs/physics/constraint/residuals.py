"""What the solver keeps of each constraint."""

from dataclasses import dataclass

from warpenvs.compiler import Place, Real, Vector
from warpenvs.physics.constraint.costs import EqualityCost


@dataclass(frozen=True)
class Residuals:
    """Of one row, or of the rows of one contact."""

    cost: EqualityCost
    invweight: Real
    here: Place[Vector]
    ahead: Place[Vector]  # at the Newton point
