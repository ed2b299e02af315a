"""What a network reads of an observation: some of its groups, or all of it."""

import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from warpenvs.checks import alternatives
from warpenvs.compiler.runtime.buffers import is_tensor
from warpenvs.envs.vector import WarpVectorEnv

_WHOLE = ("flat", "state")  # the keys under which an env gives all of the state as one vector


def grouped_space(envs: WarpVectorEnv) -> spaces.Space[Any]:
    """The groups behind these envs' flat observations, if their task has any."""
    groups = envs._engine.program.observation_groups
    if not groups:
        return envs.single_observation_space
    return spaces.Dict({name: spaces.Box(-np.inf, np.inf, shape) for name, (_, shape) in groups.items()})


class NetworkInputs:
    """The chosen groups lie side by side, in the order of their names, as all do in a flat observation."""

    def __init__(self, space: spaces.Space[Any], chosen: Iterable[str] | None, key: str) -> None:
        """With none chosen, it is all. `key` is the config's, for errors."""
        groups: dict[str, Any] = dict(sorted(space.items())) if isinstance(space, spaces.Dict) else {}
        names = list(groups if chosen is None else chosen)
        for name in names:
            if not groups:
                raise ValueError(f"{key} names {name!r}, but the task observes one vector, and has no groups")
            if name not in groups:
                raise ValueError(f"{key} names {name!r}, which is no group of the task.{alternatives(name, groups)}")
        self.shapes: dict[str, tuple[int, ...]] = {name: x.shape for name, x in groups.items() if name in names}
        self.flat_size = spaces.flatdim(space)
        self.size = sum(map(math.prod, self.shapes.values())) or self.flat_size
        bounds = itertools.pairwise([0, *itertools.accumulate(map(spaces.flatdim, groups.values()))])
        self._spans = [slice(*pair) for name, pair in zip(groups, bounds, strict=True) if name in names]

    def pick(self, flat: Tensor) -> Tensor:
        """From the last axis of flat observations."""
        if self.size == self.flat_size:
            return flat
        parts = [flat[..., span] for span in self._spans]
        return torch.cat(parts, -1) if len(parts) > 1 else parts[0]

    def read(self, observation: Any, device: str) -> tuple[Tensor, Any]:
        """From what a user passes to a policy. Also returns one of the arrays that it read, as it was given."""
        if isinstance(observation, Mapping) and not (self.shapes and self.shapes.keys() <= {*observation.keys()}):
            observation = self._whole(observation)
        if isinstance(observation, Mapping):
            return self._joined(observation, device), observation[next(iter(self.shapes))]
        rows = _tensor(observation, "the observation", device)
        if rows.shape[-1:] == (self.flat_size,):
            return self.pick(rows), observation
        if rows.shape[-1:] == (self.size,):
            return rows, observation
        wanted = f"the shape {(self.size,)}"
        if self.size != self.flat_size:
            wanted += f" for {' and '.join(map(repr, self.shapes))}, or {(self.flat_size,)} for all groups"
        raise ValueError(f"the observation must have {wanted}, after any batch axes; got {tuple(rows.shape)}")

    def _whole(self, named: Mapping[str, Any]) -> Any:
        """The one vector in a dict that lacks the groups."""
        keys = list(named.keys())
        if self.shapes and "flat" not in keys:
            missing = next(name for name in self.shapes if name not in keys)
            raise ValueError(f"the policy reads the groups {list(self.shapes)}, and {missing!r} is not among {keys}")
        found = [key for key in _WHOLE if key in keys]
        if not found and len(keys) != 1:
            raise ValueError(f"the policy reads one vector of the shape {(self.size,)}, and got the groups {keys}")
        return named[(found or keys)[0]]

    def _joined(self, named: Mapping[str, Any], device: str) -> Tensor:
        parts = {}
        for name, shape in self.shapes.items():
            group = _tensor(named[name], f"the group {name!r}", device)
            if not shape:
                group = group[..., None]
            elif group.shape[-len(shape) :] == shape:
                group = group.flatten(-len(shape))
            if group.shape[-1:] != (math.prod(shape),):
                found = tuple(group.shape)
                raise ValueError(f"the group {name!r} must have the shape {shape}, after any batch axes; got {found}")
            parts[name] = group
        batches = {name: tuple(part.shape[:-1]) for name, part in parts.items()}
        if len({*batches.values()}) > 1:
            raise ValueError(f"the groups must have the same batch axes, got {batches}")
        return torch.cat(list(parts.values()), -1)


def _tensor(values: Any, what: str, device: str) -> Tensor:
    if not is_tensor(values):
        array = np.asarray(values)
        if array.dtype.kind not in "biuf":
            raise TypeError(f"{what} must be numbers, got {type(values).__name__} of {array.dtype}")
        values = torch.from_numpy(array.astype(np.float32))
    return values.to(device, torch.float32)
