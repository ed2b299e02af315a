"""C++ that was written by hand, compiled by Warp's clang and run on the CPU's threads."""

import ctypes
from collections.abc import Sequence

import warp as wp

from warpenvs.compiler.passes.emit import prelude
from warpenvs.compiler.runtime.device import load_modules, quiet, start_warp
from warpenvs.compiler.runtime.kernel import Words, wrap
from warpenvs.compiler.runtime.pool import run_together

_TYPES: dict[type, str] = {ctypes.c_int64: "i64", ctypes.c_double: "f64", ctypes.c_void_p: "void*"}
_EACH_PART = "#define EACH_PART for (i64 part; (part = NEXT_SHARE(0)) < num_envs;)\nconst i64 parts = num_envs;"


def _declaration(structure: type[ctypes.Structure]) -> str:
    fields = (f"{_TYPES.get(kind) or kind.__name__} {name};" for name, kind, *_ in structure._fields_)
    return f"struct {structure.__name__} {{ {' '.join(fields)} }};"


class HostFunction:
    """`source` is the body of a function, in the terms of prelude.h.

    It can use the `structures`, of which the last is the type of its argument `job`. In its loop `EACH_PART`, the
    threads together visit each `part` of the `parts` once.
    """

    def __init__(
        self, label: str, source: str, structures: Sequence[type[ctypes.Structure]], lanes: int | None = None
    ) -> None:
        start_warp()
        argument = f"const auto& job = *(const {structures[-1].__name__}*)words[1];"
        kernel = wrap("\n".join([prelude(lanes), _EACH_PART, *map(_declaration, structures), argument, source]))
        device = wp.get_device("cpu")
        load_modules([kernel.module], device, 1, label)
        self._counter = ctypes.c_int64()
        words = Words()
        self._words = memoryview(words).cast("B").cast("Q")
        self._words[2] = ctypes.addressof(self._counter)
        self._words[3] = 1
        with quiet():
            self._launch = wp.launch(kernel, 1, [words], device=device, block_dim=1, record_cmd=True)

    def __call__(self, job: ctypes.Structure, parts: int = 1) -> None:
        """Takes up to a thread for each part."""
        self._words[0] = parts
        self._words[1] = ctypes.addressof(job)
        self._counter.value = 0
        if parts == 1:
            self._launch.launch()
        else:
            run_together(self._launch.launch, parts)
