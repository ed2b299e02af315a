"""The stateful wrappers, against episodes that are kept by hand and Gymnasium's running statistics."""

import itertools

import gymnasium as gym
import numpy as np
import pytest
import torch
from batches import MODES, actions_for, assert_same, make
from gymnasium.wrappers.utils import RunningMeanStd
from host_reads import no_host_reads

from warpenvs.adapters import EpisodeStatistics, NormalizeObservation, NormalizeReward

COUNT, GAMMA = 6, 0.9
FORMS = list(itertools.product(MODES, ["numpy", "torch"]))


def wrapped(mode="NextStep", output="numpy", count=COUNT, task="Hopper-v5"):
    envs = make(task, count, mode, output=output, max_episode_steps=18)
    return NormalizeReward(NormalizeObservation(EpisodeStatistics(envs)), GAMMA)


class Ledger:
    """Follows an unwrapped twin, env by env."""

    def __init__(self, mode):
        self.mode, self.envs = mode, make("Hopper-v5", COUNT, mode, max_episode_steps=18)
        self.observations, self.returns = RunningMeanStd(shape=11), RunningMeanStd()
        self.rewards, self.over = [[] for _ in range(COUNT)], [False] * COUNT

    def scaled(self, observation):
        return (observation - self.observations.mean) / np.sqrt(self.observations.var + 1e-8)

    def reset(self, mask, seed=None):
        observation, _ = self.envs.reset(seed=seed, options={"reset_mask": mask})
        for env in np.flatnonzero(mask):
            self.rewards[env], self.over[env] = [], False
            self.observations.update(observation[[env]])
        return self.scaled(observation)

    def step(self, actions):
        observation, reward, terminated, truncated, info = self.envs.step(actions)
        episodes, finals = {}, {}
        for env in range(COUNT):
            if self.over[env] and self.mode == "Disabled":
                continue
            self.observations.update(observation[[env]])
            if self.over[env]:
                self.over[env] = False
                continue
            self.rewards[env].append(reward[env])
            self.returns.update(np.array([np.polyval(self.rewards[env], GAMMA)]))
            if terminated[env] or truncated[env]:
                episodes[env] = sum(self.rewards[env]), len(self.rewards[env])
                self.rewards[env], self.over[env] = [], self.mode != "SameStep"
                if self.mode == "SameStep":
                    finals[env] = info["final_obs"][env]
                    self.observations.update(finals[env][None])
        finals = {env: self.scaled(final) for env, final in finals.items()}
        return self.scaled(observation), reward / np.sqrt(self.returns.var + 1e-8), episodes, finals


def close(got, want):
    np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("mode, output", FORMS)
def test_all_three_are_right_in_every_mode(mode, output):
    envs, ledger, all_episodes = wrapped(mode, output), Ledger(mode), []
    close(envs.reset(seed=0)[0], ledger.reset(np.ones(COUNT, bool), seed=0))
    for index, actions in enumerate(actions_for(envs, 100)):
        observation, reward, _, _, info = envs.step(actions)
        want_observation, want_reward, episodes, finals = ledger.step(actions)
        assert np.asarray(observation) in envs.observation_space
        close(observation, want_observation), close(reward, want_reward)
        assert np.flatnonzero(info.get("_episode", [])).tolist() == list(episodes)
        for env, episode in episodes.items():
            close((info["episode"]["r"][env], info["episode"]["l"][env]), episode)
        for env, final in finals.items():
            close(info["final_obs"][env], final)
        all_episodes += episodes.values()
        if index % 4 == 3:  # late for envs that have ended, and early for one that has not
            mask = (np.array(ledger.over) & (mode == "Disabled")) | (np.arange(COUNT) == index // 4 % COUNT)
            close(envs.reset(options={"reset_mask": torch.tensor(mask)})[0], ledger.reset(mask))
    assert len(all_episodes) > 15
    close(list(envs.env.env.totals().values()), [len(all_episodes), *np.sum(all_episodes, axis=0)])


def test_observations_are_scaled_as_by_gymnasiums_wrapper():
    ours, theirs = (
        wrap(make("CartPole-v1", 8)) for wrap in (NormalizeObservation, gym.wrappers.vector.NormalizeObservation)
    )
    assert_same(ours.reset(seed=0), theirs.reset(seed=0), 1e-4)
    for actions in actions_for(ours, 60):
        assert_same(ours.step(actions), theirs.step(actions), 1e-4)


@pytest.mark.parametrize("mode", MODES)
def test_nothing_is_read_back(mode):
    envs = wrapped(mode, "torch")
    stream = torch.tensor(actions_for(envs, 25))
    envs.reset(seed=0)
    with no_host_reads():
        for actions in stream:
            *_, truncated, info = envs.step(actions)
            envs.reset(options={"reset_mask": truncated})
    assert info["episode"]["r"].dtype == torch.float32


def layers(envs):
    return envs, envs.env, envs.env.env


def trained():
    envs = wrapped(output="torch")
    envs.reset(seed=0)
    for actions in actions_for(envs, 30):
        envs.step(actions)
    return envs


def test_statistics_can_be_saved_loaded_elsewhere_and_frozen(tmp_path):
    source, target = trained(), wrapped("SameStep", "numpy", count=2)
    for saved, loaded in zip(layers(source), layers(target), strict=True):
        np.savez(tmp_path / "state.npz", **saved.state_dict())
        loaded.load_state_dict(np.load(tmp_path / "state.npz"))
        torch.save(loaded.state_dict(), tmp_path / "state.pt")
        loaded.load_state_dict(torch.load(tmp_path / "state.pt"))
        saved.frozen, loaded.update_running_mean = True, False
    close(target.reset(seed=1)[0], source.reset(seed=1)[0][:2])
    for index, actions in enumerate(actions_for(source, 20)):
        got, want = target.step(actions[:2]), source.step(actions)
        if index < 5:
            close(got[0], want[0][:2]), close(got[1], want[1][:2])
    for moved, original in zip(layers(target), layers(trained()), strict=True):
        np.testing.assert_equal(moved.state_dict(), original.state_dict())


def test_a_state_that_does_not_fit_is_refused_whole():
    rewards, observations, _ = layers(trained())
    before, other = observations.state_dict(), wrapped(task="Reacher-v5").env.state_dict()
    for state, words in [
        (rewards.state_dict(), "its kind is NormalizeReward"),
        (other, r"'mean' of shape \(11,\)"),
        ({**before, "version": 2}, "version 2"),
        ({**before, "mean": np.zeros(11), "count": np.nan}, "finite 'count'"),
    ]:
        with pytest.raises(ValueError, match=words):
            observations.load_state_dict(state)
        np.testing.assert_equal(observations.state_dict(), before)


def test_mistakes():
    with pytest.raises(TypeError, match="wraps warpenvs' vector envs"):
        EpisodeStatistics(gym.make_vec("CartPole-v1", 2))
    with pytest.raises(TypeError, match="put NumpyToTorch outside"):
        EpisodeStatistics(gym.wrappers.vector.NumpyToTorch(make("CartPole-v1", 2)))
    with pytest.raises(TypeError, match="vectors"):
        NormalizeObservation(make("Hopper-v5", 1, observation="depth"))
    with pytest.raises(ValueError, match="gamma"):
        NormalizeReward(make("CartPole-v1", 1), gamma=2)
