"""Scripts written for Gymnasium's envs: their attributes, wrappers and ways to vectorise."""

import multiprocessing

import gymnasium as gym
import mujoco
import numpy as np
import pytest
import torch
from batches import MUJOCO_TASKS, TASK_SWEEP, actions_for, assert_same, make, make_reference, python
from gymnasium.wrappers import vector
from tiers import sweep


@pytest.mark.parametrize("task", TASK_SWEEP)
def test_attributes_are_the_references(task):
    env, reference = gym.make(f"warpenvs/{task}"), gym.make(task).unwrapped
    env.reset(seed=0), reference.reset(seed=0)
    ours = env.unwrapped
    if task in MUJOCO_TASKS:
        assert isinstance(ours.model, mujoco.MjModel)
        assert_same(
            (ours.dt, ours.frame_skip, ours.init_qvel), (reference.dt, reference.frame_skip, reference.init_qvel)
        )
        assert_same((ours.init_qpos, ours.model.body_mass), (reference.model.qpos0, reference.model.body_mass))
        assert_same((ours.data.qpos, ours.data.qvel), (reference.data.qpos, reference.data.qvel), 1e-15)
        assert not hasattr(ours, "state")
    else:
        np.testing.assert_array_equal(ours.state, reference.state)
        shared = [name for name in ours._constants() if hasattr(reference, name)]
        assert len(shared) >= 6 and not hasattr(ours, "model")
        for name in shared:
            assert env.get_wrapper_attr(name) == getattr(reference, name) or np.isclose(
                getattr(ours, name), getattr(reference, name), 1e-15, 0
            ), name


@pytest.mark.parametrize("task", MUJOCO_TASKS)
def test_observation_structure_is_the_references(task):
    ours = gym.make(f"warpenvs/{task}", backend="mujoco").unwrapped
    switches = [name for name in ours._constants() if name.endswith("_observation")]
    for keywords in ({}, dict.fromkeys(switches, False)):
        envs = gym.make(f"warpenvs/{task}", backend="mujoco", **keywords), gym.make(task, **keywords)
        got, want = (getattr(env.unwrapped, "observation_structure", None) for env in envs)
        assert got == want and list(got or ()) == list(want or ())


@pytest.mark.parametrize("backend", ["warp", "mujoco"])
def test_data_and_get_body_com_are_the_references_at_the_same_state(backend):
    ours, reference = gym.make("warpenvs/Ant-v5", backend=backend).unwrapped, gym.make("Ant-v5").unwrapped
    ours.reset(seed=0), reference.reset(seed=0)
    assert ours.observation_structure == reference.observation_structure
    assert_same(ours.get_body_com("torso"), reference.get_body_com("torso"), 1e-12)
    action = np.full(8, 0.25, np.float32)
    for _ in range(20):
        ours.step(action)
    data, reference.data.ctrl = ours.data, action
    reference.set_state(ours.qpos, ours.qvel)
    mujoco.mj_rnePostConstraint(reference.model, reference.data)
    ours.step(-action), ours.data.xpos  # which must leave the earlier one as it was
    names = "qpos qvel ctrl xpos xipos site_xpos cinert cvel cfrc_ext qfrc_actuator qfrc_constraint ten_length"
    assert_same(*[{name: getattr(each, name) for name in names.split()} for each in (data, reference.data)], 1e-5)
    assert_same(data.body("torso").xpos, reference.data.body("torso").xpos, 1e-12)
    assert abs(data.cfrc_ext).max() > 1
    for array in (data.cvel, data.body(1).xpos):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 1
    with pytest.raises(AttributeError, match="set_state"):
        data.qpos = 0
    with pytest.raises(AttributeError, match="Did you mean 'xpos'"):
        _ = data.xposs


def test_state_can_be_assigned():
    env, reference = gym.make("warpenvs/CartPole-v1"), gym.make("CartPole-v1")
    for each in (env, reference):
        each.reset(seed=0)
        each.unwrapped.state = np.array([0.1, 0.2, -0.05, 0.4])
    assert_same(env.step(1), reference.step(1))


def test_a_change_that_would_do_nothing_is_not_silent():
    pole, ant = gym.make("warpenvs/CartPole-v1").unwrapped, gym.make("warpenvs/Ant-v5").unwrapped
    pole.reset(), ant.reset()
    with pytest.raises(AttributeError, match="gravity is compiled into the env"):
        pole.gravity = 1
    for copy in (pole.state, ant.data.qpos, ant.init_qpos):
        with pytest.raises(ValueError, match="read-only"):
            copy[0] = 1
    with pytest.raises(AttributeError, match="compiled into the env"):
        ant._ctrl_cost_weight = 5
    model = ant.model
    ant.reset()
    model.body_mass[1] *= 2
    with pytest.warns(UserWarning, match="changes to `model` have no effect"):
        ant.reset()


def test_call_get_attr_and_set_attr():
    envs, reference = (
        make("CartPole-v1", 3, render_mode="rgb_array"),
        make_reference("CartPole-v1", 3, render_mode="rgb_array"),
    )
    envs.reset(seed=0), reference.reset(seed=0)
    for values in (np.full(4, 0.1), [np.full(4, 0.01 * k) for k in range(3)]):
        envs.set_attr("state", values), reference.set_attr("state", values)
        assert_same(envs.get_attr("state"), reference.get_attr("state"))
    for name in ("gravity", "render_mode", "action_space", "np_random_seed"):
        assert envs.get_attr(name) == reference.get_attr(name)
    assert_same(tuple(envs.call("render")), reference.call("render"))
    for mistake in (lambda: envs.get_attr("mass"), lambda: envs.set_attr("gravity", 1), lambda: envs.call("step", 0)):
        with pytest.raises(AttributeError, match=r"mass|gravity|step"):
            mistake()
    with pytest.raises(ValueError, match=r"state must have shape \(3, 4\)"):
        envs.set_attr("state", [np.zeros(4)] * 2)


def test_data_is_split_by_env():
    envs, reference = make("Hopper-v5", 2), make_reference("Hopper-v5", 2)
    envs.reset(seed=0), reference.reset(seed=0)
    assert_same(*([data.qpos for data in each.get_attr("data")] for each in (envs, reference)), 1e-15)


START_METHODS = [name for name in ("fork", "spawn") if name in multiprocessing.get_all_start_methods()]
WRAPPERS = {
    "NormalizeObservation": vector.NormalizeObservation,
    "NormalizeReward": vector.NormalizeReward,
    "ClipAction": vector.ClipAction,
    "RescaleAction": lambda envs: vector.RescaleAction(envs, np.float32(0), np.float32(2)),
    "ClipReward": lambda envs: vector.ClipReward(envs, -1, 0),
    "TransformObservation": lambda envs: vector.TransformObservation(envs, np.tanh),
    "FlattenObservation": vector.FlattenObservation,
    "DtypeObservation": lambda envs: vector.DtypeObservation(envs, np.float32),
    "DictInfoToList": vector.DictInfoToList,
    "NumpyToTorch": lambda envs: vector.NumpyToTorch(envs),
}


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
@pytest.mark.parametrize("task", ["Pendulum-v1", "Reacher-v5"])
def test_gymnasiums_vector_wrappers(task, wrap):
    envs, reference = (wrap(build(task, 8, max_episode_steps=4)) for build in (make, make_reference))
    assert_same(envs.reset(seed=0), reference.reset(seed=0), 1e-4)
    for actions in actions_for(envs.unwrapped, 12):
        actions = torch.tensor(actions) if wrap is WRAPPERS["NumpyToTorch"] else actions
        assert_same(envs.step(actions), reference.step(actions), 1e-4)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("context", sweep(START_METHODS, quick=START_METHODS[:1]))
def test_async_mode(context):
    envs = make("Hopper-v5", 2, max_episode_steps=4, render_mode="rgb_array")
    start = envs.reset(seed=0)
    frame = envs.render()[1]  # so that the parent has helper threads when it forks
    options = {"vector_kwargs": {"context": context}, "max_episode_steps": 4, "render_mode": "rgb_array"}
    workers = gym.make_vec("warpenvs/Hopper-v5", 2, "async", **options)
    try:
        assert_same(workers.reset(seed=0), start)
        assert_same(workers.render()[1], frame)
        for actions in actions_for(envs, 10):
            assert_same(workers.step(actions), envs.step(actions))
    finally:
        workers.close()


@pytest.mark.slow
def test_an_id_with_its_module_needs_no_import():
    code = (
        "import gymnasium\n"
        "for mode in (None, 'sync', 'async'):\n"
        "    envs = gymnasium.make_vec('warpenvs:warpenvs/Ant-v5', 2, mode)\n"
        "    print(envs.reset(seed=0)[0].sum())\n"
        "    envs.close()"
    )
    sums = python(code).stdout.split()
    assert len(sums) == 3 and len(set(sums)) == 1
