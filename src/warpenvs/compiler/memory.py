"""Refusing a batch that cannot fit. The system would grant the memory, and kill the process once it was touched."""

import contextlib
import functools
import math
import os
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


def require_memory(num_envs: int, bytes_each: int, device: wp.Device) -> None:
    total = device.total_memory if device.is_cuda else host_memory()
    if num_envs * bytes_each > total:
        raise MemoryError(
            f"{num_envs:,} envs need at least {num_envs * bytes_each / 1e9:,.1f} GB, and {device} has "
            f"{total / 1e9:,.1f} GB. No more than {int(total // bytes_each):,} could fit."
        )
