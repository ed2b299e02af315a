"""Replaying a function's CUDA work from a graph, which spares Python's cost for each of its operations."""

import gc
import warnings
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

Tensors = tuple[Tensor, ...]


@dataclass(frozen=True)
class _Recording:
    graph: torch.cuda.CUDAGraph
    inputs: list[Any]
    outputs: Tensors


class Graphed:
    """Acts as `function`, whose first call with arguments of some shapes runs as usual, and whose second is recorded.

    The function must draw no random numbers and read nothing back. What it keeps between calls must be tensors that
    are only ever changed in place. Each value of an argument that is no tensor gets a graph of its own.
    """

    def __init__(self, function: Callable[..., Tensors], device: str) -> None:
        self._function = function
        self._device = device
        self._stream = torch.cuda.Stream(device)
        self._warm: set[Hashable] = set()
        self._recordings: dict[Hashable, _Recording] = {}

    def __call__(self, *arguments: Any) -> Tensors:
        key = tuple(x.shape if isinstance(x, Tensor) else x for x in arguments)
        with torch.cuda.device(self._device):
            if key not in self._warm:
                self._warm.add(key)
                return self._warm_up(arguments)
            if key not in self._recordings:
                self._recordings[key] = self._record(arguments)
            recording = self._recordings[key]
            for recorded, given in zip(recording.inputs, arguments, strict=True):
                if isinstance(given, Tensor):
                    recorded.copy_(given)
            recording.graph.replay()
            return tuple(output.clone() for output in recording.outputs)

    def _warm_up(self, arguments: tuple[Any, ...]) -> Tensors:
        """On the graph's stream, where cuBLAS and the optimiser set up what a graph cannot record."""
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "This instance was constructed with capturable=True")
            outputs = self._function(*arguments)
        torch.cuda.current_stream().wait_stream(self._stream)
        return outputs

    def _record(self, arguments: tuple[Any, ...]) -> _Recording:
        graph = torch.cuda.CUDAGraph()
        inputs = [x.clone() if isinstance(x, Tensor) else x for x in arguments]
        gc.collect()  # now, since freeing a graph or a Warp array would break the capture
        with torch.cuda.graph(graph, stream=self._stream):
            return _Recording(graph, inputs, self._function(*inputs))
