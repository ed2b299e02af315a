"""MuJoCo's muscle: its force by length and velocity, as a share of the peak force, and how it activates."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from warpenvs.compiler import Array, Real, Table, Vector, clip, maximum, select
from warpenvs.physics.model import Model
from warpenvs.physics.model.drives import MuscleCurves, MuscleTimes
from warpenvs.physics.smooth.tendons import Coordinate

T = TypeVar("T")


@dataclass(frozen=True)
class MuscleForces:
    """By actuator, for those that have a muscle's gain, its bias and its dynamics."""

    active: dict[int, tuple[Real, Real]]
    passive: dict[int, Real]
    rates: dict[int, Real]  # of activation


def muscle_forces(model: Model, coordinates: list[Coordinate], qvel: Vector, act: Vector, ctrl: Vector) -> MuscleForces:
    gains = {}
    biases = {}
    dynamics = {}
    for index, (actuator, at) in enumerate(zip(model.actuators, coordinates, strict=True)):
        if actuator.gain_curves is not None:
            gains[index] = actuator.gain_curves, at.value, at.jacobian @ qvel
        if actuator.bias_curves is not None:
            biases[index] = actuator.bias_curves, at.value
        if actuator.muscle_times is not None:
            dynamics[index] = actuator.muscle_times, clip(ctrl[index], *actuator.ctrl_range), act[actuator.activation]
    return MuscleForces(
        active=_looped(_active_force, gains, (0.0, 0.0)),
        passive=_looped(_passive_force, biases, 0.0),
        rates=_looped(_activation_rate, dynamics, 0.0),
    )


def _looped(function: Callable[..., T], arguments: dict[int, Any], like: T) -> dict[int, T]:
    """The function of each row of arguments, from one loop in the kernel, since a body has hundreds of muscles."""
    if not arguments:
        return {}
    results = Array.blank(like, len(arguments))
    for place, row in Table(list(arguments.values())).numbered():
        results.at(place).set(function(*row))
    return {key: results[place].get() for place, key in enumerate(arguments)}


def _active_force(curves: MuscleCurves, length: Real, velocity: Real) -> tuple[Real, Real]:
    """When fully active, and its derivative by the velocity. A pull is negative."""
    strain = _strain(curves, length)
    distance = strain * select(strain < 0, -curves.per_shortening, curves.per_lengthening)
    by_length = select(distance < 1, 1 - 0.5 * distance**2, 0.5 * maximum(2 - distance, 0.0) ** 2)
    speed = velocity * curves.per_vmax
    shortening = maximum(speed + 1, 0.0)
    lengthening = maximum(curves.fvmax - 1 - speed, 0.0)
    bend = 1 / maximum(curves.fvmax - 1, 1e-15)
    by_velocity = select(speed <= 0, shortening**2, curves.fvmax - bend * lengthening**2)
    slope = 2 * select(speed <= 0, shortening, bend * lengthening) * curves.per_vmax
    return -by_length * by_velocity, -by_length * slope


def _passive_force(curves: MuscleCurves, length: Real) -> Real:
    """Quadratic from the optimal length, and linear from halfway to `lmax`."""
    distance = maximum(_strain(curves, length), 0.0) * curves.per_lengthening
    return -curves.fpmax * select(distance < 1, 0.5 * distance**2, distance - 0.5)


def _activation_rate(times: MuscleTimes, ctrl: Real, act: Real) -> Real:
    excess = clip(ctrl, 0.0, 1.0) - act
    factor = 0.5 + 1.5 * clip(act, 0.0, 1.0)
    x = clip(excess * times.per_smoothing + 0.5, 0.0, 1.0)
    smooth_step = x**3 * (10 + x * (6 * x - 15))
    rising = select(times.per_smoothing > 0, smooth_step, select(excess > 0, 1.0, 0.0))
    time = rising * times.activation * factor + (1 - rising) * times.deactivation / factor
    return excess / maximum(time, 1e-15)


def _strain(curves: MuscleCurves, length: Real) -> Real:
    """How much longer than optimal the fibres are, as a share of that length."""
    return (length - curves.optimal_length) * curves.per_fibre_length
