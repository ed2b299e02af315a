"""A camera that draws many envs at once, on their device."""

import functools
from collections.abc import Collection, Mapping
from types import MappingProxyType
from typing import Any

import mujoco
import numpy as np

from warpenvs.compiler import Batch, Call, Kernel
from warpenvs.compiler.runtime.buffers import Buffers
from warpenvs.compiler.runtime.kernel import cached_trace
from warpenvs.compiler.runtime.launch import MAX_ENVS
from warpenvs.physics.importer import fingerprint
from warpenvs.physics.model import Model
from warpenvs.render.caster import Caster
from warpenvs.render.posing import pose_program, row_counts
from warpenvs.render.records import width as row_width
from warpenvs.render.scene import Changes, Scene
from warpenvs.render.view import Orbit

# Each kind of image: the shape of a pixel, and its type.
CHANNELS: dict[str, tuple[tuple[int, ...], type]] = {
    "rgb": ((3,), np.uint8),
    "depth": ((), np.float32),  # m, along the camera's axis; the far plane's where nothing is seen
    "segmentation": ((), np.int32),  # the geom's id, or -1
}


class Camera:
    """Draws `count` images in three launches, reading nothing back."""

    def __init__(
        self,
        source: mujoco.MjModel,
        model: Model,
        view: int | Orbit,
        shape: tuple[int, int, int],
        buffers: Buffers,
        threads: int | None,
        samples: int,
        changes: Changes,
        own: Mapping[str, tuple[int, ...]] = MappingProxyType({}),
    ) -> None:
        """`shape` is (count, height, width); `samples` is the number of colour rays along each side of a pixel.

        `own` has the entries that differ by image, of the parameters in `SHOWN`.
        """
        count, height, width = self._shape = shape
        if count * height * width > MAX_ENVS:
            raise ValueError(f"{count} images of {width}x{height} are more than the {MAX_ENVS:,} pixels of a launch")
        own = {name: entries for name, entries in own.items() if name != "size"}  # every camera reads that
        self._scene_with = functools.partial(Scene, source, model)
        self.scene = scene = self._scene_with(changes)
        self.pose_kernel = cached_trace(
            (Camera, fingerprint(source), view, *own.items(), *model.mesh_lists.items()),
            lambda: Kernel("a camera", functools.partial(pose_program, source, model, scene, view, own)),
        )
        self._buffers = buffers
        rows = {
            name: buffers.empty((count, n * row_width(x)), np.float32) for name, (x, n) in row_counts(scene).items()
        }
        wanted = buffers.upload(np.ones((count, 1), dtype=np.int32))
        self._tables = {name: buffers.from_host(x) for name, x in (scene.tables | scene.posing_tables).items()}
        self._pose = Call(
            Batch(self.pose_kernel, count, buffers, threads),
            **rows,
            wanted=wanted,
            **{name: self._tables[name] for name in (*scene.posing_tables, "looks")},
        )
        shared = {name: self._tables[name] for name in scene.tables} | scene.parameters | rows | {"wanted": wanted}
        self._caster = Caster(shape, samples, buffers, threads, shared)
        buffers.synchronize()

    def change(self, changes: Changes) -> None:
        """Take other looks, in place, so that a graph which holds this camera's addresses draws them."""
        self.scene = self._scene_with(changes)
        for name, table in (self.scene.tables | self.scene.posing_tables).items():
            self._buffers.assign(self._tables[name], table)

    def draw(
        self, qpos: Any, channels: Collection[str], mask: Any = None, size: Any = None, mocap: Any = None, **own: Any
    ) -> dict[str, Any]:
        """New images from a float64 array of shape (nq, at least count). Those outside the mask are zeros.

        `size` is likewise (nbody, at least count), if the bodies are not of their nominal size, and `mocap` has seven
        rows for each mocap body, if those have moved. Each of the camera's `own` parameters has a row for each entry.
        """
        images = {name: self._buffers.empty(self._shape + CHANNELS[name][0], CHANNELS[name][1]) for name in channels}
        self._pose(qpos=qpos, mask=mask, size=size, **own, **({} if mocap is None else {"mocap": mocap}))
        self._caster(**images)
        return images
