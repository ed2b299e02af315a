"""The rsl_rl adapter, against Gymnasium's envs and under rsl_rl's own runners."""

import numpy as np
import pytest
import torch
from batches import actions_for, assert_same, make, make_reference
from host_reads import no_host_reads
from rsl_rl.env import VecEnv
from rsl_rl.runners import OffPolicyRunner, OnPolicyRunner
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from warpenvs.adapters import rsl_rl

pytestmark = pytest.mark.usefixtures("one_torch_thread")

MLP = {"class_name": "MLPModel", "hidden_dims": [32, 32]}
GAUSSIAN = {"distribution_cfg": {"class_name": "GaussianDistribution"}}


def make_vec_env(task, num_envs, **options):
    return rsl_rl.make_vec_env(task, num_envs, device="cpu", threads=1, seed=0, **options)


def config(**changes):
    return {
        "num_steps_per_env": 16,
        "save_interval": 100,
        "obs_groups": {"actor": ["policy"], "critic": ["policy"]},
        "algorithm": {"class_name": "PPO"},
        "actor": MLP | GAUSSIAN,
        "critic": dict(MLP),
        **changes,
    }


def narrow(values):
    return np.asarray(values, np.float32)


def test_steps_are_gymnasiums_and_stay_as_they_were():
    env = make_vec_env("InvertedPendulum-v5", 6, max_episode_steps=4)
    reference = make_reference("InvertedPendulum-v5", 6, "SameStep", max_episode_steps=4)
    assert isinstance(env, VecEnv) and (env.num_envs, env.num_actions, env.max_episode_length) == (6, 1, 4)
    assert env.unwrapped.step_dt == reference.get_attr("dt")[0]
    assert_same(env.get_observations()["policy"], narrow(reference.reset(seed=0)[0]), 1e-6)
    actions, endings = actions_for(reference, 40), set()
    steps = [env.step(action) for action in torch.from_numpy(actions)]
    for action, (groups, reward, done, extras) in zip(actions, steps, strict=True):
        observation, expected, terminated, truncated, info = reference.step(action)
        assert_same([groups["policy"], reward], [narrow(observation), narrow(expected)], 1e-4)
        assert_same([done, extras["time_outs"]], [terminated | truncated, truncated & ~terminated])
        assert_same(extras["log"]["Task/reward_survive"], reward)
        for index in np.flatnonzero(done):
            assert_same(extras["final_obs"]["policy"][index], narrow(info["final_obs"][index]), 1e-4)
            endings.add((terminated[index], truncated[index]))
    assert len(endings) == 3
    assert_same(env.get_observations()["policy"], groups["policy"])


def test_the_step_counters_can_be_replaced_and_written():
    env = make_vec_env("Pendulum-v1", 3)
    env.episode_length_buf = torch.tensor([199, 0, 0])
    env.episode_length_buf[1] = 198
    time_outs = [env.step(torch.zeros(3, 1))[3]["time_outs"].tolist() for _ in range(2)]
    assert time_outs == [[True, False, False], [False, True, False]]
    assert env.episode_length_buf.tolist() == [1, 0, 2]
    with pytest.raises(ValueError, match=r"episode_length_buf must have shape \(3,\)"):
        env.episode_length_buf = torch.zeros(2, dtype=torch.int64)


def test_a_step_copies_and_reads_nothing(monkeypatch):
    env, results = make_vec_env("HalfCheetah-v5", 4, clip_actions=True, max_episode_steps=1), []
    step = env.vector_env.step
    monkeypatch.setattr(env.vector_env, "step", lambda actions: results.append(step(actions)) or results[-1])
    with no_host_reads():
        env.episode_length_buf = torch.zeros(4, dtype=torch.int64)
        groups, reward, _, extras = env.step(torch.full((4, 6), 3.0))
    ((observation, written, _, _, info),) = results
    assert groups["policy"] is observation and reward is written and extras["final_obs"]["policy"] is info["final_obs"]
    assert_same(extras["log"]["Task/reward_ctrl"], torch.full((4,), -0.1 * 6), 1e-6)


def test_ppo_improves_and_logs(tmp_path):
    torch.manual_seed(0)
    env = make_vec_env("InvertedPendulum-v5", 128)
    runner = OnPolicyRunner(env, config(), str(tmp_path))
    runner.learn(20)
    log = EventAccumulator(str(tmp_path)).Reload()
    (tag,) = [tag for tag in log.Tags()["scalars"] if tag.endswith("/mean_reward")]
    returns = [event.value for event in log.Scalars(tag)]
    assert returns[-1] > 4 * returns[0]
    assert 0.9 < log.Scalars("Task/reward_survive")[-1].value <= 1


def test_the_runner_staggers_episodes():
    torch.manual_seed(0)
    env = make_vec_env("Pendulum-v1", 32)
    OnPolicyRunner(env, config()).learn(1, init_at_random_ep_len=True)
    assert len(env.episode_length_buf.unique()) > 16 and env.episode_length_buf.max() < 200


def test_sac_trains():
    env = make_vec_env("Pendulum-v1", 4, max_episode_steps=3)
    algorithm = {"class_name": "SAC", "num_warmup_transitions": 16, "replay_buffer_capacity": 256}
    actor = MLP | {"distribution_cfg": {"class_name": "SquashedGaussianDistribution"}}
    algorithm |= {"num_updates": 2, "batch_size": 8}
    runner = OffPolicyRunner(env, config(algorithm=algorithm, actor=actor, critic=MLP | {"class_name": "QMLPModel"}))
    before = torch.nn.utils.parameters_to_vector(runner.alg.actor.parameters())
    runner.learn(2)
    after = torch.nn.utils.parameters_to_vector(runner.alg.actor.parameters())
    assert after.isfinite().all() and not after.equal(before)


def test_dict_observations_are_groups():
    options = {"observation": ["state", "rgb", "depth"], "width": 16, "height": 12, "max_episode_steps": 3}
    env, twin = make_vec_env("InvertedPendulum-v5", 2, **options), make("InvertedPendulum-v5", 2, **options)
    seen = twin.reset(seed=0)[0]
    want = {"state": seen["state"], "rgb": seen["rgb"].transpose(0, 3, 1, 2) / 255, "depth": seen["depth"][:, None]}
    assert_same(env.get_observations().to_dict(), {name: narrow(part) for name, part in want.items()}, 1e-6)
    actor = MLP | GAUSSIAN | {"class_name": "CNNModel", "cnn_cfg": {"output_channels": [4], "kernel_size": 3}}
    runner = OnPolicyRunner(env, config(obs_groups={"actor": ["rgb", "depth"], "critic": ["state"]}, actor=actor))
    runner.learn(1)
    actions = runner.get_inference_policy()(env.get_observations())
    assert actions.shape == (2, 1) and actions.isfinite().all()


@pytest.mark.slow
def test_stacked_frames_are_channels():
    options = {"observation": ["rgb", "depth"], "width": 16, "height": 12, "camera_id": 1, "frame_stack": 2}
    env, twin = make_vec_env("point_mass-easy-v0", 3, **options), make("point_mass-easy-v0", 3, **options)
    twin.reset(seed=0)
    seen = twin.step(np.ones((3, 2), np.float32))[0]
    want = {"rgb": seen["rgb"].transpose(0, 1, 4, 2, 3).reshape(3, 6, 12, 16) / 255, "depth": seen["depth"]}
    assert_same(env.step(torch.ones(3, 2))[0].to_dict(), {name: narrow(part) for name, part in want.items()}, 1e-6)


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [("CartPole-v1", {}, "needs continuous actions"), ("Pendulum-v1", {"output": "numpy"}, "needs output='torch'")],
)
def test_wrong_keywords(task, options, message):
    with pytest.raises(ValueError, match=message):
        make_vec_env(task, 2, **options)
