"""MOVi's start: bodies placed one by one in the air, clear of each other, and thrown towards the middle."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from warpenvs.compiler import (
    Array,
    Bool,
    Int,
    Matrix,
    Real,
    Variable,
    Vector,
    array,
    iterate,
    maximum,
    repeat,
    sincos,
    sqrt,
    when,
    zeros,
)
from warpenvs.geometry.spatial import Pose, join, quaternion_matrix
from warpenvs.scenes.bodies import Bodies, Motion, Placement

# m: the corners of the region that holds each body's bounding box.
REGION = np.array([[-5.0, -5.0, 1.0], [5.0, 5.0, 5.0]])
TARGET = 4.0  # m: each body heads for a point within this of the origin along x and y, a second away

_TRIES = 100


@dataclass(frozen=True)
class _Box:
    pose: Pose
    half: Vector  # m

    @property
    def reach(self) -> Vector:
        """From its middle, along the world's axes."""
        return abs(self.pose.rotation) @ self.half

    def meets(self, other: "_Box") -> Bool:
        """False if a face of either parts the two."""
        between = other.pose.position - self.pose.position
        spread = abs(self.pose.rotation.T @ other.pose.rotation)
        near = abs(between @ self.pose.rotation) <= self.half + spread @ other.half
        return near.all() & (abs(between @ other.pose.rotation) <= other.half + self.half @ spread).all()


def throw(bodies: Bodies, uniform: Callable[[int], Vector]) -> None:
    """Set the placements and motions. `uniform` draws so many numbers from 0 to 1."""
    boxes = Array.blank(_Box(Pose(zeros(3), zeros(3, 3)), zeros(3)), bodies.slots)
    top = Variable[Real](0.0)
    for index in bodies:
        body = bodies.fixed.at(index).get()
        bounds = body.size * bodies.library.form(body.shape).box
        for attempt, keep_going in iterate(_TRIES + 1):
            draws = uniform(8)
            # In a region that is too full, a body goes above all the others.
            box, placement = _place(bounds, draws[:6], np.where(attempt == _TRIES, top.get() + 0.01, 0.0))
            boxes.at(index).set(box)
            bodies.placements.at(index).set(placement)
            velocity = TARGET * (2 * draws[6:] - 1) - placement.position[:2]
            bodies.motions.at(index).set(Motion(join(velocity, [0.0]), zeros(3)))
            keep_going(_meets_any(box, boxes, index))
        box = boxes.at(index).get()
        top.set(maximum(top.get(), box.pose.position[2] + box.reach[2]))


def _place(bounds: Matrix, draws: Vector, above: Real) -> tuple[_Box, Placement]:
    # Shoemake's uniform rotation.
    first, second = (array(sincos(math.tau * draw)) for draw in draws[1:3])
    quaternion = join(sqrt(1 - draws[0]) * first, sqrt(draws[0]) * second)
    rotation = quaternion_matrix(quaternion)
    reach = _Box(Pose(zeros(3), rotation), bounds[1]).reach
    middle = REGION[0] + reach + draws[3:] * np.maximum(REGION[1] - REGION[0] - 2 * reach, 0.0)
    middle[2] = maximum(middle[2], above + reach[2])
    return _Box(Pose(middle, rotation), bounds[1]), Placement(middle - rotation @ bounds[0], quaternion)


def _meets_any(box: _Box, boxes: Array[_Box], count: Int) -> Bool:
    meets = Variable[Bool](False)
    for other in repeat(count):
        with when(box.meets(boxes.at(other).get())):
            meets.set(True)
    return meets.get()
