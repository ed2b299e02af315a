"""From a new process to the first step of Playground's Go1, before and after edits to its reward.

python benchmarks/edit_time.py. It needs the extra `playground`. The first run has an empty kernel cache.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time

SCRIPT = """
import gymnasium as gym
import numpy as np
import warpenvs
from warpenvs.tasks.playground.go1_joystick import Go1JoystickFlatTerrain

class Edited(Go1JoystickFlatTerrain):
    def reward(self, sim, action):
        return super().reward(sim, action) | TERMS

warpenvs.register("Edited-v0", Edited)
envs = gym.make_vec("Edited-v0", 1024, device="cpu")
envs.reset(seed=0)
envs.step(envs.action_space.sample())
"""
EDITS = {
    "first build": "{}",
    "a new term": "{'calm': -0.1 * np.sum(sim.qvel[6:] ** 2)}",
    "another formula": "{'calm': np.exp(-np.abs(sim.qvel[6:]).max())}",
    "no edit": "{}",
}


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    print("| Run | Seconds | CPU seconds |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as cache:
        for name, terms in EDITS.items():
            start, used = time.perf_counter(), cpu_seconds()
            script = SCRIPT.replace("TERMS", terms)
            subprocess.run([sys.executable, "-c", script], check=True, env=os.environ | {"WARP_CACHE_PATH": cache})
            print(f"| {name} | {time.perf_counter() - start:.1f} | {cpu_seconds() - used:.1f} |", flush=True)


if __name__ == "__main__":
    main()
