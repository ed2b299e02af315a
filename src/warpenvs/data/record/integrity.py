"""Whether what a recording holds already is whole. A copy of it may have been cut short, or edited."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from warpenvs.data import layout
from warpenvs.data.files import DamagedFile, numbers, stored_shape
from warpenvs.data.load.vertices import FrameFolders, mesh_vertices
from warpenvs.data.record.recorded_scene import Asset
from warpenvs.data.record.writing import OWN_KEY
from warpenvs.files import read_json, require_keys
from warpenvs.geometry.meshes import Mesh, joined
from warpenvs.geometry.wavefront import read_obj
from warpenvs.scenes.shapes import COLLISION_MESH, VISUAL_MESH

_ROUNDING = 1e-6  # of the moments of a mesh that reaches to 1, whose file has nine digits


def check_asset(folder: Path, asset: Asset) -> None:
    """By the solid that each mesh encloses, since its text differs by machine."""
    for name, mesh in ((VISUAL_MESH, asset.surface), (COLLISION_MESH, joined(asset.parts))):
        stored, _ = read_obj(str(folder / name))
        side = np.abs(mesh.vertices).max()
        found, wanted = (Mesh(each.vertices / side, each.faces).moments() for each in (stored, mesh))
        if max(np.abs(np.subtract(found[order], wanted[order])).max() for order in (0, 1, 2)) > _ROUNDING:
            raise DamagedFile(f"{folder / name} is not the whole mesh that was recorded")


def check_scene(folder: Path, seed: int | None, arrays: Iterable[str]) -> None:
    """Of arrays, it reads only the headers and the sizes. `arrays` are the files that the scene's source adds."""
    frames, count = _described(folder / layout.CONVERSION, seed)
    require_keys(read_json(folder / layout.PHYSICS), map(layout.object_key, range(count)), str(folder / layout.PHYSICS))
    for name in (*map(layout.faces_file, range(count)), *arrays):
        stored_shape(str(folder / name))
    if (shape := stored_shape(str(folder / layout.POSES))) != (1, frames, count, 7):
        raise DamagedFile(f"{folder / layout.POSES} has shape {shape}, and should have {(1, frames, count, 7)}")
    vertices = mesh_vertices(str(folder))
    if (vertices.length, len(vertices.counts)) != (frames, count):
        found = f"{vertices.length} frames of {len(vertices.counts)} objects"
        raise DamagedFile(f"{folder} has {found}, and should have {frames} of {count}")
    if isinstance(vertices, FrameFolders):
        _check_frame_files(folder, frames, count)


def _described(path: Path, seed: int | None) -> tuple[Any, int]:
    """The scene's numbers of frames and of objects."""
    conversion = read_json(path)
    require_keys(conversion, ("objects", "num_frames", "frame_rate", OWN_KEY), str(path))
    if not isinstance(conversion["objects"], list):
        raise ValueError(f"{path}: objects must be a list, got {conversion['objects']!r}")
    count = len(conversion["objects"])
    numbers(conversion["frame_rate"], (), f"{path}: frame_rate")
    own = conversion[OWN_KEY]
    require_keys(own, ("env_seed", "scales", "fingerprint", "radius0", "camera"), f"{path}: {OWN_KEY}")
    require_keys(own["camera"], ("K", "R"), f"{path}: camera")
    for key, length in (("scales", count), ("fingerprint", 3), ("radius0", count)):
        numbers(own[key], (length,), f"{path}: {key}")
    if seed is not None and own["env_seed"] != seed:
        raise ValueError(f"{path} is of another scene: its env_seed is {own['env_seed']!r}, not {seed}")
    return conversion["num_frames"], count


def _check_frame_files(folder: Path, frames: int, count: int) -> None:
    """Each is as long as frame 0's, which has been read. To open thousands would take as long as to record them."""
    for index in range(count):
        wanted = os.path.getsize(folder / layout.vertex_file(0, index))
        for frame in range(1, frames):
            path = f"{folder}/{layout.vertex_file(frame, index)}"
            if (size := os.path.getsize(path)) != wanted:
                raise DamagedFile(f"{path} has {size} bytes, and should have {wanted}")
