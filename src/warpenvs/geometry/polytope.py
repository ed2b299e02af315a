"""A convex polytope that grows one vertex at a time, with its faces' planes in float64."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from warpenvs.compiler import (
    FLOAT64,
    Array,
    Bool,
    Int,
    Real,
    Table,
    Variable,
    Vector,
    array,
    cast,
    distinct,
    maximum,
    minimum,
    narrow,
    repeat,
    select,
    sqrt,
    when,
    zeros,
)
from warpenvs.geometry.spatial import cross, narrowed

T = TypeVar("T")

MAX_VERTICES = 63
_MAX_FACES = 2 * MAX_VERTICES - 4
_MAX_REPLACED = 31  # faces, by one vertex
_COPLANAR = 1e-11  # of a vertex's distance from the origin: float64's errors, which must not decide what it sees


@dataclass(frozen=True)
class Probe:
    """The farthest point of one set less another, in some direction."""

    difference: Vector
    on_first: Vector


def widened(values: Vector) -> Vector:
    return array([cast(x, FLOAT64) for x in values])


class Polytope:
    """All running lanes add their vertices in step. So the caller counts them, as a uniform `size`."""

    def __init__(self, tetrahedron: Sequence[Probe]) -> None:
        self._vertices = Array.blank(tetrahedron[0], MAX_VERTICES)
        for index, vertex in enumerate(tetrahedron):
            self._vertices.at(index).set(vertex)
        a, b, c, d = (widened(vertex.difference) for vertex in tetrahedron)
        left_handed = cross(b - a, c - a) @ (d - a) < 0
        self._corners = Array.blank((0, 0, 0), _MAX_FACES)  # anticlockwise, seen from outside
        self._normals = Array.blank(a, _MAX_FACES)
        self._distances = Array.blank(a[0], _MAX_FACES)  # from the origin; infinite in a row that holds no face
        for row, (i, j, k) in Table([(0, 2, 1), (0, 1, 3), (1, 2, 3), (2, 0, 3)]).numbered():
            corners = (select(left_handed, j, i), select(left_handed, i, j), k)
            p, q, r = (self._point(index) for index in (i, j, k))
            self._put(row, corners, p, select(left_handed, -1.0, 1.0) * cross(q - p, r - p))
        self._rows = Variable[Int](4)

    def nearest_plane(self, size: Int) -> tuple[Vector, Real]:
        """The normal of the face that is nearest the origin, and its distance, negative if the origin is outside."""
        nearest = Variable((self._distances.at(0).get(), 0))
        for row in repeat(_faces(size)):
            least, at = nearest.get()
            distance = self._distances.at(row).get()
            nearest.set((select(distance < least, distance, least), select(distance < least, row, at)))
        least, at = nearest.get()
        return narrowed(_read(self._normals, at, widened(zeros(3) + least))), narrow(least)

    def add(self, size: Int, vertex: Probe) -> Bool:
        """Replace the faces that a point outside sees. If that returns False, the polytope must not grow again."""
        self._vertices.at(size).set(vertex)
        tip = widened(vertex.difference)
        above = _COPLANAR * abs(tip).sum()
        rows = _faces(size)
        free = Array.blank(0, _MAX_REPLACED + 2)
        seen = Array.blank((0, 0, 0), _MAX_REPLACED)
        for extra in range(2):
            free.at(extra).set(rows + extra)
            self._distances.at(rows + extra).set(math.inf)
        self._rows.set(rows + 2)
        replaced = Variable[Int](0)
        for row in repeat(rows):
            sees = self._normals.at(row).get() @ tip - self._distances.at(row).get() > above
            with when(sees):
                self._distances.at(row).set(math.inf)
                for own in distinct(minimum(replaced.get(), _MAX_REPLACED - 1)):
                    free.at(own + 2).set(row)
                    seen.at(own).set(self._corners.at(row).get())
                replaced.add(1)
        count = minimum(replaced.get(), _MAX_REPLACED)
        made = Variable[Int](0)
        for start, end in _horizon(seen, count):
            p, q = self._point(start), self._point(end)
            for own in distinct(_read(free, minimum(made.get(), count + 1), 0)):
                self._put(own, (start, end, size), tip, cross(p - tip, q - tip))
            made.add(1)
        return (replaced.get() == count) & (count > 0) & (made.get() <= count + 2)

    def exit(self, direction: Vector, within: Real) -> Vector:
        """The point of the first set that belongs to where a ray from the origin leaves, through a face that near."""
        ray = widened(direction)
        best = Variable((-math.inf, self._vertices.at(0).get().on_first))
        for row in repeat(self._rows.get(), most=_MAX_FACES):
            with when(self._distances.at(row).get() <= within):
                like = self._vertices.at(0).get()
                corners = [_read(self._vertices, index, like) for index in self._corners.at(row).get()]
                p, q, r = (widened(corner.difference) for corner in corners)
                turns = narrowed(np.stack([cross(q, r), cross(r, p), cross(p, q)]) @ ray)
                inside = turns.min() / abs(turns).sum()
                with when(inside > best.get()[0]):
                    weights = np.maximum(turns, 1e-30)
                    best.set((inside, weights / weights.sum() @ np.stack([corner.on_first for corner in corners])))
        return best.get()[1]

    def _point(self, index: Int) -> Vector:
        return widened(_read(self._vertices, index, Probe(zeros(3), zeros(3))).difference)

    def _put(self, row: Int, corners: tuple[Int, Int, Int], point: Vector, area: Vector) -> None:
        normal = area * (1 / sqrt(maximum(area @ area, 1e-300)))
        self._corners.at(row).set(corners)
        self._normals.at(row).set(normal)
        self._distances.at(row).set(normal @ point)


def _faces(vertices: Int) -> Int:
    return 2 * vertices - 4


def _read(rows: Array[T], index: Int, like: T) -> T:
    """Lanes mostly want the same few rows, so taking those in turn is quicker than gathering."""
    found = Variable(like)
    for own in distinct(index):
        found.set(rows.at(own).get())
    return found.get()


def _horizon(faces: Array[tuple[Int, Int, Int]], count: Int) -> Iterator[tuple[Int, Int]]:
    """A loop over the edges that only one of these faces has."""
    for face in repeat(count, most=_MAX_REPLACED):
        i, j, k = faces.at(face).get()
        edges = [(i, j), (j, k), (k, i)]
        shared = [Variable[Bool](False) for _ in edges]
        for other in repeat(count, most=_MAX_REPLACED):
            corners = array(faces.at(other).get())
            for flag, (start, end) in zip(shared, edges, strict=True):
                flag.set(flag.get() | ((corners == start).any() & (corners == end).any() & (other != face)))
        for (start, end), is_shared in Table(list(zip(edges, [flag.get() for flag in shared], strict=True))):
            with when(~is_shared):
                yield start, end
