"""The DeepMind Control Suite, against dm_control itself through Shimmy. Sweeps of all kernels are a benchmark's."""

import copy
import importlib.util
import os
import runpy
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import mujoco
import numpy as np
import pytest
import torch
from batches import assert_same
from gymnasium.error import DependencyNotInstalled
from gymnasium.utils.env_checker import check_env
from host_reads import no_host_reads
from tiers import sweep

from warpenvs.envs.registry import SUITE_TASKS
from warpenvs.run.suite_reference import suite_reference
from warpenvs.task.calls import Calls

os.environ.setdefault("MUJOCO_GL", "disable")
benchmark = runpy.run_path(Path(__file__).parents[2] / "benchmarks/control_suite.py")

ESCAPE = benchmark["ESCAPE"]
SMALL = "finger-turn_hard-v0"  # it redraws its start, moves a target, senses touch, and has a group of the shape ()
STACKED = {"action_repeat": 3, "frame_stack": 2}


def eager(task, **keywords):
    return gym.make(f"warpenvs/{task}", backend="mujoco", disable_env_checker=True, **keywords)


def batch(task, count=3, **keywords):
    return gym.make_vec(f"warpenvs/{task}", count, device="cpu", **keywords)


def assert_close(got, want, tolerance):
    assert got.keys() == want.keys()
    for name, values in want.items():
        assert (np.shape(got[name]), got[name].dtype) == (values.shape, values.dtype), name
        np.testing.assert_allclose(got[name], values, rtol=tolerance, atol=tolerance, err_msg=name)


def row(observations, env):
    return {name: values[env] for name, values in observations.items()}


def test_the_tasks_are_shimmys_but_for_lqr():
    from shimmy.utils.envs_configs import DM_CONTROL_SUITE_ENVS

    assert set(SUITE_TASKS) == {f"{domain}-{name}-v0" for domain, name in DM_CONTROL_SUITE_ENVS if domain != "lqr"}


@pytest.mark.parametrize("task", sweep([x for x in SUITE_TASKS if x != ESCAPE], quick=["cheetah-run-v0", SMALL]))
def test_the_rules_on_mujoco_give_dm_controls_episodes(task):
    ours, theirs = eager(task), suite_reference(task)
    assert (ours.observation_space, ours.action_space) == (theirs.observation_space, theirs.action_space)
    assert ours.unwrapped.dt == pytest.approx(theirs.unwrapped.dt)
    assert ours.unwrapped.get_tunable("episode_length") == theirs.unwrapped._env._step_limit
    theirs.action_space.seed(0)
    for seed in (3, None, None, 2**32 - 1):
        assert_close(ours.reset(seed=seed)[0], theirs.reset(seed=seed)[0], 1e-6)
        if task == "quadruped-fetch-v0":  # ours starts 0.3 µm higher, which stiff contacts would magnify
            theirs.unwrapped.physics.data.qpos[2] = ours.unwrapped.qpos[2]
            theirs.unwrapped.physics.forward()
        for _ in range(3):
            action = 1.2 * theirs.action_space.sample().astype(np.float32)
            got, want = ours.step(action), theirs.step(action)
            assert_close(got[0], want[0], 1e-5)
            assert got[1] == pytest.approx(want[1], abs=1e-6) and got[2:] == want[2:]


def reward_cases(model, start, rng):
    """States on both sides of the rewards' thresholds, which random actions do not reach."""
    for index in range(150):
        qpos = (model.qpos0 if index % 2 else start) + rng.normal(size=model.nq) * rng.choice([0.003, 0.05, 0.3, 1.5])
        qvel = rng.normal(size=model.nv) * 0.3
        qvel[rng.choice([0, 1, 2 % model.nv]) % model.nv] = rng.normal() * rng.choice([1, 4, 15])
        yield qpos, qvel


def aim(task, physics, qpos, rng):
    """Put what must reach a target near it."""
    named = physics.named.data
    if task == ESCAPE:
        qpos[:3] = rng.uniform([-35, -35, 8], [35, 35, 9])
    if task.startswith("reacher"):
        x, y, _ = named.geom_xpos["target"]
        bend = np.arccos(np.hypot(x, y) / 0.24)
        qpos[:] = rng.normal([np.arctan2(y, x) - bend, 2 * bend], 0.2)
    if task.startswith("ball_in_cup"):
        qpos[2:] = qpos[:2] + rng.normal([0, 0.35], 0.03)
    if task.startswith(("manipulator", "stacker")):
        prop = "box0" if task.startswith("stacker") else task.removesuffix("-v0").rpartition("_")[2]
        (x, _, z), turn = named.xpos[-1], named.xquat[-1]
        for axis, value in zip("xzy", (x, z, 2 * np.arctan2(turn[2], turn[0])), strict=True):
            qpos[physics.named.model.jnt_qposadr[f"{prop}_{axis}"]] = rng.normal(value, 0.02)


@pytest.mark.slow
@pytest.mark.parametrize("task", [x for x in SUITE_TASKS if not x.startswith("dog") or x[4] in "tf"])
def test_rewards_are_dm_controls_far_from_the_start(task):
    ours, theirs = eager(task).unwrapped, suite_reference(task).unwrapped
    ours.reset(seed=1), theirs.reset(seed=1)
    physics, rng, rewards = theirs.physics, np.random.default_rng(0), []
    for qpos, qvel in reward_cases(ours.model, ours.qpos, rng):
        aim(task, physics, qpos, rng)
        ours.set_state(qpos, qvel)
        run = ours._stepper
        physics.data.qpos, physics.data.qvel, physics.data.act = qpos, qvel, run.state.physics.act
        mujoco.mj_forward(physics.model.ptr, physics.data.ptr)
        rewards.append([Calls(run.task, run.state).reward(np.zeros(ours.model.nu)), theirs.task.get_reward(physics)])
    got, want = np.transpose(rewards)
    np.testing.assert_allclose(got, want, atol=1e-6)
    assert np.ptp(want) > 0.01


@pytest.mark.slow
def test_escape_is_dm_controls_on_the_bowl_that_it_drew():
    ours, theirs = eager(ESCAPE).unwrapped, suite_reference(ESCAPE).unwrapped
    assert (ours.observation_space, ours.action_space) == (theirs.observation_space, theirs.action_space)
    physics, model, bowls = theirs.physics, ours._system.stepped_model, []
    for seed in (0, None, None):
        ours.reset(seed=seed), theirs.reset(seed=seed)
        np.testing.assert_allclose(ours.qpos[3:], physics.data.qpos[3:], atol=1e-12)
        assert abs(ours.qpos[2] - physics.data.qpos[2]) < 0.1
        x, y = np.rint((model.hfield_size[0, 0] - model.geom("terrain").pos[:2]) / 0.3).astype(int) - 100
        bowls.append(model.hfield("terrain").data[y : y + 201, x : x + 201].ravel() * model.hfield_size[0, 2] / 5)
        own = physics.model.hfield_data
        assert np.corrcoef(bowls[-1], own)[0, 1] > 0.7 and bowls[-1].mean() == pytest.approx(own.mean(), rel=0.1)
        own[:], physics.data.qpos = bowls[-1], ours.qpos
        physics.forward()
        for _ in range(5):
            assert_close(ours.step(np.zeros(12))[0], theirs.step(np.zeros(12))[0], 1e-3)
    assert not np.array_equal(bowls[0], bowls[1])


KERNELS = [SMALL, "point_mass-hard-v0", "manipulator-bring_ball-v0"]


@pytest.mark.parametrize("task", sweep(KERNELS, quick=[SMALL]))
def test_kernels_start_and_step_as_dm_control_does(task):
    envs, reference = batch(task, 8, observation="flat"), suite_reference(task)
    starts = benchmark["start_errors"](task, envs, reference, episodes=4)
    assert len(starts) == 32 and max(starts) < 1e-3
    errors = benchmark["step_errors"](task, envs, reference, steps=100, every=10)
    assert (np.median(errors, 0) < 1e-4).all() and (np.percentile(errors, 90, 0) < 1e-2).all()


def test_an_episode_ends_as_shimmys_does_and_the_next_starts_alike():
    envs, reference = batch(SMALL, autoreset_mode="SameStep"), suite_reference(SMALL)
    assert envs.single_observation_space == reference.observation_space
    observations, info = envs.reset(seed=5)
    assert_close(row(observations, 2), reference.reset(seed=7)[0], 1e-5)
    assert info["timestep.step_type"].tolist() == [0] * 3
    for _ in range(1000):
        observations, _, terminated, truncated, info = envs.step(np.zeros((3, 2)))
        want = reference.step(np.zeros(2))
        told = info.get("final_info", info)
        assert (terminated[2], truncated[2], {name: told[name][2] for name in want[4]}) == want[2:]
    assert_close(info["final_obs"][2], want[0], 1e-3)
    assert_close(row(observations, 2), reference.reset()[0], 1e-5)
    assert envs.np_random[2].rand() == reference.unwrapped.np_random.rand()


@pytest.mark.filterwarnings("ignore::UserWarning")  # about infinite bounds
def test_a_single_env_passes_gymnasiums_checks_and_copies_with_its_stream():
    env, reference = gym.make(f"warpenvs/{SMALL}").unwrapped, suite_reference(SMALL)
    check_env(env, skip_render_check=True)
    assert_close(env.reset(seed=4)[0], reference.reset(seed=4)[0], 1e-5)
    assert_close(copy.deepcopy(env).reset()[0], reference.reset()[0], 1e-5)


@pytest.mark.parametrize("backend", ["mujoco", "warp"])
def test_repeats_and_stacks_are_those_of_wrappers(backend):
    """1,000 is no multiple of 3, so the last step is a short one."""
    task = "point_mass-hard-v0"
    ours, theirs = gym.make(f"warpenvs/{task}", backend=backend, **STACKED), suite_reference(task, **STACKED)
    assert ours.observation_space == theirs.observation_space
    got, want = ours.reset(seed=2), theirs.reset(seed=2)
    assert_close(got[0], want[0], 1e-6)
    directions, rewards = ours.unwrapped.get_variable("directions"), []
    while len(want) == 2 or not want[3]:
        action = np.linalg.solve(directions.T, -20 * want[0]["position"][-1]).astype(np.float32)
        got, want = ours.step(action), theirs.step(action)
        assert_close(got[0], want[0], 1e-4)
        assert got[1] == pytest.approx(want[1], abs=1e-3) and got[2:] == want[2:]
        rewards.append(got[1])
    assert len(rewards) == 334 and rewards[-2:] == pytest.approx([3, 1], abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("output", ["numpy", "torch"])
def test_images_are_stacked_within_episodes(output):
    task, keywords = "point_mass-easy-v0", {"observation": ["rgb", "state"], "width": 24, "height": 24, "camera_id": 1}
    shared = {"autoreset_mode": "SameStep", "max_episode_steps": 3, "output": output, **keywords}
    stacked, plain = batch(task, frame_stack=3, **shared), batch(task, **shared)
    assert stacked.single_observation_space["rgb"].shape == (3, 24, 24, 3)
    assert stacked.single_observation_space["position"].shape == (3, 2)
    actions = np.ones((3, 2)) if output == "numpy" else torch.ones(3, 2)
    frames = [np.array(plain.reset(seed=0)[0]["rgb"].tolist())] * 3
    assert_same(stacked.reset(seed=0)[0]["rgb"].tolist(), np.stack(frames, 1).tolist())
    for step in range(1, 6):
        (got, *_, got_info), (want, *_, want_info) = stacked.step(actions), plain.step(actions)
        if step == 3:
            finals = [x["final_obs"] for x in (got_info, want_info)]
            got_last, want_last = (x[1]["rgb"] if output == "numpy" else x["rgb"][1] for x in finals)
            assert got_last.tolist() == [frames[1][1].tolist(), frames[2][1].tolist(), want_last.tolist()]
        newest = np.array(want["rgb"].tolist())
        frames = [newest] * 3 if step == 3 else [*frames[1:], newest]
        assert got["rgb"].tolist() == np.stack(frames, 1).tolist()
    assert not np.array_equal(frames[0], frames[2])

    saved = stacked.snapshot()
    after = stacked.reset(options={"reset_mask": np.array([True, False, False])})[0]["rgb"]
    assert after[1:].tolist() == got["rgb"][1:].tolist() and after[0, 0].tolist() == after[0, 2].tolist()
    restored = stacked.restore(saved)["rgb"]
    assert restored[1:].tolist() == got["rgb"][1:].tolist() and restored[0].tolist() == [frames[2][0].tolist()] * 3
    if output == "torch":
        with no_host_reads():
            stacked.step(actions)
        return
    single = gym.make(f"warpenvs/{task}", frame_stack=3, **keywords)
    first, second = single.reset(seed=0)[0]["rgb"], single.step(actions[0])[0]["rgb"]
    assert second.shape == single.observation_space["rgb"].shape and (second[:2] == first[1:]).all()


@pytest.mark.parametrize("keywords", [{"action_repeat": 0}, {"frame_stack": 1.5}, {"episode_length": -1}])
def test_bad_counts_are_refused(keywords):
    with pytest.raises((TypeError, ValueError), match=next(iter(keywords))):
        eager(SMALL, **keywords)


def test_a_missing_package_is_named(monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda name, *rest: None if name == "dm_control" else find(name))
    with pytest.raises(DependencyNotInstalled, match=r"warpenvs\[dm-control\]"):
        batch(SMALL)


@pytest.mark.slow
def test_making_an_env_does_not_import_dm_control():
    code = f"gymnasium.make('warpenvs/{SMALL}', backend='mujoco').reset(); assert 'dm_control' not in sys.modules"
    subprocess.run([sys.executable, "-c", f"import sys, gymnasium, warpenvs; {code}"], check=True)


@pytest.mark.usefixtures("one_torch_thread")
def test_sb3_and_cleanrl_take_the_ids():
    from stable_baselines3 import PPO

    from warpenvs.adapters import cleanrl, sb3

    envs = sb3.make_vec_env(SMALL, 2, seed=0, device="cpu", max_episode_steps=5)
    agent = PPO("MultiInputPolicy", envs, n_steps=8, batch_size=16, n_epochs=1, device="cpu").learn(16)
    assert [episode["l"] for episode in agent.ep_info_buffer] == [5, 5]
    assert envs.reset()["dist_to_target"].shape == (2, *envs.observation_space["dist_to_target"].shape) == (2, 1)

    envs = cleanrl.make_vec_env(SMALL, 2, normalize=True, device="cpu", max_episode_steps=1)
    assert envs.reset(seed=0)[0].shape == (2, 12)
    assert envs.step(np.zeros((2, 2)))[4]["final_info"][0]["episode"]["l"] == 1


@pytest.mark.usefixtures("one_torch_thread")
def test_a_trained_policy_is_scored_on_dm_control(tmp_path):
    from warpenvs.cli import main
    from warpenvs.run import load_policy
    from warpenvs.run.train.evaluation import evaluate

    config, run = tmp_path / "short.toml", tmp_path / "run"
    config.write_text(f"task = '{SMALL}'\nnum_envs = 8\ntotal_steps = 256\nmax_episode_steps = 5\ndevice = 'cpu'")
    assert not main(["train", str(config), "--out", str(run)])
    ours, theirs = (evaluate(run, episodes=50, reference=reference, device="cpu") for reference in (False, True))
    assert (theirs.env, theirs.mean_length) == ("dm_control", 5)
    assert ours.returns == theirs.returns and any(theirs.returns)
    assert load_policy(run)(suite_reference(SMALL).reset(seed=0)[0]).shape == (2,)
