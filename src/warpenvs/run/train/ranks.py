"""The processes that share a job under `torchrun`. Without it there is one, and nothing is sent."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
import torch.distributed as distributed
import warp as wp

from warpenvs.compiler.runtime.device import usable_gpus
from warpenvs.compiler.runtime.pool import available_cores
from warpenvs.envs.outputs.torch_output import TorchOutput


@dataclass(frozen=True)
class Ranks:
    device: str = "cpu"
    rank: int = 0
    count: int = 1

    @property
    def is_one_gpu(self) -> bool:
        return self.count == 1 and self.device != "cpu"

    def sum(self, values: torch.Tensor) -> torch.Tensor:
        """Over the ranks, in place."""
        if self.count > 1:
            distributed.all_reduce(values)
        return values

    def any(self, *flags: bool) -> list[bool]:
        """For each flag, whether some rank raises it."""
        return self.sum(torch.tensor(flags, dtype=torch.int32, device=self.device)).bool().tolist()

    def concatenate(self, rows: torch.Tensor) -> torch.Tensor:
        if self.count == 1:
            return rows
        parts = [torch.empty_like(rows, memory_format=torch.contiguous_format) for _ in range(self.count)]
        distributed.all_gather(parts, rows.contiguous())
        return torch.cat(parts)

    def share(self, num_envs: int) -> range:
        """This rank's envs."""
        if num_envs % self.count:
            raise ValueError(f"num_envs is {num_envs}, which {self.count} ranks cannot share evenly")
        return range(self.rank * num_envs // self.count, (self.rank + 1) * num_envs // self.count)

    @contextmanager
    def together(self) -> Iterator[None]:
        """If the block fails on one rank it fails on all, which would otherwise wait for that one."""
        try:
            yield
        except Exception:
            self.any(True)
            raise
        if self.any(False)[0]:
            raise ValueError(f"rank {self.rank} stops, because another has failed")


def cores_per_rank() -> int:
    return max(1, available_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))


def _own_gpu() -> wp.Device:
    """NCCL lets no two ranks share one."""
    gpus = usable_gpus()
    rank = int(os.environ.get("LOCAL_RANK", 0))
    if rank >= len(gpus):
        raise ValueError(
            f"each rank needs a GPU of its own, and this machine has {len(gpus)}. "
            f"Start it with --nproc-per-node {len(gpus)}, or train with --device cpu."
        )
    return gpus[rank]


@contextmanager
def joined(device: str) -> Iterator[Ranks]:
    """Joins the process group that the caller or `torchrun` has set up. Each rank takes a GPU of its own."""
    launched = distributed.is_available() and (distributed.is_initialized() or "TORCHELASTIC_RUN_ID" in os.environ)
    resolved = TorchOutput.buffers(device).device
    if not launched:
        yield Ranks(resolved.alias)
        return
    if resolved.is_cuda:
        if device in ("auto", "cuda"):
            resolved = _own_gpu()
        torch.cuda.set_device(resolved.alias)
    ours = not distributed.is_initialized()
    if ours:
        distributed.init_process_group("nccl" if resolved.is_cuda else "gloo")
    try:
        yield Ranks(resolved.alias, distributed.get_rank(), distributed.get_world_size())
    finally:
        if ours:
            distributed.destroy_process_group()
