"""Convex meshes as tables, in which the farthest vertex along any direction is among a few.

Directions are sorted into the cells of a cube's faces, and each cell lists the vertices that can win in it.

hull_cells:   first point, count.              hull_points:  x, y, z, first face, count of faces at that vertex.
hull_faces:   normal, first corner, count, the place of that vertex among the corners.      hull_corners: x, y, z.
"""

from collections.abc import Iterable
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from warpenvs.physics.assets import Hull


def hull_tables(source: mujoco.MjModel, meshes: Iterable[int]) -> tuple[dict[int, Hull], dict[str, NDArray[Any]]]:
    hulls: dict[int, Hull] = {}
    cells, points, faces, corners = list[Any](), list[Any](), list[Any](), list[Any]()
    for mesh in meshes:
        first_vertex, first_polygon = source.mesh_vertadr[mesh], source.mesh_polyadr[mesh]
        vertices = source.mesh_vert[first_vertex:][: source.mesh_vertnum[mesh]]
        polygons = []
        for polygon in range(first_polygon, first_polygon + source.mesh_polynum[mesh]):
            around = source.mesh_polyvert[source.mesh_polyvertadr[polygon] :][: source.mesh_polyvertnum[polygon]]
            places = {vertex: place for place, vertex in enumerate(around.tolist())}
            polygons.append(([*source.mesh_polynormal[polygon], len(corners), len(around)], places))
            corners.extend(vertices[around])
        rows = []
        for vertex in _hull_vertices(source, mesh):
            start, count = source.mesh_polymapadr[first_vertex + vertex], source.mesh_polymapnum[first_vertex + vertex]
            rows.append([*vertices[vertex], len(faces), count])
            fan = (polygons[polygon] for polygon in source.mesh_polymap[start : start + count])
            faces.extend([*face, places.get(vertex, 0)] for face, places in fan)
        table = np.array(rows)
        hulls[mesh] = Hull(len(cells), resolution := int(np.clip(len(table) ** 0.5, 4, 24)))
        for candidates in _candidates(table[:, :3], resolution):
            cells.append([len(points), len(candidates)])
            points.extend(table[candidates])
    if not hulls:
        return hulls, {}
    floats = {"hull_points": points, "hull_faces": faces or [[0] * 6], "hull_corners": corners or [[0] * 3]}
    tables = {name: np.array(rows, dtype=np.float32) for name, rows in floats.items()}
    return hulls, {"hull_cells": np.array(cells, dtype=np.int32), **tables}


def _hull_vertices(source: mujoco.MjModel, mesh: int) -> list[int]:
    if (start := source.mesh_graphadr[mesh]) < 0:
        return list(range(source.mesh_vertnum[mesh]))
    count = source.mesh_graph[start]
    return source.mesh_graph[start + 2 + count :][:count].tolist()


def _candidates(vertices: NDArray[Any], resolution: int) -> Iterable[NDArray[np.intp]]:
    """For each cell, the vertices that none of its corners' winners beats at all four corners."""
    ticks = np.linspace(-1, 1, resolution + 1)
    u, v = np.meshgrid(ticks, ticks, indexing="ij")
    for axis, sign in ((axis, sign) for axis in range(3) for sign in (1, -1)):
        reach = np.roll(np.stack([np.full_like(u, sign), u, v], -1), axis, -1) @ vertices.T
        for row in range(resolution):
            # (cells, corners, vertices)
            at = np.stack([reach[row + i, j : j + resolution] for i in (0, 1) for j in (0, 1)], 1)
            winners = at.argmax(-1)
            rivals = np.take_along_axis(at, winners[:, None, :], -1)
            kept = ~np.asarray((at[..., None] <= rivals[:, :, None, :]).all(1).any(-1))
            np.put_along_axis(kept, winners, True, -1)
            yield from map(np.flatnonzero, kept)
