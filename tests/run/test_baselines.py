"""The benchmark's peers do the work that they are credited with."""

import itertools

import gymnasium as gym
import mujoco
import numpy as np
import pytest

from warpenvs.run.bench import baselines, throughput
from warpenvs.run.bench.baselines import Contender, Setting


@pytest.mark.parametrize("threads", [1, 2])
def test_a_call_of_mujoco_rollout_takes_five_steps_of_gymnasiums_env(monkeypatch, threads):
    monkeypatch.setattr(baselines, "random_actions", lambda space, count, seed: lambda: np.full((count, 1), 0.1))
    monkeypatch.setattr(baselines, "episode_length", lambda setting: 10)
    contender = baselines.mujoco_rollout(Setting("InvertedPendulum-v5", 2, threads, "cpu"))
    env, after = gym.make("InvertedPendulum-v5").unwrapped, []
    mujoco.mj_resetData(env.model, env.data)
    for _ in range(2):
        after.append([env.step([0.1])[0] for _ in range(contender.steps_per_call)][-1])
    for ages in ([0, 0], [1, 0], [0, 1], [1, 0]):  # the two envs restart in turn
        np.testing.assert_allclose(contender.step()[:, -1, 1:], np.array(after)[ages], atol=1e-9)


def test_peers_restart_as_often_as_the_tasks_episodes_end():
    env, lengths = gym.make("InvertedPendulum-v5"), []
    env.action_space.seed(0)
    for seed in range(300):
        env.reset(seed=seed)
        lengths.append(next(n for n in itertools.count(1) if env.step(env.action_space.sample())[2]))
    # The step that only resets counts as one.
    assert baselines.episode_length(Setting("InvertedPendulum-v5", 1, 1, "cpu")) == pytest.approx(
        np.mean(lengths), abs=2
    )
    masks = np.array(list(itertools.islice(baselines.restarts(44, 22, 5), 22)))
    assert (masks.sum(0) == 5).all() and (masks.sum(1) == 10).all()


def test_a_rate_counts_every_step_of_a_call(monkeypatch):
    monkeypatch.setattr(throughput.time, "perf_counter", itertools.count().__next__)
    assert throughput.rate(Contender(lambda: None, 7, "", steps_per_call=5), 3) == 35


def test_on_cuda_the_captured_step_is_timed_too(monkeypatch):
    for library in ("warpenvs", "warpenvs-graph"):
        monkeypatch.setitem(baselines.CONTENDERS, library, lambda setting: Contender(lambda: None, 1, ""))
    for device, own in [("cpu", ["warpenvs"]), ("cuda:0", ["warpenvs", "warpenvs-graph"])]:
        *measured, skipped = throughput.bench(Setting("CartPole-v1", 1, 1, device), ["mujoco-rollout"], 1, 1e-4, print)
        assert [each.library for each in measured] == own and skipped.how == "not a MuJoCo task"
