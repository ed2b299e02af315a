"""What run-time inputs and measured observations add to Quadruped-v0: python benchmarks/inputs.py

Times are CPU time. Each build is a first one, with tracing and compiling.
"""

import math
import tempfile
import time
from typing import Any
from unittest import mock

import gymnasium
import numpy as np
import warp as wp

import warpenvs
from warpenvs.compiler.passes import parts
from warpenvs.tasks.robots.quadruped import Quadruped

NUM_ENVS = 256


class Plain(Quadruped):
    pass


class WithTable(Quadruped):
    weight = warpenvs.Tunable(1.0)

    def setup(self) -> None:
        super().setup()
        self.clip = warpenvs.Table(np.random.default_rng(0).normal(size=(20_000, self.model.nq)))

    def reward(self, sim: Any, action: Any) -> Any:
        error = sim.qpos - self.clip[sim.steps]
        return super().reward(sim, action) | {"reward_clip": -self.weight * error @ error}


class WithHistory(Quadruped):
    def observe(self, sim: Any) -> Any:
        return warpenvs.measured(super().observe(sim), noise=0.01, delay=(0, 2), history=15)


def seconds(call: Any, repeats: int = 1) -> float:
    start = time.process_time()
    for _ in range(repeats):
        call()
    return (time.process_time() - start) / repeats


def main() -> None:
    envs: dict[str, Any] = {}
    builds = {}
    in_one_piece = mock.patch.object(parts, "_LEAST_KERNEL_LINES", math.inf)  # or the variants would share parts
    with tempfile.TemporaryDirectory() as folder, in_one_piece:
        wp.config.kernel_cache_dir = folder
        gymnasium.make_vec("warpenvs/CartPole-v1", 1, device="cpu")  # starts the compiler
        for task in (Plain, WithTable, WithHistory):
            name = task.__name__
            warpenvs.register(f"{name}-v0", task)
            start = time.process_time()
            envs[name] = gymnasium.make_vec(f"{name}-v0", NUM_ENVS, device="cpu", threads=1).unwrapped
            builds[name] = time.process_time() - start
            envs[name].reset(seed=0)

    actions = np.zeros(envs["Plain"].action_space.shape, np.float32)
    rounds = [[seconds(lambda each=each: each.step(actions), 5) for each in envs.values()] for _ in range(15)]
    print("| Task | Observed | Build | Step of an env |\n|---|---|---|---|")
    for (name, each), step in zip(envs.items(), np.median(rounds, axis=0), strict=True):
        size = each.single_observation_space.shape[0]
        print(f"| {name} | {size} | {builds[name]:.1f} s | {1e6 * step / NUM_ENVS:.1f} µs |")
    print(f"set_tunable: {1e6 * seconds(lambda: envs['WithTable'].set_tunable('weight', 2.0), 1000):.0f} µs")


if __name__ == "__main__":
    main()
