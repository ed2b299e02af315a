"""A scene's stored vertices, in either layout."""

import itertools
import os
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from warpenvs.data import layout
from warpenvs.data.files import DamagedFile, FrameFile, read_array
from warpenvs.data.load.cache import CACHE


class PackedFrames:
    def __init__(self, folder: str) -> None:
        self._file = FrameFile.open(os.path.join(folder, layout.PACKED_FRAMES))
        self.path = self._file.path
        counts_path = os.path.join(folder, layout.PACKED_COUNTS)
        counts = read_array(counts_path, "iu")
        if counts.shape == (0,):
            raise DamagedFile(f"{counts_path} lists no object")
        if counts.ndim != 1 or counts.min() <= 0:
            raise ValueError(f"{counts_path} must list a positive count for each object, got {counts.tolist()}")
        self.counts: list[int] = counts.tolist()
        if self._file.shape[1:] != (sum(self.counts), 3) or not self._file.shape[0]:
            wanted = f"(frames, {sum(self.counts)}, 3), by {layout.PACKED_COUNTS}"
            raise ValueError(f"{self.path} must have shape {wanted}; got {self._file.shape}")
        self.length = self._file.shape[0]

    def read(self, frames: range) -> NDArray[np.float32]:
        """(frames, all objects' vertices, 3)."""
        values = self._file.read(frames)
        if not np.isfinite(values).all():
            frame = frames[np.isfinite(values).all(axis=(1, 2)).argmin()]
            raise ValueError(f"{self.path} has a NaN or infinite vertex in frame {frame}")
        return values


class FrameFolders:
    """Of the meshes' vertices, or of the stored clouds of so many `points`."""

    def __init__(self, folder: str, points: int | None = None) -> None:
        self._folder = folder
        self._points = points
        self.path = os.path.join(folder, layout.frame_folder(0))
        found = {name for name in os.listdir(folder) if re.fullmatch(rf"{layout.FRAME_PREFIX}\d+", name)}
        if layout.frame_folder(0) not in found:
            raise FileNotFoundError(f"{folder} has neither {layout.PACKED_FRAMES} nor {layout.frame_folder(0)}")
        self.length = len(found)
        if missing := {layout.frame_folder(frame) for frame in range(self.length)} - found:
            raise ValueError(f"{folder} must number its frames from 0 without gaps, and has no {min(missing)}")
        self.counts: list[int] = []
        while os.path.exists(self._path(0, len(self.counts))):
            self.counts.append(len(self._object(0, len(self.counts))))
        if not self.counts:
            raise RuntimeError(f"{self.path} holds no object: there is no {self._path(0, 0)}")

    def _path(self, frame: int, index: int) -> str:
        return os.path.join(self._folder, layout.vertex_file(frame, index, self._points))

    def _object(self, frame: int, index: int) -> NDArray[Any]:
        path = self._path(frame, index)
        try:
            values = read_array(path, "f")
        except OSError as error:
            raise DamagedFile(f"cannot read {path}: {error.strerror}") from None
        if values.shape[1:] != (3,) or not len(values) or self._points not in (None, len(values)):
            raise DamagedFile(f"{path} must have shape ({self._points or 'vertices'}, 3), got {values.shape}")
        if not np.isfinite(values).all():
            raise ValueError(f"{path} has a NaN or infinite vertex")
        return values

    def frame(self, frame: int) -> NDArray[np.float32]:
        objects = [self._object(frame, index) for index in range(len(self.counts))]
        for index, (values, count) in enumerate(zip(objects, self.counts, strict=True)):
            if len(values) != count:
                raise ValueError(f"{self._path(frame, index)} has {len(values)} vertices, and frame 0 has {count}")
        if os.path.exists(extra := self._path(frame, len(objects))):
            raise ValueError(f"{extra} is of an object that frame 0 does not have")
        return np.concatenate(objects, dtype=np.float32)

    def read(self, frames: range) -> NDArray[np.float32]:
        """(frames, all objects' vertices, 3)."""
        return np.array([CACHE.get(FrameFolders.frame, self, frame) for frame in frames])


Vertices = PackedFrames | FrameFolders


def mesh_vertices(folder: str) -> Vertices:
    """In the layout that the scene has. If it has both, the packed one."""
    is_packed = os.path.exists(os.path.join(folder, layout.PACKED_FRAMES))
    return PackedFrames(folder) if is_packed else FrameFolders(folder)


def one_frame(vertices: Vertices, frame: int) -> list[NDArray[np.float32]]:
    """Each object's vertices, read without filling the cache."""
    values = vertices.frame(frame) if isinstance(vertices, FrameFolders) else vertices.read(range(frame, frame + 1))[0]
    return by_object(values, vertices.counts)


def by_object(values: NDArray[Any], counts: list[int]) -> list[NDArray[Any]]:
    return [values[span] for span in spans(counts)]


def spans(counts: list[int]) -> list[slice]:
    """Of parts of these lengths that follow one another."""
    return [slice(end - count, end) for end, count in zip(itertools.accumulate(counts), counts, strict=True)]
