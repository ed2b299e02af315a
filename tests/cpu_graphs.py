"""`torch.cuda.graph` for a CPU, with the rules of the real one.

A capture has no effect. A replay repeats torch's operations and Warp's launches on the same memory, and no Python.
"""

import contextlib
import functools
from unittest.mock import Mock

import torch
import warp as wp
from host_reads import no_host_reads
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only


class CpuGraph(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self._steps, self._overwritten, self._warp = [], [], None

    @contextlib.contextmanager
    def capture(self, stream=None):
        self._begin_launches()
        try:
            with no_host_reads(), self:
                yield
        finally:
            self._end_launches()
            for tensor, before in reversed(self._overwritten):
                tensor.data.copy_(before)

    def _begin_launches(self):
        self._warp = wp.ScopedCapture(device="cpu").__enter__()

    def _end_launches(self):
        self._warp.__exit__(None, None, None)
        self._steps.append(functools.partial(wp.capture_launch, self._warp.graph))

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs, schema = kwargs or {}, operation._schema
        if torch.Tag.inplace_view in operation.tags:
            return operation(*args, **kwargs)
        assert torch.Tag.nondeterministic_seeded not in operation.tags, f"{operation} draws within a graph"
        assert operation is not torch.ops.aten.lift_fresh.default, "a graph cannot take values from the host"
        given = dict(zip([each.name for each in schema.arguments], args, strict=False)) | kwargs
        written = [given.get(each.name) for each in schema.arguments if each.alias_info and each.alias_info.is_write]
        self._overwritten += [(x.detach(), x.clone()) for x in tree_leaves(written) if x is not None]
        self._end_launches()
        try:
            result = operation(*args, **kwargs)
        finally:
            self._begin_launches()
        is_new = not any(each.alias_info for each in schema.returns)
        # Through aliases, whose shapes no later operation changes.
        held = tree_map_only(torch.Tensor, torch.Tensor.detach, (args, kwargs, tree_leaves(result) if is_new else []))
        self._steps.append(functools.partial(_repeat, operation, *held))
        return result

    @torch.no_grad()
    def replay(self):
        for step in self._steps:
            step()


def _repeat(operation, args, kwargs, outputs):
    for output, value in zip(outputs, tree_leaves(operation(*args, **kwargs)), strict=False):
        if isinstance(output, torch.Tensor) and 0 not in output.stride():  # or it is a handle, which holds nothing
            output.data.copy_(value)


def stand_in_for_cuda_graphs(monkeypatch):
    monkeypatch.setattr(torch.cuda, "CUDAGraph", CpuGraph)
    monkeypatch.setattr(torch.cuda, "graph", CpuGraph.capture)
    for name in ("Stream", "current_stream"):
        monkeypatch.setattr(torch.cuda, name, lambda *_: Mock())
    for name in ("stream", "device"):
        monkeypatch.setattr(torch.cuda, name, contextlib.nullcontext)
