"""`output="torch"`: float32 tensors on the device, in a dense form that needs nothing read back."""

from typing import Any

import numpy as np
import torch
import warp as wp
from numpy.typing import DTypeLike, NDArray

from warpenvs.compiler.runtime.buffers import Buffers
from warpenvs.compiler.runtime.device import resolve_device
from warpenvs.compiler.runtime.streams import torch_is_capturing, warp_stream
from warpenvs.envs.kernel.engine import Engine, Outputs
from warpenvs.envs.kernel.program import Flags, InfoKey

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


class TorchOutput:
    real = observation_dtype = np.float32

    @staticmethod
    def buffers(device: Any, worth_a_gpu: bool = True) -> Buffers:
        """Tensors stay on a GPU, where the policy is too, so a batch of any size is worth one."""
        resolved = resolve_device(device)
        if resolved.is_cuda and not torch.cuda.is_available():
            if device != "auto":
                raise ValueError(f'output="torch" on device {device!r} needs a build of torch with CUDA')
            resolved = resolve_device("cpu")
        return TorchBuffers(resolved)

    def __init__(self, engine: Engine) -> None:
        assert isinstance(engine.buffers, TorchBuffers)
        self._buffers = engine.buffers
        self._keys = engine.program.info_keys

    def allocate(self, shapes: dict[str, tuple[Any, Any]]) -> Outputs:
        """Fresh arrays every time, so that callers can keep them."""
        self._buffers.refuse_warp_capture()
        return {name: self._buffers.empty(shape, dtype) for name, (shape, dtype) in shapes.items()}

    def fetch(self, outputs: Outputs) -> Outputs:
        return outputs

    def fetch_images(self, observation: Any) -> Any:
        return observation

    def close(self) -> None:
        """It holds no memory."""

    def rows(self, state: torch.Tensor, num_envs: int) -> torch.Tensor:
        return state[:, :num_envs].T.to(torch.float32, memory_format=torch.contiguous_format)

    def info(self, outputs: Outputs, actions: Any = None) -> dict[str, Any]:
        """Every key is there on every step. All are views of what the kernel wrote, so a graph replay updates them."""
        flags = Flags(*outputs["flags"].unbind())
        keys = self._keys if actions is not None else [key for key in self._keys if key.at_reset]
        info = self._entries(keys, outputs.get("info"), flags.has_info, flags.has_step_info)
        if actions is not None:
            info.update(diverged=flags.diverged, _diverged=flags.diverged)
            info.update(contact_overflow=flags.contact_overflow, _contact_overflow=flags.contact_overflow)
        if "final_observation" in outputs:
            final = self._entries(keys, outputs.get("final_info"), flags.has_final_info, flags.has_final_info)
            final.update(diverged=flags.diverged, _diverged=flags.diverged)
            info.update(final_obs=outputs["final_observation"], _final_obs=flags.ended)
            info.update(final_info=final, _final_info=flags.ended)
        return info

    def _entries(self, keys: list[InfoKey], table: Any, has_info: Any, has_step_info: Any) -> dict[str, Any]:
        info = {}
        rows = table.unbind() if keys else ()
        for key in keys:
            info[key.name] = table[key.rows].T if isinstance(key.rows, slice) else rows[key.rows]
            info[f"_{key.name}"] = has_info if key.at_reset else has_step_info
        return info
