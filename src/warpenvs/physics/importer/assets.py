"""The tables of meshes and height fields that kernels read."""

import mujoco
import numpy as np

from warpenvs.geometry.assets import Assets, HeightField
from warpenvs.geometry.geoms import GeomType
from warpenvs.geometry.hulls import hull_tables
from warpenvs.geometry.rays.hierarchy import build_tree, forest
from warpenvs.physics.model.pairs import Pair
from warpenvs.physics.model.sensors import Sensor


def assets(source: mujoco.MjModel, pairs: tuple[Pair, ...], sensors: tuple[Sensor, ...]) -> Assets:
    touching = [geom for pair in pairs for geom in (pair.first, pair.second)]
    measured = [geom for each in sensors if each.distance for geom in each.distance.geoms]
    hulls, tables = hull_tables(source, _meshes(source, touching + measured))
    sizes = (source.hfield_adr.tolist(), source.hfield_nrow.tolist(), source.hfield_ncol.tolist())
    if source.nhfield:
        tables["heights"] = source.hfield_data.reshape(-1, 1).copy()
    visible: dict[int, int] = {}
    if any(each.type == "RANGEFINDER" for each in sensors):
        materials = np.r_[source.mat_rgba[:, 3], np.nan][source.geom_matid]
        shown = np.flatnonzero(np.where(source.geom_matid < 0, source.geom_rgba[:, 3], materials)).tolist()
        meshes = _meshes(source, shown)
        places = {mesh: place for place, mesh in enumerate(meshes)}
        visible = {geom: places.get(source.geom_dataid[geom], 0) for geom in shown}
        faces = [source.mesh_face[source.mesh_faceadr[mesh] :][: source.mesh_facenum[mesh]] for mesh in meshes]
        corners = [source.mesh_vert[source.mesh_vertadr[mesh] + each] for mesh, each in zip(meshes, faces, strict=True)]
        tables |= forest(list(map(build_tree, corners)))
    return Assets(hulls, tuple(map(HeightField, *sizes, source.hfield_size.copy())), visible, tables)


def _meshes(source: mujoco.MjModel, geoms: list[int]) -> list[int]:
    return sorted({int(source.geom_dataid[geom]) for geom in set(geoms) if source.geom_type[geom] == GeomType.MESH})
