"""Tendons and actuators."""

from dataclasses import dataclass
from enum import IntEnum

from warpenvs.compiler import Real, Vector
from warpenvs.physics.model.constraints import FrictionLoss, Limit


@dataclass(frozen=True)
class Wrap:
    """A sphere or a cylinder in a tendon's way."""

    geom: int
    side_site: int | None  # the tendon passes on this site's side, or through the geom if the site is inside


@dataclass(frozen=True)
class Stretch:
    """A tendon's way from one site to the next."""

    first: int
    second: int
    weight: float  # one over its pulley's divisor
    wrap: Wrap | None

    @property
    def sites(self) -> tuple[int, int]:
        return self.first, self.second


@dataclass(frozen=True)
class Tendon:
    """Its length is a weighted sum of joint positions, or of the lengths of stretches."""

    joints: dict[int, float]
    stretches: tuple[Stretch, ...]
    stiffness: Real
    slack: tuple[Real, Real]  # the lengths between which the spring is at rest
    damping: Real
    length0: Real  # at qpos0
    limit: Limit | None
    friction: FrictionLoss | None
    force_range: tuple[Real, Real]  # of all its actuators together


class TransmissionType(IntEnum):
    """What an actuator pulls on: MuJoCo's `mjtTrn`."""

    JOINT = 0
    SLIDER_CRANK = 2
    TENDON = 3
    SITE = 4
    BODY = 5  # adhesion


class DynamicsType(IntEnum):
    """How an activation follows its control: MuJoCo's `mjtDyn`."""

    NONE = 0
    INTEGRATOR = 1
    FILTER = 2
    FILTER_EXACT = 3
    MUSCLE = 4


@dataclass(frozen=True)
class MuscleCurves:
    """How a muscle's force depends on its actuator's length and velocity."""

    optimal_length: Real  # of the actuator, at which the active force peaks
    per_fibre_length: Real  # one over MuJoCo's L0
    per_shortening: Real  # one over the strain that halves the active force, halfway to `lmin`
    per_lengthening: Real  # likewise to `lmax`
    per_vmax: Real  # one over the actuator's speed of shortening at which no active force is left
    fpmax: Real
    fvmax: Real


@dataclass(frozen=True)
class MuscleTimes:
    activation: Real  # s
    deactivation: Real  # s
    per_smoothing: Real  # one over `tausmooth`, or zero for a hard switch between the two


@dataclass(frozen=True)
class Actuator:
    """Its force is `(gain * input + bias) @ (1, length, velocity)`. The input is the control, or the activation.

    A muscle's gain and bias are its peak force, which its curves scale.
    """

    trntype: TransmissionType
    target: int
    reference: int  # the refsite or the slider's site, or -1
    in_parent: bool  # a ball or free joint's torque is about its parent's axes
    crank_length: float  # m
    gaps: dict[frozenset[int], float]  # m, for each pair of geoms through which a body adheres
    period: float  # of the length, for a servo that takes the short way round; else zero
    gear: Vector  # (6,)
    gain: Vector
    bias: Vector
    gain_curves: MuscleCurves | None
    bias_curves: MuscleCurves | None
    ctrl_range: tuple[Real, Real]  # infinite if not limited
    force_range: tuple[Real, Real]
    dyntype: DynamicsType
    time_constant: float  # s
    muscle_times: MuscleTimes | None
    activation: int  # its place in `act`, or -1
    act_range: tuple[Real, Real]
    actearly: bool  # on the activation at the step's end
    enabled: bool
