"""Refusing a batch that cannot fit. The system would grant the memory, and kill the process once it was touched."""

import bisect
import contextlib
import functools
import math
import os
from collections.abc import Callable
from pathlib import Path

import warp as wp

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@functools.cache
def host_memory() -> float:
    """In bytes; infinite where the system does not say."""
    limits = [math.inf]
    with contextlib.suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for path in _CONTAINER_LIMITS:
        with contextlib.suppress(ValueError, OSError):
            limits.append(int(Path(path).read_text()))
    return min(limits)


def require_memory(num_envs: int, needed: Callable[[int], int], device: wp.Device) -> None:
    """`needed` gives the bytes for a number of envs."""
    total = device.total_memory if device.is_cuda else host_memory()
    if needed(num_envs) > total:
        most = bisect.bisect(range(1, num_envs), total, key=needed)
        raise MemoryError(
            f"{num_envs:,} envs need at least {needed(num_envs) / 1e9:,.1f} GB, and {device} has "
            f"{total / 1e9:,.1f} GB. No more than {most:,} could fit."
        )
