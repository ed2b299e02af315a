"""Hostile actions on every task: python benchmarks/stress.py [--steps 1100] [--device auto] [--gradients] [TASK ...]

Exits with 1 if an output or a gradient was not finite, an env diverged with no cause, or memory grew. Without tasks
named it needs the extras `dm-control` and `playground`. It reads the process's size as Linux gives it.
"""

import argparse
import mmap
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from warpenvs.cli.arguments import count
from warpenvs.envs.registry import entries, entry

ENVS = 1024
POISONS = np.array([np.nan, np.inf, -np.inf, 3e38, -1e30], dtype=np.float32)
MOST_GROWTH = 20e6  # bytes, of the process's largest size in the last quarter of a task's steps over that in the second
WINDOW = 8  # steps between backward passes
WITH_GRADIENTS = """
    Pendulum-v1 MountainCarContinuous-v0 InvertedDoublePendulum-v5 Reacher-v5 Pusher-v5 Swimmer-v5 Hopper-v5 Walker2d-v5
    HalfCheetah-v5 Ant-v5 Humanoid-v5 Quadruped-v0 CubeLift-v0 walker-walk-v0 finger-spin-v0 Go1JoystickFlatTerrain-v1
"""
COLUMNS = ["steps", "poisoned", "diverged on poison", "diverged otherwise", "overflowed", "not finite"]


def hostile_actions(space: Any, rng: np.random.Generator, gradients: bool) -> Iterator[tuple[Any, Any]]:
    """Each env pumps far past its limits with its own period, from 1 step to for ever. A few get poison.

    For gradients it stays just inside them, since a clipped action has none.
    """
    discrete = isinstance(space, gym.spaces.Discrete)
    low, high = (0, space.n - 1) if discrete else np.multiply(0.99 if gradients else 100, [space.low, space.high])
    shape = (ENVS, *space.shape)
    upper, chance = rng.random(shape) < 0.5, np.geomspace(1, 1e-4, ENVS).reshape(-1, *[1] * len(space.shape))
    while True:
        upper ^= rng.random(shape) < chance
        actions, poisoned = np.where(upper, high, low), rng.random(ENVS) < (0 if discrete else 1e-4)
        if poisoned.any():
            actions[poisoned, rng.integers(shape[1])] = rng.choice(POISONS, poisoned.sum())
        yield actions, poisoned


def not_finite(values: Any) -> int:
    if isinstance(values, dict):
        return sum(map(not_finite, values.values()))
    if isinstance(values, (tuple, list)) or values.dtype == object:
        return sum(not_finite(part) for part in values if part is not None)
    return int(np.count_nonzero(~np.isfinite(values.detach().cpu().numpy() if torch.is_tensor(values) else values)))


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


class Differentiated:
    """Steps the envs, and after each window takes the gradient of all its outputs by its actions, with no bound."""

    def __init__(self, envs: Any) -> None:
        self._envs = envs
        self._actions: list[torch.Tensor] = []
        self._loss: Any = 0.0

    def step(self, actions: Any) -> tuple[Any, ...]:
        self._actions.append(torch.tensor(actions, dtype=torch.float32, requires_grad=True))
        result = observation, reward, _, _, info = self._envs.step(self._actions[-1])
        self._loss += reward.sum() + observation.sum() + info["final_obs"][info["_final_obs"]].sum()
        if len(self._actions) < WINDOW:
            return result
        gradients = torch.autograd.grad(self._loss, self._actions)
        self._envs.unwrapped.detach()
        self._actions = []
        self._loss = 0.0
        return *result, gradients


def stress(task: str, steps: int, device: str, gradients: bool = False, threads: int | None = None) -> tuple[Any, int]:
    """The counts, and the growth of memory."""
    options = {"output": "torch", "differentiable": True, "observation": "flat"} if gradients else {}
    envs = gym.make_vec(entry(task).id, ENVS, device=device, threads=threads, autoreset_mode="SameStep", **options)
    envs.reset(seed=0)
    stepper = Differentiated(envs) if gradients else envs
    stream = hostile_actions(envs.single_action_space, np.random.default_rng(0), gradients)
    counts = Counter[str]()
    sizes = [0] * 4
    for step, (actions, poisoned) in zip(range(steps), stream, strict=False):
        result = stepper.step(actions)
        flags = (result[4].get(key, np.zeros(ENVS, bool)) for key in ("diverged", "contact_overflow"))
        diverged, overflowed = (torch.as_tensor(each).cpu().numpy() for each in flags)
        found = ENVS, poisoned, diverged & poisoned, diverged & ~poisoned, overflowed, not_finite(result)
        counts.update({name: int(np.sum(each)) for name, each in zip(COLUMNS, found, strict=True)})
        sizes[4 * step // steps] = max(sizes[4 * step // steps], resident_bytes())
    envs.close()
    return counts, sizes[3] - sizes[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", help="by default all, or with --gradients some of each kind")
    parser.add_argument("--steps", type=count, default=1100, help="of each env; past the usual time limit by default")
    parser.add_argument("--gradients", action="store_true", help=f"also go backwards, every {WINDOW} steps")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--threads", type=int)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    total = Counter[str]()
    failed = False
    print(f"| task | {' | '.join(COLUMNS)} | memory growth, MB |\n{'|---' * (2 + len(COLUMNS))}|")
    for task in arguments.tasks or (WITH_GRADIENTS.split() if arguments.gradients else entries()):
        counts, growth = stress(task, arguments.steps, arguments.device, arguments.gradients, arguments.threads)
        print(f"| {task} | {' | '.join(f'{counts[x]:,}' for x in COLUMNS)} | {growth / 1e6:.1f} |", flush=True)
        total.update(counts)
        failed |= bool(counts["not finite"] or counts["diverged otherwise"]) or growth > MOST_GROWTH
    print(f"| all | {' | '.join(f'{total[x]:,}' for x in COLUMNS)} | |")
    sys.exit(failed)


if __name__ == "__main__":
    main()
