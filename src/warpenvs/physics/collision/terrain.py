"""Where shapes and rays meet the top of a height field, in that field's frame. Its walls and base meet nothing."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from warpenvs.compiler import (
    INT,
    Array,
    Bool,
    Int,
    Real,
    Table,
    Variable,
    Vector,
    array,
    cast,
    clip,
    iterate,
    maximum,
    minimum,
    repeat,
    select,
    sqrt,
    when,
    zeros,
)
from warpenvs.geometry.assets import Assets
from warpenvs.geometry.geoms import Geom
from warpenvs.geometry.patches import overlap
from warpenvs.geometry.shapes import ContactPoint, Facet, Shape, Solid
from warpenvs.geometry.spatial import Pose, cross, join, normalized
from warpenvs.physics.smooth.kinematics import Frames, narrowed

_MAX_BALLS = 32  # that stand in for a capsule
_SAME_SLOPE = 0.999  # the cosine between two normals, above which a ball touches only the nearer place
_COPLANAR = 1e-4  # rad; float32 heights tilt the triangles of a ramp by less
_NOTHING = ContactPoint(zeros(3), zeros(3), math.inf)


def field_pose(frames: Frames, geom: Geom) -> Pose:
    """The shared frame, as seen from a height field."""
    field = frames.bodies[geom.body] @ geom.pose
    shared = frames.trees[frames.shared]
    return Pose(narrowed(shared.position - field.position) @ field.rotation, field.rotation.T @ shared.rotation)


@dataclass(frozen=True)
class _Triangle:
    corners: Vector  # (3, 3), anticlockwise from above
    normal: Vector

    def covers(self, point: Vector, along: Vector) -> Bool:
        """Whether a line through the point passes through it."""
        edges = zip(self.corners, np.roll(self.corners, -1, 0), strict=True)
        return array([cross(end - start, point - start) @ along >= 0 for start, end in edges]).all()

    def height_of(self, point: Vector) -> Real:
        return self.normal @ (point - self.corners[0])


class Terrain:
    def __init__(self, assets: Assets, index: int) -> None:
        self._field = assets.fields[index]
        self._heights = assets.table("heights")
        self._cells = np.array([self._field.columns - 1, self._field.rows - 1])
        self._half, self.top, self.base = self._field.size[:2], *self._field.size[2:]
        self.cell_size = 2 * self._half / self._cells

    def _cell_of(self, point: Vector) -> list[Int]:
        places = (point[:2] + self._half) * (1 / self.cell_size)
        return [clip(cast(place, INT), 0, int(count) - 1) for place, count in zip(places, self._cells, strict=True)]

    def _corners(self, column: Int, row: Int) -> Vector:
        """Of a cell, anticlockwise from that of least x and y."""
        start = array([column, row]) * self.cell_size - self._half
        columns = self._field.columns
        first = self._field.first + row * columns + column
        steps = [(0, 0), (1, 0), (1, 1), (0, 1)]
        heights = [self.top * self._heights(first + y * columns + x)[0] for x, y in steps]
        return np.stack([join(start + self.cell_size * step, [z]) for step, z in zip(steps, heights, strict=True)])

    def _halves(self, corners: Vector) -> Iterator[_Triangle]:
        for pair in Table([corners[[1, 2]], corners[[2, 3]]]):
            normal = cross(*(pair - corners[0]))
            yield _Triangle(np.vstack([corners[:1], pair]), normal * (1 / sqrt(normal @ normal)))

    def height(self, point: Vector) -> Real:
        """Under a point; beyond the edge, that of the edge."""
        corners = self._corners(*self._cell_of(point))
        x, y = np.clip((point[:2] - corners[0, :2]) * (1 / self.cell_size), 0.0, 1.0)
        a, b, c, d = corners[:, 2]
        return select(x > y, a + x * (b - a) + y * (c - b), a + y * (d - a) + x * (c - d))

    def triangles(self, center: Vector, reach: Vector) -> Iterator[_Triangle]:
        """Those that may enter a box about the centre, or lie above it."""
        low = center - reach
        high = center + reach
        with when((abs(center[:2]) < self._half + reach[:2]).all() & (low[2] < self.top) & (high[2] > -self.base)):
            first, last = self._cell_of(low), self._cell_of(high)
            for row in repeat(last[1] - first[1] + 1):
                for column in repeat(last[0] - first[0] + 1):
                    corners = self._corners(first[0] + column, first[1] + row)
                    with when(corners[:, 2].max() > low[2]):
                        yield from self._halves(corners)

    def cast(self, origin: Vector, direction: Vector) -> Real:
        """The distance along a ray, which walks from cell to cell; infinite for a miss."""
        forward = direction >= 0
        nearest = Variable(math.inf)
        pace = np.where(forward, 1.0, -1.0) / np.maximum(abs(direction), 1e-20)
        ends = (array([[*-self._half, -1e-3], [*self._half, self.top + 1e-3]]) - origin) * pace
        enters = maximum(ends.min(0).max(), 0.0)
        leaves = ends.max(0).min()
        cell = Variable(self._cell_of(origin + enters * direction))
        for _, keep_going in iterate(int(self._cells.sum())):
            column, row = cell.get()
            keep_going((enters <= leaves) & ((array([column, row]) >= 0) & (array([column, row]) < self._cells)).all())
            corners = self._corners(column, row)
            for triangle in self._halves(corners):
                distance = -triangle.height_of(origin) / (triangle.normal @ direction)
                # Drawn a little towards the middle, so that no ray slips between two triangles.
                spot = 0.9999 * (origin + distance * direction) + 0.0001 * triangle.corners.mean(0)
                with when((distance >= 0) & triangle.covers(spot, np.eye(3)[2])):
                    nearest.set(minimum(nearest.get(), distance))
            x, y = (np.where(forward[:2], corners[2, :2], corners[0, :2]) - origin[:2]) * pace[:2]
            keep_going((nearest.get() == math.inf) & (minimum(x, y) < leaves))
            steps = np.where(forward[:2], 1, -1)
            cell.set([column + select(x < y, steps[0], 0), row + select(x < y, 0, steps[1])])
        return nearest.get()


def terrain_capsule(terrain: Terrain, capsule: Shape, margin: Real) -> Iterator[ContactPoint]:
    """Both ends, and the deepest of the balls between them if it is deeper. A sphere has one end."""
    spacing = maximum(capsule.radius, 0.5 * terrain.cell_size.min())
    gaps = minimum(cast(np.ceil(2 * capsule.half_length / spacing), INT), _MAX_BALLS - 1)
    ends = Variable(margin + 0.0)
    middle = Variable(_NOTHING)
    lowest = capsule.center[2] - abs(capsule.axis[2]) * capsule.half_length - capsule.radius
    with when(lowest < terrain.top + margin):
        for index in repeat(gaps + 1, most=_MAX_BALLS):
            along = (2 * index / maximum(gaps, 1) - 1) * capsule.half_length
            nearest, *others = _ball(terrain, capsule.center + along * capsule.axis, capsule.radius, margin)
            is_end = (index == 0) | (index == gaps)
            with when(is_end):
                ends.set(minimum(ends.get(), nearest.distance))
                for number, meeting in Table([nearest, *others]).numbered():
                    yield replace(meeting, number=number + 4 * minimum(index, 1))
            with when(~is_end & (nearest.distance < middle.get().distance)):
                middle.set(nearest)
        with when(middle.get().distance < ends.get() - 0.01 * capsule.radius):
            yield replace(middle.get(), number=8)


def _ball(terrain: Terrain, center: Vector, radius: Real, margin: Real) -> list[ContactPoint]:
    """The nearest place; in a hollow, the nearest face of another slope; and the two nearest seams."""
    best = Variable(_NOTHING)
    other = Variable(_NOTHING)
    best_is_face = Variable[Bool](False)
    seams = [Variable((_NOTHING, zeros(3))) for _ in range(2)]  # each with its triangle's normal
    for triangle in terrain.triangles(center, zeros(3) + (radius + margin)):
        height = triangle.height_of(center)
        with when(height < radius + margin):
            on_face = triangle.covers(center, np.where(height < 0, np.eye(3)[2], triangle.normal))
            place = Variable((triangle.normal, select(on_face, height, math.inf)))
            with when(~on_face & (height >= 0)):
                for start, end in Table(list(zip(triangle.corners, np.roll(triangle.corners, -1, 0), strict=True))):
                    edge = end - start
                    offset = center - start
                    gap = offset - clip(offset @ edge / (edge @ edge), 0.0, 1.0) * edge
                    with when(sqrt(gap @ gap) < place.get()[1]):
                        place.set((normalized(gap, triangle.normal), sqrt(gap @ gap)))
            normal, distance = place.get()
            new = ContactPoint(center - 0.5 * (distance + radius) * normal, normal, distance - radius)
            old = best.get()
            differs = normal @ old.normal < _SAME_SLOPE
            wins = new.distance < old.distance
            with when(differs & wins & best_is_face.get()):
                other.set(old)
            with when(differs & ~wins & on_face & (new.distance < other.get().distance)):
                other.set(new)
            with when(~on_face & (new.distance < seams[1].get()[0].distance)):
                seams[1].set((new, triangle.normal))
                with when(new.distance < seams[0].get()[0].distance):
                    seams[1].set(seams[0].get())
                    seams[0].set((new, triangle.normal))
            with when(wins):
                best.set(new)
                best_is_face.set(on_face)
    with when(other.get().normal @ best.get().normal >= _SAME_SLOPE):
        other.set(_NOTHING)
    return [best.get(), other.get(), *(_seam(*seam.get(), best.get(), radius, margin) for seam in seams)]


def _seam(edge: ContactPoint, face: Vector, nearest: ContactPoint, radius: Real, margin: Real) -> ContactPoint:
    """As in MuJoCo, a ball that reaches over into a triangle of another slope is pushed along that one's normal too."""
    cosine = edge.normal @ face
    tilt = face - nearest.normal
    counts = (edge.distance > nearest.distance + 1e-4 * radius) & (tilt @ tilt > _COPLANAR**2) & (cosine > 0)
    return ContactPoint(edge.point, face, select(counts, margin + (edge.distance - margin) * cosine, math.inf))


def terrain_solid(terrain: Terrain, solid: Solid, margin: Real) -> Iterator[ContactPoint]:
    """Each triangle against the facet that faces it. In each quarter around the shape, the deepest point is kept."""
    shape = solid.shape
    up = array(np.eye(3)[2])
    center = shape.pose.point(shape.box[0])
    reach = abs(shape.pose.rotation) @ shape.box[1] + margin
    quarters = Array([(_NOTHING, math.inf)] * 4)

    def offer(point: Vector, normal: Vector, distance: Real) -> None:
        x, y = point[:2] - center[:2]
        # Among points about as deep, the outermost carries the shape best.
        place = quarters[2 * (x < 0) + (y < 0)]
        score = distance - 0.05 * sqrt(x * x + y * y)
        with when((distance < margin) & (score < place.get()[1])):
            place.set((ContactPoint(point, normal, distance), score))

    for triangle in terrain.triangles(center, reach):
        deepest = solid.farthest(-triangle.normal)
        with when(triangle.height_of(deepest) < margin):
            # The lowest point too, since over a ridge each slope's deepest point lies above the other slope.
            for point in Table([deepest, solid.farthest(-up)]):
                with when(triangle.covers(point, up)):
                    offer(
                        point - 0.5 * triangle.height_of(point) * triangle.normal,
                        triangle.normal,
                        triangle.height_of(point),
                    )
            ground = Facet(triangle.normal, 3, Array(list(triangle.corners)))
            for point, distance in overlap(
                ground, solid.facet(-triangle.normal), triangle.normal, shape.bounding_radius
            ):
                offer(point, triangle.normal, distance)
    for quarter in repeat(4):
        yield replace(quarters.at(quarter).get()[0], number=quarter)
