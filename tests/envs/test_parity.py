"""The tasks against Gymnasium's: starts, single steps, and the form of every output."""

import inspect

import gymnasium as gym
import numpy as np
import pytest
from batches import ALL_TASKS, MODES, MUJOCO_TASKS, TASK_SWEEP, actions_for, assert_same, make, make_reference
from parity import (
    assert_within_bounds,
    block_errors,
    one_step_errors,
    our_episodes,
    reference_episodes,
    reference_steps,
    standard_scores,
    step_from,
)
from tiers import sweep

from warpenvs.envs.registry import TASKS

CLASSIC_TASKS = [task for task in ALL_TASKS if task not in MUJOCO_TASKS]
RUNNING = {
    "frame_skip": 3,
    "forward_reward_weight": 2,
    "ctrl_cost_weight": 0.3,
    "reset_noise_scale": 0.05,
    "exclude_current_positions_from_observation": False,
}
MORTAL = {**RUNNING, "healthy_reward": 2.0, "terminate_when_unhealthy": False, "healthy_z_range": [0.5, 1.2]}
OTHER_KEYWORDS = {
    "Pendulum-v1": {"g": 3.7},
    "MountainCar-v0": {"goal_velocity": 0.01},
    "MountainCarContinuous-v0": {"goal_velocity": 0.01},
    "InvertedPendulum-v5": {"frame_skip": 1, "reset_noise_scale": 0.1},
    "InvertedDoublePendulum-v5": {"frame_skip": 2, "healthy_reward": 3, "reset_noise_scale": 0.3},
    "Reacher-v5": {"frame_skip": 3, "reward_dist_weight": 2, "reward_control_weight": 0.5},
    "Pusher-v5": {"frame_skip": 2, "reward_near_weight": 1, "reward_dist_weight": 2, "reward_control_weight": 0.5},
    "Swimmer-v5": RUNNING,
    "Hopper-v5": {**MORTAL, "healthy_state_range": (-5, 5), "healthy_angle_range": (-0.5, 0.4)},
    "Walker2d-v5": {**MORTAL, "healthy_angle_range": (-0.5, 0.4), "xml_file": "walker2d.xml"},
    "HalfCheetah-v5": RUNNING,
    "Ant-v5": {
        **MORTAL,
        "contact_cost_weight": 0.01,
        "main_body": "aux_2",
        "contact_force_range": (-5, 20),
        "include_cfrc_ext_in_observation": False,
    },
    "Humanoid-v5": {
        **MORTAL,
        "contact_cost_weight": 1e-5,
        "contact_cost_range": (0.1, 2),
        "include_cinert_in_observation": False,
        "include_qfrc_actuator_in_observation": False,
    },
    "HumanoidStandup-v5": {
        **{key: value for key, value in RUNNING.items() if key != "forward_reward_weight"},
        "impact_cost_weight": 1e-5,
        "impact_cost_range": (0.1, 2),
        "include_cvel_in_observation": False,
        "include_cfrc_ext_in_observation": False,
    },
}
CASES = {task: (task, {}) for task in ALL_TASKS}
CASES |= {f"{task}-keywords": (task, keywords) for task, keywords in OTHER_KEYWORDS.items()}
# Every task meets its reference in the quick tier, but for the humanoids, which are the longest to compile.
CASE_SWEEP = sweep(CASES, quick=[*(task for task in ALL_TASKS if "Humanoid" not in task), "Hopper-v5-keywords"])


@pytest.mark.parametrize("case", CASE_SWEEP)
def test_one_step_from_the_same_state(case):
    task, keywords = CASES[case]
    errors, other_terminations = one_step_errors(task, 1000, **keywords)
    assert_within_bounds(case, errors)
    assert other_terminations <= 1


@pytest.mark.parametrize("case", CASE_SWEEP)
def test_starts_equal_the_references_through_autoresets(case):
    task, keywords = CASES[case]
    for mode in MODES[:2]:
        envs, reference = (build(task, 9, mode, max_episode_steps=1, **keywords) for build in (make, make_reference))
        assert_same(envs.reset(seed=42), reference.reset(seed=42), 1e-5)
        for index, actions in enumerate(actions_for(envs, 20)):
            got, want = envs.step(actions), reference.step(actions)
            if mode == "SameStep" or index % 2:
                np.testing.assert_allclose(got[0], want[0], rtol=0, atol=1e-5)


@pytest.mark.parametrize("task", TASK_SWEEP)
def test_returns_and_lengths_agree_within_sampling_error(task):
    """Short episodes and few of the reference's, to be quick. benchmarks/parity.py has the full ones."""
    ours = our_episodes(task, 400, 0, max_episode_steps=50)
    assert abs(standard_scores(ours, reference_episodes(task, 100, 10**6, max_episode_steps=50))).max() < 3.5


@pytest.mark.parametrize("task", TASK_SWEEP)
def test_every_keyword_of_the_reference_is_taken_with_its_default(task):
    reference, envs = gym.make(task).unwrapped, make(task, 1).unwrapped
    parameters = inspect.signature(type(reference)).parameters.values()
    defaults = {each.name: each.default for each in parameters if each.default is not each.empty}
    for name in defaults.keys() - {"default_camera_config"}:
        assert getattr(envs, name) == defaults[name], name
    assert_same(make(task, 1, **defaults).reset(seed=0), envs.reset(seed=0))


def step_beside_reference(envs, reference, steps, tolerance, scaled=False):
    """Returns how many episodes ended."""
    episodes = 0
    assert_same(envs.reset(seed=3), reference.reset(seed=3), tolerance)
    for index, actions in enumerate(actions_for(envs, steps)):
        want = reference.step(actions)
        assert_same(envs.step(actions), want, tolerance, scaled=scaled)
        ended = want[2] | want[3]
        episodes += ended.sum()
        mask = (ended & (envs.autoreset_mode.value == "Disabled")) | (index % 7 == np.arange(envs.num_envs) + 5)
        if mask.any():
            assert_same(
                *(each.reset(options={"reset_mask": mask}) for each in (envs, reference)), tolerance, scaled=scaled
            )
    return episodes


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "keywords", sweep([{}, {"max_episode_steps": 15, "sutton_barto_reward": True}], quick=[{}]), ids=str
)
def test_cartpole_matches_step_for_step(mode, keywords):
    envs, reference = (build("CartPole-v1", 21, mode, **keywords) for build in (make, make_reference))
    assert step_beside_reference(envs, reference, 400, 1e-7) > 250


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("task", CLASSIC_TASKS[1:])
def test_the_other_classic_tasks_match_step_for_step(task, mode):
    envs, reference = (build(task, 7, mode, max_episode_steps=40) for build in (make, make_reference))
    assert step_beside_reference(envs, reference, 130, 1e-5) > 10


@pytest.mark.filterwarnings("ignore:.*already returned terminated")
@pytest.mark.parametrize("task", CLASSIC_TASKS)
def test_classic_tasks_match_at_walls_goals_and_speed_limits(task):
    """Random actions seldom get there."""
    reach = {"CartPole-v1": [3, 3, 0.3, 3], "Pendulum-v1": [20, 8], "Acrobot-v1": [3, 3, 12, 28]}.get(task, [0.9, 0.07])
    states = np.random.default_rng(0).uniform(-1, 1, (500, len(reach))) * reach - [0.3, *[0] * (len(reach) - 1)]
    reference = make_reference(task, 500)
    reference.reset(seed=0)
    for env, state in zip(reference.envs, states, strict=True):
        env.unwrapped.state = state
    actions = actions_for(reference, 1)[0]
    actions = actions * 2 if actions.ndim == 2 else actions
    assert_same(step_from(task, states, actions), reference.step(actions), 1e-6)


@pytest.mark.slow
def test_the_force_of_a_limit_is_observed_at_a_reset_and_after_a_step():
    """So much noise starts some carts past the end of the rail."""
    task = "InvertedDoublePendulum-v5"
    envs, reference = (build(task, 500, reset_noise_scale=1.2) for build in (make, make_reference))
    for call in (lambda each: each.reset(seed=0), lambda each: each.step(np.zeros((500, 1)))):
        got, want = call(envs)[0], call(reference)[0]
        pushed = want[:, -1] != 0
        assert_within_bounds(f"{task}-at-the-limit", block_errors(task, got[pushed], want[pushed]))
        assert pushed.sum() >= 5 and not got[~pushed, -1].any()


def test_pusher_matches_while_it_pushes():
    """Random actions seldom touch the cylinder, so it is put against the fingers."""
    reference, rng, rows = gym.make("Pusher-v5").unwrapped, np.random.default_rng(0), []
    model, data = reference.model, reference.data
    reference.reset(seed=0)
    while len(rows) < 300:
        qpos = np.concatenate([rng.uniform(*model.jnt_range[:7].T), np.zeros(4)])
        qpos[1], qpos[3] = rng.uniform(0.3, 0.7), rng.uniform(-0.4, 0)
        reference.set_state(qpos, np.zeros(11))
        qpos[7:9] = (data.body("tips_arm").xpos - model.body("object").pos)[1::-1] + rng.uniform(-0.17, 0.17, 2)
        reference.set_state(qpos, qvel := rng.normal(size=11) * 0.3)
        touching = (model.geom_type[data.contact.geom] == [3, 5]).all(axis=1)
        if touching.any() and data.contact.dist[data.contact.dist < -1e-9].min(initial=0) > -0.005:
            action = rng.uniform(-2, 2, 7).astype(np.float32)
            observation = reference.step(action)[0]
            rows.append((np.concatenate([qpos, qvel]), action, observation, abs(data.qvel[7:9]).max()))
    states, actions, observations, speeds = map(np.array, zip(*rows, strict=True))
    got = step_from("Pusher-v5", states, actions)[0]
    assert_within_bounds("Pusher-v5-pushing", block_errors("Pusher-v5", got, observations))
    assert np.median(speeds) > 0.1


@pytest.mark.parametrize("task", sweep(MUJOCO_TASKS, quick=["InvertedPendulum-v5", "HalfCheetah-v5", "Ant-v5"]))
@pytest.mark.parametrize("mode", MODES)
def test_short_episodes_match_with_every_info_key_mask_and_dtype(task, mode):
    envs, reference = (build(task, 5, mode, max_episode_steps=2) for build in (make, make_reference))
    assert step_beside_reference(envs, reference, 16, 1e-4, scaled=True) > 15


@pytest.mark.parametrize("task", TASK_SWEEP)
def test_spaces_and_spec(task):
    envs, reference = make(task, 3), make_reference(task, 3)
    for name in ("single_observation_space", "single_action_space", "observation_space", "action_space"):
        assert getattr(envs, name) == getattr(reference, name)
    assert envs.observation_space.sample() in reference.observation_space
    assert envs.metadata["render_fps"] == reference.metadata["render_fps"]
    assert TASKS[task].max_episode_steps == gym.spec(task).max_episode_steps
    assert TASKS[task].reward_threshold == gym.spec(task).reward_threshold


@pytest.mark.parametrize("task", CLASSIC_TASKS)
def test_reset_options_apply_to_that_reset_only(task):
    envs, reference = (build(task, 4, "SameStep", max_episode_steps=9) for build in (make, make_reference))
    options = {"x_init": 0.1, "y_init": 3} if task == "Pendulum-v1" else {"low": 0.1, "high": 0.2}
    assert_same(*(each.reset(seed=1, options=options) for each in (envs, reference)), 1e-7)
    for actions in actions_for(envs, 40):
        assert_same(envs.step(actions), reference.step(actions), 1e-7 if task == "CartPole-v1" else 1e-6)


def test_ants_contact_forces_are_there_on_the_floor():
    states, actions, observations, *_ = reference_steps("Ant-v5", 300)
    got, want = step_from("Ant-v5", states, actions)[0][:, 27:], observations[:, 27:]
    assert got.any(axis=1).mean() > 0.2
    assert np.mean((got != 0) == (want != 0)) > 0.999


@pytest.mark.parametrize("task", sweep(["HalfCheetah-v5", "Ant-v5", "Humanoid-v5"], quick=["HalfCheetah-v5", "Ant-v5"]))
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
