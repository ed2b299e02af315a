"""Resets, seeds and time limits."""

import numpy as np
import pytest
import torch
import warp as wp
from batches import MODES, TASK_SWEEP, actions_for, assert_same, make, make_reference
from gymnasium.wrappers.vector import RecordEpisodeStatistics


@pytest.mark.parametrize("task", TASK_SWEEP)
def test_nothing_of_an_episode_survives_a_reset(task):
    """Neither contacts, warm start, remembered positions nor counters, after a full reset or a masked one."""
    everyone, options = torch.ones(5, dtype=torch.bool), {"max_episode_steps": 25, "output": "torch"}
    fresh, used, masked = (make(task, 5, "Disabled", **options) for _ in range(3))
    saturated = np.broadcast_to(actions_for(fresh, 1)[0].max(), fresh.action_space.shape)
    for envs in (used, masked):
        envs.reset(seed=9)
        for _ in range(40):
            envs.step(saturated)
    start = fresh.reset(seed=1)
    assert_same(used.reset(seed=1), start)
    assert_same(masked.reset(seed=1, options={"reset_mask": everyone}), start)
    for actions in actions_for(fresh, 30):
        want = fresh.step(actions)
        assert_same([used.step(actions), masked.step(actions)], [want, want])


@pytest.mark.parametrize("task", TASK_SWEEP)
def test_an_autoreset_is_a_masked_reset_and_keeps_the_final_observation(task):
    automatic, manual = (make(task, 11, mode, max_episode_steps=18) for mode in ("SameStep", "Disabled"))
    assert_same(automatic.reset(seed=0), manual.reset(seed=0))
    for actions in actions_for(manual, 60):
        *got, info = automatic.step(actions)
        observation, *want, _ = manual.step(actions)
        if (ended := want[1] | want[2]).any():
            np.testing.assert_array_equal(info["_final_obs"], ended)
            np.testing.assert_array_equal(np.stack(info["final_obs"][ended]), observation[ended])
            observation, _ = manual.reset(options={"reset_mask": ended})
        assert_same(got, [observation, *want])


@pytest.mark.slow
def test_positions_are_fresh_after_an_autoreset():
    """The reward after a reset measures from the new pose of a leg, which only forward kinematics gives."""
    options = {"max_episode_steps": 1, "main_body": "aux_3"}
    envs, reference = (build("Ant-v5", 4, "SameStep", **options) for build in (make, make_reference))
    envs.reset(seed=0), reference.reset(seed=0)
    for actions in actions_for(envs, 5):
        np.testing.assert_allclose(envs.step(actions)[1], reference.step(actions)[1], atol=1e-4)


@pytest.mark.parametrize("to_mask", [np.array, torch.tensor, lambda mask: wp.array(mask, device="cpu")])
@pytest.mark.parametrize("output", ["numpy", "torch"])
def test_resetting_one_env_leaves_the_others_bit_identical(to_mask, output):
    disturbed, calm = (make("Ant-v5", 9, "SameStep", max_episode_steps=20, output=output) for _ in range(2))
    third, others = np.arange(9) == 3, np.arange(9) != 3
    disturbed.reset(seed=0), calm.reset(seed=0)
    for index, actions in enumerate(actions_for(calm, 50)):
        got, want = disturbed.step(actions)[:4], calm.step(actions)[:4]
        assert_same(got, want, rows=(others, others))
        if index % 7 == 6:
            options = {"reset_mask": to_mask(third)}
            observation, info = disturbed.reset(options=options)
            assert_same(observation, want[0], rows=(others, others))
            assert (observation[3] != got[0][3]).any() and "reset_mask" in options
            np.testing.assert_array_equal(info["_x_position"], third)


@pytest.mark.parametrize("mode", MODES)
def test_three_step_episodes_have_return_and_length_three(mode):
    envs, episodes = RecordEpisodeStatistics(make("CartPole-v1", 4, mode, max_episode_steps=3)), 0
    envs.reset(seed=0)
    for actions in actions_for(envs, 12):
        _, _, terminated, truncated, info = envs.step(actions)
        assert not terminated.any()
        if truncated.any():
            episodes += 1
            assert info["episode"]["r"].tolist() == info["episode"]["l"].tolist() == [3] * 4
            if mode == "Disabled":
                envs.reset(options={"reset_mask": truncated})
    assert episodes == (3 if mode == "NextStep" else 4)


def test_a_fall_on_the_last_step_is_both_terminated_and_truncated():
    envs = make("CartPole-v1", 2, max_episode_steps=1)
    envs.reset(seed=0)
    envs.unwrapped.set_state([[0, 0], [0, 1]], np.zeros((2, 2)))
    _, _, terminated, truncated, _ = envs.step([0, 0])
    assert (terminated.tolist(), truncated.tolist()) == ([False, True], [True, True])


@pytest.mark.parametrize("limit, last", [(None, 1000), (-1, None), (1200, 1200)])
def test_time_limits(limit, last):
    envs = make("HalfCheetah-v5", 1, max_episode_steps=limit)
    envs.reset(seed=0)
    ends = [step for step in range(1, 1300) if envs.step(np.zeros((1, 6)))[3][0]]
    assert ends == ([last] if last else [])


def test_without_autoreset_a_finished_env_keeps_stepping():
    envs = make("HalfCheetah-v5", 2, "Disabled", max_episode_steps=2)
    unlimited = make("HalfCheetah-v5", 2, "Disabled")
    envs.reset(seed=0), unlimited.reset(seed=0)
    for index, actions in enumerate(actions_for(envs, 5)):
        got = envs.step(actions)
        assert_same(got[:2], unlimited.step(actions)[:2])
        assert got[3].all() == (index >= 1)


def starts(count=50, **options):
    envs = make("CartPole-v1", 16, "SameStep", max_episode_steps=1, **options)
    return np.array([envs.reset()[0]] + [envs.step([0] * 16)[0] for _ in range(count - 1)]).reshape(-1, 4)


def test_no_start_repeats_across_envs_episodes_and_rebuilds_but_the_seed_repeats_them():
    builds = [starts(seed=5, rebuild=k) for k in range(3)]
    assert len(np.unique(np.concatenate(builds), axis=0)) == 3 * 800
    np.testing.assert_array_equal(builds[0], starts(seed=5))
    np.testing.assert_array_equal(builds[2], starts(seed=5, rebuild=2))
    assert make("CartPole-v1", 1, seed=5, rebuild=2).unwrapped.build_seed == 7


def test_unseeded_envs_differ_and_can_be_repeated_from_their_seeds():
    first, second = (make("CartPole-v1", 4) for _ in range(2))
    start = first.reset()
    assert (start[0] != second.reset()[0]).all()
    assert_same(second.reset(seed=list(first.np_random_seed)), start)


def test_seeds_as_the_reference_takes_them():
    envs, reference, mask = make("Ant-v5", 3, seed=4), make_reference("Ant-v5", 3), np.array([False, True, True])
    assert_same(envs.reset(), reference.reset(seed=4), 1e-6)
    for seed, options in [([2**64 - 1, None, 0], {}), (None, {}), (7, {"reset_mask": mask}), (None, {})]:
        assert_same(*(each.reset(seed=seed, options=dict(options)) for each in (envs, reference)), 1e-6)
        assert envs.np_random_seed == reference.np_random_seed
    for ours, theirs in zip(envs.np_random, reference.np_random, strict=True):
        assert ours.random() == theirs.random()


@pytest.mark.parametrize("output", ["numpy", "torch"])
def test_set_state_moves_only_the_masked_envs_and_qpos_is_a_copy(output):
    envs, mask = make("Ant-v5", 4, output=output), np.array([True, False, False, True])
    observation, _ = envs.reset(seed=0)
    qpos, qvel = envs.unwrapped.qpos, envs.unwrapped.qvel
    assert type(qpos) is type(observation) and qpos.dtype == observation.dtype and qpos.shape == (4, 15)
    before = np.asarray(qvel).copy()
    qvel += 1
    np.testing.assert_array_equal(envs.unwrapped.qvel, before)
    envs.unwrapped.set_state(qpos, qvel, mask)
    np.testing.assert_allclose(envs.unwrapped.qvel, before + mask[:, None], atol=1e-6)
