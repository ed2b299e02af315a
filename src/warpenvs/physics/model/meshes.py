"""The meshes among which each env may have its own for a body."""

from dataclasses import dataclass

from warpenvs.compiler import Int, Matrix, Real, Vector
from warpenvs.geometry.assets import Hull
from warpenvs.geometry.spatial import Pose


@dataclass(frozen=True)
class MeshChoice:
    """What a body and its geoms are with one mesh. Poses are in the body's frame."""

    mesh: Int  # its id in the source
    pose: Pose  # of the geoms
    size: Vector
    bounding_radius: Real
    box: Matrix
    hull: Hull
    triangles: Int  # its tree, among those that rays meet
    volume: Real  # over that of the body's own mesh
    inertial: Pose
    gyration: Vector
