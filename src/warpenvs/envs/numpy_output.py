"""`output="numpy"`: the dtypes and the info form of Gymnasium's `SyncVectorEnv`."""

from typing import Any

import numpy as np
import warp as wp
from numpy.typing import NDArray

from warpenvs.compiler.buffers import Buffers, HostBuffers, to_numpy
from warpenvs.compiler.device import resolve_device
from warpenvs.envs.engine import Engine, Outputs
from warpenvs.envs.program import Flags


class CopyingBuffers(Buffers):
    """For a device whose results go to the host anyway. Inputs come that way too, which orders them across streams."""

    def readable(self, array: Any) -> Any:
        return super().readable(to_numpy(array))


def numpy_buffers(device: wp.Device) -> Buffers:
    return HostBuffers(device) if device.is_cpu else CopyingBuffers(device)


class NumpyOutput:
    real = np.float64

    @staticmethod
    def buffers(device: Any) -> Buffers:
        return numpy_buffers(resolve_device(device))

    def __init__(self, engine: Engine) -> None:
        self.observation_dtype = engine.observation_space.dtype
        self._keys, self._reset_count = engine.program.info_keys, engine.program.reset_info_count
        self._in_action_dtype = engine.task.info_in_action_dtype

    def fetch(self, outputs: Outputs) -> Outputs:
        if isinstance(outputs["flags"], np.ndarray):
            return outputs
        return {name: to_numpy(array) for name, array in outputs.items()}

    def rows(self, state: Any, num_envs: int) -> NDArray[np.float64]:
        return to_numpy(state)[:, :num_envs].T.copy()

    def info(self, outputs: Outputs, actions: Any = None) -> dict[str, Any]:
        """A key that no env reports is absent."""
        flags = Flags(*outputs["flags"])
        narrow = self._in_action_dtype if str(getattr(actions, "dtype", "")).endswith("float32") else ()
        info = self._entries(outputs.get("info", ()), flags.has_info, flags.has_step_info, narrow)
        _add_alarms(info, flags)
        if "final_observation" in outputs and np.count_nonzero(flags.ended):
            ended = np.flatnonzero(flags.ended)
            final_obs = np.empty(len(flags.ended), dtype=object)
            final_obs[ended] = np.fromiter(outputs["final_observation"][ended], dtype=object, count=len(ended))
            final = self._entries(outputs.get("final_info", ()), flags.has_final_info, flags.has_final_info, narrow)
            _add_alarms(final, flags, flags.ended)
            info.update(final_obs=final_obs, _final_obs=flags.ended, final_info=final, _final_info=flags.ended.copy())
        return info

    def _entries(self, table: Any, has_info: Any, has_step_info: Any, narrow: tuple[str, ...]) -> dict[str, Any]:
        info: dict[str, Any] = {}
        if not self._keys:
            return info
        for rows, mask in ((slice(self._reset_count), has_info), (slice(self._reset_count, None), has_step_info)):
            if np.count_nonzero(mask):
                for key, row in zip(self._keys[rows], table[rows], strict=True):
                    info[key], info[f"_{key}"] = row.astype(np.float32) if key in narrow else row, mask.copy()
        return info


def _add_alarms(info: dict[str, Any], flags: Flags, among: NDArray[np.bool_] | None = None) -> None:
    for key, raised in (("diverged", flags.diverged), ("contact_overflow", flags.contact_overflow)):
        if np.count_nonzero(raised := raised if among is None else raised & among):
            info[key], info[f"_{key}"] = raised.copy(), raised.copy()
