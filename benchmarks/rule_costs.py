"""What sensing, control and settling add to Quadruped-v0: python benchmarks/rule_costs.py [VARIANT ...]

Times are CPU time on one thread. A build is a first one, with tracing and compiling. Steps are timed in turns, between
resets.
"""

import argparse
import math
import tempfile
import time
from itertools import pairwise
from typing import Any
from unittest import mock

import gymnasium
import numpy as np
import warp as wp

import warpenvs
from warpenvs import Network, quat
from warpenvs.compiler.passes import parts
from warpenvs.tasks.robots.quadruped import Quadruped

GRID = np.stack(np.meshgrid(np.linspace(-0.8, 0.8, 17), np.linspace(-0.5, 0.5, 11), 0.0), -1).reshape(-1, 3)
NUM_ENVS = 256


class Plain(Quadruped):
    def terminated(self, sim: Any) -> Any:
        return False

    def points(self, sim: Any) -> Any:
        trunk = sim.body(self.trunk)
        return trunk.xpos + quat.rotate(quat.from_axis_angle([0, 0, 1], quat.yaw(trunk.xquat)), GRID)


class Contacts(Plain):
    def reward(self, sim: Any, action: Any) -> Any:
        touches = [sim.contact(self.floor, geom) for geom in np.flatnonzero(self.model.geom_contype == 1)[1:]]
        touches += [sim.contact(sim.subtree(body)) for body in range(1, self.model.nbody)]
        return super().reward(sim, action) | {"contacts": sum(x.found + x.dist + x.force[2] for x in touches)}


class Scan(Plain):
    def observe(self, sim: Any) -> Any:
        return np.hstack([super().observe(sim), sim.ground_height(self.floor, GRID, around=sim.body(self.trunk))])


class Points(Plain):
    def observe(self, sim: Any) -> Any:
        return np.hstack([super().observe(sim), sim.ground_height(self.floor, self.points(sim))])


class Rays(Plain):
    def observe(self, sim: Any) -> Any:
        return np.hstack([super().observe(sim), sim.raycast(self.points(sim), [0, 0, -1], self.floor)])


class Servo(Plain):
    def variables(self) -> Any:
        return super().variables() | {"targets": np.zeros((2, self.model.nu)), "delay": 2}

    def correction(self, error: Any, speed: Any) -> Any:
        return np.clip(0.1 * error - 0.001 * speed, -0.1, 0.1)

    def apply_action(self, sim: Any, action: Any, rng: Any) -> None:
        super().apply_action(sim, action, rng)
        sim.vars.targets = np.vstack([sim.ctrl, sim.vars.targets[0]])

        def control(timestep: Any) -> None:
            target = sim.delayed(sim.vars.targets, sim.vars.delay)
            sim.ctrl = target + self.correction(target - sim.qpos[7:], sim.qvel[6:])

        sim.every_timestep(control)


class Learned(Servo):
    def setup(self) -> None:
        super().setup()
        rng = np.random.default_rng(0)
        layers = [(rng.normal(size=(b, a)) / a, np.zeros(b)) for a, b in pairwise([2, 32, 32, 32, 1])]
        self.network = Network(layers, lambda x: x / (1 + abs(x)))

    def correction(self, error: Any, speed: Any) -> Any:
        return self.network(np.stack([error, speed], 1))[:, 0]


class Redrawn(Plain):
    def reset(self, sim: Any, rng: Any) -> None:
        sim.redraw_until(lambda: Plain.reset(self, sim, rng), lambda: ~sim.contact(self.floor).found)


class Settled(Plain):
    def reset(self, sim: Any, rng: Any) -> None:
        super().reset(sim, rng)
        sim.settle(100)


VARIANTS = {task.__name__.lower(): task for task in (Contacts, Scan, Points, Rays, Servo, Learned, Redrawn, Settled)}


def built(task: type[Plain]) -> tuple[Any, float]:
    warpenvs.register(f"{task.__name__}-v0", task)
    start = time.process_time()
    envs = gymnasium.make_vec(f"{task.__name__}-v0", NUM_ENVS, device="cpu", threads=1)
    envs.reset(seed=0)
    return envs, time.process_time() - start


def step_seconds(envs: Any, actions: Any) -> float:
    start = time.process_time()
    for action in actions:
        envs.step(action)
    return (time.process_time() - start) / len(actions) / NUM_ENVS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("variants", nargs="*", default=list(VARIANTS), help=", ".join(VARIANTS))
    tasks = {"plain": Plain} | {name: VARIANTS[name] for name in parser.parse_args().variants}
    in_one_piece = mock.patch.object(parts, "_LEAST_KERNEL_LINES", math.inf)  # or the variants would share parts
    with tempfile.TemporaryDirectory() as folder, in_one_piece:
        wp.config.kernel_cache_dir = folder  # so that every build is a first one
        gymnasium.make_vec("warpenvs/CartPole-v1", 1, device="cpu").reset()  # loads the compiler
        builds = {name: built(task) for name, task in tasks.items()}
    actions = np.random.default_rng(0).uniform(-0.3, 0.3, (10, 10, NUM_ENVS, 12)).astype(np.float32)
    rounds = [[step_seconds(envs, each) for envs, _ in builds.values()] for each in actions]
    print("| Variant | Build, s | Step of one env, µs |\n|---|---|---|")
    for (name, (_, seconds)), step in zip(builds.items(), np.median(rounds[3:], 0), strict=True):
        print(f"| {name} | {seconds:.1f} | {1e6 * step:.2f} |")


if __name__ == "__main__":
    main()
