"""A batch of one, in and out as Python values.

A small task's kernel costs less than Python's bookkeeping around it, so the arrays and the launch are made once.
"""

from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from warpenvs.compiler.runtime.buffers import to_numpy
from warpenvs.envs.kernel.engine import Engine
from warpenvs.envs.kernel.program import FLAG_ROWS, InfoKey
from warpenvs.envs.outputs.staging import Staging

_DIVERGED = FLAG_ROWS.diverged
_OVERFLOW = FLAG_ROWS.contact_overflow


class SingleStepper:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        space = engine.action_space
        buffers = engine.buffers
        self._choices = int(space.n) if isinstance(space, spaces.Discrete) else 0
        self._action_shape = None if self._choices else space.shape
        self._keys = engine.program.info_keys
        self._reward_type = engine.task.conventions.reward_type
        self._typed_info = engine.task.conventions.typed_info
        shapes = engine.output_shapes(engine.observation_space.dtype, np.float64, step=True, final=False)
        self._device_action = buffers.zeros((1, *(space.shape or ())), np.float64)
        self._action = to_numpy(self._device_action)
        self._copies = self._action is not self._device_action  # on a CPU, the kernel uses the host's arrays
        if self._copies:
            self._staging = Staging(buffers, shapes)
            self._outputs = self._staging.on_device
            host = self._staging.on_host
        else:
            self._outputs = host = {name: buffers.zeros(*shape) for name, shape in shapes.items()}
        self._launch = engine.prepared_step(self._device_action, self._outputs).relaunch
        self._observation = host["observation"][0]
        self._flags = host["flags"]
        self._reward = host["reward"]
        self._terminated = host["terminated"]
        self._truncated = host["truncated"]
        self._values = host["info"][:, 0] if "info" in host else np.zeros(0)

    def reset(self, options: dict[str, float]) -> tuple[NDArray[Any], dict[str, Any]]:
        self._action[0] = 0
        self._engine.reset(None, None, options, {name: self._outputs.get(name) for name in ("observation", "info")})
        if self._copies:
            self._staging.download()
        return self._observation.copy(), self._info([key for key in self._keys if key.at_reset], narrow=False)

    def observe(self) -> NDArray[Any]:
        self._engine.observe({"observation": self._outputs["observation"]})
        if self._copies:
            self._staging.download()
        return self._observation.copy()

    def step(self, action: Any) -> tuple[NDArray[Any], Any, bool, bool, dict[str, Any]]:
        if type(action) is np.ndarray:
            plain = action.shape == self._action_shape and action.dtype.kind == "f"
        else:
            plain = isinstance(action, (int, np.integer)) and 0 <= action < self._choices
        if not (plain and self._engine.ready):
            action = self._checked(action)
        self._action[0] = action
        if self._copies:
            self._engine.buffers.assign(self._device_action, self._action)
        self._launch()
        if self._copies:
            self._staging.download()
        diverged = self._flags.item(_DIVERGED)
        if diverged:
            self._engine.warn_of_divergences(None)
            info: dict[str, Any] = {"diverged": True}
        else:
            info = self._info(self._keys, getattr(action, "dtype", None) == np.float32) if self._keys else {}
        if self._flags.item(_OVERFLOW):
            info["contact_overflow"] = True
        reward = self._reward_type(self._reward.item())
        return self._observation.copy(), reward, self._terminated.item(), self._truncated.item(), info

    def _checked(self, action: Any) -> NDArray[Any]:
        try:
            return to_numpy(self._engine.checked_actions(action, ()))
        except ValueError as error:
            if self._choices:
                raise
            raise ValueError(f"Action dimension mismatch: {error}") from None  # in Gymnasium's words

    def _info(self, keys: list[InfoKey], narrow: bool) -> dict[str, Any]:
        values = self._values.copy()
        return self._typed_info({key.name: values[key.rows] for key in keys}, narrow)

    @property
    def last_action(self) -> NDArray[Any]:
        """Zero after a reset."""
        return self._action[0].copy()
