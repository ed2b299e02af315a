"""Running a kernel over a batch of envs."""

import ctypes
import math
import struct
from collections.abc import Mapping
from time import perf_counter
from typing import Any

import numpy as np
import warp as wp
from numpy.typing import NDArray

from warpenvs.checks import checked_count
from warpenvs.compiler.runtime.buffers import Buffers, describe
from warpenvs.compiler.runtime.device import quiet
from warpenvs.compiler.runtime.kernel import CUDA_BLOCK, Kernel, Words
from warpenvs.compiler.runtime.memory import require_memory
from warpenvs.compiler.runtime.occupancy import WARP, occupancy
from warpenvs.compiler.runtime.pool import available_cores, run_together
from warpenvs.compiler.runtime.streams import torch_is_capturing
from warpenvs.compiler.trace.graph import FLOAT32, FLOAT64, INT, WORD, DType
from warpenvs.compiler.trace.interface import ARRAY_WORDS, PARTS_WORD

MAX_ENVS = 2**30  # an env's index is an int32, with room to count past the end
MAX_THREADS = 1024
GROUP = 16  # envs; every SIMD width divides it, and as float32 they fill a cache line

# Waking threads and waiting for them takes this long, which a thread must have enough work to repay.
_WAKING_SECONDS = 60e-6
_SECONDS_PER_THREAD = 70e-6
# The same in instructions, by a rough count. It spares small launches the timing.
_WORK_PER_THREAD = 250_000
_WORK_PER_SHARE = 20_000

_STATE_DTYPES = {INT: np.int32, FLOAT32: np.float32, FLOAT64: np.float64, WORD: np.uint64}
_TABLE_CODES = {dtype: describe(np.zeros(1, host))[3] for dtype, host in _STATE_DTYPES.items()}
_pack_array = struct.Struct("Qqqq").pack_into
_PARAMETERS = {
    dtype: struct.Struct({WORD: "Q", FLOAT32: "d", FLOAT64: "d"}.get(dtype, "q")).pack_into for dtype in DType
}


def _state_bytes(kernel: Kernel) -> int:
    return sum(
        np.dtype(_STATE_DTYPES[x.dtype]).itemsize * x.width for x in kernel.states.values() if x.dtype and x.width
    )


class Batch:
    """A kernel loaded on a device, with the state of `num_envs` envs.

    `state[name]` has shape (items, at least num_envs); opaque state has shape (num_envs, items).
    """

    def __init__(
        self, kernel: Kernel, num_envs: int, buffers: Buffers, threads: int | None = None, output_bytes: int = 0
    ) -> None:
        """`output_bytes` is what the caller will allocate for each env, to be counted against the device's memory."""
        self.kernel = kernel
        self.buffers = buffers
        self.num_envs = checked_count(num_envs, "num_envs", 1, MAX_ENVS)
        threads = available_cores() if threads is None else checked_count(threads, "threads", 1, MAX_THREADS)
        if torch_is_capturing(buffers.device):
            raise ValueError(f"a graph cannot record the first use of {kernel.label}; make this call once before it")
        groups = -(-self.num_envs // GROUP)
        # An odd number of cache lines per row, or all the rows of a group would compete for one cache set.
        self.stride = GROUP * (groups | 1)
        self.threads = 1
        self.launch_size = 1
        self.envs_per_warp = WARP
        self.workspace = None
        bytes_each = _state_bytes(kernel) + output_bytes
        if buffers.device.is_cuda or kernel.as_threads:
            self._plan_threads(bytes_each)
        else:
            self._plan_lanes(bytes_each, groups, threads)
        self.state = {}
        self.dtypes = {}
        for name, state in kernel.states.items():
            assert state.dtype is not None and state.width is not None
            shape = (self.num_envs, state.width) if state.dtype == WORD else (max(state.width, 1), self.stride)
            self.dtypes[name] = _STATE_DTYPES[state.dtype]
            self.state[name] = buffers.zeros(shape, self.dtypes[name])

    def _plan_lanes(self, bytes_each: int, groups: int, threads: int) -> None:
        require_memory(self.num_envs, lambda count: count * bytes_each, self.buffers.device)
        work_per_group = 2 * max(self.kernel.work, 1)
        worthwhile = min(threads, groups, int(groups * work_per_group / _WORK_PER_THREAD))
        self.threads = max(worthwhile, 1)
        self.share = GROUP * max(1, int(_WORK_PER_SHARE / work_per_group))
        self.kernel.load(self.buffers.device)

    def _plan_threads(self, bytes_each: int) -> None:
        device = self.buffers.device
        self.kernel.load(device)
        fit = occupancy(self.kernel, device)
        require_memory(
            self.num_envs, lambda count: count * bytes_each + fit.workspace_bytes(count) + fit.stack_reserve, device
        )
        self.share = self.launch_size = fit.threads(self.num_envs)
        self.envs_per_warp = fit.envs_per_warp(self.num_envs)
        if self.kernel.workspace:
            per_warp = WARP * self.kernel.workspace
            self.workspace = self.buffers.empty(
                (fit.workspace_bytes(self.num_envs) // per_warp, per_warp // 8), np.float64
            )

    def copy_tables(self, tables: Mapping[str, NDArray[Any]]) -> dict[str, Any]:
        """Copies, on the device, of those that the kernel reads."""
        return {name: self.buffers.from_host(x) for name, x in tables.items() if name in self.kernel.arguments}


class Call:
    """A launch over a batch, prepared once. Arguments that are not given are zero, or absent if they are arrays."""

    def __init__(self, batch: Batch, **fixed: Any) -> None:
        self._batch = batch
        self._device = batch.buffers.device
        self._on_cuda = self._device.is_cuda
        self._words = Words()
        self._bytes = memoryview(self._words).cast("B")
        self._counter = ctypes.c_int64()
        self._seconds = math.inf  # that a launch is likely to take on one thread
        self._kept: list[Any] = [fixed]
        self._pack(fixed)
        workspace = 0 if batch.workspace is None else describe(batch.workspace)[0]
        struct.pack_into("qqQq", self._words, 0, batch.num_envs, batch.stride, workspace, batch.share)
        for name, state in batch.kernel.states.items():
            _PARAMETERS[WORD](self._bytes, 8 * state.word, describe(batch.state[name])[0])
        _PARAMETERS[WORD](self._bytes, 8 * PARTS_WORD, batch.kernel.part_addresses.ctypes.data)
        self._prepared = bytes(self._bytes)
        threads = batch.launch_size
        block = CUDA_BLOCK if self._on_cuda else 1
        with quiet(), batch.buffers.scope():
            # The launch refers to `_words` and does not copy it, so later calls only rewrite those bytes.
            self._launch = wp.launch(
                batch.kernel.on(self._device),
                threads,
                [self._words],
                device=self._device,
                block_dim=block,
                record_cmd=True,
            )
        if self._on_cuda:  # only now, or Warp would compile the kernel anew for each width
            self._launch.block_dim = batch.envs_per_warp

    def _pack(self, values: dict[str, Any]) -> None:
        arguments = self._batch.kernel.arguments
        words = self._bytes
        for name, value in values.items():
            if value is None:
                continue
            argument = arguments[name]
            if argument.dtype is not None:
                _PARAMETERS[argument.dtype](words, 8 * argument.word, value)
                continue
            address, between_envs, between_items, code = describe(value)
            if argument.transposed:
                between_envs, between_items = between_items, between_envs
            _pack_array(words, 8 * argument.word, address, between_envs, between_items, code)
            if argument.lookup is not None:
                assert argument.width and code == _TABLE_CODES[argument.lookup], f"{name} has the wrong type"
                _PARAMETERS[INT](words, 8 * (argument.word + ARRAY_WORDS), math.prod(value.shape) // argument.width)

    def __call__(self, **values: Any) -> None:
        """Launch. Arrays must be on the device and of the declared shape: the kernel trusts them."""
        self._bytes[:] = self._prepared
        self._pack(values)
        if self._batch.buffers.is_capturing:  # a graph holds only the addresses
            self._kept.append(values)
        self.relaunch()

    def relaunch(self) -> None:
        """Launch with the arguments of the last call, whose arrays must still exist, or else with the fixed ones."""
        if self._on_cuda:
            self._batch.buffers.launch(self._launch)
        elif self._batch.threads == 1 or self._device.is_capturing:  # a graph records no other thread's launch
            self._launch.launch()
        else:
            self._launch_shared()

    def _launch_shared(self) -> None:
        """On as many threads as the last launches' length makes worthwhile. Results do not depend on their number."""
        threads = max(1, int(min(self._seconds / _SECONDS_PER_THREAD, self._batch.threads)))
        start = perf_counter()
        if threads == 1:
            self._launch.launch()
        else:
            self._counter.value = 0
            _PARAMETERS[WORD](self._bytes, 16, ctypes.addressof(self._counter))
            try:
                run_together(self._launch.launch, threads)
            finally:
                _PARAMETERS[WORD](self._bytes, 16, 0)
        alone = (perf_counter() - start - _WAKING_SECONDS * (threads > 1)) * threads
        # Quick to rise, so that a short reset between long steps leaves them their threads.
        self._seconds = alone if self._seconds == math.inf else max(alone, 0.75 * self._seconds)
