"""Writing into a kernel's memory from outside, in the library that the memory belongs to."""

from typing import Any

import numpy as np

from warpenvs.compiler.runtime.buffers import is_tensor, to_numpy


def overwrite(buffers: Any, target: Any, values: Any) -> None:
    """`target` is a contiguous view of float64."""
    if is_tensor(target):
        buffers.overwrite(target, values)
    else:
        buffers.assign(target, to_numpy(values).astype(np.float64))
