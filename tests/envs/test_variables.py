"""Variables from outside and across resets, and episodes that a task truncates."""

import pickle

import gymnasium as gym
import numpy as np
import pytest
import torch
from host_reads import no_host_reads

import warpenvs
from warpenvs import Persistent
from warpenvs.data.record.robot_source import RobotScenes
from warpenvs.envs.kernel.program import Program
from warpenvs.run import RolloutConfig, rollout
from warpenvs.run.agreement import agreement
from warpenvs.run.train.config import TrainConfig
from warpenvs.run.train.evaluation import evaluate
from warpenvs.run.train.training import train

ZEROS = np.zeros((3, 1), np.float32)


class Ladder(warpenvs.Task):
    """An episode lasts for as many steps as its level, and each is one level up."""

    xml_file = "slider.xml"

    def variables(self):
        return {"level": Persistent(1), "best": Persistent([0.5, 1.5]), "goal": np.eye(2), "stop": False}

    def reset(self, sim, rng):
        sim.vars.level += 1

    def reward(self, sim, action):
        return sim.vars.goal[0, 1]

    def terminated(self, sim):
        return sim.vars.stop

    def truncated(self, sim):
        return sim.steps >= sim.vars.level

    def update(self, sim, action, rng):
        sim.vars.best += 1

    def observe(self, sim):
        return np.hstack([sim.vars.level, sim.steps, sim.vars.best])


warpenvs.register("Ladder-v0", Ladder)


def make(**keywords):
    return gym.make_vec("Ladder-v0", 3, threads=1, **keywords).unwrapped


@pytest.mark.parametrize("backend", ["warp", "mujoco"])
def test_a_single_env_climbs(backend):
    env = gym.make("Ladder-v0", backend=backend).unwrapped
    assert env.get_variable("level") == 1
    for level in (2, 3):
        assert env.reset(seed=0)[0][0] == level
        flags = [env.step(ZEROS[0])[2:4] for _ in range(level)]
        assert flags == [(False, False)] * (level - 1) + [(False, True)]
        assert type(flags[-1][1]) is bool
    env.set_variable("goal", [[0, 7], [0, 0]])
    env.set_variable("level", 10)
    env = pickle.loads(pickle.dumps(env))
    assert env.step(ZEROS[0])[1] == 7
    assert env.reset()[0].tolist() == [11, 0, 6.5, 7.5]
    np.testing.assert_array_equal(env.get_variable("goal"), np.eye(2))


def test_truncation_resets_an_env_alone_and_keeps_its_last_observation():
    envs = make(autoreset_mode="SameStep")
    envs.set_variable("level", [0, 1, 5])
    envs.reset(seed=0)
    obs, _, terminated, truncated, info = envs.step(ZEROS)
    assert (truncated.tolist(), terminated.any(), "diverged" in info) == ([True, False, False], False, False)
    assert (info["final_obs"][0][:2].tolist(), obs[:, :2].tolist()) == ([1, 1], [[2, 0], [2, 1], [6, 1]])
    saved = envs.snapshot()
    envs.rebuild()
    assert envs.reset()[0][:, 0].tolist() == [3, 3, 7]
    envs.restore(saved)
    assert envs.get_variable("level").tolist() == [2, 2, 6]


@pytest.mark.parametrize("convert", [np.array, torch.tensor])
@pytest.mark.parametrize("output", ["numpy", "torch"])
def test_masked_writes(output, convert):
    envs = make(output=output)
    envs.reset(seed=0)
    mask = convert([True, False, True])
    goals = np.arange(12.0).reshape(3, 2, 2)
    envs.set_variable("goal", convert(goals), mask)
    envs.set_variable("level", convert(2**30 + 1), mask)
    envs.set_variable("best", convert([8.0, 9.0]), ~mask)
    envs.set_variable("stop", convert([False, False, True]))
    assert envs.get_variable("goal").tolist() == [goals[0].tolist(), np.eye(2).tolist(), goals[2].tolist()]
    assert envs.get_variable("level").tolist() == [2**30 + 1, 2, 2**30 + 1]
    assert envs.get_variable("best").tolist() == [[0.5, 1.5], [8, 9], [0.5, 1.5]]
    assert envs.get_variable("stop").tolist() == [False, False, True]
    _, reward, terminated, *_ = envs.step(ZEROS)
    assert (reward.tolist(), terminated.tolist()) == ([1, 0, 9], [False, False, True])


def test_tensors_are_not_read_and_a_nan_does_not_outlive_its_episode():
    envs = make(output="torch", autoreset_mode="SameStep")
    envs.reset(seed=0)
    mask, actions = torch.tensor([False, True, False]), torch.zeros(3, 1)
    with no_host_reads():
        envs.set_variable("best", envs.get_variable("best") / 0, mask)
        envs.set_variable("level", envs.get_variable("level") + 5)
        obs, *_, info = envs.step(actions)
    assert info["diverged"].tolist() == mask.tolist()
    assert obs[1].tolist() == [8, 0, 0.5, 1.5]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("levle", 1), "Did you mean 'level'"),
        (("level", 0.5), "holds ints"),
        (("level", torch.zeros(3)), "must hold integers"),
        (("level", [1, 2]), r"shape \(3,\)"),
        (("best", np.nan), "finite"),
        (("best", 1e39), "range of float32"),
        (("level", 1, np.ones(2, bool)), "mask must have shape"),
    ],
)
def test_bad_writes_are_refused(arguments, words):
    with pytest.raises((TypeError, ValueError), match=words):
        make().set_variable(*arguments)


@pytest.mark.slow
def test_check_agrees():
    found = agreement("Ladder-v0", {}, steps=9)
    assert (found.steps, found.episodes, found.difference) == (9, 3, None)


def test_each_build_of_a_rollout_starts_as_a_new_env_does():
    summary = rollout(RolloutConfig("Ladder-v0", 3, device="cpu", threads=1, episodes=6, num_rebuilds=2))
    assert [build.lengths.mean for build in summary.rebuilds] == [2, 2]


def test_each_episode_on_the_reference_starts_as_a_new_env_does(tmp_path, one_torch_thread):
    small = {"total_steps": 6, "rollout_steps": 2, "minibatches": 1, "hidden": (2,), "threads": 1, "device": "cpu"}
    train(TrainConfig("Ladder-v0", 3, **small), tmp_path)
    assert evaluate(tmp_path, episodes=52, reference=True, device="cpu").mean_length == 2


def test_each_recorded_scene_starts_as_a_new_env_does():
    envs = make(autoreset_mode="Disabled")
    scenes = RobotScenes(envs._task, "level", lambda observations: observations[:, :1] / 10)
    actions = [scene.arrays["actions.npy"] for _ in range(2) for scene in scenes.simulate(envs, [0, 1, 2], 2)]
    np.testing.assert_allclose(actions, 0.2)


def test_released_tasks_keep_their_names():
    variant = type("Variant", (Ladder,), {"truncated": False, "truncate": lambda self, x: x})
    task = variant.__build__("Variant", {"truncated": True}, ())
    assert task.rules.truncated is True
    assert Program(task, ()).observation_size == 4


@pytest.mark.parametrize("own", ["no such folder", ("a", "b"), 3, None])
def test_a_released_task_may_have_its_own_package_dir(own):
    variant = type("Variant", (Ladder,), {"package_dir": own})
    assert variant.__build__("Variant", {"package_dir": own}, ()).rules.package_dir == own


def test_a_released_snapshot_may_hold_a_package_dir():
    envs = make()
    observation = envs.reset(seed=0)[0]
    saved = envs.snapshot()
    saved._header["keywords"] = saved._header["keywords"] | {"package_dir": "meshes"}
    np.testing.assert_array_equal(make().restore(saved), observation)
