"""Goal-conditioned tasks, under Stable-Baselines3's hindsight experience replay."""

import importlib
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.vec_env import DummyVecEnv

import warpenvs
from warpenvs.adapters.sb3 import make_vec_env
from warpenvs.envs.registry import entries


@pytest.fixture(scope="module")
def example():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[2] / "examples")
        module = importlib.import_module("hindsight")
    warpenvs.register("Puck-v0", module.Puck, module.STEPS)
    yield module
    del gym.registry["Puck-v0"], entries()["Puck-v0"], sys.modules["hindsight"]


def test_relabelled_rewards_are_the_tasks_under_its_tunables_as_they_are_now(example):
    envs = make_vec_env("Puck-v0", 8, seed=0)
    envs.vector_env.set_tunable("near", 0.3)
    buffer = HerReplayBuffer(800, envs.observation_space, envs.action_space, envs, "cpu", n_envs=8)
    before, rng = envs.reset(), np.random.default_rng(0)
    for _ in range(example.STEPS - 1):
        actions = rng.uniform(-1, 1, (8, 2))
        after, rewards, dones, infos = envs.step(actions)
        again = envs.env_method("compute_reward", after["achieved_goal"], after["desired_goal"], infos, indices=[0, 3])
        np.testing.assert_array_equal(again, [rewards, rewards])
        buffer.add(before, after, actions, rewards, dones, infos)
        before = after
    _, rewards, dones, infos = envs.step(actions)
    last = {name: np.stack([info["terminal_observation"][name] for info in infos]) for name in before}
    buffer.add(before, last, actions, rewards, dones, infos)

    samples = buffer.sample(400)
    distances = (samples.next_observations["achieved_goal"] - samples.next_observations["desired_goal"]).norm(dim=1)
    np.testing.assert_array_equal(samples.rewards[:, 0], (distances < 0.3).float() - 1)
    assert -0.9 < samples.rewards.mean() < -0.1 and not samples.dones.any()


def test_only_an_env_that_observes_goals_has_the_methods_that_its_task_has(example):
    with pytest.raises(AttributeError, match="Puck has no method compute_terminated"):
        make_vec_env("Puck-v0").env_method("compute_terminated", 0, 0, {})
    with pytest.raises(AttributeError, match="observes the groups achieved_goal and desired_goal"):
        make_vec_env("Puck-v0", observation="flat").env_method("compute_reward", 0, 0, {})


@pytest.mark.parametrize("backend", ["warp", "mujoco"])
def test_a_single_env_is_a_goal_env_to_stable_baselines3(example, backend):
    env = gym.make("Puck-v0", backend=backend, near=0.5)
    check_env(env.unwrapped)
    goals = np.array([[0.4, 0], [0, 0.6]])
    (rewards,) = DummyVecEnv([lambda: env]).env_method("compute_reward", np.zeros((2, 2)), goals, [{}, {}])
    assert rewards.tolist() == [0, -1]
    assert not hasattr(gym.make("Puck-v0", backend=backend, observation="flat").unwrapped, "compute_reward")


def test_a_vector_env_has_the_method_too(example):
    assert gym.make_vec("Puck-v0", 2).unwrapped.compute_reward(np.zeros(2), np.ones(2), {}) == -1


def test_the_example_learns_to_reach_its_goals(example, one_torch_thread):
    assert example.success_rate(example.train()) > 0.9


@pytest.mark.slow
def test_the_example_needs_hindsight(example, one_torch_thread):
    assert example.success_rate(example.train(hindsight=False)) < 0.6
