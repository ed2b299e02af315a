"""The separating axes of two boxes."""

import math

import numpy as np

from warpenvs.compiler import Bool, Real, Variable, Vector, maximum, select, sqrt, when, zeros
from warpenvs.geometry.shapes import ContactPoint, Shape
from warpenvs.geometry.spatial import cross, largest_axis

_PARALLEL = 1e-6  # the squared sine of the angle between two edges, below which their common normal is mostly error
_TIE = 1e-6  # of the boxes' size: by how much the axis of two edges must beat that of a face


def best_face(a: Shape, b: Shape) -> tuple[Real, Vector]:
    """Of the faces of the shapes' bounding boxes, the widest gap across one, and its normal from the first shape."""
    between = b.pose.point(b.box[0]) - a.pose.point(a.box[0])
    spread = abs(a.pose.rotation.T @ b.pose.rotation)
    best = []
    for shape, reach in ((a, a.box[1] + spread @ b.box[1]), (b, b.box[1] + a.box[1] @ spread)):
        along = between @ shape.pose.rotation
        gaps = abs(along) - reach
        best.append((gaps.max(), shape.pose.rotation @ (largest_axis(gaps) * np.where(along < 0, -1.0, 1.0))))
    (gap_a, normal_a), (gap_b, normal_b) = best
    return maximum(gap_a, gap_b), np.where(gap_a > gap_b, normal_a, normal_b)


def box_box(a: Shape, b: Shape, face: tuple[Real, Vector]) -> ContactPoint:
    """From `best_face`. If the boxes are apart, they may be farther than this says. The point is only near them."""
    between = (b.center - a.center) @ a.pose.rotation
    axes = a.pose.rotation.T @ b.pose.rotation
    widest = Variable((-math.inf, zeros(3)))
    for own in np.eye(3):
        for other in axes.T:
            across = cross(own, other)
            square = across @ across
            scale = 1 / sqrt(maximum(square, _PARALLEL))
            along = across @ between
            gap = (abs(along) - abs(across) @ a.size - abs(across @ axes) @ b.size) * scale
            with when((square > _PARALLEL) & (gap > widest.get()[0])):
                widest.set((gap, across * select(along < 0, -scale, scale)))
    gap, across = widest.get()
    of_edges = gap > face[0] + _TIE * (a.bounding_radius + b.bounding_radius)
    normal = np.where(of_edges, a.pose.rotation @ across, face[1])
    point = _clamped(a, _clamped(b, a.pose.point(a.size * np.sign(normal @ a.pose.rotation))))
    return ContactPoint(0.5 * (point + _clamped(b, point)), normal, select(of_edges, gap, face[0]))


def cross_edges(deepest: ContactPoint, face: tuple[Real, Vector]) -> Bool:
    """Whether two boxes clearly meet edge to edge, by MuJoCo's measure, and so at one point."""
    gap, normal = face
    return (deepest.normal @ normal < 0.99) | (deepest.distance - gap > 0.05 * abs(gap))


def _clamped(box: Shape, point: Vector) -> Vector:
    return box.pose.point(np.clip((point - box.center) @ box.pose.rotation, -box.size, box.size))
