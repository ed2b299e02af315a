"""Sensors and keyframes, and the tables that kernels read."""

from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from warpenvs.physics.assets import Assets, Field
from warpenvs.physics.importer.common import constant_pose
from warpenvs.physics.importer.hulls import hull_tables
from warpenvs.physics.importer.support import describe
from warpenvs.physics.model import GeomType, Model, Pair, Sensor
from warpenvs.physics.rays.hierarchy import build_tree, forest
from warpenvs.physics.rays.shapes import SHAPES
from warpenvs.physics.sensors import READERS
from warpenvs.physics.spatial import Pose

_OBJECT = mujoco.mjtObj
_PREFIXES = {int(_OBJECT.mjOBJ_GEOM): "geom", int(_OBJECT.mjOBJ_SITE): "site", int(_OBJECT.mjOBJ_CAMERA): "cam"}


def frame(source: mujoco.MjModel, kind: int, index: int) -> tuple[int, Pose, Any] | None:
    """The body that carries an object, and its pose and quaternion there; None if it has no frame."""
    if kind == int(_OBJECT.mjOBJ_XBODY):
        body, position, turn = index, np.zeros(3), np.eye(4)[0]
    elif kind == int(_OBJECT.mjOBJ_BODY):
        body, position, turn = index, source.body_ipos[index], source.body_iquat[index]
    elif kind in _PREFIXES:
        body, position, turn = (getattr(source, f"{_PREFIXES[kind]}_{x}")[index] for x in ("bodyid", "pos", "quat"))
    else:
        return None
    return int(body), constant_pose(position, turn), turn.copy()


def sensor(source: mujoco.MjModel, index: int) -> Sensor:
    kind = mujoco.mjtSensor(source.sensor_type[index]).name.removeprefix("mjSENS_")
    own = int(source.sensor_objtype[index]), int(source.sensor_objid[index])
    other = int(source.sensor_reftype[index]), int(source.sensor_refid[index])
    clipped = source.sensor_datatype[index] <= int(mujoco.mjtDataType.mjDATATYPE_POSITIVE)
    cameras = [camera for what, camera in (own, other) if what == int(_OBJECT.mjOBJ_CAMERA) and camera >= 0]
    refusals = {
        f"is of type {kind.lower()}": kind not in READERS,
        "has a delay or an interval": source.sensor_delay[index] or source.sensor_interval[index].any(),
        "is on a camera that moves by itself": any(source.cam_mode[cameras]),
        "is not on a site, or gives more than a distance": kind == "RANGEFINDER"
        and (cameras or source.sensor_intprm[index, 0] != 1),
        "is on a mesh": kind == "TOUCH" and source.site_type[own[1]] not in SHAPES,
    }
    return Sensor(
        label=describe(source, "sensor", index),
        type=kind,
        target=own[1],
        frame=frame(source, *own),
        reference=frame(source, *other) if other[1] >= 0 else None,
        size=int(source.sensor_dim[index]),
        cutoff=max(float(source.sensor_cutoff[index]), 0.0) * bool(clipped),
        needs_forces=bool(source.sensor_needstage[index] == int(mujoco.mjtStage.mjSTAGE_ACC)),
        refusal=next((words for words, applies in refusals.items() if applies), ""),
    )


def unreadable_sensors(source: mujoco.MjModel) -> list[str]:
    sensors = (sensor(source, index) for index in range(source.nsensor))
    return [f"{each.label} {each.refusal}" for each in sensors if each.refusal]


def assets(source: mujoco.MjModel, pairs: tuple[Pair, ...], sensors: tuple[Sensor, ...]) -> Assets:
    hulls, tables = hull_tables(source, _meshes(source, [geom for x in pairs for geom in (x.first, x.second)]))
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
    return Assets(hulls, tuple(map(Field, *sizes, source.hfield_size.copy())), visible, tables)


def _meshes(source: mujoco.MjModel, geoms: list[int]) -> list[int]:
    return sorted({int(source.geom_dataid[geom]) for geom in set(geoms) if source.geom_type[geom] == GeomType.MESH})


def keyframes(source: mujoco.MjModel, model: Model) -> tuple[list[str], NDArray[np.float32]]:
    """Their names; and a row of qpos, qvel, warm start, act, mocap poses and ctrl for the model, then for each."""
    rows = [np.r_[source.qpos0, np.zeros(2 * source.nv + source.na), model.mocap0, np.zeros(source.nu)]]
    for key in map(source.key, range(source.nkey)):
        mocap = np.c_[key.mpos.reshape(-1, 3), key.mquat.reshape(-1, 4)].ravel()
        rows.append(np.r_[key.qpos, key.qvel, np.zeros(source.nv), key.act, mocap, key.ctrl])
    return [source.key(index).name for index in range(source.nkey)], np.array(rows, dtype=np.float32)
