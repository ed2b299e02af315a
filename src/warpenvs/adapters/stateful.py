"""What the stateful wrappers share: arrays in the env's own library, which envs count, and saving."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import warp as wp
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper

from warpenvs.compiler.runtime.buffers import is_tensor, to_numpy
from warpenvs.envs.vector import WarpVectorEnv

STATE_VERSION = 1


class StatefulWrapper(VectorWrapper[Any, Any, Any, Any, Any]):
    """Its arrays are only ever changed in place, and no value is read back, so a CUDA graph can replay a step."""

    def __init__(self, env: VectorEnv[Any, Any, Any]) -> None:
        super().__init__(env)
        if not isinstance(env.unwrapped, WarpVectorEnv):
            raise TypeError(f"{type(self).__name__} wraps warpenvs' vector envs, got {env.unwrapped}")
        inner: Any = env
        while isinstance(inner, VectorWrapper):
            # By name, because importing the first needs a package that may be missing.
            if {"ArrayConversion", "DictInfoToList"} & {kind.__name__ for kind in type(inner).__mro__}:
                raise TypeError(
                    f"put {type(inner).__name__} outside {type(self).__name__}, which needs the env's own form"
                )
            inner = inner.env
        self.autoreset_mode = env.unwrapped.autoreset_mode
        self.frozen = False
        self._device = env.unwrapped.device
        self._xp = _library(env.unwrapped.output)
        self._learnt: dict[str, Any] = {}
        # Envs whose episode has ended, and which have not been reset since.
        self._finished = self._zeros(self.num_envs, bool)

    def _array(self, values: Any) -> Any:
        """In the library of the env's outputs, and on their device."""
        if self._xp is np:
            return to_numpy(values)
        if isinstance(values, wp.array):
            values = wp.to_torch(values)
        return (values if is_tensor(values) else self._xp.from_numpy(values.copy())).to(self._device)

    def _zeros(self, shape: Any, dtype: type = float) -> Any:
        return self._array(np.zeros(shape, dtype))

    def _cast(self, values: Any, dtype: Any) -> Any:
        return values.astype(dtype) if self._xp is np else values.to(dtype)

    def _detached(self, values: Any) -> Any:
        """Statistics are constants to a gradient, or they would keep every step's graph."""
        return values if self._xp is np else values.detach()

    def _note_reset(self, options: Mapping[str, Any] | None) -> Any:
        """Returns which envs a reset with these options has reset."""
        mask = (options or {}).get("reset_mask")
        mask = self._xp.ones_like(self._finished) if mask is None else self._array(mask)
        self._finished &= ~mask
        return mask

    def _note_step(self, ended: Any) -> Any:
        """Returns which envs took a step of an episode. The others only reset, or ran on past their episode's end."""
        counted = ~self._finished
        if self.autoreset_mode == AutoresetMode.NEXT_STEP:
            self._finished[...] = ended
        elif self.autoreset_mode == AutoresetMode.DISABLED:
            self._finished |= ended
        return counted

    @property
    def update_running_mean(self) -> bool:
        """Whether the statistics take in new steps. It is Gymnasium's name for `not frozen`, and can be assigned."""
        return not self.frozen

    @update_running_mean.setter
    def update_running_mean(self, update: bool) -> None:
        self.frozen = not update

    def state_dict(self) -> dict[str, Any]:
        """Copy this wrapper's statistics, without the episodes in progress.

        Returns:
            Numbers and lists by name, with the wrapper's `kind` and a format `version`. They fit any `num_envs`, output
            and device.
        """
        saved = {name: to_numpy(values).tolist() for name, values in self._learnt.items()}
        return {"kind": type(self).__name__, "version": STATE_VERSION, **saved}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Replace this wrapper's statistics with saved ones.

        Args:
            state: What `state_dict` returned, or `np.load` of a file of that.

        Raises:
            ValueError: If the state is of another kind of wrapper, version or shape. Nothing is then changed.
        """
        kind = str(state.get("kind"))
        version = state.get("version")
        if kind != type(self).__name__:
            raise ValueError(f"this is not the state of a {type(self).__name__}: its kind is {kind}")
        if version != STATE_VERSION:
            raise ValueError(f"this state has version {version}, and this release reads version {STATE_VERSION}")
        loaded = {name: np.asarray(state.get(name, np.nan), dtype=float) for name in self._learnt}
        for name, values in loaded.items():
            if values.shape != (shape := tuple(self._learnt[name].shape)) or not np.isfinite(values).all():
                raise ValueError(f"the state needs a finite {name!r} of shape {shape}, got shape {values.shape}")
        for name, values in loaded.items():
            self._learnt[name][...] = self._array(values)


def _library(output: str) -> Any:
    if output == "numpy":
        return np
    import torch

    return torch
