"""Where cameras and lights are, given the state."""

import math
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from warpenvs.compiler import Matrix, Vector, array
from warpenvs.geometry.spatial import Pose, cross, narrowed, normalized
from warpenvs.physics.derived.data import Derived


class Mode(IntEnum):
    """MuJoCo's `mjtCamLight`."""

    FIXED = 0
    TRACK = 1
    TRACK_COM = 2
    TARGET_BODY = 3
    TARGET_BODY_COM = 4


@dataclass(frozen=True)
class Mount:
    """How a camera or a light follows the bodies. Both look along their negative z axis."""

    mode: Mode
    body: int
    pose: Pose  # in the body's frame; when tracking, an offset and an orientation in the world's axes
    target: int = -1

    def place(self, data: Derived) -> Pose:
        if self.mode in (Mode.TRACK, Mode.TRACK_COM):
            followed = data.xpos if self.mode == Mode.TRACK else data.subtree_com
            return Pose(followed[self.body] + self.pose.position, array(self.pose.rotation))
        pose = Pose(data.xpos[self.body], data.xmat[self.body]) @ self.pose
        if self.mode == Mode.FIXED or self.target < 0:
            return pose
        target = (data.xpos if self.mode == Mode.TARGET_BODY else data.subtree_com)[self.target]
        return Pose(pose.position, looking(narrowed(target - pose.position)))


def looking(direction: Vector) -> Matrix:
    """The upright orientation that looks in a direction."""
    back = normalized(-array(direction), (1.0, 0.0, 0.0))
    right = normalized(cross(np.eye(3)[2], back), (1.0, 0.0, 0.0))
    return np.stack([right, cross(back, right), back], axis=1)


@dataclass(frozen=True)
class Orbit:
    """A free camera, with the fields of Gymnasium's `default_camera_config`."""

    distance: float | None = None  # m; by default, the model's extent
    azimuth: float = 90.0  # degrees
    elevation: float = -45.0
    lookat: tuple[float, float, float] | None = None  # by default, the median of the geoms' positions at qpos0
    trackbodyid: int = -1  # if positive, the camera keeps its place beside that body's subtree

    def mount(self, rest: Derived, geom_positions: Matrix, extent: float) -> Mount:
        """`rest` and the geoms' positions are those at qpos0."""
        azimuth, elevation = math.radians(self.azimuth), math.radians(self.elevation)
        right = np.array([math.sin(azimuth), -math.cos(azimuth), 0.0])
        forward = math.cos(elevation) * np.cross([0, 0, 1], right) + [0, 0, math.sin(elevation)]
        lookat = np.median(geom_positions, axis=0) if self.lookat is None else np.array(self.lookat)
        position = lookat - (extent if self.distance is None else self.distance) * forward
        rotation = np.stack([right, np.cross(right, forward), -forward], axis=1)
        if self.trackbodyid <= 0:
            return Mount(Mode.FIXED, 0, Pose(position, rotation))
        return Mount(Mode.TRACK_COM, self.trackbodyid, Pose(position - rest.subtree_com[self.trackbodyid], rotation))
