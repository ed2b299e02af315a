"""A model's meshes and height fields as triangles: packed into tables on the host, and shaded in the kernel."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from warpenvs.cache import Cache
from warpenvs.compiler import FLOAT32, Int, Interface, Vector
from warpenvs.geometry.geoms import GeomType
from warpenvs.geometry.rays.hierarchy import Tree, build_tree, forest, outer_box

# For each corner of each triangle: its position, its normal, and its texture coordinates if it has any.
Surface = tuple[NDArray[Any], NDArray[Any], NDArray[Any] | None]

TRIANGULATED = (GeomType.HFIELD, GeomType.MESH)
_CORNER_WIDTH = 5  # a normal, and a point of the texture
_CREASE = 0.8  # as in MuJoCo's renderer, a corner whose normal has a lower cosine with its face's takes the face's
_REMEMBERED_TRIANGLES = 1_000_000

_trees = Cache(_REMEMBERED_TRIANGLES, lambda tree: len(tree.order))


@dataclass(frozen=True)
class MeshEntry:
    index: int  # in the tables
    box: NDArray[Any]  # its centre and its half sizes
    texture_scale: float  # from its corners' points to a flat texture's coordinates; 0 if it has no map of its own


class Meshes:
    """Those that a scene draws, each once however many geoms share it."""

    def __init__(self, source: mujoco.MjModel, hfield_data: NDArray[Any] | None) -> None:
        self._source = source
        self._heights = source.hfield_data if hfield_data is None else np.asarray(hfield_data, np.float32)
        if self._heights.shape != source.hfield_data.shape:
            raise ValueError(f"hfield_data must have shape {source.hfield_data.shape}, got {self._heights.shape}")
        if not np.isfinite(self._heights).all():
            raise ValueError("hfield_data must be finite")
        self._added: dict[tuple[int, int], MeshEntry] = {}
        self._trees: list[Tree] = []
        self._corners: list[NDArray[np.float32]] = []

    def add(self, kind: int, index: int) -> MeshEntry:
        """A mesh or a height field, by its id."""
        if (kind, index) not in self._added:
            is_mesh = kind == GeomType.MESH
            surface = _mesh(self._source, index) if is_mesh else _terrain(self._source, index, self._heights)
            self._added[kind, index] = self.add_surface(surface, may_change=not is_mesh)
        return self._added[kind, index]

    def add_surface(self, surface: Surface, may_change: bool = False) -> MeshEntry:
        corners, normals, mapped = surface
        tree = _padded(_remembered_tree(corners)) if may_change else _remembered_tree(corners)
        faces = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])[:, None]
        points = np.zeros((len(corners), 3, 2))
        scale = 0.0
        if mapped is not None:
            # In metres on the surface, on average, which is what decides the level of the texture to sample.
            area = abs(np.linalg.det(mapped[:, 1:] - mapped[:, :1])).sum()
            scale = 2 * float(np.sqrt(area / np.linalg.norm(faces, axis=-1).sum())) or 1.0
            points = (2 * mapped + 1) * (1, -1) / scale
        normals, faces = _unit(normals), _unit(faces)
        normals = np.where((normals * faces).sum(-1, keepdims=True) < _CREASE, faces, normals)
        self._trees.append(tree)
        self._corners.append(np.concatenate([normals, points], axis=-1, dtype=np.float32)[tree.order])
        low, high = outer_box(tree.boxes)
        return MeshEntry(len(self._trees) - 1, 0.5 * np.array([high + low, high - low]), scale)

    def tables(self) -> dict[str, NDArray[Any]]:
        corners = np.concatenate(self._corners or [np.zeros((1, 3, _CORNER_WIDTH), np.float32)])
        return {**forest(self._trees), "corners": corners.reshape(len(corners), -1)}


def surface_sampler(interface: Interface) -> Callable[[Int, Vector], tuple[Vector, Vector]]:
    """Gives the smooth normal in a triangle, of any length, and the point of the mesh's own texture map."""
    corners = interface.lookup("corners", FLOAT32, 3 * _CORNER_WIDTH)

    def sample(triangle: Int, weights: Vector) -> tuple[Vector, Vector]:
        blend = weights @ corners(triangle).reshape(3, _CORNER_WIDTH)
        return blend[:3], np.hstack([blend[3:], 0.0])

    return sample


def _unit(vectors: NDArray[Any]) -> NDArray[Any]:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-30)


def _remembered_tree(corners: NDArray[Any]) -> Tree:
    """Every camera of a model, and every rebuild, asks for the same trees."""
    key = hashlib.sha256(np.ascontiguousarray(corners, np.float32).data).digest()
    return _trees.get_as(key, build_tree, corners)


def _padded(tree: Tree) -> Tree:
    """To the most nodes that its triangles could have, so that other heights fit the same tables."""
    spare = (0, len(tree.leaves) - len(tree.boxes))
    return replace(tree, boxes=np.pad(tree.boxes, [spare, (0, 0), (0, 0)]), links=np.pad(tree.links, [spare, (0, 0)]))


def _mesh(source: mujoco.MjModel, index: int) -> Surface:
    faces = slice(source.mesh_faceadr[index], source.mesh_faceadr[index] + source.mesh_facenum[index])
    mapped = source.mesh_texcoordadr[index]
    return (
        source.mesh_vert[source.mesh_vertadr[index] + source.mesh_face[faces]],
        source.mesh_normal[source.mesh_normaladr[index] + source.mesh_facenormal[faces]],
        source.mesh_texcoord[mapped + source.mesh_facetexcoord[faces]] if mapped >= 0 else None,
    )


def _terrain(source: mujoco.MjModel, index: int, data: NDArray[Any]) -> Surface:
    """Two triangles to a cell, walls down to its base, and the base."""
    rows, columns = source.hfield_nrow[index], source.hfield_ncol[index]
    half_x, half_y, top, base = source.hfield_size[index]
    heights = top * data[source.hfield_adr[index] :][: rows * columns].reshape(rows, columns)
    x, y = np.linspace(-half_x, half_x, columns), np.linspace(-half_y, half_y, rows)
    points = np.dstack([*np.meshgrid(x, y), heights]).astype(np.float32)
    slope_y, slope_x = np.gradient(heights, y, x)
    normals = np.dstack([-slope_x, -slope_y, np.ones_like(heights)]).astype(np.float32)
    rim = np.concatenate([points[0, :-1], points[:-1, -1], points[-1, :0:-1], points[::-1, 0]])
    walls = np.stack([rim, rim])
    bottom = points[[-1, 0]][:, [0, -1]]
    walls[0, :, 2] = bottom[..., 2] = -base
    sides = np.concatenate([_cells(walls), _cells(bottom)])
    return np.concatenate([_cells(points), sides]), np.concatenate([_cells(normals), np.zeros_like(sides)]), None


def _cells(grid: NDArray[Any]) -> NDArray[Any]:
    """A grid's values at the corners of its triangles, cut along the diagonal that MuJoCo's are."""
    a = grid[:-1, :-1]
    b = grid[:-1, 1:]
    c = grid[1:, 1:]
    d = grid[1:, :-1]
    return np.stack([a, b, c, a, c, d], axis=2).reshape(-1, 3, 3)
