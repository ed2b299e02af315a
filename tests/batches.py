"""Building, stepping and comparing vector envs, for tests."""

import subprocess
import sys

import gymnasium as gym
import numpy as np
import torch
from tiers import sweep

from warpenvs.envs.registry import TASKS
from warpenvs.run.policies import random_actions

ALL_TASKS = list(TASKS)
MUJOCO_TASKS = [task for task in TASKS if task.endswith("-v5")]
# One of each form: discrete, continuous classic, whole-number info, Euler, a free joint, vector info.
SOME_TASKS = ["CartPole-v1", "Pendulum-v1", "InvertedPendulum-v5", "HalfCheetah-v5", "Ant-v5", "Humanoid-v5"]
# The tasks that most tests use, so that the quick tier has their kernels anyway.
QUICK_TASKS = ["CartPole-v1", "Pendulum-v1", "HalfCheetah-v5", "Ant-v5"]
TASK_SWEEP = sweep(ALL_TASKS, quick=QUICK_TASKS)
MODES = ["NextStep", "SameStep", "Disabled"]


def make(task, num_envs, mode="NextStep", **options):
    return gym.make_vec(f"warpenvs/{task}", num_envs, autoreset_mode=mode, **{"device": "cpu", **options})


def make_reference(task, num_envs, mode="NextStep", **options):
    return gym.make_vec(task, num_envs, "sync", vector_kwargs={"autoreset_mode": mode}, **options)


def actions_for(envs, steps, seed=0):
    draw = random_actions(envs.single_action_space, envs.num_envs, seed)
    return np.array([draw() for _ in range(steps)])


def leaves(result, path=""):
    """The arrays in a result, copied to NumPy, by their paths."""
    if isinstance(result, (tuple, list)) or (isinstance(result, np.ndarray) and result.dtype == object):
        result = {index: part for index, part in enumerate(result) if part is not None}
    if isinstance(result, dict):
        return {name: x for key, part in result.items() for name, x in leaves(part, f"{path}/{key}").items()}
    return {path: result.cpu().numpy().copy() if isinstance(result, torch.Tensor) else np.array(result)}


def assert_same(got, want, tolerance=0.0, rows=(slice(None), slice(None)), scaled=False):
    """The same keys, shapes, dtypes and values. `rows` picks the envs to compare on each side.

    A `scaled` tolerance is a share of 1 + an array's largest value, for arrays that mix forces with angles.
    """
    got, want = leaves(got), leaves(want)
    assert got.keys() == want.keys()
    for path in want:
        a, b = (x[pick] if x.ndim else x for x, pick in zip((got[path], want[path]), rows, strict=True))
        bounds = (
            {"rtol": 0, "atol": tolerance * (1 + abs(b).max())} if scaled else {"rtol": tolerance, "atol": tolerance}
        )
        np.testing.assert_allclose(a, b, **bounds, equal_nan=False, err_msg=path, strict=True)


def python(code, **options):
    """Run code in a new process, which must succeed."""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stderr
    return done
