"""Frames of a recorded scene, drawn from its files."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from warpenvs.compiler.runtime.buffers import Buffers
from warpenvs.data import layout
from warpenvs.data.files import read_array
from warpenvs.data.load.vertices import mesh_vertices, one_frame
from warpenvs.data.poses import to_bodies
from warpenvs.files import read_json
from warpenvs.geometry.meshes import Mesh
from warpenvs.tasks.movi.rendering import EYE, TARGET, MeshRenderer

SIDE = 256  # pixels


class Preview:
    def __init__(self, folder: Path, follow: bool, buffers: Buffers, threads: int | None) -> None:
        """With `follow`, the camera keeps near the objects, and the floor is drawn under them all."""
        first = one_frame(mesh_vertices(str(folder)), 0)
        self._poses = read_array(str(folder / layout.POSES), "f")[0].astype(float)
        faces = [read_array(str(folder / layout.faces_file(index)), "iu") for index in range(len(first))]
        self._stage = MeshRenderer(list(map(Mesh, to_bodies(first, self._poses[0]), faces)), buffers, threads, SIDE)
        self.frame_rate: float = read_json(str(folder / layout.CONVERSION))["frame_rate"]
        points = np.concatenate(first)
        self._distance = None
        if follow:
            self._poses[..., 2] -= min(0, points[:, 2].min(), self._poses[..., 2].min())
            self._distance = 1.6 * np.linalg.norm(np.ptp(points, axis=0))

    def draw(self, frame: int) -> NDArray[np.uint8]:
        """Past its end, a scene stands still."""
        poses = self._poses[min(frame, len(self._poses) - 1)]
        eye = EYE
        target = TARGET
        if self._distance is not None:
            target = np.array([*poses[:, :2].mean(axis=0), self._poses[..., 2].mean()])
            eye = target + self._distance * EYE / np.linalg.norm(EYE)
        return self._stage.draw(np.arange(len(poses)), np.ones(len(poses)), poses, eye, target)
