"""Seconds until HalfCheetah's episodes return 1,500: our recipe, then Stable-Baselines3's PPO on Gymnasium's env.

Each side is timed from before it builds its envs, until the last 10 episodes of its training average the goal.
SB3 runs with the RL Zoo's tuned settings for this task. Usage: python benchmarks/time_to_return.py [THREADS]
"""

import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from warpenvs.run.config import read_config
from warpenvs.run.train.checkpoint import COLUMNS
from warpenvs.run.train.config import TrainConfig
from warpenvs.run.train.training import train

GOAL, SEED, MOST_STEPS = 1500, 1, 2_000_000
ZOO = {
    "batch_size": 64,
    "n_steps": 512,
    "gamma": 0.98,
    "learning_rate": 2.0633e-05,
    "ent_coef": 0.000401762,
    "clip_range": 0.1,
    "n_epochs": 20,
    "gae_lambda": 0.92,
    "max_grad_norm": 0.8,
    "vf_coef": 0.58096,
    "policy_kwargs": {"log_std_init": -2, "ortho_init": False, "activation_fn": torch.nn.ReLU, "net_arch": [256, 256]},
}


class Reached(Exception):
    pass


def ours(threads: int) -> tuple[int, bool]:
    path, rows = Path(__file__).parent.parent / "configs" / "halfcheetah.toml", []

    def watch(history: list[list[float]]) -> None:
        rows.extend(dict(zip(COLUMNS, row, strict=True)) for row in history[-1:])
        if rows and rows[-1]["episodes"] >= 10 and rows[-1]["return_sum"] >= GOAL * rows[-1]["episodes"]:
            raise Reached

    with tempfile.TemporaryDirectory() as folder:
        with suppress(Reached):
            train(read_config(path, TrainConfig, {"seed": SEED, "threads": threads}), folder, watch=watch)
            return int(rows[-1]["steps"]), False
    return int(rows[-1]["steps"]), True


def theirs(threads: int) -> tuple[int, bool]:
    torch.set_num_threads(threads)
    model = PPO("MlpPolicy", VecNormalize(make_vec_env("HalfCheetah-v5", seed=SEED), gamma=0.98), seed=SEED, **ZOO)

    def short_of_goal(*_: object) -> bool:
        latest = [episode["r"] for episode in model.ep_info_buffer][-10:]
        return len(latest) < 10 or np.mean(latest) < GOAL

    return model.learn(MOST_STEPS, callback=short_of_goal).num_timesteps, not short_of_goal()


def main() -> None:
    threads, seconds = int(sys.argv[1]) if len(sys.argv) > 1 else 1, []
    for name, run in (("warpenvs", ours), ("Stable-Baselines3", theirs)):
        wall, cpu = time.perf_counter(), time.process_time()
        steps, reached = run(threads)
        seconds.append(np.array([time.perf_counter() - wall, time.process_time() - cpu]))
        outcome = "reached" if reached else "did not reach"
        print(f"{name} {outcome} {GOAL} in {steps:,} steps: {seconds[-1][0]:.0f} s, {seconds[-1][1]:.0f} s of CPU")
    print("{:.1f} times sooner, and {:.1f} times in CPU time".format(*seconds[1] / seconds[0]))


if __name__ == "__main__":
    main()
