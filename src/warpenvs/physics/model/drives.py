"""Tendons and actuators."""

from dataclasses import dataclass
from enum import IntEnum

from warpenvs.compiler import Real, Vector
from warpenvs.physics.model.constraints import FrictionLoss, Limit


@dataclass(frozen=True)
class Tendon:
    """Its length is a weighted sum of joint positions, or of the distances between sites."""

    joints: dict[int, float]
    stretches: tuple[tuple[int, int, float], ...]  # two sites and a weight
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
    TENDON = 3
    SITE = 4


class DynamicsType(IntEnum):
    """How an activation follows its control: MuJoCo's `mjtDyn`."""

    NONE = 0
    INTEGRATOR = 1
    FILTER = 2
    FILTER_EXACT = 3


@dataclass(frozen=True)
class Actuator:
    """Its force is `(gain * input + bias) @ (1, length, velocity)`. The input is the control, or the activation."""

    trntype: TransmissionType
    target: int
    gear: Vector  # (6,)
    gain: Vector
    bias: Vector
    ctrl_range: tuple[Real, Real]  # infinite if not limited
    force_range: tuple[Real, Real]
    dyntype: DynamicsType
    time_constant: float  # s
    activation: int  # its place in `act`, or -1
    act_range: tuple[Real, Real]
    actearly: bool  # on the activation at the step's end
    enabled: bool
