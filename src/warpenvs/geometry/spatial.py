"""Rotations, poses and spatial vectors.

Quaternions are (w, x, y, z). A spatial vector is (angular, linear): a motion is a rotation rate and the velocity of
the point at the origin; a force is a torque about the origin and a force.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from warpenvs.compiler import Matrix, Real, Vector, array, map_record, maximum, narrow, select, sincos, sqrt, zeros


def join(*parts: Any) -> Vector:
    return array([x for part in parts for x in part])


def cross(a: Vector, b: Vector) -> Vector:
    return np.cross(array(a), b)


def skew(v: Vector) -> Matrix:
    """The matrix of `cross(v, ...)`."""
    return array([[0.0, -v[2], v[1]], [v[2], 0.0, -v[0]], [-v[1], v[0], 0.0]])


def normalized(v: Vector, fallback: Any) -> Vector:
    """`v` at length one, or `fallback` where it is too short to have a direction."""
    square = v @ v
    scale = 1 / sqrt(maximum(square, 1e-30))
    return array([select(square < 1e-30, other, x * scale) for x, other in zip(v, fallback, strict=True)])


def axes_across(direction: Vector) -> Matrix:
    """As rows, two axes that are perpendicular to a unit vector and to each other."""
    aside = np.where(abs(direction[0]) < 0.6, np.eye(3)[0], np.eye(3)[1])
    across = normalized(cross(direction, aside), (0.0, 0.0, 1.0))
    return np.stack([across, cross(direction, across)])


def largest_axis(values: Vector) -> Vector:
    """1 at the largest of three, and 0 at the others."""
    first = (values[0] >= values[1]) & (values[0] >= values[2])
    second = np.logical_not(first) & (values[1] >= values[2])
    return np.where(array([first, second, np.logical_not(first | second)]), 1.0, 0.0)


def narrowed(values: Vector) -> Vector:
    return map_record(narrow, values)


def tidy(constants: Any) -> Any:
    """Constants with their rounding errors around whole numbers removed, so that zeros and ones fold."""
    nearest = np.rint(constants) + 0.0
    return np.where(abs(constants - nearest) < 1e-13, nearest, constants)


def unit_quaternion(q: Vector) -> Vector:
    return normalized(q, (1.0, 0.0, 0.0, 0.0))


def quaternion_product(a: Vector, b: Vector) -> Vector:
    return join([a[0] * b[0] - a[1:] @ b[1:]], a[0] * b[1:] + b[0] * a[1:] + cross(a[1:], b[1:]))


def quaternion_matrix(q: Vector) -> Matrix:
    turn = skew(q[1:])
    return np.eye(3) + 2 * (q[0] * turn + turn @ turn)


def rotation_quaternion(rotation_vector: Vector) -> Vector:
    angle = sqrt(maximum(rotation_vector @ rotation_vector, 1e-30))
    sine, cosine = sincos(0.5 * angle)
    return join([cosine], rotation_vector * (sine / angle))


def conjugate(q: Vector) -> Vector:
    return join([q[0]], -array(q[1:]))


def rotation_vector(q: Vector) -> Vector:
    """The inverse of `rotation_quaternion`, with an angle of at most pi."""
    sine = sqrt(maximum(q[1:] @ q[1:], 1e-30))
    return q[1:] * (select(q[0] < 0, -2.0, 2.0) * np.arctan2(sine, abs(q[0])) / sine)


def matrix_quaternion(m: Matrix) -> Vector:
    """Of either sign. Each row below is a multiple of the quaternion, and the longest is the most precise."""
    twist = (m - m.T)[[2, 0, 1], [1, 2, 0]]
    both = m + m.T
    trace = np.trace(m)
    best = join([1 + trace], twist)
    largest = best[0]
    for axis in range(3):
        row = join([twist[axis]], both[axis] + (1 - trace) * np.eye(3)[axis])
        best = np.where(row[1 + axis] > largest, row, best)
        largest = maximum(row[1 + axis], largest)
    return unit_quaternion(array(best))


def axis_rotation(axis: Vector, angle: Real) -> Matrix:
    """The rotation about a constant unit axis."""
    sine, cosine = sincos(angle)
    along = tidy(np.outer(axis, axis))
    return along + cosine * array(np.eye(3) - along) + sine * skew(axis)


@dataclass(frozen=True)
class Pose:
    """A frame as seen from another."""

    position: Vector  # m
    rotation: Matrix  # its columns are the frame's axes

    @staticmethod
    def identity() -> Pose:
        return Pose(zeros(3), array(np.eye(3)))

    def __matmul__(self, inner: Pose) -> Pose:
        return Pose(self.point(inner.position), self.rotation @ inner.rotation)

    def point(self, local: Vector) -> Vector:
        return self.position + self.rotation @ local

    def motion(self, local: Vector) -> Vector:
        """A spatial motion, from this frame to the one that sees it."""
        spin = self.rotation @ local[:3]
        return join(spin, self.rotation @ local[3:] + cross(self.position, spin))

    def force(self, local: Vector) -> Vector:
        """Likewise a spatial force."""
        return np.roll(self.motion(np.roll(local, 3)), 3)


def velocity_at(motion: Vector, point: Vector) -> Vector:
    return motion[3:] + cross(motion[:3], point)


def motion_cross(velocity: Vector, motion: Vector) -> Vector:
    """The rate of change of a motion vector that is carried along at `velocity`."""
    spin = velocity[:3]
    drift = velocity[3:]
    return join(cross(spin, motion[:3]), cross(spin, motion[3:]) + cross(drift, motion[:3]))


def force_cross(velocity: Vector, force: Vector) -> Vector:
    """The rate of change of a force or momentum that is carried along at `velocity`."""
    spin = velocity[:3]
    drift = velocity[3:]
    return join(cross(spin, force[:3]) + cross(drift, force[3:]), cross(spin, force[3:]))


def force_at(point: Vector, force: Vector) -> Vector:
    return join(cross(point, force), force)


def lower(matrix: Matrix) -> Vector:
    """The lower triangle, row by row."""
    return array(matrix)[np.tril_indices(len(matrix))]


def symmetric(triangle: Vector) -> Matrix:
    """The symmetric matrix with this lower triangle."""
    size = int((2 * len(triangle)) ** 0.5)
    matrix = zeros(size, size)
    rows, columns = np.tril_indices(size)
    matrix[rows, columns] = matrix[columns, rows] = triangle
    return matrix


def lower_outer(a: Vector, b: Vector) -> Vector:
    """`lower(np.outer(a, b))`, without tracing the upper triangle."""
    rows, columns = np.tril_indices(len(a))
    return a[rows] * b[columns]
