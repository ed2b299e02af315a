"""A masked reset, beside the usual way: `nonzero()`, then draws and writes by index.

Both reset HalfCheetah from the same streams and return every env's observation, so their results are the same.
"""

import functools
import statistics
from collections.abc import Callable
from dataclasses import dataclass

import torch
import warp as wp

from warpenvs.envs.vector import WarpVectorEnv
from warpenvs.rng import PerEnvSeededRNG
from warpenvs.run.bench.baselines import Contender
from warpenvs.run.bench.throughput import rate

PERCENTAGES = (1, 10, 50, 100)


@dataclass(frozen=True)
class ResetResult:
    num_envs: int
    percent: int  # of the envs that reset
    masked_microseconds: float
    indexed_microseconds: float
    speedup: float  # the median over rounds


class IndexedReset:
    """State in torch tensors, as simulators that reset by index keep it."""

    def __init__(self, envs: WarpVectorEnv, seed: int) -> None:
        count = envs.num_envs
        device = envs.device
        self._rng = PerEnvSeededRNG(seed, count, device)
        self._start = torch.tensor(envs.model.qpos0, device=device).float()
        self._qpos, self._qvel, self._warm_start = (torch.zeros(count, 9, device=device) for _ in range(3))
        self._steps = torch.zeros(count, dtype=torch.int32, device=device)

    def __call__(self, mask: torch.Tensor) -> torch.Tensor:
        ids = mask.nonzero()[:, 0]
        if len(ids):
            self._qpos[ids] = self._start + wp.to_torch(self._rng.sample_uniform_warp(-0.1, 0.1, 9, ids=ids))
            self._qvel[ids] = wp.to_torch(self._rng.sample_normal_warp(0.0, 0.1, 9, ids=ids))
            self._warm_start[ids] = 0
            self._steps[ids] = 0
        return torch.cat([self._qpos[:, 1:], self._qvel], dim=1)


def reset_pair(num_envs: int, device: str, threads: int | None) -> tuple[Callable[..., torch.Tensor], IndexedReset]:
    """Each takes a mask, and has been reset once in full."""
    envs = WarpVectorEnv(task="HalfCheetah-v5", num_envs=num_envs, device=device, threads=threads, output="torch")
    envs.reset(seed=0)
    indexed = IndexedReset(envs, seed=0)
    indexed(torch.ones(num_envs, dtype=torch.bool, device=envs.device))
    return lambda mask: envs.reset(options={"reset_mask": mask})[0], indexed


def bench_resets(num_envs: int, device: str, threads: int | None, rounds: int, seconds: float) -> list[ResetResult]:
    ways = reset_pair(num_envs, device, threads)
    results = []
    order = torch.randperm(num_envs, generator=torch.Generator().manual_seed(0)).to(device)
    for percent in PERCENTAGES:
        mask = order * 100 < percent * num_envs
        contenders = [
            Contender(functools.partial(way, mask), 1, "", lambda: wp.synchronize_device(device)) for way in ways
        ]
        times = [[1e6 / rate(contender, seconds) for contender in contenders] for _ in range(rounds)]
        masked, indexed = map(statistics.median, zip(*times, strict=True))
        results.append(ResetResult(num_envs, percent, masked, indexed, statistics.median(b / a for a, b in times)))
    return results
