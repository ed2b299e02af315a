"""What randomisation costs, at 1,024 envs: python benchmarks/randomization.py [TASK ...]

The ranges are a hair wide. The kernel does the same work as for wide ones, and the robots behave as nominal ones do.
"""

import itertools
import statistics
import sys
from typing import Any

import gymnasium

import warpenvs  # noqa: F401
from warpenvs.run.bench.baselines import Contender
from warpenvs.run.bench.throughput import WARM_UP_STEPS, rate
from warpenvs.run.policies import random_actions

NUM_ENVS, ROUNDS = 1024, 25
DYNAMICS = dict.fromkeys(["mass", "inertia", "friction", "damping", "armature", "gain", "gravity"], (0.999, 1.001))
SETTINGS = {
    "Masses, inertias, friction, damping, armature, gains, gravity": DYNAMICS,
    "And sizes": DYNAMICS | {"size": (0.999, 1.001)},
    "Action and observation noise": {"action_noise": 1e-3, "observation_noise": 1e-3},
}


def contender(task: str, randomize: dict[str, Any] | None) -> Contender:
    envs = gymnasium.make_vec(f"warpenvs/{task}", NUM_ENVS, device="cpu", threads=1, randomize=randomize)
    envs.reset(seed=0)
    draw = random_actions(envs.single_action_space, NUM_ENVS, seed=0)
    actions = itertools.cycle([draw() for _ in range(256)])
    for _ in range(WARM_UP_STEPS):
        envs.step(next(actions))
    return Contender(lambda: envs.step(next(actions)), NUM_ENVS, "")


def main() -> None:
    print(f"| Task | {' | '.join(SETTINGS)} |\n{'|---' * (1 + len(SETTINGS))}|")
    for task in sys.argv[1:] or ["Hopper-v5", "HalfCheetah-v5", "Ant-v5", "Humanoid-v5"]:
        contenders = [contender(task, randomize) for randomize in (None, *SETTINGS.values())]
        plain, *others = zip(*[[rate(each, 0.1) for each in contenders] for _ in range(ROUNDS)], strict=True)
        costs = [statistics.median(1 - b / a for a, b in zip(plain, rates, strict=True)) for rates in others]
        print(f"| {task} | {' | '.join(f'{cost:.0%}' for cost in costs)} |", flush=True)


if __name__ == "__main__":
    main()
