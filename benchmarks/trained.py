"""Speed beside EnvPool under trained policies, whose gaits make other contacts: python benchmarks/trained.py RUN...

Each library's envs are driven by the policy from their own observations. Only the calls of `step` are timed.
"""

import statistics
import sys
import time
from typing import Any

import envpool
import gymnasium as gym
import numpy as np
import torch

from warpenvs.run import load_policy
from warpenvs.run.train.checkpoint import Checkpoint

ENVS, THREADS, WARM_UP_STEPS, ROUNDS, STEPS = 1024, 2, 100, 7, 20


class Driven:
    def __init__(self, envs: Any, policy: Any) -> None:
        self.envs, self.policy, self.observation, self.rewards = envs, policy, envs.reset()[0], list[float]()
        self.rate(WARM_UP_STEPS)
        self.rewards.clear()

    def rate(self, steps: int) -> float:
        seconds = 0.0
        for _ in range(steps):
            actions, start = self.policy(self.observation), time.perf_counter()
            self.observation, reward, *_ = self.envs.step(actions)
            seconds += time.perf_counter() - start
            self.rewards.append(reward.mean())
        return ENVS * steps / seconds


def main() -> None:
    torch.set_num_threads(1)
    print("| Task | Steps per second | Times EnvPool | Reward per step | EnvPool's |\n" + "|---" * 5 + "|")
    for run in sys.argv[1:]:
        task, policy = Checkpoint.read(run).config().task, load_policy(run)
        own = Driven(gym.make_vec(f"warpenvs/{task}", ENVS, device="cpu", threads=THREADS, seed=0), policy)
        other = Driven(envpool.make_gymnasium(task, num_envs=ENVS, num_threads=THREADS, seed=0), policy)
        rounds = [(own.rate(STEPS), other.rate(STEPS)) for _ in range(ROUNDS)]
        speed, ratio = statistics.median(a for a, _ in rounds), statistics.median(a / b for a, b in rounds)
        print(f"| {task} | {speed:,.0f} | {ratio:.0f} | {np.mean(own.rewards):.2f} | {np.mean(other.rewards):.2f} |")


if __name__ == "__main__":
    main()
