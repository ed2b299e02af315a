"""The Stable-Baselines3 adapter, against SB3's own `DummyVecEnv` and `Monitor` over Gymnasium's envs."""

import csv
import json

import gymnasium as gym
import imageio_ffmpeg
import numpy as np
import pytest
from batches import assert_same, make, python
from stable_baselines3 import PPO, SAC
from stable_baselines3.common import env_util
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv, VecNormalize, VecVideoRecorder

from warpenvs.adapters import sb3
from warpenvs.run.policies import random_actions

pytestmark = pytest.mark.usefixtures("one_torch_thread")


def make_vec_env(task, *args, **options):
    return sb3.make_vec_env(task, *args, device="cpu", threads=1, **options)


def pair(task, count, limit, **options):
    shared = {"n_envs": count, "seed": 3, "env_kwargs": {"max_episode_steps": limit}}
    return make_vec_env(task, **shared, **options), env_util.make_vec_env(task, **shared)


def timeless(infos):
    for info in infos:
        if "episode" in info:
            assert info["episode"].pop("t") >= 0
    return infos


@pytest.mark.parametrize("full_infos", [False, True])
@pytest.mark.parametrize(
    ("task", "limit", "tolerance"),
    [("CartPole-v1", 16, 1e-6), ("InvertedPendulum-v5", 4, 1e-4), ("Pendulum-v1", 5, 1e-5)],
)
def test_steps_are_those_of_a_monitored_dummy_vec_env(task, limit, tolerance, full_infos):
    ours, theirs = pair(task, 6, limit, full_infos=full_infos)
    assert isinstance(ours, VecEnv)
    assert (ours.observation_space, ours.action_space) == (theirs.observation_space, theirs.action_space)
    assert_same(ours.reset(), theirs.reset(), tolerance)
    draw, endings = random_actions(ours.action_space, 6, 0), set()
    for _ in range(100):
        actions = draw()
        (*got, infos), (*want, expected) = ours.step(actions), theirs.step(actions)
        expected = [info if done or full_infos else {} for info, done in zip(expected, want[2], strict=True)]
        assert_same([got, timeless(infos)], [want, timeless(expected)], tolerance)
        endings |= {(info["episode"]["l"] == limit, info["TimeLimit.truncated"]) for info in infos if "episode" in info}
    # A time limit, a fall before it, and a fall on its very step, which must not be bootstrapped.
    assert endings == ({(True, True)} if task == "Pendulum-v1" else {(True, True), (False, False), (True, False)})


def test_infos_of_the_last_step_and_of_the_reset_are_kept_apart():
    ours, theirs = pair("HalfCheetah-v5", 3, 2)
    assert_same([ours.reset(), ours.reset_infos], [theirs.reset(), theirs.reset_infos], 1e-6)
    for _ in range(2):
        got, want = (envs.step(np.full((3, 6), 0.1, np.float32))[3] for envs in (ours, theirs))
    assert_same([timeless(got), ours.reset_infos], [timeless(want), theirs.reset_infos], 1e-3)
    assert "x_velocity" in got[0] and "x_position" in ours.reset_infos[0]


def test_seeds_and_options_serve_one_reset():
    ours, theirs = pair("CartPole-v1", 4, 9)
    narrow, wide = {"low": 0.01, "high": 0.02}, {"low": -0.2, "high": 0.2}
    for seed, options in [(None, [narrow, {}, wide, narrow]), (None, None), (7, wide), (None, [{}, wide, {}, {}])]:
        for envs in (ours, theirs):
            if seed is not None:
                assert list(envs.seed(seed)) == [7, 8, 9, 10]
            if options is not None:
                envs.set_options(options)
        assert_same(ours.reset(), theirs.reset())


def test_a_reset_starts_the_episode_count_again():
    envs = make_vec_env("CartPole-v1", 2, max_episode_steps=3)
    for steps in (2, 3):
        envs.reset()
        infos = [envs.step(np.zeros(2, int))[3] for _ in range(steps)][-1]
    assert [(info["episode"]["r"], info["episode"]["l"]) for info in infos] == [(3, 3)] * 2


def test_callers_may_keep_and_change_what_a_step_returns():
    envs, twin = (make_vec_env("CartPole-v1", 3, seed=0, max_episode_steps=3) for _ in range(2))
    envs.reset(), twin.reset()
    kept = []
    for _ in range(7):
        observation, reward, done, infos = envs.step(np.ones(3, int))
        kept.append(twin.step(np.ones(3, int)))
        assert len(set(map(id, infos))) == 3 and not any("mine" in info for info in infos)
        reward += 5
        infos[0]["mine"] = True
        assert_same([observation, done], [kept[-1][0], kept[-1][2]])
        assert [info["episode"]["r"] for info in infos if "episode" in info] == [3] * done.sum()
    assert [step[2][0] for step in kept] == [False, False, True, False, False, True, False]
    assert not np.array_equal(kept[2][3][0]["terminal_observation"], kept[5][3][0]["terminal_observation"])


def test_a_diverged_env_ends_alone():
    envs = make_vec_env("Pendulum-v1", 2, seed=0)
    before = envs.reset()
    _, _, done, infos = envs.step(np.array([[np.nan], [0.0]]))
    assert done.tolist() == [True, False] and infos[0]["diverged"] and infos[0]["TimeLimit.truncated"]
    assert_same(infos[0]["terminal_observation"], before[0])
    assert infos[1] == envs.reset_infos[0] == {}


def test_vec_normalize_learns_what_it_does_over_gymnasium(tmp_path):
    ours, theirs = map(VecNormalize, pair("CartPole-v1", 4, 12))
    assert_same(ours.reset(), theirs.reset(), 1e-5)
    for actions in np.random.default_rng(0).integers(2, size=(30, 4)):
        got, want = ours.step(actions), theirs.step(actions)
        assert_same(*[[step[:3], [info.get("terminal_observation") for info in step[3]]] for step in (got, want)], 1e-5)
    ours.save(tmp_path / "statistics.pkl")
    loaded = VecNormalize.load(tmp_path / "statistics.pkl", make_vec_env("CartPole-v1", 2))
    assert_same(loaded.obs_rms.mean, theirs.obs_rms.mean, 1e-6)


def test_ppo_learns_the_weights_that_it_does_over_gymnasium():
    """Bootstrapping at the time limit changes them, so it is compared too."""
    options = {"n_steps": 16, "n_epochs": 2, "seed": 1, "device": "cpu"}
    ours, theirs = (PPO("MlpPolicy", envs, **options).learn(128) for envs in pair("CartPole-v1", 4, 10))
    assert_same(ours.policy.state_dict(), theirs.policy.state_dict(), 1e-5)
    assert [info["r"] for info in ours.ep_info_buffer] == [info["r"] for info in theirs.ep_info_buffer] != []


def test_sac_stores_the_transitions_that_it_does_over_gymnasium(tmp_path):
    options = {"buffer_size": 100, "learning_starts": 30, "batch_size": 8, "policy_kwargs": {"net_arch": [8]}}
    results = []
    for envs, evaluation in zip(pair("Pendulum-v1", 2, 6), pair("Pendulum-v1", 2, 6), strict=True):
        callback = EvalCallback(evaluation, eval_freq=10, n_eval_episodes=3, best_model_save_path=tmp_path, verbose=0)
        buffer = SAC("MlpPolicy", envs, seed=0, device="cpu", **options).learn(40, callback).replay_buffer
        results.append([buffer.next_observations, buffer.rewards, buffer.timeouts, callback.last_mean_reward])
    assert_same(*results, 1e-4)
    assert buffer.timeouts.sum() == 6 and (tmp_path / "best_model.zip").exists()


@pytest.mark.slow
def test_ppo_solves_the_inverted_pendulum():
    envs = VecNormalize(make_vec_env("InvertedPendulum-v5", 128), norm_obs=False)
    options = {"n_steps": 32, "batch_size": 512, "n_epochs": 5, "learning_rate": 2e-3, "seed": 0, "device": "cpu"}
    model = PPO("MlpPolicy", envs, **options).learn(120_000)
    returns, lengths = evaluate_policy(
        model, make_vec_env("InvertedPendulum-v5", 20, seed=1000), 20, return_episode_rewards=True
    )
    assert np.mean(returns) >= 950 and max(lengths) == 1000


def test_dict_observations():
    options = {"observation": ["state", "rgb"], "width": 36, "height": 36, "max_episode_steps": 2, "seed": 0}
    envs, twin = (
        make_vec_env("InvertedPendulum-v5", 2, **options),
        make("InvertedPendulum-v5", 2, "Disabled", **options),
    )
    assert_same(envs.reset(), twin.reset()[0])
    for _ in range(2):
        infos, last = envs.step(np.ones((2, 1)))[3], twin.step(np.ones((2, 1)))[0]
    assert_same(infos[1]["terminal_observation"], {name: part[1] for name, part in last.items()})
    model = PPO("MultiInputPolicy", envs, n_steps=4, batch_size=8, n_epochs=1, device="cpu").learn(8)
    assert [info["l"] for info in model.ep_info_buffer] == [2] * 4


def test_video_tiles_at_most_sixteen_envs(tmp_path):
    envs = make_vec_env("InvertedPendulum-v5", 100, width=32, height=24, seed=0)
    recorder = VecVideoRecorder(envs, tmp_path, lambda step: step == 0, video_length=4)
    recorder.reset()
    assert len(envs.get_images()) == 100
    assert_same(envs.render()[:24, 32:64], envs.get_images()[1])
    for _ in range(5):
        recorder.step(np.zeros((100, 1)))
    recorder.close()
    header, *frames = imageio_ffmpeg.read_frames(recorder.video_path)
    assert header["size"] == (4 * 32, 4 * 24) and header["fps"] == 25 and len(frames) >= 4


def test_the_monitor_file(tmp_path):
    envs = make_vec_env("warpenvs/CartPole-v1", 2, max_episode_steps=3, monitor_dir=tmp_path / "new")
    envs.reset()
    for _ in range(7):
        envs.step(np.zeros(2, int))
    envs.close()
    header, *rows = (tmp_path / "new" / "monitor.csv").read_text().splitlines()
    assert json.loads(header.removeprefix("#")).keys() == {"t_start", "env_id"}
    assert [(row["r"], row["l"]) for row in csv.DictReader(rows)] == [("3.0", "3")] * 4


def test_attributes():
    envs, theirs = pair("CartPole-v1", 3, 9)
    envs.reset()
    assert envs.get_attr("gravity", [0, 2]) == theirs.get_attr("gravity", [0, 2])
    assert envs.env_method("get_wrapper_attr", "tau", indices=np.int64(1)) == theirs.get_attr("tau", 1)
    assert envs.env_is_wrapped(Monitor) == [True] * 3 and envs.env_is_wrapped(gym.wrappers.ClipAction, 0) == [False]
    assert not envs.has_attr("action_masks") and not envs.has_attr("render")
    before = envs.get_attr("state")
    envs.set_attr("state", np.full(4, 0.125), indices=1)
    assert_same(envs.get_attr("state"), [before[0], np.full(4, 0.125), before[2]])
    for call in (lambda: envs.set_attr("gravity", 1.0), lambda: envs.env_method("snapshot")):
        with pytest.raises(AttributeError, match="vector_env"):
            call()


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("Hopper-v4", {}, "use 'Hopper-v5'"),
        ("Hoper-v5", {}, "Did you mean 'Hopper-v5'"),
        (gym.Env, {}, "id must be a task's name"),
        ("CartPole-v1", {"num_envs": 2, "n_envs": 2}, "not both"),
        ("CartPole-v1", {"n_envs": 0}, "num_envs"),
        ("CartPole-v1", {"seed": 1, "env_kwargs": {"seed": 2}}, "seed is given both"),
        ("CartPole-v1", {"output": "torch"}, "needs output='numpy'"),
        ("CartPole-v1", {"autoreset_mode": "NextStep"}, "needs autoreset_mode='SameStep'"),
        ("CartPole-v1", {"vectorization_mode": "sync"}, "needs vectorization_mode"),
        ("CartPole-v1", {"wrapper_class": Monitor}, "use a VecEnvWrapper"),
    ],
)
def test_wrong_keywords(task, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make_vec_env(task, **options)


@pytest.mark.parametrize(
    ("options", "message"), [([{}], "each of 2 envs"), ({"reset_mask": None}, "no reset_mask"), (3, "a table")]
)
def test_wrong_options(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make_vec_env("CartPole-v1", 2).set_options(options)


@pytest.mark.slow
def test_only_an_adapter_needs_its_library():
    done = python(
        "import importlib, sys\n"
        "sys.modules.update(stable_baselines3=None, rsl_rl=None)\n"
        "import warpenvs.adapters.cleanrl\n"
        "for name in ('sb3', 'rsl_rl'):\n"
        "    try:\n"
        "        importlib.import_module(f'warpenvs.adapters.{name}')\n"
        "    except ImportError as error:\n"
        "        print(error)\n"
    )
    first, second = done.stdout.splitlines()
    assert "warpenvs[sb3]" in first and "warpenvs[rsl-rl]" in second
