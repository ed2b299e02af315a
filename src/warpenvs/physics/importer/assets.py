"""The tables of meshes and height fields that kernels read."""

import mujoco

from warpenvs.compiler import Int
from warpenvs.geometry.assets import Assets, HeightField
from warpenvs.geometry.geoms import GeomType
from warpenvs.geometry.hulls import hull_tables
from warpenvs.physics.importer.visible import triangle_tables, visible_geoms
from warpenvs.physics.model.pairs import Pair
from warpenvs.physics.model.sensors import Sensor


def assets(source: mujoco.MjModel, pairs: tuple[Pair, ...], sensors: tuple[Sensor, ...]) -> Assets:
    touching = [geom for pair in pairs for geom in (pair.first, pair.second)]
    measured = [geom for each in sensors if each.distance for geom in each.distance.geoms]
    hulls, tables = hull_tables(source, _meshes(source, touching + measured))
    sizes = (source.hfield_adr.tolist(), source.hfield_nrow.tolist(), source.hfield_ncol.tolist())
    if source.nhfield:
        tables["heights"] = source.hfield_data.reshape(-1, 1).copy()
    visible: dict[int, Int] = {}
    if any(each.type == "RANGEFINDER" for each in sensors):
        visible |= visible_geoms(source)
        tables |= triangle_tables(source)
    return Assets(hulls, tuple(map(HeightField, *sizes, source.hfield_size.copy())), visible, tables)


def _meshes(source: mujoco.MjModel, geoms: list[int]) -> list[int]:
    return sorted({int(source.geom_dataid[geom]) for geom in set(geoms) if source.geom_type[geom] == GeomType.MESH})
