"""Sensors, and the frames that they are fixed to."""

from typing import Any

import mujoco
import numpy as np

from warpenvs.geometry.geoms import GeomType
from warpenvs.geometry.spatial import Pose
from warpenvs.physics.derived.sensors import READERS
from warpenvs.physics.derived.volumes import VOLUMES
from warpenvs.physics.importer import pairs
from warpenvs.physics.importer.common import constant_pose, describe
from warpenvs.physics.model.sensors import CONTACT_FIELDS, ContactQuery, DistanceQuery, Reduction, SensedShape, Sensor

_OBJECT = mujoco.mjtObj
_PREFIXES = {int(_OBJECT.mjOBJ_GEOM): "geom", int(_OBJECT.mjOBJ_SITE): "site", int(_OBJECT.mjOBJ_CAMERA): "cam"}
_DISTANCES = ("GEOMDIST", "GEOMNORMAL", "GEOMFROMTO")
_UNCLIPPED = ("CONTACT", "GEOMFROMTO")
_WITH_VOLUMES = ("TOUCH", "CONTACT", *_DISTANCES)  # they use the shapes of their sites


def frame(source: mujoco.MjModel, kind: int, index: int) -> tuple[int, Pose, Any] | None:
    """The body that carries an object, and its pose and quaternion there; None if it has no frame."""
    if kind == int(_OBJECT.mjOBJ_XBODY):
        body = index
        position = np.zeros(3)
        turn = np.eye(4)[0]
    elif kind == int(_OBJECT.mjOBJ_BODY):
        body = index
        position = source.body_ipos[index]
        turn = source.body_iquat[index]
    elif kind in _PREFIXES:
        body, position, turn = (getattr(source, f"{_PREFIXES[kind]}_{x}")[index] for x in ("bodyid", "pos", "quat"))
    else:
        return None
    return int(body), constant_pose(position, turn), turn.copy()


def _geoms(source: mujoco.MjModel, kind: int, index: int) -> range:
    """Those that a geom, a body or a subtree stands for. Anything else stands for all."""
    if kind == int(_OBJECT.mjOBJ_GEOM):
        return range(index, index + 1)
    if kind not in (int(_OBJECT.mjOBJ_BODY), int(_OBJECT.mjOBJ_XBODY)):
        return range(source.ngeom)
    end = index + 1
    # Bodies are numbered depth first, and geoms by their bodies.
    while kind == int(_OBJECT.mjOBJ_XBODY) and end < source.nbody and source.body_parentid[end] >= index:
        end += 1
    return range(*np.searchsorted(source.geom_bodyid, [index, end]).tolist())


def _contact_query(source: mujoco.MjModel, index: int, own: tuple[int, int], other: tuple[int, int]) -> ContactQuery:
    bits, reduction, num = source.sensor_intprm[index, :3].tolist()
    return ContactQuery(
        sides=(_geoms(source, *own), _geoms(source, *other)),
        site=own[1] if own[0] == int(_OBJECT.mjOBJ_SITE) else -1,
        fields=tuple(name for bit, name in enumerate(CONTACT_FIELDS) if bits >> bit & 1),
        reduction=Reduction(reduction),
        num=num,
    )


def _shapes(source: mujoco.MjModel, kind: int, index: int) -> tuple[SensedShape, ...]:
    if kind == int(_OBJECT.mjOBJ_SITE):
        return (SensedShape(True, index),)
    return tuple(SensedShape(False, geom) for geom in _geoms(source, kind, index))


def gaps(source: mujoco.MjModel, sensors: tuple[Sensor, ...]) -> dict[frozenset[int], float]:
    """Of the pairs that have one, if a sensor reads contacts."""
    if not any(each.contact for each in sensors):
        return {}
    found = {frozenset(row[:2]): pairs.gap(source, *row) for row in pairs.candidates(source).tolist()}
    return {geoms: gap for geoms, gap in found.items() if gap > 0}


def sensor(source: mujoco.MjModel, index: int) -> Sensor:
    kind = mujoco.mjtSensor(source.sensor_type[index]).name.removeprefix("mjSENS_")
    own = int(source.sensor_objtype[index]), int(source.sensor_objid[index])
    other = int(source.sensor_reftype[index]), int(source.sensor_refid[index])
    clipped = source.sensor_datatype[index] <= int(mujoco.mjtDataType.mjDATATYPE_POSITIVE) and kind not in _UNCLIPPED
    sites = [site for what, site in (own, other) if what == int(_OBJECT.mjOBJ_SITE) and site >= 0]
    cameras = [camera for what, camera in (own, other) if what == int(_OBJECT.mjOBJ_CAMERA) and camera >= 0]
    distance = None
    if kind in _DISTANCES:
        distance = DistanceQuery((_shapes(source, *own), _shapes(source, *other)), float(source.sensor_cutoff[index]))
    measured = source.geom_type[distance.geoms if distance else []]
    refusals = {
        f"is of type {kind.lower()}": kind not in READERS,
        "has a delay or an interval": source.sensor_delay[index] or source.sensor_interval[index].any(),
        "is on a camera that moves by itself": any(source.cam_mode[cameras]),
        "is not on a site, or gives more than a distance": kind == "RANGEFINDER"
        and (cameras or source.sensor_intprm[index, 0] != 1),
        "is on a mesh": kind in _WITH_VOLUMES and any(source.site_type[site] not in VOLUMES for site in sites),
        "measures to a height field or an SDF": np.isin(measured, (GeomType.HFIELD, GeomType.SDF)).any(),
        "asks for unknown data": kind == "CONTACT" and source.sensor_intprm[index, 0] >> len(CONTACT_FIELDS),
    }
    return Sensor(
        id=index,
        label=describe(source, "sensor", index),
        type=kind,
        target=own[1],
        frame=frame(source, *own),
        reference=frame(source, *other) if other[1] >= 0 else None,
        objects=((mujoco.mju_type2Str(own[0]), own[1]), (mujoco.mju_type2Str(other[0]), other[1])),
        size=int(source.sensor_dim[index]),
        cutoff=max(float(source.sensor_cutoff[index]), 0.0) * bool(clipped),
        needs_forces=bool(source.sensor_needstage[index] == int(mujoco.mjtStage.mjSTAGE_ACC)),
        refusal=next((words for words, applies in refusals.items() if applies), ""),
        contact=_contact_query(source, index, own, other) if kind == "CONTACT" else None,
        distance=distance,
    )


def unreadable_sensors(source: mujoco.MjModel) -> list[str]:
    sensors = (sensor(source, index) for index in range(source.nsensor))
    return [f"{each.label} {each.refusal}" for each in sensors if each.refusal]
