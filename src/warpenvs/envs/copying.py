"""Copying envs between a batch's state and a snapshot's arrays, on the device."""

from typing import Any

import numpy as np

from warpenvs.compiler import INT, WORD, Batch, Call, Interface, Kernel, Native, when
from warpenvs.compiler.runtime.buffers import describe
from warpenvs.compiler.runtime.kernel import cached_trace

_COPY = Native(
    "copy_items",
    """
auto copy_items = [](u64 to, u64 from, i32 to_env, i32 from_env, i32 items, i32 size,
                     u64 to_envs, u64 to_items, u64 from_envs, u64 from_items) {
    for (i32 item = 0; item < items; ++item) {
        const u64 target = to + to_env * to_envs + item * to_items;
        const u64 source = from + from_env * from_envs + item * from_items;
        if (size == 8) *(u64*)target = *(const u64*)source;
        else *(i32*)target = *(const i32*)source;
    }
};""",
)
_STRIDES = ("to_envs", "to_items", "from_envs", "from_items")


def _program(interface: Interface) -> None:
    """Bit for bit, which arithmetic on floats would not be."""
    (listed,) = interface.read("sources", INT, 1)
    one = interface.parameter("source", INT)
    source = np.where(interface.parameter("listed", INT) != 0, listed, np.where(one < 0, interface.env, one))
    with when(interface.selected("mask") & (source >= 0) & (source < interface.parameter("available", INT))):
        sizes = [interface.parameter(name, INT) for name in ("items", "size")]
        strides = [interface.parameter(name, WORD) for name in _STRIDES]
        _COPY(interface.address("to"), interface.address("origin"), interface.env, source, *sizes, *strides)


def copy_kernel() -> Kernel:
    return cached_trace(_program, lambda: Kernel("snapshots", _program))


class Copier:
    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._call = Call(Batch(copy_kernel(), batch.num_envs, batch.buffers, threads=1))
        # Each state that has items: their number and type. Addresses and seeds are stored as the int64 of their bits.
        self.layout: dict[str, tuple[int, Any]] = {
            name: (state.width, np.int64 if state.dtype == WORD else batch.dtypes[name])
            for name, state in batch.kernel.states.items()
            if state.width
        }

    def _strides(self, name: str) -> tuple[int, int]:
        """Of a state, between envs and between items."""
        _, first, second, _ = describe(self._batch.state[name])
        return (first, second) if self._batch.kernel.states[name].dtype == WORD else (second, first)

    def _copy(self, name: str, to: Any, origin: Any, strides: tuple[int, ...], **choice: Any) -> None:
        items, dtype = self.layout[name]
        strides_by_name = dict(zip(_STRIDES, strides, strict=True))
        self._call(to=to, origin=origin, items=items, size=np.dtype(dtype).itemsize, **strides_by_name, **choice)

    def take(self) -> dict[str, Any]:
        count = self._batch.num_envs
        arrays = {}
        for name, (items, dtype) in self.layout.items():
            arrays[name] = saved = self._batch.buffers.empty((count, items), dtype)
            strides = (*describe(saved)[1:3], *self._strides(name))
            self._copy(name, saved, self._batch.state[name], strides, source=-1, available=count)
        return arrays

    def put(self, arrays: dict[str, Any], mask: Any, source: Any) -> None:
        """All are on the device. `source` is None for each env's own row, a row for all, or an array of rows."""
        one = isinstance(source, int)
        choice = {
            "source": source if one else -1,
            "listed": not one and source is not None,
            "sources": None if one else source,
        }
        for name, saved in arrays.items():
            strides = (*self._strides(name), *describe(saved)[1:3])
            self._copy(name, self._batch.state[name], saved, strides, mask=mask, available=saved.shape[0], **choice)
