"""How a launch with a thread to an env is laid over a GPU, and the memory that its threads take."""

from dataclasses import dataclass

import warp as wp

from warpenvs.compiler.runtime.device import quiet
from warpenvs.compiler.runtime.kernel import CUDA_BLOCK, Kernel

WARP = 32  # threads
# A multiprocessor has four schedulers, each with its own registers. Threads get theirs in eights.
_SCHEDULERS = 4
_REGISTERS_PER_SCHEDULER = 16384
# The threads that a multiprocessor can hold, by compute capability.
_THREAD_SLOTS = {75: 1024, 80: 2048, 90: 2048, 100: 2048, 103: 2048}
_USUAL_THREAD_SLOTS = 1536
# With fewer than 8, a warp's floats would not fill the 32 bytes that memory moves at a time.
_NARROW_WARPS = (8, 16)


@dataclass(frozen=True)
class Occupancy:
    """Of one kernel on one device."""

    multiprocessors: int
    resident: int  # the most threads that run at once, in whole warps
    workspace: int  # bytes per thread
    stack_reserve: int  # bytes, which the driver takes however few threads there are

    def threads(self, num_envs: int) -> int:
        """Each takes the envs that are this many apart. More would only wait, each with a workspace of its own."""
        return min(num_envs, self.resident) if self.workspace else num_envs

    def envs_per_warp(self, num_envs: int) -> int:
        """A warp runs every branch that any of its envs takes, so they spread out while a scheduler is idle."""
        schedulers = _SCHEDULERS * self.multiprocessors
        return next((width for width in _NARROW_WARPS if num_envs <= width * schedulers), WARP)

    def workspace_bytes(self, num_envs: int) -> int:
        return -(-self.threads(num_envs) // WARP) * WARP * self.workspace


def occupancy(kernel: Kernel, device: wp.Device) -> Occupancy:
    """Of a loaded kernel. A CPU that runs CUDA's form takes its threads one by one, and stands in for a large GPU."""
    if device.is_cpu:
        return Occupancy(0, 2**17, kernel.workspace, 0)
    with quiet(), device.context_guard:
        compiled = wp.get_cuda_kernel_properties(kernel.warp_kernel, device, CUDA_BLOCK)
    slots = _THREAD_SLOTS.get(device.arch, _USUAL_THREAD_SLOTS)
    registers_per_warp = WARP * 8 * -(-compiled["register_count"] // 8)
    resident = min(slots, WARP * _SCHEDULERS * (_REGISTERS_PER_SCHEDULER // registers_per_warp))
    reserve = compiled["local_memory_size"] * slots * device.sm_count
    return Occupancy(device.sm_count, resident * device.sm_count, kernel.workspace, reserve)
