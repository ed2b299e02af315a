"""Kernels on torch's memory, and in its autograd. This imports torch, so import it only for a caller who has."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
import warp as wp
from numpy.typing import DTypeLike, NDArray

from warpenvs.compiler.runtime.buffers import Buffers
from warpenvs.compiler.runtime.streams import torch_is_capturing, warp_stream
from warpenvs.compiler.trace.graph import FLOAT32
from warpenvs.compiler.trace.tape import TapeLayout

Tensors = dict[str, torch.Tensor]

_DTYPES = {np.dtype(name): getattr(torch, name) for name in ("bool", "uint8", "int32", "int64", "float32", "float64")}
_DTYPES[np.dtype(np.uint64)] = torch.int64


class TorchBuffers(Buffers):
    """torch's memory, used on torch's current stream. Unlike Warp's, it may be freed while a graph is captured."""

    def __init__(self, device: wp.Device) -> None:
        super().__init__(device)
        self._device = torch.device(device.alias)

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> torch.Tensor:
        return torch.empty(shape, dtype=_DTYPES[np.dtype(dtype)], device=self._device)

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> torch.Tensor:
        return torch.zeros(shape, dtype=_DTYPES[np.dtype(dtype)], device=self._device)

    def assign(self, target: torch.Tensor, values: NDArray[Any]) -> None:
        self._require_eager_copy()
        with torch.inference_mode(target.is_inference()):
            target.copy_(torch.from_numpy(values.copy()))

    def overwrite(self, target: torch.Tensor, values: Any, mask: Any = None) -> None:
        """In the order of the stream, without waiting for it. `mask` is along the last axis."""
        with torch.inference_mode(target.is_inference()), torch.no_grad():
            values = self.tensor(values).to(target.dtype)
            target.copy_(values if mask is None else torch.where(self.tensor(mask), values, target))

    def tensor(self, array: Any) -> torch.Tensor:
        """On the device."""
        if isinstance(array, wp.array):
            array = wp.to_torch(array)
        if isinstance(array, np.ndarray):
            array = torch.from_numpy(array.copy())
        if array.is_cpu:
            self._require_eager_copy()
        return array.to(self._device, non_blocking=array.is_cpu and not array.is_pinned())

    def launch(self, launch: wp.Launch) -> None:
        self.refuse_warp_capture()
        with self.device.context_guard:  # or the launch would change torch's current device
            launch.launch(warp_stream(self.device.alias, torch.cuda.current_stream(self.device.ordinal).cuda_stream))

    def refuse_warp_capture(self) -> None:
        if self.device.is_cuda and self.device.is_capturing and not torch_is_capturing(self.device):
            raise ValueError(
                "with output=\"torch\" on CUDA, an env runs on torch's stream, which Warp's capture does not record; "
                "capture it with torch.cuda.graph"
            )

    def rows(self, count: int, width: int, dtype: DTypeLike) -> torch.Tensor:
        """An empty (count, width) array, in the order in which this device's kernels go through one fastest."""
        return self.empty((count, width), dtype) if self.device.is_cpu else self.empty((width, count), dtype).T

    def handle(self, shape: tuple[int, ...]) -> torch.Tensor:
        """A float32 tensor that takes no memory."""
        return torch.empty_strided(shape, (0,) * len(shape), dtype=torch.float32, device=self._device)

    def tape(self, layout: TapeLayout, count: int, steps: int = 1) -> Tensors:
        return {
            name: self.rows(count, steps * width, np.float32 if dtype == FLOAT32 else np.float64)
            for name, (dtype, width) in layout.arrays().items()
        }


def with_gradients(
    outputs: Tensors,
    inputs: Mapping[str, Any],
    saved: Tensors,
    pull_back: Callable[[Tensors, Tensors], Mapping[str, Any]],
    advice: str = "",
) -> Tensors:
    """Make new tensors, that a kernel has written, functions of some inputs.

    `pull_back` takes the saved tensors and the outputs' cotangents, and gives the inputs'. Zeros are left out of both.
    It must hold no large array itself, so that a backward pass frees them. `advice` is for a second pass after that.
    """
    wanted = {name: x for name, x in inputs.items() if isinstance(x, torch.Tensor) and x.requires_grad}
    return dict(
        zip(outputs, _Launch.apply((outputs, [*wanted], saved, pull_back, advice), *wanted.values()), strict=True)
    )


class _Launch(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, parts: tuple[Any, ...], *_: torch.Tensor) -> tuple[torch.Tensor, ...]:
        outputs, ctx.inputs, saved, ctx.pull_back, ctx.advice = parts
        ctx.outputs = [*outputs]
        ctx.saved = [*saved]
        ctx.save_for_backward(*saved.values())
        ctx.set_materialize_grads(False)
        return tuple(outputs.values())

    @staticmethod
    def backward(ctx: Any, *cotangents: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        if torch.is_grad_enabled():  # which `create_graph` asks for
            raise RuntimeError("the gradient of the physics has no gradient, so create_graph=True cannot pass it")
        try:
            saved = dict(zip(ctx.saved, ctx.saved_tensors if ctx.saved else (), strict=True))
        except RuntimeError as error:
            raise RuntimeError(f"{ctx.advice} {error}".strip()) from None
        given = {name: x for name, x in zip(ctx.outputs, cotangents, strict=True) if x is not None}
        gradients = ctx.pull_back(saved, given) if given else {}
        return None, *map(gradients.get, ctx.inputs)
