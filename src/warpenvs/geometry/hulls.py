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

from warpenvs.geometry.assets import Hull

Indices = NDArray[np.intp]


def hull_tables(source: mujoco.MjModel, meshes: Iterable[int]) -> tuple[dict[int, Hull], dict[str, NDArray[Any]]]:
    hulls: dict[int, Hull] = {}
    cells, points, faces, corners = ([np.zeros((0, width))] for width in (2, 5, 6, 3))
    for mesh in meshes:
        first_cell, first_point, first_face, first_corner = (sum(map(len, x)) for x in (cells, points, faces, corners))
        vertices = source.mesh_vert[source.mesh_vertadr[mesh] :][: source.mesh_vertnum[mesh]]
        on_hull = _hull_vertices(source, mesh)
        fan_sizes, own_faces, around = _fans(source, mesh, on_hull, first_corner)
        rows = np.c_[vertices[on_hull], first_face + _starts(fan_sizes), fan_sizes]
        hulls[mesh] = Hull(first_cell, resolution := int(np.clip(len(rows) ** 0.5, 4, 24)))
        counts, candidates = _candidates(rows[:, :3], resolution)
        cells.append(np.c_[first_point + _starts(counts), counts])
        points.append(rows[candidates])
        faces.append(own_faces)
        corners.append(vertices[around])
    if not hulls:
        return hulls, {}
    floats = {"hull_points": points, "hull_faces": faces, "hull_corners": corners}
    tables = {name: np.vstack(parts, dtype=np.float32) for name, parts in floats.items()}
    tables = {name: rows if len(rows) else np.zeros((1, rows.shape[1]), np.float32) for name, rows in tables.items()}
    return hulls, {"hull_cells": np.vstack(cells).astype(np.int32), **tables}


def _starts(counts: Indices) -> Indices:
    return np.cumsum(counts) - counts


def _spans(starts: Indices, counts: Indices) -> Indices:
    """`range(start, start + count)` for each, joined."""
    return np.repeat(starts - _starts(counts), counts) + np.arange(counts.sum())


def _hull_vertices(source: mujoco.MjModel, mesh: int) -> Indices:
    if (start := source.mesh_graphadr[mesh]) < 0:
        return np.arange(source.mesh_vertnum[mesh])
    count = source.mesh_graph[start]
    return source.mesh_graph[start + 2 + count :][:count].astype(np.intp)


def _fans(
    source: mujoco.MjModel, mesh: int, vertices: Indices, first_corner: int
) -> tuple[Indices, NDArray[Any], Indices]:
    """How many faces each vertex has, their rows of `hull_faces`, and the vertex at each corner of each polygon."""
    polygons = source.mesh_polyadr[mesh] + np.arange(source.mesh_polynum[mesh])
    sizes = source.mesh_polyvertnum[polygons]
    around = source.mesh_polyvert[_spans(source.mesh_polyvertadr[polygons], sizes)]
    owners = np.repeat(np.arange(len(polygons)), sizes)
    places = _spans(0 * sizes, sizes)
    place_of = dict(zip(zip(owners.tolist(), around.tolist(), strict=True), places.tolist(), strict=True))
    counts = source.mesh_polymapnum[source.mesh_vertadr[mesh] + vertices]
    fans = source.mesh_polymap[_spans(source.mesh_polymapadr[source.mesh_vertadr[mesh] + vertices], counts)]
    own = [place_of.get(key, 0) for key in zip(fans.tolist(), np.repeat(vertices, counts).tolist(), strict=True)]
    rows = np.c_[source.mesh_polynormal[polygons], first_corner + _starts(sizes), sizes]
    return counts, np.c_[rows[fans], own], around


def _candidates(vertices: NDArray[Any], resolution: int) -> tuple[Indices, Indices]:
    """How many vertices can win in each cell, and which, cell by cell. Each face is quartered until it is in cells."""
    ticks = np.linspace(-1, 1, resolution + 1)
    side = 1 << (resolution - 1).bit_length()
    # As each face sees them: along its normal, its rows and its columns.
    seen = np.stack([np.roll(vertices, -axis, 1) * (sign, 1, 1) for axis in range(3) for sign in (1, -1)])
    face, vertex = np.indices(seen.shape[:2]).reshape(2, -1)
    entries = np.c_[face, 0 * face, 0 * face, vertex]  # a square's face, first row and first column, and a vertex
    while side := side // 2:
        entries = np.vstack([np.add(entries, (0, down, right, 0)) for down in (0, side) for right in (0, side)])
        entries = entries[(entries[:, 1:3] < resolution).all(1)]
        cells = entries[:, :3] @ (resolution**2, resolution, 1)
        order = np.argsort(cells, kind="stable")
        face, row, column, vertex = entries[order].T
        cells = cells[order]
        us, vs = (ticks[[first, np.minimum(first + side, resolution)]] for first in (row, column))
        x, y, z = seen[face, vertex].T
        kept = _unbeaten(np.stack([x + u * y + v * z for u in us for v in vs]), cells)
        entries = entries[order[kept]]
        cells = cells[kept]
    return np.bincount(cells), entries[:, 3]


def _unbeaten(reach: NDArray[Any], squares: Indices) -> NDArray[np.bool_]:
    """From each entry's reach at its square's four corners: whether no corner's winner is as good at all four."""
    _, starts, counts = np.unique(squares, return_index=True, return_counts=True)
    entries = np.arange(len(squares))
    kept = np.ones(len(squares), dtype=bool)
    leads = reach == np.maximum.reduceat(reach, starts, axis=1).repeat(counts, axis=1)
    winners = np.minimum.reduceat(np.where(leads, entries, len(entries)), starts, axis=1)
    for winner in winners:
        kept &= (reach > reach[:, winner].repeat(counts, axis=1)).any(0)
    kept[winners] = True
    return kept
