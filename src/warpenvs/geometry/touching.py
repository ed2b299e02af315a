"""The derivative of what a search for the deepest overlap has found, from the two surfaces around that place.

Each surface is a point and a normal that move with their shape, and a radius of curvature in each direction: zero
across an edge, and huge along what is flat. When the shapes move, the normal turns until both points lie on it again.
"""

import math
from dataclasses import dataclass

import numpy as np

from warpenvs.compiler import (
    Matrix,
    Real,
    Variable,
    Vector,
    array,
    frozen,
    maximum,
    minimum,
    select,
    sqrt,
    when,
    with_slope,
    zeros,
)
from warpenvs.geometry.geoms import GeomType
from warpenvs.geometry.patches import half_planes
from warpenvs.geometry.polytope import widened
from warpenvs.geometry.shapes import ContactPoint, Solid
from warpenvs.geometry.spatial import axes_across, cross, narrowed, normalized

_FLAT = math.sqrt(1e8)  # the root of a radius in m; float64 still resolves a millionth of a metre beside it
_SLIDING = 1e3  # m: two surfaces that are both flatter than this in one direction have no one place of contact
_SQUARE = 3e-3  # rad: more than a search's error in the normal
_INSIDE = 2e-4  # of a shape's size: likewise in the place, so a point that is farther from a border is not on it


@dataclass(frozen=True)
class Surface:
    point: Vector
    normal: Vector  # outward
    roots: Matrix  # (3, 3), with no derivative: `roots @ roots.T` is how far the farthest point moves as a normal turns

    @staticmethod
    def of_edge(point: Vector, normal: Vector, along: Vector) -> "Surface":
        """Of an edge that does not turn, or of a corner if `along` is zero."""
        return Surface(point, frozen(normal), np.outer(_FLAT * frozen(along), [1.0, 0.0, 0.0]))

    @staticmethod
    def of_core(solid: Solid, point: Vector, normal: Vector) -> "Surface":
        """Around the point of a solid's core that is farthest along the normal."""
        shape = solid.shape
        pose = shape.pose
        place, way = frozen(np.stack([point - pose.position, normal]) @ pose.rotation)
        size = frozen(shape.size)
        is_inside = (abs(way) < _SQUARE) & (abs(place) < size - _INSIDE * shape.bounding_radius)
        is_long = (abs(way[2]) < _SQUARE) & (abs(place[2]) < size[1] - _INSIDE * shape.bounding_radius)
        along_axis = np.diag(array([0.0, 0.0, select(is_long, _FLAT, 0.0)]))
        found = Variable((place, zeros(3, 3)))
        for kind in (kind for kind in solid.types if kind != GeomType.SPHERE):
            with when(solid.is_a(kind)):
                if kind == GeomType.CAPSULE:
                    found.set((_stretched(place, shape.size[[1, 1, 1]]), along_axis))
                elif kind == GeomType.BOX:
                    found.set((_stretched(place, shape.size), np.diag(np.where(is_inside, _FLAT, 0.0))))
                elif kind == GeomType.CYLINDER:
                    roots = along_axis + _round_roots(size[0], place, way, _INSIDE * shape.bounding_radius)
                    found.set((_stretched(place, shape.size[[0, 0, 1]]), roots))
                elif kind == GeomType.ELLIPSOID:
                    farthest = shape.size * normalized(shape.size * way, (1.0, 0.0, 0.0))
                    found.set((with_slope(place, farthest), _ellipsoid_roots(size, way)))
                else:
                    roots = pose.rotation.T @ _hull_roots(solid.known_as(kind), point, normal)
                    found.set((_stretched(place, array([shape.scale] * 3)), frozen(roots)))
        carried, roots = found.get()
        return Surface(pose.point(carried), pose.rotation @ way, frozen(pose.rotation @ roots))


def _stretched(place: Vector, sizes: Vector) -> Vector:
    """A point that keeps its place on a shape as that grows."""
    return with_slope(place, sizes * frozen(place / np.maximum(sizes, 1e-30)))


def _round_roots(radius: Real, place: Vector, way: Vector, inside: Real) -> Matrix:
    """Across a cylinder's axis: of a cap, or else of a rim or the side."""
    tilt = sqrt(way[:2] @ way[:2])
    on_cap = (tilt < _SQUARE) & (sqrt(place[:2] @ place[:2]) < radius - inside)
    x, y = normalized(way[:2], (1.0, 0.0)) * sqrt(radius / maximum(tilt, 1e-8))
    return np.where(on_cap, np.diag([_FLAT, _FLAT, 0.0]), np.outer(array([-y, x, 0.0]), [1.0, 0.0, 0.0]))


def _ellipsoid_roots(size: Vector, way: Vector) -> Matrix:
    height = sqrt((size * way) @ (size * way))
    unit = size * way * (1 / height)
    return size[:, None] * (np.eye(3) - np.outer(unit, unit)) * (1 / sqrt(height))


def _hull_roots(solid: Solid, point: Vector, normal: Vector) -> Matrix:
    """In the world's axes. A point that is neither inside a face nor the farthest vertex is on an edge from that."""
    inside = _INSIDE * solid.shape.bounding_radius
    facet = solid.facet(normal)
    inset = Variable(math.inf)
    for corner, inward in half_planes(facet):
        inset.set(minimum(inset.get(), inward @ (point - corner)))
    tilt = cross(facet.normal, normal)
    on_face = (facet.count > 2) & (tilt @ tilt < _SQUARE**2) & (inset.get() > inside)
    offset = cross(normal, cross(point - facet.corners.at(0).get(), normal))
    along = select(offset @ offset > (5 * inside) ** 2, _FLAT, 0.0) * normalized(offset, zeros(3))
    return np.where(on_face, _FLAT * np.eye(3), np.outer(along, [1.0, 0.0, 0.0]))


def following(found: ContactPoint, first: Surface, second: Surface) -> ContactPoint:
    """What was found, with no derivative, given that of the surfaces there."""
    normal = found.normal
    plane = axes_across(normal)
    first_radii, second_radii = (_radii(plane, surface) for surface in (first, second))
    first_turn, second_turn = widened(plane @ first.normal), widened(-(plane @ second.normal))
    between = second.point - first.point

    (a, b), (_, d) = first_radii + second_radii + found.distance * np.eye(2)
    determinant = a * d - b * b
    inverse = array([[d, -b], [-b, a]]) * select(abs(determinant) > 1e-30, 1 / determinant, 0.0)
    turn = inverse @ (widened(plane @ between) + first_radii @ first_turn + second_radii @ second_turn)
    slides = abs(np.trace(first_radii @ inverse @ second_radii)) < _SLIDING
    slide = narrowed(np.where(slides, first_radii, 0.0) @ (turn - first_turn)) @ plane

    normal = with_slope(normal, narrowed(turn) @ plane)
    distance = with_slope(found.distance, found.normal @ between)
    return ContactPoint(with_slope(found.point, first.point + slide + 0.5 * distance * normal), normal, distance)


def _radii(plane: Matrix, surface: Surface) -> Matrix:
    """(2, 2), in float64, since flat and curved directions share its entries."""
    roots = np.stack([widened(row) for row in plane @ surface.roots])
    return roots @ roots.T
