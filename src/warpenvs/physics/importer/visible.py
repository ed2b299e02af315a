"""The geoms that rays meet, and the tables of their meshes."""

from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from warpenvs.geometry.geoms import GeomType
from warpenvs.geometry.rays.hierarchy import build_tree, forest


def _shown(source: mujoco.MjModel) -> list[int]:
    materials = np.r_[source.mat_rgba[:, 3], np.nan][source.geom_matid]
    return np.flatnonzero(np.where(source.geom_matid < 0, source.geom_rgba[:, 3], materials)).tolist()


def _shown_meshes(source: mujoco.MjModel) -> list[int]:
    return sorted({int(source.geom_dataid[geom]) for geom in _shown(source) if source.geom_type[geom] == GeomType.MESH})


def visible_geoms(source: mujoco.MjModel) -> dict[int, int]:
    """Those that are not wholly transparent; a mesh with the place of its tree in `triangle_tables`."""
    places = {mesh: place for place, mesh in enumerate(_shown_meshes(source))}
    return {geom: places.get(source.geom_dataid[geom], 0) for geom in _shown(source)}


def tree_count(source: mujoco.MjModel) -> int:
    return len(_shown_meshes(source))


def triangle_tables(source: mujoco.MjModel, more: Sequence[int] = ()) -> dict[str, NDArray[Any]]:
    """The trees of `more` meshes follow the `tree_count` of the visible geoms."""
    trees = []
    for mesh in (*_shown_meshes(source), *more):
        faces = source.mesh_face[source.mesh_faceadr[mesh] :][: source.mesh_facenum[mesh]]
        trees.append(build_tree(source.mesh_vert[source.mesh_vertadr[mesh] + faces]))
    return forest(trees)
