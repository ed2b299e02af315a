"""Tracing a function into a Warp kernel, and compiling it."""

import hashlib
import re
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import warp as wp

from warpenvs.cache import Cache
from warpenvs.compiler.passes.emit import AS_THREADS, emit
from warpenvs.compiler.passes.simplify import work
from warpenvs.compiler.runtime.device import load_modules, quiet, start_warp
from warpenvs.compiler.trace.graph import FLOAT32, DType, Trace
from warpenvs.compiler.trace.interface import WORDS, Interface

T = TypeVar("T")
Words: Any = wp.types.vector(WORDS, wp.uint64)

# One warp per block, so that a few thousand envs reach every multiprocessor. A launch may make its blocks narrower.
CUDA_BLOCK = 32
# LLVM's schedulers speed a short kernel up by a tenth. A long one gains nothing, and compiles much sooner without them.
_MOST_SCHEDULED_LINES = 45_000
_MOST_SCHEDULED_ACCESSES = 1500  # to memory, between two branches; the schedulers' time grows with their square
_WITHOUT_SCHEDULERS = "-mllvm=-enable-misched=false -mllvm=-disable-post-ra"


class Kernel:
    """What `program` does for one env, as a kernel for any device and any number of envs.

    `real` is the precision of floats that nothing else decides. `lanes` overrides the CPU's SIMD width.
    """

    def __init__(
        self, label: str, program: Callable[[Interface], None], real: DType = FLOAT32, lanes: int | None = None
    ) -> None:
        trace = Trace(real)
        with trace.recording():
            interface = trace.interface = Interface()
            program(interface)
        self.label = label
        self.arguments = interface.arguments
        self.states = interface.states
        self._emitted = emit(trace, lanes)
        self.source = self._emitted.source
        self.workspace = self._emitted.workspace
        self.as_threads = lanes == AS_THREADS
        self.work = work(trace.root)
        self.part_addresses = np.zeros(len(self._emitted.parts), np.uint64)  # on a CPU, once it is loaded
        self._announcements: list[wp.Launch] = []  # each keeps the code at its address loaded
        start_warp()

    @cached_property
    def warp_kernel(self) -> wp.Kernel:
        """In one piece, as CUDA runs it."""
        return wrap(self.source)

    @cached_property
    def _in_parts(self) -> list[wp.Kernel]:
        return [wrap(source) for source in (self._emitted.caller, *self._emitted.parts)]

    def on(self, device: wp.Device) -> wp.Kernel:
        """What a launch there runs."""
        return self._in_parts[0] if device.is_cpu else self.warp_kernel

    def load(self, device: wp.Device) -> None:
        """Compile for the device, unless Warp's cache has the result."""
        if device.is_cuda:
            load_modules([self.warp_kernel.module], device, CUDA_BLOCK, self.label)
            return
        load_modules([each.module for each in self._in_parts], device, 1, self.label)
        with quiet():
            for part in self._in_parts[1 + len(self._announcements) :]:
                if device.is_capturing:  # which would only record the launch
                    raise ValueError(f"a graph cannot record the first use of {self.label}; make this call before it")
                words = Words()
                words[0] = self.part_addresses[len(self._announcements) :].ctypes.data
                launch = wp.launch(part, 1, [words], device=device, block_dim=1, record_cmd=True)
                launch.launch()
                self._announcements.append(launch)


_recent = Cache(64, size_of=lambda _: 1)


def cached_trace(key: Hashable, build: Callable[[], T]) -> T:
    """What was recently traced for `key`, or else the result of `build`. Warp caches the compiling."""
    with quiet():
        return _recent.get_as(key, build)


def _is_long(source: str) -> bool:
    accesses = max(stretch.count("[") + stretch.count("STATE(") for stretch in re.split(r"[{}]\n", source))
    return source.count("\n") > _MOST_SCHEDULED_LINES or accesses > _MOST_SCHEDULED_ACCESSES


@quiet()
def wrap(source: str) -> wp.Kernel:
    def body(words: Words, thread: int) -> None: ...

    # Warp keeps functions by name, and would take a second `body` for a new version of the first.
    body.__name__ = body.__qualname__ = f"body_{hashlib.sha256(source.encode()).hexdigest()[:16]}"
    native = wp.func_native(source)(body)

    # The tracer has already decided which products to fuse.
    options: dict[str, Any] = {"enable_backward": False, "fuse_fp": False}
    if _is_long(source) and wp.config.cpu_compiler_flags:
        options["cpu_compiler_flags"] = f"{wp.config.cpu_compiler_flags} {_WITHOUT_SCHEDULERS}"

    @wp.kernel(name="warpenvs", module="unique", module_options=options)
    def kernel(words: Words) -> None:
        native(words, wp.tid())

    return kernel
