"""A guard that raises at anything that would make the host wait for a device."""

import contextlib

import pytest
import torch
import warp as wp


class HostRead(AssertionError):
    pass


TORCH_READS = ["item", "nonzero", "tolist", "numpy", "cpu", "masked_select"]
TORCH_READS += ["__bool__", "__int__", "__float__", "__index__", "__array__"]
WARP_SYNCS = ["synchronize", "synchronize_device", "synchronize_stream", "synchronize_event"]


class TorchGuard(torch.overrides.TorchFunctionMode):
    """A dispatch mode would miss `cpu`, `tolist` and `numpy`, which do nothing on the CPU."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name = getattr(function, "__name__", "")
        by_mask = name == "__getitem__" and getattr(args[1], "dtype", None) == torch.bool
        if name in TORCH_READS or by_mask:
            raise HostRead(name)
        return function(*args, **(kwargs or {}))


@contextlib.contextmanager
def no_host_reads():
    def refuse(*args, **kwargs):
        raise HostRead("Warp")

    with pytest.MonkeyPatch.context() as patch, TorchGuard():
        for owner, names in ((wp.array, ["numpy", "list", "to"]), (wp, WARP_SYNCS)):
            for name in names:
                patch.setattr(owner, name, refuse)
        yield
