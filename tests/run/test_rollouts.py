"""Scripted rollouts, and the trajectories that they save."""

import json
import sys
from dataclasses import asdict, replace
from pathlib import Path

import gymnasium as gym
import minari
import numpy as np
import pytest
import torch
from batches import assert_same

from warpenvs.run import RolloutConfig, export_minari, load_config, load_episodes, rollout
from warpenvs.run.controllers import CONTROLLERS


def config(task="CartPole-v1", num_envs=8, **fields):
    return RolloutConfig(
        task, num_envs, device="cpu", **{k: str(x) if isinstance(x, Path) else x for k, x in fields.items()}
    )


def saved(folder, *args, **fields):
    summary = rollout(config(*args, save=folder, **fields))
    return summary, list(load_episodes(folder))


def spread(values):
    return pytest.approx(
        {"count": len(values), "mean": np.mean(values), "std": np.std(values), "min": min(values), "max": max(values)}
    )


def assert_gymnasium_has(episodes):
    """Each env's episodes, played again from its seed."""
    for episode in episodes:
        if episode.index == 0:
            env = gym.make("CartPole-v1")
        observations = [env.reset(seed=None if episode.index else episode.seed)[0]]
        steps = [env.step(action) for action in episode.actions]
        assert_same(episode.observations, np.array(observations + [step[0] for step in steps]), 1e-7)
        assert (episode.rewards.tolist(), episode.terminated) == ([step[1] for step in steps], steps[-1][2])


def test_a_limit_by_steps_sums_up_and_saves_the_episodes_that_gymnasium_has(tmp_path):
    summary, episodes = saved(tmp_path / "out", steps=200, seed=3)
    assert_gymnasium_has(episodes)
    assert sum(len(episode.rewards) for episode in episodes) == 8 * 200
    assert asdict(summary.returns) == spread([each.rewards.sum() for each in episodes if each.terminated])
    assert asdict(summary.unfinished_returns) == spread(
        [each.rewards.sum() for each in episodes if not each.terminated]
    )
    assert summary.steps_per_second == pytest.approx(8 * 200 / summary.seconds)


def test_a_limit_by_episodes_takes_each_envs_first_ones(tmp_path):
    summary, episodes = saved(tmp_path / "out", episodes=19)
    assert_gymnasium_has(episodes)
    assert [(each.seed, each.index) for each in episodes] == [
        (env, k) for env in range(8) for k in range(3 if env < 3 else 2)
    ]
    assert asdict(summary.lengths) == spread([len(each.rewards) for each in episodes])


@pytest.mark.slow
def test_episode_counts_do_not_favour_short_episodes():
    """The first 2,000 to end among 2,000 envs last about 15 steps, where an episode lasts 22."""
    wide, alone = (rollout(config(num_envs=count, episodes=2000)).lengths for count in (2000, 1))
    assert wide.count == alone.count == 2000
    assert abs(wide.mean - alone.mean) < 3 * np.hypot(wide.std, alone.std) / 2000**0.5


def test_two_rebuilds_have_the_expected_pair_of_configs_and_share_the_limit():
    run = config("Pendulum-v1", 4, seed=10, episodes=7, num_rebuilds=2, randomize={"m": [0.5, 2]})
    summary = rollout(run)
    shared = {"seed": 10, "episodes": 7, "num_rebuilds": 2, "randomize": {"m": [0.5, 2]}}
    assert [each.config for each in summary.rebuilds] == [config("Pendulum-v1", 4, rebuild=k, **shared) for k in (0, 1)]
    assert [(each.build_seed, each.returns.count) for each in summary.rebuilds] == [(10, 4), (11, 3)]
    assert summary.returns.count == 7 and run.rebuild == 0
    first, second = (rollout(replace(run, rebuild=k, num_rebuilds=1, episodes=4 - k)).returns for k in (0, 1))
    assert [each.returns for each in summary.rebuilds] == [first, second]


def test_any_episode_replays_from_its_seed(tmp_path):
    fields = {
        "max_episode_steps": 6,
        "randomize": {"mass": [0.8, 1.2], "action_noise": [0.1, 0.2], "observation_noise": 0.01},
    }
    episode = saved(tmp_path / "all", "HalfCheetah-v5", 5, episodes=20, num_rebuilds=2, **fields)[1][-3]
    assert (episode.seed, episode.rebuild, episode.index) == (3, 1, 1)
    again = saved(tmp_path / "one", "HalfCheetah-v5", 1, episodes=2, seed=3, rebuild=1, **fields)[1][-1]
    assert_same(asdict(again), asdict(episode) | {"build_seed": 4})


def test_an_episode_with_varied_bodies_replays_in_its_build(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    varied = {"variation": {"size": (0.7, 1.3)}}
    episode = saved(tmp_path / "out", "Hopper-v5", 2, episodes=4, num_rebuilds=2, seed=5, **varied)[1][-1]
    assert (episode.seed, episode.rebuild, episode.build_seed) == (6, 1, 6)
    build = {"seed": episode.build_seed - episode.rebuild, "rebuild": episode.rebuild}
    envs = gym.make_vec("warpenvs/Hopper-v5", 1, device="cpu", **build, **varied)
    envs.reset(seed=episode.seed)
    assert_same(np.concatenate([envs.step(action[None])[0] for action in episode.actions]), episode.observations[1:])
    # The dataset's env has other bodies, so no seed starts these episodes there.
    dataset = export_minari(tmp_path / "out", "hopper/varied-v0")
    assert [each.get("seed") for each in dataset.storage.get_episode_metadata(range(4))] == [None] * 4


@pytest.mark.parametrize("task, least", [("CartPole-v1", 500), ("Pendulum-v1", -170), ("Reacher-v5", -3.75)])
def test_the_controllers_solve_their_tasks_here_and_in_gymnasium(task, least):
    assert rollout(config(task, 1000, episodes=1000, policy="controller")).returns.mean >= least
    reference = gym.make_vec(task, 20, "sync")
    observations, total = reference.reset(seed=0)[0], 0
    for _ in range(gym.spec(task).max_episode_steps):
        observations, rewards, *_ = reference.step(CONTROLLERS[task](observations))
        total += rewards.mean()
    assert total == pytest.approx(rollout(config(task, 20, episodes=20, policy="controller")).returns.mean, rel=1e-3)


def test_recorded_actions_replay_a_run(tmp_path):
    fields = {"task": "Hopper-v5", "num_envs": 3, "num_rebuilds": 2}
    _, first = saved(tmp_path / "first", **fields, steps=61)
    _, second = saved(tmp_path / "second", **fields, policy=tmp_path / "first")
    assert_same(list(map(asdict, second)), list(map(asdict, first)))
    with pytest.raises(ValueError, match="has 30 steps for a build, and the rollout needs 50"):
        rollout(config(**fields, steps=100, policy=tmp_path / "first"))
    with pytest.raises(ValueError, match=r"must have shape \(steps, 8, 3\) or \(steps, 3\)"):
        rollout(config("Hopper-v5", policy=tmp_path / "first"))
    with pytest.raises(ValueError, match="a recording of Hopper-v5, not CartPole-v1"):
        rollout(config(policy=tmp_path / "first"))


def test_a_saved_folder_is_the_config_of_its_own_replay(tmp_path):
    fields = {"episodes": 8, "num_rebuilds": 2, "seed": 5, "randomize": {"m": (0.5, 2)}, "policy": "controller"}
    first, _ = saved(tmp_path / "out", "Pendulum-v1", 4, **fields)
    assert rollout(load_config(tmp_path / "out", device="cpu")).returns == first.returns


@pytest.mark.parametrize("actions, words", [(np.ones(20), "gave wrong actions.*integers"), (1, "must have shape")])
def test_wrong_actions_are_blamed_on_the_policy(actions, words, tmp_path):
    np.save(tmp_path / "actions.npy", actions)
    with pytest.raises(ValueError, match=rf"actions\.npy {words}"):
        rollout(config(policy=tmp_path / "actions.npy"))


def test_trajectories_are_kept_if_their_folder_is_taken_meanwhile(tmp_path):
    def rival(observations):
        (tmp_path / "out" / "theirs").mkdir(parents=True, exist_ok=True)
        return np.zeros(8, int)

    with pytest.raises(OSError, match="the trajectories are in"):
        rollout(config(episodes=8, save=tmp_path / "out"), rival)
    (spare,) = tmp_path.glob("out-*")
    assert len(list(load_episodes(spare))) == 8
    assert json.loads((spare / "trajectories.json").read_text())["config"]["policy"].endswith("rival")


def test_zero_array_and_users_policies_agree(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", [*sys.path])
    Path("my_policies.py").write_text("def rest(observations):\n    return observations[:, :1] * 0\n")
    np.save("zeros.npy", np.zeros((200, 1)))
    runs = [
        rollout(config("Pendulum-v1", steps=200, policy=name)) for name in ("zero", "my_policies:rest", "zeros.npy")
    ]
    runs.append(rollout(config("Pendulum-v1", steps=200), lambda observations: torch.zeros(8, 1)))
    assert all(each.returns == runs[0].returns for each in runs) and runs[0].returns.count == 8


def test_a_failed_run_leaves_nothing_and_an_old_folder_is_never_replaced(tmp_path):
    np.save(tmp_path / "short.npy", np.zeros(3, int))
    with pytest.raises(ValueError, match="ran out after 3 steps"):
        rollout(config(episodes=8, policy=tmp_path / "short.npy", save=tmp_path / "out"))
    assert [path.name for path in tmp_path.iterdir()] == ["short.npy"]
    with pytest.raises(ValueError, match="exists already"):
        rollout(config(save=tmp_path))


def test_pickles_and_damaged_files_are_refused(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}, {}]))
    with pytest.raises(ValueError, match=r"objects\.npy is not a whole \.npy file of numbers"):
        rollout(config(policy=tmp_path / "objects.npy"))
    saved(tmp_path / "out", steps=20)
    (path := tmp_path / "out" / "rebuild-0" / "rewards.npy").write_bytes(path.read_bytes()[:-8])
    with pytest.raises(ValueError, match=r"rewards\.npy is not a whole"):
        list(load_episodes(tmp_path / "out"))


def test_a_folder_of_version_1_still_opens():
    """As the first release wrote it. Never write it again."""
    episodes = list(load_episodes(Path(__file__).parent / "trajectories_v1"))
    assert_gymnasium_has(episodes)
    assert sum(len(episode.rewards) for episode in episodes) == 2 * 40


def test_minari_gets_the_episodes_and_can_make_their_env(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    fields = {"task": "Hopper-v5", "num_envs": 3, "steps": 50}
    _, episodes = saved(tmp_path / "out", **fields)
    export_minari(tmp_path / "out", "hopper/saved-v0")
    rollout(config(**fields, minari="hopper/direct-v0"))
    for dataset in map(minari.load_dataset, ("hopper/saved-v0", "hopper/direct-v0")):
        assert (dataset.total_episodes, dataset.total_steps) == (len(episodes), 150)
        for got, want in zip(dataset, episodes, strict=True):
            assert_same((got.observations, got.actions, got.rewards), (want.observations, want.actions, want.rewards))
            assert (got.terminations[-1], got.truncations[-1]) == (want.terminated, not want.terminated)
        assert_same(dataset.recover_environment().reset(seed=0)[0], episodes[0].observations[0])
    with pytest.raises(ValueError, match="exists already"):
        rollout(config(**fields, minari="hopper/direct-v0"))


def test_a_failed_export_leaves_no_dataset(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    saved(tmp_path / "out", steps=40, num_rebuilds=2)
    whole = (path := tmp_path / "out" / "rebuild-1" / "actions.npy").read_bytes()
    path.write_bytes(whole[:-8])
    with pytest.raises(ValueError, match="not a whole"):
        export_minari(tmp_path / "out", "cartpole/retried-v0")
    path.write_bytes(whole)
    assert export_minari(tmp_path / "out", "cartpole/retried-v0").total_steps == 8 * 40
