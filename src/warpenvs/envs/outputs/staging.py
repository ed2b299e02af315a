"""A launch's outputs in one block of a device's memory, so that a single copy brings them all to the host."""

import itertools
import math
from typing import Any

import numpy as np
import warp as wp

from warpenvs.compiler.runtime.buffers import Buffers

_ALIGNMENT = 128  # bytes: a GPU's cache line


class Staging:
    """`on_device` is for the kernel to write. `download` overwrites `on_host`, which has the same names."""

    def __init__(self, buffers: Buffers, shapes: dict[str, tuple[Any, Any]]) -> None:
        sizes = [math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in shapes.values()]
        *starts, total = itertools.accumulate((size + -size % _ALIGNMENT for size in sizes), initial=0)
        self._buffers = buffers
        self._block = buffers.zeros((total,), np.uint8)
        with buffers.scope():
            self._mirror = wp.zeros(total, dtype=wp.uint8, device="cpu", pinned=buffers.device.is_cuda)
        self.on_device: dict[str, Any] = {}
        self.on_host: dict[str, Any] = {}
        for (name, (shape, dtype)), start in zip(shapes.items(), starts, strict=True):
            element = wp.dtype_from_numpy(np.dtype(dtype))
            self.on_device[name] = wp.array(
                ptr=self._block.ptr + start, dtype=element, shape=shape, device=buffers.device
            )
            self.on_host[name] = np.ndarray(shape, dtype, self._mirror.numpy(), start)

    def download(self) -> None:
        with self._buffers.scope():
            wp.copy(self._mirror, self._block)
            if self._buffers.device.is_cuda:
                wp.synchronize_stream(self._buffers.device.stream)
