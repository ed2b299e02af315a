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


def overwrite_envs(buffers: Any, target: Any, num_envs: int, values: Any, mask: Any) -> None:
    """`target` is rows of a state. `values` are one number, one env's, or each env's. `mask` may be None."""
    items = target.shape[0]
    values = buffers.tensor(values) if is_tensor(target) else to_numpy(values)
    columns = values.reshape(-1, items if values.ndim else 1).T
    if is_tensor(target):
        buffers.overwrite(target[:, :num_envs], columns, mask)
        return
    rows = to_numpy(target).copy()
    np.copyto(rows[:, :num_envs], columns, where=True if mask is None else to_numpy(mask))
    buffers.assign(target, rows)
