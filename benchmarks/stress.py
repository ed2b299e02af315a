"""Hostile actions on every task: python benchmarks/stress.py [--steps 1e8] [--device auto] [TASK ...]

Exits with 1 if an output was not finite, an env diverged with no cause, or memory grew.
"""

import argparse
import resource
import sys
from collections import Counter
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from warpenvs.cli.arguments import count
from warpenvs.envs.registry import entries, entry

ENVS = 1024
POISONS = np.array([np.nan, np.inf, -np.inf, 3e38, -1e30], dtype=np.float32)
MOST_GROWTH = 20e6  # bytes, of the peak over the last three quarters of a task's steps
COLUMNS = ["steps", "poisoned", "diverged on poison", "diverged otherwise", "overflowed", "not finite"]


def hostile_actions(space: Any, rng: np.random.Generator) -> Iterator[tuple[Any, Any]]:
    """Each env pumps between its limits with its own period, from 1 step to for ever. A few get poison."""
    discrete = isinstance(space, gym.spaces.Discrete)
    low, high = (0, space.n - 1) if discrete else (100 * space.low, 100 * space.high)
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
    if isinstance(values, tuple) or values.dtype == object:
        return sum(not_finite(part) for part in values if part is not None)
    return int(np.count_nonzero(~np.isfinite(values)))


def peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def stress(task: str, steps: int, device: str) -> tuple[Counter[str], int]:
    """The counts, and the growth of memory."""
    envs = gym.make_vec(entry(task).id, ENVS, device=device, autoreset_mode="SameStep", seed=0)
    envs.reset()
    counts, stream = Counter[str](), hostile_actions(envs.single_action_space, np.random.default_rng(0))
    for step in range(steps):
        if step == steps // 4:
            settled = peak_bytes()
        actions, poisoned = next(stream)
        result = envs.step(actions)
        diverged, overflowed = (result[4].get(key, np.zeros(ENVS, bool)) for key in ("diverged", "contact_overflow"))
        found = ENVS, poisoned, diverged & poisoned, diverged & ~poisoned, overflowed, not_finite(result)
        counts.update({name: int(np.sum(each)) for name, each in zip(COLUMNS, found, strict=True)})
    envs.close()
    return counts, peak_bytes() - settled


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    bundled = [
        name for name, each in entries().items() if not str(each.task).startswith(("playground.", "dm_control."))
    ]
    parser.add_argument("tasks", nargs="*", default=bundled, help="by default, those whose models need no extra")
    parser.add_argument("--steps", type=count, default=10**8, help="over all tasks")
    parser.add_argument("--device", default="auto")
    arguments, total, failed = parser.parse_args(), Counter[str](), False
    print(f"| task | {' | '.join(COLUMNS)} | memory growth, MB |\n{'|---' * (2 + len(COLUMNS))}|")
    for task in arguments.tasks:
        counts, growth = stress(task, -(-arguments.steps // (ENVS * len(arguments.tasks))), arguments.device)
        print(f"| {task} | {' | '.join(f'{counts[x]:,}' for x in COLUMNS)} | {growth / 1e6:.1f} |", flush=True)
        total.update(counts)
        failed |= bool(counts["not finite"] or counts["diverged otherwise"]) or growth > MOST_GROWTH
    print(f"| all | {' | '.join(f'{total[x]:,}' for x in COLUMNS)} | |")
    sys.exit(failed)


if __name__ == "__main__":
    main()
