"""How constraints give way, and those that a model declares: limits, friction loss and equalities."""

from dataclasses import dataclass

from warpenvs.compiler import Bool, Real, Vector
from warpenvs.geometry.spatial import Pose


@dataclass(frozen=True)
class SolverParams:
    """How a constraint gives way: MuJoCo's solref and solimp, clamped and ready to use."""

    stiffness: Real  # 1/s^2
    damping: Real  # 1/s
    first_impedance: Real  # at zero depth
    last_impedance: Real  # at the full width and beyond
    inverse_width: Real
    midpoint: Real
    power: Real


@dataclass(frozen=True)
class Limit:
    low: Real
    high: Real
    margin: Real
    solver_params: SolverParams

    @property
    def is_wide(self) -> bool:
        """Whether only the nearer end can act, so that one row serves both."""
        return self.high - self.low > 2 * self.margin


@dataclass(frozen=True)
class FrictionLoss:
    loss: Real  # N, or N m
    solver_params: SolverParams


@dataclass(frozen=True)
class JointEquality:
    """An equality of two joints or tendons: the first's travel from qpos0 is a polynomial in the second's."""

    id: int
    active: Bool
    of_tendons: bool
    first: int
    second: int  # -1 for none
    polynomial: Vector
    solver_params: SolverParams


@dataclass(frozen=True)
class ConnectOrWeld:
    """An equality that makes points of two bodies meet, and for a weld, their frames."""

    id: int
    active: Bool
    bodies: tuple[int, int]
    anchors: tuple[Pose, Pose]  # in those bodies' frames
    torque_scale: float | None  # m; None unless it is a weld
    solver_params: SolverParams
    sites: tuple[int, int] | None  # if those are its anchors

    @property
    def on_sites(self) -> bool:
        return self.sites is not None
