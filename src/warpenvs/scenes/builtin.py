"""The shapes that we generate. Those with an axis have it along z."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from warpenvs.geometry.meshes import Mesh, Points, compact, hull
from warpenvs.scenes.shapes import BodyShape


def circle(count: int) -> Points:
    angles = math.tau * np.arange(count) / count
    return np.stack([np.cos(angles), np.sin(angles)], axis=1)


def lifted(outline: Points, height: float) -> Points:
    return np.column_stack([outline, np.full(len(outline), height)])


def _triangles(grid: Any) -> Any:
    """Two for each cell of a grid of vertex indices."""
    a = grid[:-1, :-1]
    b = grid[1:, :-1]
    c = grid[1:, 1:]
    d = grid[:-1, 1:]
    return np.stack([a, b, c, a, c, d], axis=-1).reshape(-1, 3)


def _outward(vertices: Points, faces: Any) -> Mesh:
    return Mesh(vertices, faces if Mesh(vertices, faces).moments()[0] > 0 else faces[:, ::-1])


def cube() -> Mesh:
    """With 56 vertices, four along each edge."""
    ticks = np.linspace(-0.5, 0.5, 4)
    grid = np.arange(64).reshape(4, 4, 4)
    turned = [grid.transpose(np.roll(range(3), shift)) for shift in range(3)]
    faces = [_triangles(side) for each in turned for side in (each[0].T, each[-1])]
    return compact(np.array(list(itertools.product(ticks, repeat=3))), np.concatenate(faces))


def sphere() -> Mesh:
    """Fibonacci's spiral, half of it mirrored through the centre so that the mean is there."""
    count = 64
    heights = (np.arange(count // 2) + 0.5) * 2 / count
    angles = np.arange(count // 2) * math.pi * (3 - math.sqrt(5))
    radii = np.sqrt(1 - heights**2)
    half = np.stack([radii * np.cos(angles), radii * np.sin(angles), heights], axis=1)
    return hull(0.5 * np.concatenate([half, -half]))


def cylinder() -> Mesh:
    return hull(_slab(0.5 * circle(32), 1.0))


def _slab(outline: Points, thickness: float) -> Points:
    return np.concatenate([lifted(outline, -thickness / 2), lifted(outline, thickness / 2)])


def _convex(mesh: Mesh) -> BodyShape:
    return BodyShape.of(mesh, [mesh.vertices])


def _cone() -> BodyShape:
    return _convex(hull(np.vstack([lifted(0.5 * circle(32), 0.0), [0.0, 0.0, 1.0]])))


def _loop(sections: Points) -> BodyShape:
    """A closed tube through (sections, corners, 3) convex polygons, with a part between each and the next."""
    vertices = sections.reshape(-1, 3)
    corners = sections.shape[1]
    faces = []
    parts = np.concatenate([sections, np.roll(sections, -1, axis=0)], axis=1)
    for index, part in enumerate(parts):  # the surface is the parts' own, less their ends
        own = hull(part).faces
        faces.append((index * corners + own[np.ptp(own // corners, axis=1) > 0]) % len(vertices))
    return BodyShape.of(Mesh(vertices, np.concatenate(faces)), list(parts))


def _revolved(section: Points, count: int) -> BodyShape:
    """`section` has a radius and a height for each corner."""
    return _loop(np.array([[[radius * x, radius * y, z] for radius, z in section] for x, y in circle(count)]))


def _knot() -> BodyShape:
    """A trefoil."""
    t = math.tau * np.arange(24) / 24
    path = np.stack([np.sin(t) + 2 * np.sin(2 * t), np.cos(t) - 2 * np.cos(2 * t), -np.sin(3 * t)], axis=1)
    along = np.roll(path, -1, axis=0) - np.roll(path, 1, axis=0)
    across = np.cross(along, [0, 0, 1])
    axes = np.stack([across, np.cross(along, across)], axis=1)
    return _loop(path[:, None] + 0.5 * circle(6) @ (axes / np.linalg.norm(axes, axis=-1, keepdims=True)))


def _toothed(tooth: Points, count: int, thickness: float) -> BodyShape:
    """A hub with teeth, each a part. `tooth` is the four corners of the one along x, anticlockwise from the hub."""
    teeth = np.array([tooth @ [[x, y], [-y, x]] for x, y in circle(count)])
    outline = teeth.reshape(-1, 2)
    size = 4 * count
    vertices = np.vstack([_slab(outline, thickness), _slab(np.zeros((1, 2)), thickness)])
    rings = [np.full(size, 2 * size), np.arange(size), size + np.arange(size), np.full(size, 2 * size + 1)]
    faces = _triangles(np.pad(rings, ((0, 0), (0, 1)), "wrap"))
    faces = faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)]
    hub = teeth[:, [0, 3]].reshape(-1, 2)
    return BodyShape.of(_outward(vertices, faces), [_slab(each, thickness) for each in (hub, *teeth)])


GENERATORS: dict[str, Callable[[], BodyShape]] = {
    "cube": lambda: _convex(cube()),
    "cylinder": lambda: _convex(cylinder()),
    "sphere": lambda: BodyShape.ball(sphere()),
    "cone": _cone,
    "torus": lambda: _revolved(0.15 * circle(8) + [0.35, 0.0], 12),
    "pipe": lambda: _revolved(np.array([[0.35, -0.4], [0.5, -0.4], [0.5, 0.4], [0.35, 0.4]]), 12),
    "gear": lambda: _toothed(np.array([[0.36, -0.09], [0.5, -0.05], [0.5, 0.05], [0.36, 0.09]]), 8, 0.3),
    "cross": lambda: _toothed(np.array([[0.18, -0.14], [0.5, -0.14], [0.5, 0.14], [0.18, 0.14]]), 4, 0.3),
    "knot": _knot,
}


@functools.cache
def builtin_shape(name: str) -> BodyShape:
    return GENERATORS[name]()
