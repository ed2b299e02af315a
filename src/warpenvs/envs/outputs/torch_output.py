"""`output="torch"`: float32 tensors on the device, in a dense form that needs nothing read back."""

from typing import Any

import numpy as np
import torch

from warpenvs.compiler.runtime.buffers import Buffers
from warpenvs.compiler.runtime.device import resolve_device
from warpenvs.compiler.runtime.tensors import TorchBuffers
from warpenvs.envs.kernel.engine import Engine, Outputs
from warpenvs.envs.kernel.program import Flags, InfoKey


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
