"""A depth camera over posed meshes, on the ray caster's triangles. It runs on the calling thread of the CPU."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from warpenvs.compiler import FLOAT32, Batch, Call, Interface, Kernel, select
from warpenvs.compiler.runtime.buffers import HostBuffers
from warpenvs.compiler.runtime.device import resolve_device
from warpenvs.compiler.runtime.kernel import cached_trace
from warpenvs.data.load.cameras import Pinhole
from warpenvs.data.poses import rotations
from warpenvs.geometry.rays.hierarchy import build_tree, forest, outer_box
from warpenvs.geometry.rays.triangles import Triangles

Tables = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class DepthImage:
    depth: NDArray[np.float32]  # (height, width): multiples of each pixel's ray; infinite where nothing is seen
    segments: NDArray[np.int32]  # (height, width): the object, or -1


def _ray_program(interface: Interface) -> None:
    origin = interface.lookup("origin", FLOAT32, 3)(0)
    crossing = Triangles(interface).cast(0, origin, interface.read("rays", FLOAT32, 3), 0.0, 1e30)
    interface.write("depth", select(crossing.triangle >= 0, crossing.distance, np.inf))


def ray_kernel() -> Kernel:
    return cached_trace(_ray_program, lambda: Kernel("the depth camera", _ray_program))


def compile_camera() -> None:
    """Before workers start, so that they do not each compile it."""
    ray_kernel().load(resolve_device("cpu"))


def mesh_tables(vertices: NDArray[Any], faces: NDArray[Any]) -> Tables | None:
    return forest([build_tree(vertices[faces])]) if len(faces) else None


def photograph(camera: Pinhole, meshes: list[Tables | None], sizes: NDArray[Any], poses: NDArray[Any]) -> DepthImage:
    """One launch for each object, over the pixels that its bounding box covers."""
    image = DepthImage(np.full(camera.shape, np.inf, np.float32), np.full(camera.shape, -1, np.int32))
    buffers = HostBuffers(resolve_device("cpu"))
    for index, (tables, size, pose, turn) in enumerate(zip(meshes, sizes, poses, rotations(poses), strict=True)):
        if tables is None:
            continue
        corners = np.array(list(itertools.product(*outer_box(tables["boxes"]).T)))
        window = camera.window(pose[:3] + size * corners @ turn.T)
        rows, columns = np.mgrid[window]
        if not rows.size:
            continue
        rays = camera.rays(rows.ravel(), columns.ravel()) @ (turn / size)
        origin = ((camera.position - pose[:3]) @ turn / size).astype(np.float32)
        depth = np.empty(rows.shape, np.float32)
        Call(Batch(ray_kernel(), rows.size, buffers, 1))(origin=origin, rays=rays, depth=depth.reshape(-1), **tables)
        nearer = depth < image.depth[window]
        image.depth[window][nearer] = depth[nearer]
        image.segments[window][nearer] = index
    return image
