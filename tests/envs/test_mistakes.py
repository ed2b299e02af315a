"""A mistake gets an error that names it, and leaves the state as it was."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from batches import actions_for, assert_same, make
from gymnasium.error import ClosedEnvironmentError, ResetNeeded

BAD_KEYWORDS = [
    ({"num_envs": 0}, ValueError, "num_envs must be from 1"),
    ({"num_envs": 2**40}, ValueError, "num_envs must be from 1"),
    ({"num_envs": 2.0}, TypeError, "num_envs must be an int"),
    ({"num_envs": True}, TypeError, "num_envs must be an int"),
    ({"device": "cuda:99"}, ValueError, "device 'cuda:99' is not available.*cpu"),
    ({"device": "gpu"}, ValueError, "device 'gpu' is not available"),
    ({"output": "jax"}, ValueError, "output must be 'numpy' or 'torch'"),
    ({"autoreset_mode": "same"}, ValueError, "autoreset_mode must be 'NextStep'"),
    ({"seed": -1}, ValueError, "seed must be from 0"),
    ({"seed": "1"}, TypeError, "seed must be an int"),
    ({"rebuild": -1}, ValueError, "rebuild"),
    ({"threads": 0}, ValueError, "threads"),
    ({"max_episode_steps": 0}, ValueError, "max_episode_steps"),
    ({"ctrl_cost": 1}, TypeError, "no keyword 'ctrl_cost'. Did you mean 'ctrl_cost_weight'"),
    ({"ouput": "torch"}, TypeError, "Did you mean 'output'"),
    ({"ctrl_cost_weight": "1"}, TypeError, "ctrl_cost_weight must be a finite number"),
    ({"reset_noise_scale": np.nan}, TypeError, "reset_noise_scale must be a finite number"),
    ({"terminate_when_unhealthy": "False"}, TypeError, "must be True or False"),
    ({"healthy_z_range": (1, 0)}, TypeError, "healthy_z_range must be a pair"),
    ({"frame_skip": 0}, ValueError, "frame_skip"),
    ({"main_body": "tail"}, ValueError, "no body 'tail'.*torso"),
    ({"xml_file": "missing.xml"}, FileNotFoundError, "missing.xml"),
    ({"xml_file": __file__}, ValueError, "cannot load .*test_mistakes"),
    ({"xml_file": "inverted_pendulum.xml"}, ValueError, "does not fit.*inverted_pendulum.xml"),
]


@pytest.mark.parametrize("keywords, error, words", BAD_KEYWORDS, ids=[str(case[0])[:40] for case in BAD_KEYWORDS])
def test_bad_keyword(keywords, error, words):
    with pytest.raises(error, match=words):
        gym.make_vec("warpenvs/Ant-v5", **{"num_envs": 2, **keywords})


def step(actions):
    return lambda envs: envs.step(actions)


def reset(seed=5, **options):
    return lambda envs: envs.reset(seed=seed, options=options)


BAD_CALLS = {
    "Ant-v5": [
        (step(np.zeros((3, 7))), ValueError, r"actions must have shape \(3, 8\), got \(3, 7\)"),
        (step(np.zeros(8)), ValueError, "shape"),
        (step(torch.zeros(8, 3)), ValueError, "shape"),
        (step([[0.0] * 8, [0.0] * 8, [0.0]]), ValueError, "actions must be an array of shape"),
        (step(torch.zeros(3, 8).to_sparse()), TypeError, "dense tensor"),
        (step(None), TypeError, "actions must hold real numbers, got None"),
        (step(np.zeros((3, 8), complex)), TypeError, "complex128"),
        (step(torch.zeros(3, 8, dtype=torch.complex64)), TypeError, "complex64"),
        (step(np.full((3, 8), "0")), TypeError, "real numbers"),
        (reset(reset_mask=[True] * 3), TypeError, "reset_mask.* must be a NumPy, torch or Warp array"),
        (reset(reset_mask=None), TypeError, "reset_mask"),
        (reset(reset_mask=np.ones(2)), ValueError, r"reset_mask.* must have shape \(3,\)"),
        (reset(reset_mask=np.ones(3, int)), TypeError, "reset_mask.* must hold bools"),
        (reset(reset_mask=torch.ones(3)), TypeError, "reset_mask.* must hold bools"),
        (reset(reset_mask=np.zeros(3, bool)), ValueError, "at least one True"),
        (reset(mask=np.ones(3, bool)), ValueError, "no reset option 'mask'"),
        (reset(reset_maks=np.ones(3, bool)), ValueError, "Did you mean 'reset_mask'"),
        (reset(-1), ValueError, "seed must be from 0"),
        (reset(2**64 - 1), ValueError, "seed must be from 0"),
        (reset(1.5), TypeError, "seed must be an int"),
        (reset([1, 2]), ValueError, "one seed for each of the 3 envs"),
        (reset([1, 2, -3]), ValueError, "each seed must be from 0"),
        (reset([1, 2, 2**64]), ValueError, "each seed must be from 0"),
        (reset([1, 2, 3.0]), TypeError, "each seed must be an int"),
        (reset(np.ones(3)), TypeError, "each seed must be an int"),
        (lambda envs: envs.reset(options=[1]), TypeError, "options must be a dict"),
        (lambda envs: envs.set_state(np.zeros((3, 15)), np.zeros((3, 15))), ValueError, "qvel must have shape"),
        (lambda envs: envs.set_state(envs.qpos + 1, envs.qvel, [0]), TypeError, "mask"),
    ],
    "CartPole-v1": [
        (step([0, 1, 2]), ValueError, "actions must be from 0 to 1, got 2"),
        (step([0, -1, 1]), ValueError, "got -1"),
        (step([0.0, 1.0, 1.0]), TypeError, "integers"),
        (step([[0], [1], [1]]), ValueError, "shape"),
        (reset(low=1), ValueError, "low .* must not exceed high"),
        (reset(high="far"), ValueError, "'high' must be a number"),
        (reset(high=np.nan), ValueError, "'high' must be a number"),
    ],
}


@pytest.mark.parametrize(
    "task, mistake, error, words", [(task, *case) for task in BAD_CALLS for case in BAD_CALLS[task]]
)
@pytest.mark.parametrize("output", ["numpy", "torch"])
def test_bad_call_changes_nothing(task, mistake, error, words, output):
    envs, twin = (make(task, 3, output=output, max_episode_steps=2) for _ in range(2))
    envs.reset(seed=0), twin.reset(seed=0)
    for actions in actions_for(envs, 4):
        with pytest.raises(error, match=words):
            mistake(envs)
        assert_same(envs.step(actions), twin.step(actions))


def test_an_option_that_the_reference_ignores_gets_a_warning():
    with pytest.warns(UserWarning, match="ignores the reset option 'difficulty'"):
        make("Ant-v5", 1).reset(options={"difficulty": 3})


CALLS = [
    step([0, 1]),
    reset(reset_mask=np.array([True, False])),
    lambda envs: envs.set_state(np.zeros((2, 2)), np.zeros((2, 2))),
]


@pytest.mark.parametrize("call", CALLS)
def test_before_reset(call):
    envs = make("CartPole-v1", 2, seed=0)
    with pytest.raises(ResetNeeded, match=r"call reset\(\)"):
        call(envs)
    assert_same(envs.reset(), make("CartPole-v1", 2).reset(seed=0))


@pytest.mark.parametrize("call", [*CALLS, reset(), lambda envs: envs.qpos])
def test_after_close(call):
    envs = make("CartPole-v1", 2)
    envs.reset()
    envs.close()
    envs.close()
    with pytest.raises(ClosedEnvironmentError, match="closed"):
        call(envs)
