"""`output="numpy"`: the dtypes and the info form of Gymnasium's `SyncVectorEnv`."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import warp as wp
from numpy.typing import NDArray

from warpenvs.compiler.runtime.buffers import Buffers, HostBuffers, is_float32, to_numpy
from warpenvs.compiler.runtime.device import resolve_device
from warpenvs.envs.kernel.engine import Engine, Outputs
from warpenvs.envs.kernel.program import FLAG_ROWS, Flags
from warpenvs.envs.outputs.staging import Staging

# A step on a GPU waits for an upload, a launch and a download, and then for its slowest env. By estimate, a CPU is
# done sooner with fewer envs than this, or with fewer instructions in all.
_FEWEST_GPU_ENVS = 256
_LEAST_GPU_WORK = 8e6


class CopyingBuffers(Buffers):
    """For a device whose results go to the host anyway. Inputs come that way too, which orders them across streams."""

    def readable(self, array: Any) -> Any:
        return super().readable(to_numpy(array))


def numpy_buffers(device: wp.Device) -> Buffers:
    return HostBuffers(device) if device.is_cpu else CopyingBuffers(device)


def repays_the_copies(num_envs: int, work: float) -> bool:
    """Whether a batch steps faster on a GPU although its arrays are on the host. `work` is its kernel's."""
    return num_envs >= _FEWEST_GPU_ENVS and num_envs * work >= _LEAST_GPU_WORK


class NumpyOutput:
    real = np.float64

    @staticmethod
    def buffers(device: Any, worth_a_gpu: bool = True) -> Buffers:
        return numpy_buffers(resolve_device("cpu" if str(device) == "auto" and not worth_a_gpu else device))

    def __init__(self, engine: Engine) -> None:
        self.observation_dtype = engine.observation_space.dtype
        self._conventions = engine.task.conventions
        keys = engine.program.info_keys
        self._warn_of_divergences = engine.warn_of_divergences
        self._has_keys = bool(keys)
        self._reset_keys, self._step_keys = ([key for key in keys if key.at_reset == at] for at in (True, False))
        self._buffers = engine.buffers
        self._copies = isinstance(engine.buffers, CopyingBuffers)
        self._stagings: dict[tuple[str, ...], Staging] = {}  # by the names of their outputs

    def allocate(self, shapes: dict[str, tuple[Any, Any]]) -> Outputs:
        """Arrays for the kernel to write, from which `fetch` gives ones that callers can keep."""
        if not self._copies:
            return {name: np.empty(shape, dtype) for name, (shape, dtype) in shapes.items()}
        if self._buffers.is_capturing:
            raise ValueError('a graph cannot record the copy of NumPy output to the host; use output="torch"')
        if (names := tuple(shapes)) not in self._stagings:
            self._stagings[names] = Staging(self._buffers, shapes)
        return self._stagings[names].on_device

    def fetch(self, outputs: Outputs) -> Outputs:
        if not self._copies:
            return outputs
        staging = self._stagings[tuple(outputs)]
        staging.download()
        return {name: array.copy() for name, array in staging.on_host.items()}

    def fetch_images(self, observation: Any) -> Any:
        if isinstance(observation, dict):
            return {name: to_numpy(part) for name, part in observation.items()}
        return to_numpy(observation)

    def close(self) -> None:
        self._stagings.clear()

    def rows(self, state: Any, num_envs: int) -> NDArray[np.float64]:
        return to_numpy(state)[:, :num_envs].T.copy()

    def info(self, outputs: Outputs, actions: Any = None) -> dict[str, Any]:
        """A key that no env reports is absent."""
        table = outputs["flags"]
        if not (self._has_keys or "final_observation" in outputs or np.count_nonzero(table[FLAG_ROWS.diverged :])):
            return {}
        flags = Flags(*table)
        narrow = bool(self._step_keys) and actions is not None and is_float32(actions)
        info = self._entries(outputs.get("info", ()), flags.has_info, flags.has_step_info, narrow)
        _add_alarms(info, flags)
        if "diverged" in info:
            self._warn_of_divergences(info["diverged"])
        if "final_observation" in outputs and np.count_nonzero(flags.ended):
            ended = np.flatnonzero(flags.ended)
            final_obs = np.empty(len(flags.ended), dtype=object)
            final_obs[ended] = np.fromiter(_rows(outputs["final_observation"], ended), dtype=object, count=len(ended))
            final = self._entries(outputs.get("final_info", ()), flags.has_final_info, flags.has_final_info, narrow)
            _add_alarms(final, flags, flags.ended)
            info.update(final_obs=final_obs, _final_obs=flags.ended, final_info=final, _final_info=flags.ended.copy())
        return info

    def _entries(self, table: Any, has_info: Any, has_step_info: Any, narrow: bool) -> dict[str, Any]:
        info: dict[str, Any] = {}
        for keys, mask in ((self._reset_keys, has_info), (self._step_keys, has_step_info)):
            for key in keys if keys and np.count_nonzero(mask) else ():
                values = table[key.rows].T
                if narrow and key.name in self._conventions.info_in_action_dtype:
                    values = values.astype(np.float32)
                elif key.name in self._conventions.whole_info:
                    values = values.astype(int)
                info[key.name] = values
                info[f"_{key.name}"] = mask.copy()
        return info


def _rows(observations: Any, envs: NDArray[np.intp]) -> Iterable[Any]:
    """Copies, so that keeping one does not keep the whole batch."""
    if not isinstance(observations, dict):
        return observations[envs]
    return ({name: part[env, ...].copy() for name, part in observations.items()} for env in envs)


def _add_alarms(info: dict[str, Any], flags: Flags, among: NDArray[np.bool_] | None = None) -> None:
    for key, raised in (("diverged", flags.diverged), ("contact_overflow", flags.contact_overflow)):
        if np.count_nonzero(raised := raised if among is None else raised & among):
            info[key] = raised.copy()
            info[f"_{key}"] = raised.copy()
