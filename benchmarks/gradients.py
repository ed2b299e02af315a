"""The accuracy and the cost of gradients, on one CPU thread: python benchmarks/gradients.py TABLE [NAME ...]

accuracy: of a step of each model, in float32, against central differences: the median, and p90.
steps: the time, build and memory of each task's backward step.      growth: of a cotangent, over many steps.
planning: `Simulation.jacobians` against `mjd_transitionFD`, and `rollout` against `mujoco.rollout`.

A model is one of Gymnasium's by its name, or as for robots.py. Times are CPU time, and the sides take turns.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
import mujoco
import mujoco.rollout
import numpy as np
import torch
import warp as wp
from robots import find

from warpenvs.compiler.runtime.device import start_warp
from warpenvs.physics import Simulation, rollout
from warpenvs.physics.importer.reading import read_model_file

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from differences import gradient_errors, mujoco_stepper, our_stepper
from mujoco_oracle import gymnasium_model

TASKS = ["Hopper-v5", "Walker2d-v5", "HalfCheetah-v5", "Ant-v5", "Humanoid-v5"]
MODELS = ["hopper", "walker2d", "half_cheetah", "ant", "humanoid"]
ENVS = 1024


def load(name: str) -> mujoco.MjModel:
    return read_model_file(find(name)) if name.endswith(".xml") else gymnasium_model(name)


def visited(model: mujoco.MjModel, count: int) -> tuple[list[np.ndarray], float]:
    """qpos, qvel and ctrl under random controls from the first keyframe, and the share of them that have contacts."""
    rng, data, rows = np.random.default_rng(0), mujoco.MjData(model), []
    low, high = np.where(model.actuator_ctrllimited, model.actuator_ctrlrange.T, [[-1], [1]])
    for index in range(count):
        if index % 32 == 0:
            mujoco.mj_resetDataKeyframe(model, data, 0 if model.nkey else -1)
        data.ctrl = rng.uniform(low, high)
        mujoco.mj_step(model, data, 15)
        rows.append((data.qpos.copy(), data.qvel.copy(), rng.uniform(low, high), data.ncon > 0))
    *states, touching = map(np.array, zip(*rows, strict=True))
    return states, touching.mean()


def seconds(function: Callable[[], Any]) -> float:
    start = time.process_time()
    function()
    return time.process_time() - start


def in_turns(*functions: Callable[[], Any]) -> np.ndarray:
    """Each one's median time."""
    return np.median([[seconds(function) for function in functions] for _ in range(9)], axis=0)


def accuracy(name: str) -> dict[str, str]:
    model = load(name)
    states, touching = visited(model, 128)
    found = {"With contacts": f"{touching:.0%}"}
    for oracle, stepper in (("MuJoCo", mujoco_stepper), ("our step in float64", our_stepper)):
        quantiles = np.quantile(gradient_errors(model, states, 5, stepper), [0.5, 0.9])
        found[f"Against {oracle}"] = ", ".join(f"{x:.0e}" for x in quantiles)
    return found


def moving(task: str) -> tuple[Any, Callable[[], torch.Tensor]]:
    """Envs that have taken some steps, and a source of random actions."""
    envs = gym.make_vec(f"warpenvs/{task}", ENVS, output="torch", device="cpu", threads=1, differentiable=True)
    envs.reset(seed=0)
    envs.action_space.seed(0)
    for _ in range(40):
        envs.step(envs.action_space.sample())
    return envs, lambda: torch.tensor(envs.action_space.sample(), requires_grad=True)


def steps(task: str) -> dict[str, str]:
    envs, draw = moving(task)
    program = envs.unwrapped._engine.program
    kernels = program.backward
    tracing = seconds(lambda: type(kernels)(program._task, program._records, (), [], program.observation_size))
    compiling = seconds(envs.step(draw())[1].sum().backward)
    times = []
    for _ in range(9):
        envs.unwrapped.detach()
        actions, outputs = [draw() for _ in range(8)], []
        forward = seconds(lambda: outputs.extend(x for action in actions for x in envs.step(action)[:2]))  # noqa: B023
        cotangents = [torch.ones_like(x) for x in outputs]
        times.append((forward, seconds(lambda: torch.autograd.backward(outputs, cotangents))))  # noqa: B023
    forward, backward = np.median(times, axis=0) / (8 * ENVS)
    return {
        "Backward, µs": f"{1e6 * backward:.1f}",
        "Over forward": f"{backward / forward:.1f}",
        "Build, s": f"{tracing + compiling:.0f}",
        "Bytes kept": f"{kernels.of_step.layout.size:,}",
    }


def growth(task: str) -> dict[str, str]:
    """The median and p90 of the gradient by qvel of a random unit sum of the later qvel, where no episode ended."""
    envs, draw = moving(task)
    found = {}
    for horizon in (1, 8, 32):
        envs.unwrapped.detach()
        qvel = envs.unwrapped.qvel.requires_grad_()
        envs.unwrapped.set_state(envs.unwrapped.qpos, qvel)
        for _ in range(horizon):
            envs.step(draw().detach())
        way = torch.nn.functional.normalize(torch.randn_like(qvel))
        norms = torch.autograd.grad(envs.unwrapped.qvel, qvel, way)[0].double().norm(dim=1).numpy()
        found[f"{horizon} steps"] = ", ".join(f"{x:.2g}" for x in np.quantile(norms[norms > 0], [0.5, 0.9]))
    return found


def planning(name: str) -> dict[str, str]:
    model = load(name)
    states, _ = visited(model, 256)
    qpos, qvel, ctrl = (each.astype(np.float32) for each in states)
    data = mujoco.MjData(model)
    controls = np.stack([np.roll(ctrl, step // 5, axis=0) for step in range(100)], axis=1)
    starts = np.c_[np.zeros(256), qpos, qvel, np.zeros((256, model.na))]
    ours, theirs = in_turns(
        lambda: rollout(model, qpos, qvel, controls, device="cpu", threads=1),
        lambda: mujoco.rollout.rollout(model, data, starts[:32], controls[:32]),
    )
    found = {"`rollout`, µs a step": f"{1e6 * ours / 25600:.2f}", "Times `mujoco.rollout`": f"{8 * theirs / ours:.0f}"}

    if model.opt.integrator == mujoco.mjtIntegrator.mjINT_RK4:  # which `mjd_transitionFD` refuses
        model.opt.integrator = mujoco.mjtIntegrator.mjINT_EULER
    sim = Simulation(model, 256, "cpu", threads=1)
    sim.set_state(qpos, qvel)
    size = 2 * model.nv + model.na
    by_state, by_ctrl = np.zeros((size, size)), np.zeros((size, model.nu))

    def by_differences() -> None:
        for data.qpos, data.qvel, data.ctrl in zip(qpos[::4], qvel[::4], ctrl[::4], strict=True):
            mujoco.mjd_transitionFD(model, data, 1e-6, False, by_state, by_ctrl, None, None)

    ours, theirs = in_turns(lambda: sim.jacobians(ctrl), by_differences)
    return found | {
        "`jacobians`, µs": f"{1e6 * ours / 256:.1f}",
        "Times `mjd_transitionFD`": f"{4 * theirs / ours:.0f}",
    }


TABLES = {
    "accuracy": (accuracy, MODELS),
    "steps": (steps, TASKS),
    "growth": (growth, TASKS),
    "planning": (planning, MODELS),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("names", nargs="*", metavar="NAME")
    arguments = parser.parse_args()
    measure, names = TABLES[arguments.table]
    torch.set_num_threads(1)
    torch.manual_seed(0)
    start_warp()
    torch.ones(1, requires_grad=True).backward(torch.ones(1))  # whose imports are no part of a build
    with tempfile.TemporaryDirectory() as cache:
        if measure is steps:
            wp.config.kernel_cache_dir = cache  # so that every build is a first one
        for index, name in enumerate(arguments.names or names):
            row = measure(name)
            if not index:
                print(f"| | {' | '.join(row)} |\n{'|---' * (1 + len(row))}|")
            print(f"| {name} | {' | '.join(row.values())} |", flush=True)


if __name__ == "__main__":
    main()
