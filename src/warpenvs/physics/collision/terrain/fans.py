"""The faces, edges and peaks of a height field that are near a shape, as seen from the middle of that shape."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from warpenvs.compiler import Bool, Int, Real, Table, Variable, Vector, array, clip, repeat, select, sqrt, when, zeros
from warpenvs.geometry.spatial import cross, join, normalized
from warpenvs.physics.collision.terrain.field import Terrain

LEAN = 0.02  # rad by which a normal may be off, so that what lies flat is carried as by a plane
_RING = [(1, 0), (1, 1), (0, 1), (-1, 0), (-1, -1), (0, -1)]  # the steps to a vertex's neighbours, anticlockwise
_CORNERS = [(1.0, 1.0), (-1.0, 1.0), (-1.0, -1.0), (1.0, -1.0)]  # anticlockwise from above


@dataclass(frozen=True)
class Face:
    corners: Vector  # (3, 3), anticlockwise from outside
    normal: Vector
    is_side: Bool  # a wall or the base, which goes on past those corners


@dataclass(frozen=True)
class Edge:
    """A convex one."""

    start: Vector
    spoke: Vector  # to its end
    normals: Vector  # (2, 3), of the faces on its right and its left, seen from outside

    def faces(self, normal: Vector) -> Bool:
        """Whether a normal lies between those."""
        first, second = self.normals
        return (cross(first, normal) @ self.spoke <= 0) & (cross(normal, second) @ self.spoke <= 0)

    def nearer(self, normal: Vector) -> Vector:
        first, second = self.normals
        return np.where(normal @ first > normal @ second, first, second)

    def levelled(self, normal: Vector) -> Vector:
        """A face's normal for one that is almost that, or a log that sinks a little more at the edge would roll off."""
        nearer = self.nearer(normal)
        return np.where(normal @ nearer > math.cos(LEAN), nearer, normal)

    def spans(self, point: Vector, slack: Real) -> Bool:
        """Whether a point is beside it, and not past an end."""
        length = sqrt(self.spoke @ self.spoke)
        return abs((point - self.start) @ self.spoke / length - 0.5 * length) <= 0.5 * length + slack


@dataclass(frozen=True)
class Fan:
    """A vertex with the triangles around it. Two of those and three edges are its own, so each is in one fan."""

    apex: Vector
    spokes: Vector  # (6, 3), to its neighbours, anticlockwise from outside
    has_faces: Vector  # whether it has those after the first two spokes
    has_edges: Vector  # likewise those along the first three
    may_be_peak: Bool
    of_base: Bool
    flat: Real  # m: the drop across an edge that may be a rounding error

    def outward(self) -> Vector:
        """The mean of its triangles' normals."""
        pairs = zip(self.spokes, np.roll(self.spokes, -1, 0), strict=True)
        return normalized(np.stack([normalized(cross(*pair), zeros(3)) for pair in pairs]).sum(0), (0.0, 0.0, 1.0))

    def faces(self) -> Iterator[Face]:
        for exists, pair in Table([(self.has_faces[k], self.spokes[k : k + 2]) for k in range(2)]):
            with when(exists):
                corners = np.vstack([self.apex, self.apex + pair])
                yield Face(corners, normalized(cross(*pair), zeros(3)), self.of_base)

    def edges(self) -> Iterator[Edge]:
        rows = [(self.has_edges[k], self.spokes[[k - 1, k, k + 1]]) for k in range(3)]
        for exists, (before, spoke, after) in Table(rows):
            first = normalized(cross(before, spoke), zeros(3))
            with when(exists & (first @ after < -self.flat)):
                yield Edge(self.apex, spoke, np.stack([first, normalized(cross(spoke, after), zeros(3))]))


def fans(terrain: Terrain, middle: Vector, reach: Vector) -> Iterator[Fan]:
    """Those whose own parts may enter a box about the middle, or lie above it. The box must be near."""
    first, last = terrain.cell_of(middle - reach), terrain.cell_of(middle + reach)
    # Counting from a vertex nearby keeps the seams tight far from the field's origin.
    origin = join(array(first) * terrain.cell_size - terrain.half - middle[:2], [-middle[2]])
    width, depth = (b - a + 1 + (b == int(count) - 1) for a, b, count in zip(first, last, terrain.cells, strict=True))
    at_side = (abs(middle[:2]) + reach[:2] > terrain.half).any() | (middle[2] - reach[2] < -terrain.base)
    of_base = select(at_side, len(_CORNERS), 0)
    flat = 4e-7 * terrain.top
    place = Variable([0, 0])
    # One loop for both kinds, so that the kernel holds one copy of what is done with a fan.
    for index in repeat(of_base + width * depth):
        found = Variable(Fan(zeros(3), zeros(6, 3), array([False] * 2), array([False] * 3), False, False, 0.0))
        wanted = Variable[Bool](index < of_base)
        with when(index < of_base):
            found.set(_corner_fan(terrain, middle, index))
        with when(index >= of_base):
            x, y = place.get()
            place.set([select(x + 1 < width, x + 1, 0), select(x + 1 < width, y, y + 1)])
            column, row = first[0] + x, first[1] + y
            own = [_vertex(terrain, column, row, step) for step in [(0, 0), *_RING[:3]]]
            with when(array([point[2] for point, _ in own]).max() > middle[2] - reach[2]):
                ring = own[1:] + [_vertex(terrain, column, row, step) for step in _RING[3:]]
                apex = origin + join(array([x, y]) * terrain.cell_size, own[0][0][2:])
                found.set(
                    _top_fan(apex, np.stack([point - own[0][0] for point, _ in ring]), [x for _, x in ring], flat)
                )
                wanted.set(True)
        with when(wanted.get()):
            yield found.get()


def _vertex(terrain: Terrain, column: Int, row: Int, step: tuple[int, int]) -> tuple[Vector, Bool]:
    """A neighbour, with x and y from the vertex, and whether it is on the top. If not, it is at a wall's foot."""
    x = clip(column + step[0], 0, int(terrain.cells[0]))
    y = clip(row + step[1], 0, int(terrain.cells[1]))
    on_top = (x == column + step[0]) & (y == row + step[1])
    height = select(on_top, terrain.elevation(x, y), -terrain.base)
    return join(array([x - column, y - row]) * terrain.cell_size, [height]), on_top


def _top_fan(apex: Vector, spokes: Vector, on_top: list[Bool], flat: Real) -> Fan:
    bends = [~(on_top[k] & on_top[k + 3]) | (spokes[k, 2] + spokes[k + 3, 2] < -flat) for k in range(3)]
    return Fan(apex, spokes, array([on_top[1]] * 2), array(on_top[:3]), array(bends).all(), False, flat)


def _corner_fan(terrain: Terrain, middle: Vector, index: Int) -> Fan:
    """Its own are the edge up to the top, and the edge and the wall to the next corner. The first has the base."""
    rows = []
    for number, signs in enumerate(_CORNERS):
        here, ahead, behind = (terrain.half * _CORNERS[(number + turn) % 4] for turn in (0, 1, -1))
        vertex = [int(count) * (sign > 0) for count, sign in zip(terrain.cells, signs, strict=True)]
        rows.append((array(here), array(ahead - here), array(behind - here), vertex))
    here, ahead, behind, vertex = Table(rows)[index]
    up = array([0.0, 0.0, terrain.elevation(*vertex) + terrain.base])
    spokes = np.stack([join(behind, [0.0]), join(ahead, [0.0]), up] * 2)
    return Fan(
        join(here, [-terrain.base]) - middle,
        spokes,
        array([index == 0, True]),
        array([False, True, True]),
        True,
        True,
        0.0,
    )
