"""The camera images of a task that stacks its observations. Its kernel stacks the state, but has no images."""

from typing import Any

import numpy as np
from gymnasium import spaces

from warpenvs.compiler.runtime.buffers import is_tensor
from warpenvs.envs.kernel.engine import Engine


class ImageStacks:
    """Works on batches of observations where they are: tensors on their device, with nothing read back."""

    def __init__(self, engine: Engine, frames: int) -> None:
        self._buffers: Any = engine.buffers
        self._of_state = {"flat", *engine.program.observation_groups}
        self._frames = frames
        self._stacks: dict[str, Any] = {}

    def _each_image(self, change: Any, observation: Any) -> Any:
        if not isinstance(observation, dict):
            return change("", observation)
        return {name: x if name in self._of_state else change(name, x) for name, x in observation.items()}

    def space(self, single: Any) -> spaces.Space[Any]:
        def stacked(name: str, box: Any) -> spaces.Box:
            low, high = (np.stack([x] * self._frames) for x in (box.low, box.high))
            return spaces.Box(low, high, dtype=box.dtype)

        if isinstance(single, spaces.Dict):
            return spaces.Dict(self._each_image(stacked, dict(single)))
        return stacked("", single)

    def following(self, observation: Any) -> Any:
        """With these images as the newest, which are not kept."""
        return self._each_image(self._shifted, observation)

    def advance(self, observation: Any, stepped: Any, was_reset: Any) -> Any:
        """An env in neither mask keeps its stacks."""

        def advanced(name: str, images: Any) -> Any:
            stack = _with_rows(self._shifted(name, images), ~stepped, self._stacks[name])
            return self._kept(name, _with_rows(stack, was_reset, images[:, None]))

        return self._each_image(advanced, observation)

    def resume(self, observation: Any) -> Any:
        """After a restore. A snapshot has no images, so an env whose image has changed starts its stack anew."""

        def resumed(name: str, images: Any) -> Any:
            stack = self._stack(name, images)
            changed = (stack[:, -1] != images).reshape(len(images), -1).any(1)
            return self._kept(name, _with_rows(_joined([stack]), changed, images[:, None]))

        return self._each_image(resumed, observation)

    def _stack(self, name: str, images: Any) -> Any:
        if name not in self._stacks:
            self._stacks[name] = _joined([images[:, None]] * self._frames)
        return self._stacks[name]

    def _shifted(self, name: str, images: Any) -> Any:
        return _joined([self._stack(name, images)[:, 1:], images[:, None]])

    def _kept(self, name: str, stack: Any) -> Any:
        """In place, so that a captured step moves it too."""
        if is_tensor(stack):
            self._buffers.overwrite(self._stacks[name], stack)
        else:
            self._stacks[name][...] = stack
        return stack


def image_stacks(engine: Engine, has_images: bool) -> ImageStacks | None:
    frames = engine.task.conventions.image_frames
    return ImageStacks(engine, frames) if has_images and frames else None


def _joined(parts: list[Any]) -> Any:
    if not is_tensor(parts[0]):
        return np.concatenate(parts, 1)
    import torch

    return torch.cat(parts, 1)


def _with_rows(stack: Any, mask: Any, rows: Any) -> Any:
    """It may change `stack`."""
    if is_tensor(stack):
        return rows.where(mask.reshape(-1, *[1] * (stack.ndim - 1)), stack)
    stack[mask] = rows[mask]
    return stack
