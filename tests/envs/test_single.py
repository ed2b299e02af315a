"""The env that `gymnasium.make` gives."""

import gymnasium as gym
import numpy as np
import pytest
from batches import TASK_SWEEP, actions_for, assert_same, make
from gymnasium.error import ClosedEnvironmentError, ResetNeeded
from gymnasium.utils.env_checker import check_env
from gymnasium.utils.env_match import check_environments_match


@pytest.mark.parametrize("task", TASK_SWEEP)
@pytest.mark.filterwarnings("ignore:.*(infinity|symmetric and normalized)")
def test_gymnasiums_checker_passes(task):
    check_env(gym.make(f"warpenvs/{task}").unwrapped)


@pytest.mark.parametrize("task", TASK_SWEEP)
def test_types_and_values_are_the_references(task):
    env, reference = gym.make(f"warpenvs/{task}"), gym.make(task)
    reference.action_space.seed(0)
    action = reference.action_space.sample()
    calls = [lambda e: e.reset(seed=2**70), lambda e: e.step(action), lambda e: e.reset()]
    calls += [lambda e: e.step(action.astype(float) if action.ndim else int(action))]
    for call in calls:
        got, want = call(env), call(reference)
        assert_same(got, want, 1e-3)
        assert list(map(type, got)) == list(map(type, want))


def test_cartpole_passes_gymnasiums_own_comparison():
    check_environments_match(gym.make("warpenvs/CartPole-v1"), gym.make("CartPole-v1"), 1000, skip_render=True)


@pytest.mark.filterwarnings("ignore:.*already returned terminated")
def test_cartpole_pays_nothing_after_its_fall():
    env, reference = gym.make("warpenvs/CartPole-v1"), gym.make("CartPole-v1")
    env.reset(seed=0), reference.reset(seed=0)
    rewards = [env.step(1)[1] for _ in range(20)]
    assert rewards == [reference.step(1)[1] for _ in range(20)] and rewards[-1] == 0


@pytest.mark.parametrize("task", TASK_SWEEP)
def test_a_single_env_is_one_of_a_batch(task):
    envs, singles = make(task, 3, max_episode_steps=9), gym.make_vec(f"warpenvs/{task}", 3, "sync", max_episode_steps=9)
    assert_same(singles.reset(seed=0), envs.reset(seed=0))
    for actions in actions_for(envs, 30):
        assert_same(singles.step(actions), envs.step(actions))


def test_np_random_is_the_stream():
    starts = []
    for env in (gym.make("warpenvs/Ant-v5"), gym.make("Ant-v5")):
        env.reset(seed=1)
        drawn, start = env.np_random.random(), env.reset()[0]
        env.unwrapped.np_random = np.random.default_rng(2)
        starts.append((drawn, start, env.reset()[0]))
    assert_same(*starts, 1e-6)


def test_set_state_and_divergence():
    env, reference = gym.make("warpenvs/Ant-v5").unwrapped, gym.make("Ant-v5").unwrapped
    env.reset(seed=0), reference.reset(seed=1)
    env.set_state(reference.data.qpos, reference.data.qvel)
    np.testing.assert_array_equal(env.qpos, reference.data.qpos)
    got = env.step(np.zeros(8))
    assert_same(got, reference.step(np.zeros(8)), 1e-4)
    assert_same(env.step(np.full(8, np.nan)), (got[0], 0.0, False, True, {"diverged": True}))


@pytest.mark.parametrize("keyword", ["seed", "output", "autoreset_mode"])
def test_vector_keywords_are_refused_by_name(keyword):
    with pytest.raises(TypeError, match=f"a single env takes no {keyword}="):
        gym.make("warpenvs/CartPole-v1", **{keyword: 0})


def test_mistakes():
    env = gym.make("warpenvs/Ant-v5").unwrapped
    with pytest.raises(ResetNeeded):
        env.step(np.zeros(8))
    env.reset(seed=0)
    with pytest.raises(ValueError, match=r"Action dimension mismatch: the action must have shape \(8,\)"):
        env.step(np.zeros((1, 8)))
    env.close()
    with pytest.raises(ClosedEnvironmentError):
        env.step(np.zeros(8))


def test_a_reset_opens_a_closed_env_as_it_does_gymnasiums():
    results = []
    for env in (gym.make("warpenvs/CartPole-v1"), gym.make("CartPole-v1")):
        env.reset(seed=3)
        env.close()
        results.append((env.reset(), env.step(1)))
    assert_same(*results, 1e-6)
