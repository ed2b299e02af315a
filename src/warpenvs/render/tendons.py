"""The paths along which spatial tendons are drawn, as the corners between straight pieces."""

from collections.abc import Callable

import mujoco
import numpy as np

from warpenvs.compiler import Real, Variable, Vector, array, repeat, select, sqrt
from warpenvs.geometry.spatial import normalized
from warpenvs.physics.model import Model
from warpenvs.physics.smooth.wrapping import Obstacle, wrapped

HANGING_PIECES = 16
WRAPPED_PIECES = 6  # to the geom, four around it, and on
_NEWTON_STEPS = 6


def hanging_length(source: mujoco.MjModel, model: Model, index: int) -> float | None:
    """If it is a string between two sites, which MuJoCo draws sagging while they are nearer than this."""
    tendon = model.tendons[index]
    driven = source.actuator_trnid[source.actuator_trntype == int(mujoco.mjtTrn.mjTRN_TENDON), 0]
    is_loose = not (source.tendon_damping[index] or source.tendon_frictionloss[index] or index in driven)
    if not (is_loose and tendon.stretches and source.tendon_num[index] == 2 and np.any(model.gravity)):
        return None
    is_spring = source.tendon_stiffness[index] > 0
    low, high = (source.tendon_lengthspring if is_spring else source.tendon_range)[index].tolist()
    return high if (is_spring or source.tendon_limited[index]) and low == 0 < high else None


def piece_count(source: mujoco.MjModel, model: Model, index: int) -> int:
    if hanging_length(source, model, index):
        return HANGING_PIECES
    return sum(WRAPPED_PIECES if stretch.wrap else 1 for stretch in model.tendons[index].stretches)


def catenary(span: Vector, up: Vector, length: Real) -> Callable[[Real], Vector]:
    """From a share of a string's length to the point there, if it hangs from the origin to `span`."""
    rise = span @ up
    level = span - rise * up
    reach = np.maximum(sqrt(level @ level), 1e-4 * length)
    # Half the reach, in radii of the curve at its lowest point, is the z at which sinh(z) / z has this value.
    ratio = sqrt(np.maximum((length**2 - rise**2) / reach**2, 1.001))
    root = Variable(np.minimum(sqrt(6 * (ratio - 1)), 2 * np.log(2 * ratio)))
    for _ in repeat(_NEWTON_STEPS):
        z = root.get()
        decay = np.exp(-2 * z)
        root.add(-(z + np.log((1 - decay) / (2 * z * ratio))) / ((1 + decay) / (1 - decay) - 1 / z))
    decay = np.exp(-2 * root.get())
    radius = reach / (2 * root.get())
    first_arc = 0.5 * (rise * (1 + decay) / (1 - decay) - length)  # from the lowest point to the start

    def from_lowest(arc: Real) -> Vector:
        height = sqrt(radius**2 + arc**2)
        return np.sign(arc) * radius * np.log((abs(arc) + height) / radius) / reach * level + height * up

    start = from_lowest(first_arc)
    miss = span - (from_lowest(first_arc + length) - start)
    is_slack = ratio**2 > 1.002
    return lambda share: np.where(
        is_slack, from_lowest(first_arc + share * length) - start + share * miss, share * span
    )


def wrapped_path(start: Vector, end: Vector, obstacle: Obstacle) -> list[Vector]:
    """In the geom's frame. If the tendon is straight, the corners all lie on it."""
    route = wrapped(start, end, obstacle)
    round_axes = array([1.0, 1.0, float(obstacle.is_sphere)])

    def first_touch(origin: Vector, direction: Vector) -> Vector:
        flat, way = origin * round_axes, direction * round_axes
        inverse = 1 / np.maximum(way @ way, 1e-12)
        nearest = -(flat @ way) * inverse
        offset = flat + nearest * way
        gap = obstacle.radius**2 - offset @ offset
        distance = nearest - select(gap > 1e-4 * obstacle.radius**2, sqrt(abs(gap) * inverse), 0.0)
        return origin + np.clip(distance, 0.0, route.length) * direction

    first, last = first_touch(start, route.leaving), first_touch(end, -route.arriving)
    bend = (route.leaving - route.arriving) * round_axes
    is_arc = (bend @ bend > 1e-8) & np.logical_not(obstacle.inside)

    def between(a: Vector, b: Vector, outward: Vector) -> Vector:
        on_geom = obstacle.radius * normalized(outward * round_axes, (1.0, 0.0, 0.0)) + 0.5 * (a + b) * (1 - round_axes)
        return np.where(is_arc, on_geom, 0.5 * (a + b))

    middle = between(first, last, bend)
    return [
        start,
        first,
        between(first, middle, first + middle),
        middle,
        between(middle, last, middle + last),
        last,
        end,
    ]


def obstacle_of(is_sphere: bool, radius: Real, side: Vector, has_side: Real) -> Obstacle:
    """`side` is the side site in the geom's frame."""
    inside = has_side & (side @ side < radius**2)
    side = side if is_sphere else normalized(side * [1.0, 1.0, 0.0], (1.0, 0.0, 0.0))
    return Obstacle(np.bool_(is_sphere), radius, np.where(has_side, side, 0.0), inside)
