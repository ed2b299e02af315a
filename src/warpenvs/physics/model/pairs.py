"""The pairs of geoms that may touch."""

from dataclasses import dataclass

from warpenvs.compiler import Real, Vector
from warpenvs.physics.model.constraints import SolverParams


@dataclass(frozen=True)
class ContactParams:
    """The contact parameters of a pair of geoms."""

    friction: Vector  # sliding (2), spinning, rolling (2)
    solver_params: SolverParams
    friction_damping: Real  # 1/s; an elliptic cone may have its own


@dataclass(frozen=True)
class Pair:
    """Two geoms that may touch. The second can always move."""

    first: int
    second: int
    condim: int
    margin: Real
    surface: ContactParams
    deciding: tuple[int, int]  # the geoms whose sliding friction, if it is changed, changes the pair's in proportion
    deciding_friction: float  # the higher of theirs, unchanged
