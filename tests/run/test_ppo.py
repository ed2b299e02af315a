"""The learner's parts against oracles, and that it learns."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from host_reads import no_host_reads
from stable_baselines3.common.buffers import RolloutBuffer

from warpenvs.run.train.config import TrainConfig
from warpenvs.run.train.evaluation import evaluate
from warpenvs.run.train.fused import FusedLearner
from warpenvs.run.train.ppo import Agent, Learner, Normalizer, advantages
from warpenvs.run.train.ranks import Ranks
from warpenvs.run.train.training import start, train


def test_advantages_equal_stable_baselines3s():
    rng, (steps, envs), gamma = np.random.default_rng(0), (40, 6), 0.9
    rewards, values, final_values = rng.normal(size=(3, steps + 1, envs)).astype(np.float32)
    terminated, truncated = rng.random((2, steps, envs)) < 0.1
    ended, space = terminated | truncated, gym.spaces.Discrete(2)
    buffer = RolloutBuffer(steps, space, space, "cpu", gae_lambda=0.8, gamma=gamma, n_envs=envs)
    buffer.rewards[:] = rewards[:-1] + gamma * final_values[:-1] * (truncated & ~terminated)
    buffer.values[:], buffer.episode_starts[1:] = values[:-1], ended[:-1]
    buffer.compute_returns_and_advantage(torch.tensor(values[-1]), ended[-1])
    arrays = rewards[:-1], values[:-1], np.where(ended, final_values[:-1], values[1:]), terminated, ended
    np.testing.assert_allclose(advantages(*map(torch.tensor, arrays), gamma, 0.8), buffer.advantages, atol=1e-5)


def test_the_normalizer_has_the_moments_of_all_that_it_saw():
    rng, normalizer = np.random.default_rng(1), Normalizer(3)
    batches = [rng.normal(1000 + k, [1e-2, 1, 50], (count, 3)) for k, count in enumerate([1, 50, 7])]
    for batch in batches:
        normalizer.learn(torch.tensor(batch), Ranks())
    np.testing.assert_allclose(normalizer.mean, np.concatenate(batches).mean(0), rtol=1e-12)
    np.testing.assert_allclose(normalizer.variance, np.concatenate(batches).var(0), rtol=1e-8)


@pytest.mark.parametrize("actions", [gym.spaces.Discrete(3), gym.spaces.Box(-2, 4, (3,))], ids=["discrete", "box"])
def test_distributions_equal_torchs(actions):
    agent = Agent(TrainConfig("CartPole-v1", initial_std=0.7), gym.spaces.Box(-1, 1, (4,)), actions)
    outputs = torch.tensor([0.5, -1.0, 0.2]).expand(20_000, 3)
    drawn = agent.sample(outputs, agent.draw(torch.empty(20_000, 3), torch.Generator().manual_seed(0))).detach()
    if agent.discrete:
        oracle = torch.distributions.Categorical(logits=outputs)
        torch.testing.assert_close(drawn.bincount() / len(drawn), oracle.probs[0], atol=0.015, rtol=0)
    else:
        oracle = torch.distributions.Independent(torch.distributions.Normal(outputs, 0.7), 1)
        torch.testing.assert_close(torch.std_mean(drawn, 0), (oracle.stddev[0], outputs[0]), atol=0.02, rtol=0)
        assert agent.for_env(torch.tensor([-3.0, 0.0, 1.0])).tolist() == [-2, 1, 4]
    torch.testing.assert_close(agent.log_probability(outputs, drawn), (oracle.log_prob(drawn), oracle.entropy()[0]))


def test_a_time_limit_is_bootstrapped_from_the_final_observation():
    learner = start(TrainConfig("Pendulum-v1", 3, max_episode_steps=4, rollout_steps=6, device="cpu"), Ranks())
    seed, env = learner.envs.np_random_seed[2], gym.make("Pendulum-v1", max_episode_steps=4)
    with torch.no_grad():
        rollout = learner.collect(learner.exploration(torch.Generator().manual_seed(0)))
    env.reset(seed=seed)
    for action in learner.agent.for_env(rollout.actions[:4, 2]).numpy():
        final, *_, truncated, _ = env.step(action)
    assert truncated and rollout.truncated[3, 2]
    np.testing.assert_allclose(rollout.successors[3, 2], final, atol=1e-5)
    np.testing.assert_allclose(rollout.observations[4, 2], env.reset()[0], atol=1e-5)


@pytest.mark.parametrize("task", ["CartPole-v1", "Pendulum-v1"])
@pytest.mark.parametrize(("width", "kind"), [(64, FusedLearner), (600, Learner)])
def test_an_iteration_reads_nothing_back(task, width, kind):
    config = TrainConfig(task, 8, rollout_steps=4, epochs=1, minibatches=2, hidden=(width, width), device="cpu")
    learner = start(config, Ranks())
    assert type(learner) is kind
    before = learner.agent.actor[0].weight.clone()
    with no_host_reads():
        learner.iterate(0)
    assert not torch.equal(before, learner.agent.actor[0].weight)


@pytest.mark.parametrize(
    ("task", "options", "goal"),
    [
        ("CartPole-v1", {"total_steps": 120_000}, 475),
        pytest.param(
            "Pendulum-v1", {"total_steps": 200_000, "gamma": 0.95, "learning_rate": 3e-3}, -300, marks=pytest.mark.slow
        ),
    ],
)
def test_a_policy_is_learnt_and_scores_as_well_on_gymnasium(tmp_path, task, options, goal):
    train(TrainConfig(task, 128, minibatches=4, threads=1, device="cpu", **options), tmp_path)
    ours, reference = (evaluate(tmp_path, episodes=10, reference=flag, device="cpu") for flag in (False, True))
    assert (ours.env, reference.env) == ("warpenvs", "gymnasium") and reference.mean_return > goal
    np.testing.assert_allclose(ours.returns, reference.returns, rtol=0.01)
