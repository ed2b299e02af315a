"""A step is a function of a value, which any kernel can call."""

import gymnasium as gym
import numpy as np
from kernels import run

import warpenvs
from warpenvs.compiler import FLOAT64
from warpenvs.envs.building import build_task, task_class
from warpenvs.envs.registry import BUNDLED_TASKS
from warpenvs.task.state import EnvState, PhysicalState
from warpenvs.task.transition import transition


def test_every_shipped_task_is_a_public_task():
    assert all(issubclass(task_class(name), warpenvs.Task) for name in BUNDLED_TASKS)


def test_one_kernel_can_branch_from_a_state_and_chain_steps():
    task = build_task("CartPole-v1", {}, ())
    plans = [(0,), (1,), (1, 0, 0)]

    def program(row):
        start = EnvState(PhysicalState(row[::2], row[1::2], ctrl=np.zeros(1)), {})
        results = {}
        for plan in plans:
            state = start
            for action in plan:
                state, outcome = transition(task, state, action, None)
            results[str(plan)] = outcome.observation
        return results

    starts = np.random.default_rng(0).uniform(-0.1, 0.1, (3, 4))
    got = run(program, starts, real=FLOAT64)
    reference = gym.make("CartPole-v1").unwrapped
    for plan in plans:
        for env, start in enumerate(starts):
            reference.reset()
            reference.state = start
            for action in plan:
                reference.step(action)
            np.testing.assert_allclose(got[str(plan)][env], reference.state, 1e-12)
