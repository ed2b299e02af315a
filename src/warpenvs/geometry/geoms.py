"""A geom, as MuJoCo has it."""

from dataclasses import dataclass
from enum import IntEnum

from warpenvs.compiler import Matrix, Real, Vector, array
from warpenvs.geometry.spatial import Pose


class GeomType(IntEnum):
    PLANE = 0
    HFIELD = 1
    SPHERE = 2
    CAPSULE = 3
    ELLIPSOID = 4
    CYLINDER = 5
    BOX = 6
    MESH = 7
    SDF = 8


@dataclass(frozen=True)
class Geom:
    type: GeomType
    body: int
    pose: Pose  # in the body's frame
    size: Vector
    bounding_radius: Real
    box: Matrix  # (2, 3): the centre and half sizes of a box around it, in its own frame
    friction: Real  # sliding
    asset: int  # its mesh or height field
    scale: Real = 1.0  # on that mesh


def box_half_sizes(kind: GeomType, size: Vector) -> Vector:
    """Of the box around a primitive. For other types it is the size."""
    radius, half_length, _ = size
    if kind == GeomType.SPHERE:
        return array([radius] * 3)
    if kind == GeomType.CAPSULE:
        return array([radius, radius, half_length + radius])
    if kind == GeomType.CYLINDER:
        return array([radius, radius, half_length])
    return array(size)
