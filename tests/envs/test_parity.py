"""The tasks against Gymnasium's: starts, single steps, and the form of every output."""

import gymnasium as gym
import numpy as np
import pytest
from batches import ALL_TASKS, MODES, MUJOCO_TASKS, actions_for, assert_same, make, make_reference
from mujoco_oracle import scaled_errors

from warpenvs.envs.registry import TASKS

OTHER_KEYWORDS = {
    "HalfCheetah-v5": {
        "frame_skip": 3,
        "forward_reward_weight": 2,
        "ctrl_cost_weight": 0.3,
        "reset_noise_scale": 0.05,
        "exclude_current_positions_from_observation": False,
    },
    "Ant-v5": {
        "contact_cost_weight": 0.01,
        "healthy_reward": 2.0,
        "main_body": "aux_2",
        "terminate_when_unhealthy": False,
        "healthy_z_range": [0.5, 0.8],
        "contact_force_range": (-5, 20),
        "include_cfrc_ext_in_observation": False,
    },
}
CASES = [pytest.param(task, {}, id=task) for task in MUJOCO_TASKS]
CASES += [pytest.param(task, keywords, id=f"{task}-keywords") for task, keywords in OTHER_KEYWORDS.items()]


def reference_steps(task, count, **keywords):
    """Along random episodes: each visited qpos and qvel, an action, and the reference's step from there."""
    env, rows = gym.make(task, max_episode_steps=200, **keywords), []
    env.reset(seed=0)
    env.action_space.seed(0)
    for _ in range(count):
        start = env.unwrapped.data.qpos.copy(), env.unwrapped.data.qvel.copy(), env.action_space.sample()
        env.unwrapped.set_state(*start[:2])
        observation, reward, terminated, truncated, info = env.step(start[2])
        rows.append((*start, observation, reward, terminated, info))
        if terminated or truncated:
            env.reset()
    return [np.array(column) for column in zip(*rows, strict=True)]


@pytest.mark.parametrize("task, keywords", CASES)
def test_one_step_from_the_same_state(task, keywords):
    qpos, qvel, actions, observations, rewards, terminations, infos = reference_steps(task, 1000, **keywords)
    envs = make(task, 1000, **keywords)
    envs.reset(seed=0)
    envs.unwrapped.set_state(qpos, qvel)
    observation, reward, terminated, _, info = envs.step(actions)
    compared = {"observation": (observation, observations), "reward": (reward, rewards)}
    compared |= {key: (info[key], [each[key] for each in infos]) for key in infos[0]}
    for name, pair in compared.items():
        errors = scaled_errors(*pair)
        assert np.median(errors) < 1e-4 and np.percentile(errors, 99) < 1e-2, name
    assert np.count_nonzero(terminated != terminations) <= 1


@pytest.mark.parametrize("task, keywords", CASES)
@pytest.mark.parametrize("mode", MODES[:2])
def test_starts_equal_the_references_through_autoresets(task, keywords, mode):
    envs, reference = (build(task, 9, mode, max_episode_steps=1, **keywords) for build in (make, make_reference))
    assert_same(envs.reset(seed=42), reference.reset(seed=42), 1e-5)
    for index, actions in enumerate(actions_for(envs, 20)):
        got, want = envs.step(actions), reference.step(actions)
        if mode == "SameStep" or index % 2:
            np.testing.assert_allclose(got[0], want[0], rtol=0, atol=1e-5)


def step_beside_reference(envs, reference, steps, tolerance):
    """Returns how many episodes ended."""
    episodes = 0
    assert_same(envs.reset(seed=3), reference.reset(seed=3), tolerance)
    for index, actions in enumerate(actions_for(envs, steps)):
        want = reference.step(actions)
        assert_same(envs.step(actions), want, tolerance)
        ended = want[2] | want[3]
        episodes += ended.sum()
        mask = (ended & (envs.autoreset_mode.value == "Disabled")) | (index % 7 == np.arange(envs.num_envs) + 5)
        if mask.any():
            assert_same(*(each.reset(options={"reset_mask": mask}) for each in (envs, reference)), tolerance)
    return episodes


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("keywords", [{}, {"max_episode_steps": 15, "sutton_barto_reward": True}], ids=str)
def test_cartpole_matches_step_for_step(mode, keywords):
    envs, reference = (build("CartPole-v1", 21, mode, **keywords) for build in (make, make_reference))
    assert step_beside_reference(envs, reference, 400, 1e-7) > 250


@pytest.mark.parametrize("task", MUJOCO_TASKS)
@pytest.mark.parametrize("mode", MODES)
def test_short_episodes_match_with_every_info_key_mask_and_dtype(task, mode):
    envs, reference = (build(task, 5, mode, max_episode_steps=2) for build in (make, make_reference))
    assert step_beside_reference(envs, reference, 16, 1e-3) > 15


@pytest.mark.parametrize("task", ALL_TASKS)
def test_spaces_and_spec(task):
    envs, reference = make(task, 3), make_reference(task, 3)
    for name in ("single_observation_space", "single_action_space", "observation_space", "action_space"):
        assert getattr(envs, name) == getattr(reference, name)
    assert envs.observation_space.sample() in reference.observation_space
    assert envs.metadata["render_fps"] == reference.metadata["render_fps"]
    assert TASKS[task].max_episode_steps == gym.spec(task).max_episode_steps
    assert TASKS[task].reward_threshold == gym.spec(task).reward_threshold


def test_cartpoles_reset_options_apply_to_that_reset_only():
    envs, reference = (build("CartPole-v1", 4, "SameStep") for build in (make, make_reference))
    assert_same(*(each.reset(seed=1, options={"low": 0.1, "high": 0.2}) for each in (envs, reference)))
    for actions in actions_for(envs, 40):
        assert_same(envs.step(actions), reference.step(actions), 1e-7)


def test_ants_contact_forces_are_there_on_the_floor():
    qpos, qvel, actions, observations, *_ = reference_steps("Ant-v5", 300)
    envs = make("Ant-v5", 300)
    envs.reset(seed=0)
    envs.unwrapped.set_state(qpos, qvel)
    got, want = envs.step(actions)[0][:, 27:], observations[:, 27:]
    assert got.any(axis=1).mean() > 0.2
    assert np.mean((got != 0) == (want != 0)) > 0.999


@pytest.mark.parametrize("task", ["HalfCheetah-v5", "Ant-v5"])
def test_speed_is_as_exact_a_kilometre_away(task):
    envs = make(task, 2)
    envs.reset(seed=[1, 1])
    qpos = envs.unwrapped.qpos
    qpos[1, 0] += 1000
    envs.unwrapped.set_state(qpos, envs.unwrapped.qvel)
    for actions in actions_for(envs, 10):
        observation, reward, *_ = envs.step(actions[[0, 0]])
        np.testing.assert_array_equal(observation[0], observation[1])
        np.testing.assert_allclose(reward[0], reward[1], atol=1e-9)
