"""Sensors, and the frames that they are fixed to."""

from typing import Any

import mujoco
import numpy as np

from warpenvs.geometry.rays.shapes import SHAPES
from warpenvs.geometry.spatial import Pose
from warpenvs.physics.derived.sensors import READERS
from warpenvs.physics.importer.common import constant_pose, describe
from warpenvs.physics.model.sensors import Sensor

_OBJECT = mujoco.mjtObj
_PREFIXES = {int(_OBJECT.mjOBJ_GEOM): "geom", int(_OBJECT.mjOBJ_SITE): "site", int(_OBJECT.mjOBJ_CAMERA): "cam"}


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
