"""One `gymnasium.make` env beside Gymnasium's, resets included: python benchmarks/single_env.py [TASK ...]"""

import statistics
import sys
import time
from typing import Any

import gymnasium
import mujoco

from warpenvs.envs.registry import TASKS
from warpenvs.run.policies import random_actions

ROUNDS, STEPS = 9, 500


def microseconds_per_step(env: gymnasium.Env[Any, Any], actions: list[Any]) -> float:
    start = time.perf_counter()
    for action in actions:
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            env.reset()
    return (time.perf_counter() - start) / len(actions) * 1e6


def main() -> None:
    mujoco.set_mju_user_warning(lambda message: None)
    print("| Task | warpenvs, µs | Gymnasium, µs | Speed-up |\n|---|---|---|---|")
    for task in sys.argv[1:] or TASKS:
        envs = [gymnasium.make(name) for name in (f"warpenvs/{task}", task)]
        draw, rounds = random_actions(envs[0].action_space, STEPS, seed=0), []
        for env in envs:
            env.reset(seed=0)
        for _ in range(ROUNDS):
            actions = list(draw())
            ours, theirs = (microseconds_per_step(env, actions) for env in envs)
            rounds.append((ours, theirs, theirs / ours))
        print("| {} | {:.1f} | {:.1f} | {:.1f} |".format(task, *map(statistics.median, zip(*rounds, strict=True))))


if __name__ == "__main__":
    main()
