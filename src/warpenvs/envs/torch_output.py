"""`output="torch"`: float32 tensors on the device, in a dense form that needs nothing read back."""

import functools
from typing import Any

import numpy as np
import torch
import warp as wp
from numpy.typing import DTypeLike, NDArray

from warpenvs.compiler.buffers import Buffers
from warpenvs.compiler.device import resolve_device
from warpenvs.envs.engine import Engine, Outputs
from warpenvs.envs.program import Flags, InfoKey

_DTYPES: dict[Any, torch.dtype] = {
    np.bool_: torch.bool,
    np.uint8: torch.uint8,
    np.int32: torch.int32,
    np.int64: torch.int64,
    np.uint64: torch.int64,
    np.float32: torch.float32,
    np.float64: torch.float64,
}


@functools.cache  # never dropped, since releasing a Warp stream makes CUDA calls that would break a graph capture
def _warp_stream(device: str, handle: int) -> wp.Stream:
    return wp.Stream(device, cuda_stream=handle)


class TorchBuffers(Buffers):
    """torch's memory, used on torch's current stream. Unlike Warp's, it may be freed while a graph is captured."""

    def __init__(self, device: wp.Device) -> None:
        super().__init__(device)
        self._device = torch.device(device.alias)

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> torch.Tensor:
        return torch.empty(shape, dtype=_DTYPES[dtype], device=self._device)

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> torch.Tensor:
        return torch.zeros(shape, dtype=_DTYPES[dtype], device=self._device)

    def upload(self, array: NDArray[Any]) -> Any:
        return array if self.device.is_cpu else torch.tensor(array.copy(), device=self._device)

    def assign(self, target: torch.Tensor, values: NDArray[Any]) -> None:
        with torch.inference_mode(target.is_inference()):
            target.copy_(torch.from_numpy(values.copy()))

    def stream(self) -> wp.Stream | None:
        if self.device.is_cpu:
            return None
        return _warp_stream(self.device.alias, torch.cuda.current_stream(self._device).cuda_stream)


class TorchOutput:
    real = observation_dtype = np.float32

    @staticmethod
    def buffers(device: Any) -> Buffers:
        resolved = resolve_device(device)
        if resolved.is_cuda and not torch.cuda.is_available():
            if device != "auto":
                raise ValueError(f'output="torch" on device {device!r} needs a build of torch with CUDA')
            resolved = resolve_device("cpu")
        return TorchBuffers(resolved)

    def __init__(self, engine: Engine) -> None:
        self._keys = engine.program.info_keys

    def fetch(self, outputs: Outputs) -> Outputs:
        return outputs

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
        info, rows = {}, table.unbind() if keys else ()
        for key in keys:
            info[key.name] = table[key.rows].T if isinstance(key.rows, slice) else rows[key.rows]
            info[f"_{key.name}"] = has_info if key.at_reset else has_step_info
        return info
