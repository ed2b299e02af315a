"""The CleanRL adapter, against Gymnasium's envs under the wrappers that CleanRL's scripts put on them."""

from pathlib import Path

import gymnasium as gym
import imageio_ffmpeg
import numpy as np
import pytest
from batches import actions_for, assert_same, make

import warpenvs
from warpenvs.adapters import NormalizeObservation, NormalizeReward, cleanrl
from warpenvs.envs.registry import entries


def make_vec_env(task, num_envs, **options):
    return cleanrl.make_vec_env(task, num_envs, device="cpu", threads=1, **options)


def recorded(task, **options):
    return gym.wrappers.RecordEpisodeStatistics(gym.make(task, **options))


@pytest.mark.parametrize(("task", "limit", "tolerance"), [("CartPole-v1", 20, 1e-6), ("InvertedPendulum-v5", 4, 1e-4)])
def test_each_env_that_ends_has_its_last_info_and_observation(task, limit, tolerance):
    envs, singles = (
        make_vec_env(task, 4, max_episode_steps=limit),
        [recorded(task, max_episode_steps=limit) for _ in range(4)],
    )
    envs.single_observation_space.dtype = np.float32  # as the off-policy scripts do
    assert_same(list(envs.reset(seed=5)[0]), [env.reset(seed=5 + i)[0] for i, env in enumerate(singles)], tolerance)
    counts = set()
    for actions in actions_for(envs, 50):
        *got, infos = envs.step(actions)
        for index, env in enumerate(singles):
            *want, info = env.step(actions[index])
            final = [infos[key][index] for key in ("final_observation", "final_info") if key in infos]
            if want[2] or want[3]:
                del info["episode"]["t"]
                assert_same(final, [want[0], info], tolerance)
                want[0] = env.reset()[0]
            else:
                assert all(entry is None for entry in final)
            assert_same([values[index] for values in got], [want[0], float(want[1]), *want[2:]], tolerance)
        counts.add(ended := int((got[2] | got[3]).sum()))
        assert ("final_info" in infos) == ("final_observation" in infos) == bool(ended)
    assert {0, 1} <= counts


def test_one_env_is_clipped_and_normalised_as_by_the_continuous_ppo_script():
    envs = make_vec_env("HalfCheetah-v5", 1, clip_actions=True, normalize=True, gamma=0.9, max_episode_steps=5)
    env = gym.wrappers.NormalizeObservation(gym.wrappers.ClipAction(recorded("HalfCheetah-v5", max_episode_steps=5)))
    env = gym.wrappers.ClipReward(gym.wrappers.NormalizeReward(env, gamma=0.9), -10, 10)
    assert_same(envs.reset(seed=0)[0][0], env.reset(seed=0)[0], 1e-4)
    got, want = [], []
    for actions in 3 * actions_for(envs, 5):
        got.append(envs.step(actions))
        want.append(env.step(actions[0]))
    # The last observation is scaled by statistics that already hold the next episode's first.
    assert_same([step[0][0] for step in got[:-1]], [step[0] for step in want[:-1]], 1e-3)
    assert_same([step[1][0] for step in got], [step[1] for step in want], 1e-3)
    assert abs(got[0][1][0]) == 10
    assert_same(got[-1][4]["final_info"][0]["episode"]["r"], want[-1][4]["episode"]["r"], 1e-4)


def test_outliers_are_clipped_in_final_observations_too():
    envs = make_vec_env("Pendulum-v1", 400, normalize=True, max_episode_steps=2)
    unclipped = NormalizeReward(NormalizeObservation(make("Pendulum-v1", 400, "SameStep", max_episode_steps=2)))
    states, steps = np.zeros((400, 2)), []
    states[0, 1] = 7.5
    for batch in (envs, unclipped):
        batch.reset(seed=0, options={"x_init": 0.01, "y_init": 0.01})
        batch.unwrapped.state = states
        steps.append([batch.step(np.zeros((400, 1))) for _ in range(2)])
    for got, want in (
        (steps[0][0][0], steps[1][0][0]),
        (steps[0][1][4]["final_observation"], steps[1][1][4]["final_obs"]),
    ):
        assert np.stack(want).max() > 10
        assert_same(np.stack(got), np.stack(want).clip(-10, 10))


def test_a_seed_repeats_the_random_actions():
    envs, space = make_vec_env("warpenvs/Pendulum-v1", 2), gym.make("Pendulum-v1").action_space
    envs.reset(seed=4), space.seed(4)
    assert_same(envs.single_action_space.sample(), space.sample())


@pytest.mark.filterwarnings("ignore:.*last frame")
def test_video_is_of_the_first_env(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = {"width": 32, "height": 24, "max_episode_steps": 3}
    envs = make_vec_env("InvertedPendulum-v5", 5, capture_video=True, run_name="run", **options)
    envs.reset(seed=0)
    for _ in range(10):
        envs.step(np.zeros((5, 1)))
    envs.close()
    videos = sorted((tmp_path / "videos" / "run").iterdir())
    assert [video.name for video in videos] == ["rl-video-episode-0.mp4", "rl-video-episode-1.mp4"]
    header, *frames = imageio_ffmpeg.read_frames(videos[0])
    assert header["size"] == (32, 24) and len(frames) == 3


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("HalfCheetah-v4", {}, "use 'HalfCheetah-v5'"),
        ("CartPole-v1", {"clip_actions": True}, "needs continuous actions"),
        ("CartPole-v1", {"normalize": 0.99}, "normalize must be True or False"),
        ("CartPole-v1", {"normalize": True, "gamma": 2}, "gamma must be from 0 to 1"),
        ("CartPole-v1", {"capture_video": True, "render_mode": "human"}, "needs render_mode='rgb_array'"),
    ],
)
def test_wrong_keywords(task, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make_vec_env(task, 2, **options)


def test_clipping_does_not_broadcast_actions_of_a_wrong_shape():
    envs = make_vec_env("HalfCheetah-v5", 2, clip_actions=True)
    envs.reset()
    with pytest.raises(ValueError, match=r"shape \(2, 6\)"):
        envs.step(np.zeros((2, 1)))


class Grouped(warpenvs.Task):
    xml_file = str(Path(gym.__file__).parent / "envs/mujoco/assets/inverted_pendulum.xml")

    def observe(self, sim):
        return {"position": sim.qpos, "velocity": sim.qvel}

    def reward(self, sim, action):
        return 1.0


def test_a_state_in_groups_comes_as_one_vector():
    warpenvs.register("Grouped-v0", Grouped)
    try:
        assert make_vec_env("Grouped-v0", 2, normalize=True).reset(seed=0)[0].shape == (2, 4)
    finally:
        del gym.registry["Grouped-v0"], entries()["Grouped-v0"]
