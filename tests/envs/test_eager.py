"""`backend="mujoco"`, against Gymnasium's own envs and against the kernel."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from batches import MUJOCO_TASKS, assert_same
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env
from rover import Rover

import warpenvs
from warpenvs.compiler import Kernel
from warpenvs.envs.registry import entries


@pytest.fixture(autouse=True)
def only_here():
    registries = [(each, dict(each)) for each in (gym.registry, entries())]
    yield
    for registry, before in registries:
        registry.clear()
        registry.update(before)


@pytest.fixture
def no_kernels(monkeypatch):
    monkeypatch.setattr(Kernel, "__init__", lambda *_: pytest.fail("a kernel was traced"))


def rover(**members):
    gym.registry.pop("Eager-v0", None)
    warpenvs.register("Eager-v0", type("Eager", (Rover,), members), 30)
    return "Eager-v0"


def actions_of(env, count):
    env.action_space.seed(0)
    return [1.2 * env.action_space.sample() for _ in range(count)]


@pytest.mark.parametrize("task", MUJOCO_TASKS)
def test_a_stock_task_is_gymnasiums_through_resets(task, no_kernels):
    ours, reference = gym.make(f"warpenvs/{task}", backend="mujoco"), gym.make(task)
    assert (ours.observation_space, ours.action_space) == (reference.observation_space, reference.action_space)
    for seed in (3, None):
        assert_same(ours.reset(seed=seed), reference.reset(seed=seed), 1e-9)
        for action in actions_of(reference, 20):
            assert_same(ours.step(action), reference.step(action), 1e-6)


def test_a_users_task_has_the_seeds_terrain_and_types_of_its_kernel():
    ours, kernel = gym.make(rover(), backend="mujoco"), gym.make("Eager-v0", backend="warp")
    assert (ours.observation_space, ours.action_space) == (kernel.observation_space, kernel.action_space)
    for seed in (3, None):
        assert_same(ours.reset(seed=seed), kernel.reset(seed=seed), 1e-6)
        for action in actions_of(kernel, 3):
            assert_same(ours.step(action), kernel.step(action), 1e-3)
    moved = kernel.unwrapped.qpos + 0.1, kernel.unwrapped.qvel
    for env in (ours, kernel):
        env.unwrapped.set_state(*moved)
    assert_same(ours.step(action), kernel.step(action), 1e-3)


def test_rules_see_numbers_and_may_keep_notes(no_kernels, capsys):
    notes = []

    def reward(self, sim, action):
        notes.append(float(sim.body("ball").xpos[2]))
        print(f"{sim.steps} {sim.vars.steps} {action.tolist()}")
        return 1.0 if sim.qpos[2] > -1 else 0.0

    env = gym.make(rover(reward=reward), backend="mujoco")
    env.reset(seed=0)
    assert env.step([0.5, 9.0])[1] == 1 and capsys.readouterr().out == "1 0 [0.5, 1.0]\n"
    assert notes == [pytest.approx(env.unwrapped.data.body("ball").xpos[2])]


def test_it_passes_the_checker_and_is_copied_with_its_state(no_kernels):
    env = gym.make(rover(), backend="mujoco").unwrapped
    with pytest.warns(UserWarning, match="infinity"):
        check_env(env)
    env.reset(seed=0)
    env.step(np.ones(2))
    copies = [copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
    want = env.step(np.ones(2)), env.reset()
    assert_same([(each.step(np.ones(2)), each.reset()) for each in copies], [want, want])


def test_a_blow_up_ends_the_episode_and_leaves_no_log(tmp_path, monkeypatch, capfd):
    def apply_action(self, sim, action, rng):
        sim.qfrc_applied = 1e30 * action[0]

    monkeypatch.chdir(tmp_path)
    env = gym.make(rover(apply_action=apply_action), backend="mujoco").unwrapped
    observation, _ = env.reset(seed=0)
    with pytest.warns(RuntimeWarning, match="the state was not finite"):
        assert_same(env.step([1, 0]), (observation, 0.0, False, True, {"diverged": True}))
    assert env.step([0, 0])[3] and not list(tmp_path.iterdir()) and capfd.readouterr() == ("", "")
    env.reset()
    assert not env.step([0, 0])[3]


def test_a_tasks_own_keyword_named_backend_stays_its_own():
    assert gym.make(rover(backend="a"), backend="mujoco").unwrapped.backend == "mujoco"
    assert gym.make_vec("Eager-v0", 1, backend="b").unwrapped.backend == "b"


@pytest.mark.parametrize(
    "task, keywords, words",
    [
        ("CartPole-v1", {}, "not on a model file"),
        ("MoviA-v0", {}, "not on a model file"),
        ("Ant-v5", {"backend": "mjx"}, '"warp" or "mujoco"'),
        ("Ant-v5", {"variation": {"light": 2}}, "takes no variation="),
        ("Ant-v5", {"width": 64}, "takes no width="),
        ("Ant-v5", {"observation": "rgb"}, '"state" or "flat"'),
        ("Ant-v5", {"seed": 0}, "pass it to reset"),
        ("Ant-v5", {"ctrl_cost": 0}, "Did you mean 'ctrl_cost_weight'"),
    ],
)
def test_what_it_cannot_do_is_refused(task, keywords, words):
    with pytest.raises((TypeError, ValueError), match=words):
        gym.make(f"warpenvs/{task}", **{"backend": "mujoco", **keywords})


def test_mistakes_in_calls():
    with pytest.raises(ValueError, match='vectorization_mode="sync"'):
        gym.make_vec("warpenvs/Ant-v5", 2, backend="mujoco")
    env = gym.make_vec("warpenvs/Ant-v5", 2, "sync", backend="mujoco").envs[0].unwrapped
    with pytest.raises(ResetNeeded):
        env.step(np.zeros(8))
    env.reset()
    with pytest.raises(ValueError, match="Action dimension mismatch"):
        env.step(np.zeros(7))
    env = gym.make(rover(reward=lambda self, sim, action: sim.qpos.fill(1) or 0), backend="mujoco")
    env.reset()
    with pytest.raises(ValueError, match="reward changes sim"):
        env.step(np.zeros(2))
