"""All of the viewer that needs neither a browser nor the `viewer` extra."""

import sys
from contextlib import closing

import mujoco
import numpy as np
import pytest
from viewed import GEOMS, MARKUP, RANDOMIZE

from warpenvs.cli import main
from warpenvs.envs.building import build_task
from warpenvs.run.view import layout
from warpenvs.run.view.dials import dial, dials
from warpenvs.run.view.pushes import DAMPING, STIFFNESS, Push, grip_at, velocity_change
from warpenvs.run.view.session import ViewSession
from warpenvs.run.view.source import view_source

LIMIT = 40


@pytest.fixture(scope="module")
def source():
    return view_source("Viewed-v0", {"randomize": RANDOMIZE, "max_episode_steps": LIMIT, "device": "cpu", "threads": 1})


@pytest.fixture(scope="module")
def envs(source):
    with closing(source.envs()) as envs:
        yield envs


def started(source, envs):
    envs.reset(seed=0)
    return ViewSession(envs, source.policy(envs))


def test_geoms_are_drawn_where_the_kernel_has_them(source, envs):
    session = started(source, envs)
    model = session.mirror.nominal
    geoms = [model.geom(name).id for name in GEOMS]
    for _ in range(LIMIT + 3):  # past a reset, which draws new sizes and goals
        session.step()
        poses = session.mirror.poses()
        np.testing.assert_allclose(poses.positions[:, geoms].reshape(4, -1), session.info["places"], atol=1e-6)
    sizes = envs.get_parameter("size")
    np.testing.assert_array_equal(poses.scales, np.c_[np.ones((4, 2)), sizes[:, 2:]])
    halves = envs.qpos[:, 3] / 2
    turns = np.c_[np.cos(halves), np.zeros(4), np.sin(halves), np.zeros(4)]
    np.testing.assert_allclose(abs((poses.quaternions[:, geoms[-1]] * turns).sum(1)), 1, atol=1e-12)


def test_contacts_are_those_of_each_envs_own_terrain_and_parameters(source):
    with closing(source.envs()) as envs:
        session = ViewSession(envs, lambda _: np.zeros((4, 1)))
        for _ in range(LIMIT - 1):
            session.step()
        supports = envs.step(np.zeros((4, 1)))[0][:, -3:]
    model, data = session.mirror.model, session.mirror.data
    assert np.ptp(supports[:, 2]) > 1
    for env, support in enumerate(supports):
        session.mirror.forward(env)
        mujoco.mj_rnePostConstraint(model, data)
        np.testing.assert_allclose(data.cfrc_ext[2, 3:], support, atol=0.01 * support[2])


def test_rewards_add_up_over_an_episode_and_start_again(source, envs):
    session = started(source, envs)
    assert session.term_names == ["bonus", MARKUP] and session.info_names == ["x", "places"]
    efforts = np.zeros(4)
    for _ in range(LIMIT):
        session.step()
        efforts += session.info[MARKUP]
    np.testing.assert_allclose(session.sums, np.c_[LIMIT + efforts, np.full(4, LIMIT), efforts], rtol=1e-6)
    assert session.steps.tolist() == [LIMIT] * 4
    session.step()
    assert not session.sums.any() and not session.steps.any()
    session.step()
    np.testing.assert_array_equal(session.sums, session.history[-1])
    session.reset()
    assert not session.sums.any() and not session.steps.any()


def test_a_push_moves_its_own_env_and_no_other_and_ends_with_the_episode(source, envs):
    def places(target):
        session = started(source, envs)
        if target is not None:
            session.pushes[0] = Push(2, session.mirror.model.geom("ball").id, np.zeros(3), target)
        for _ in range(LIMIT):
            session.step()
        assert not session.pushes
        return session.info["places"][:, 3:6]

    target = np.array([0.7, -0.4, 1.0])
    free, pushed = places(None), places(target)
    np.testing.assert_array_equal(pushed[[0, 1, 3]], free[[0, 1, 3]])
    np.testing.assert_allclose(pushed[2, :2], target[:2], atol=0.02)
    assert 0.7 < pushed[2, 2] < 1.0  # it sags under its weight


BRICK = """
<mujoco><option gravity="0 0 0"/><worldbody>
  <body pos="1 2 3" euler="10 20 30"><freejoint/><geom type="box" size=".1 .2 .3" mass="{mass}"/></body>
</worldbody></mujoco>
"""


def brick(mass=2.0):
    model = mujoco.MjModel.from_xml_string(BRICK.format(mass=mass))
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    return model, data


@pytest.mark.parametrize("mass", [1e-3, 1e3])
def test_a_push_at_the_centre_is_an_implicit_spring_whatever_the_mass(mass):
    model, data = brick(mass)
    pull, dt = np.array([0.1, -0.2, 0.3]), 0.05
    change = velocity_change(model, data, Push(0, 0, np.zeros(3), data.xpos[1] + pull), dt)
    np.testing.assert_allclose(change[:3], dt * (STIFFNESS * (pull - dt * change[:3]) - DAMPING * change[:3]))
    np.testing.assert_allclose(change[3:], 0, atol=1e-12)


def test_a_push_is_an_impulse_at_the_point_that_is_held():
    model, data = brick()
    point = data.xpos[1] + data.xmat[1].reshape(3, 3) @ [0.1, 0.15, -0.2]
    data.qvel = velocity_change(model, data, Push(0, 0, grip_at(model, data, 0, point), point + 0.3), 0.02)
    mujoco.mj_forward(model, data)
    mujoco.mj_subtreeVel(model, data)
    momentum = 2.0 * data.subtree_linvel[1]
    assert momentum.sum() > 0.1
    np.testing.assert_allclose(data.subtree_angmom[1], np.cross(point - data.xpos[1], momentum), atol=1e-12)
    assert abs(grip_at(model, data, 0, point + 100)).tolist() == [0.1, 0.2, 0.3]


@pytest.mark.parametrize("dt", [0.002, 0.05, 1.0])
def test_a_corner_settles_at_the_mouse_however_long_a_step_is(dt):
    model, data = brick()
    model.opt.timestep = min(dt, 0.01)
    push = Push(0, 0, np.array([0.1, 0.2, 0.3]), np.array([1.3, 2.4, 3.2]))
    for _ in range(round(max(3 / dt, 30))):
        data.qvel += velocity_change(model, data, push, dt)
        mujoco.mj_step(model, data, round(dt / model.opt.timestep))
        mujoco.mj_forward(model, data)
    np.testing.assert_allclose(data.xpos[1] + data.xmat[1].reshape(3, 3) @ push.grip, push.target, atol=0.02)


def test_a_dial_changes_one_number_of_a_tunable_within_its_range(source):
    with closing(source.envs()) as envs:
        session = started(source, envs)
        found = {each.label: each for each in dials(envs)}
        ranges = {label: (each.low, each.high, each.step) for label, each in found.items()}
        assert ranges == {"wage": (0, 10, 0.1), "counts[0]": (0, 8, 1), "counts[1]": (-1, 1, 1), "paid": (0, 1, 1)}
        for label, value, bonus in [("wage", 2.5, 2.5), ("counts[1]", -7, 1.5), ("paid", False, -1)]:
            found[label].turn(envs, value)
            session.step()
            assert session.info["bonus"].tolist() == [bonus] * 4
        assert envs.get_tunable("counts").tolist() == [2, -1]


@pytest.mark.parametrize("declared", [None, (0.5, 2.5), (3.0, 3.0)])
@pytest.mark.parametrize("value", [0, -3, 2**31 - 1, 0.0, 3.0, -2.5e-7, 1e9, float("inf")])
def test_any_value_gets_a_slider_that_holds_it(value, declared):
    made = dial("x", (), value, declared)
    assert made.low <= made.value <= made.high < np.inf and made.step > 0
    assert made.value == value or np.isinf(value)
    assert {type(x) for x in (made.value, made.low, made.high, made.step)} == {type(value)}


def test_envs_side_by_side_do_not_overlap(source, envs):
    mirror = started(source, envs).mirror
    np.testing.assert_allclose(
        layout.grid(mirror.nominal, mirror.poses())[:, :2] / 4.8, [[0, 0], [1, 0], [0, 1], [1, 1]]
    )


@pytest.mark.parametrize(("task", "roams"), [("Ant-v5", True), ("Hopper-v5", True), ("InvertedPendulum-v5", False)])
def test_the_camera_follows_what_may_leave(task, roams):
    assert layout.roams(build_task(task, {}, ()).system.mj_model) == roams


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("CartPole-v1", "CartPole-v1 has no MuJoCo model"),
        ("Ant-v6", "Ant-v5"),
        ("runs/missing", "runs/missing holds no training run"),
        ("Ant-v5 --policy zeros", "there is no policy 'zeros'"),
        ("Ant-v5 --num-envs 257", "at most 256 envs"),
        ("Ant-v5 --set steps=3", "there is no key 'steps'"),
        ("Ant-v5 --set keywords.ctrl_cost=3", "ctrl_cost_weight"),
        ("Ant-v5", 'view needs the viewer extra: pip install ".[viewer]"'),
    ],
)
def test_mistakes_and_a_missing_extra_are_named(arguments, message, capsys, monkeypatch):
    for name in ("viser", "mjviser"):
        monkeypatch.setitem(sys.modules, name, None)
    monkeypatch.delitem(sys.modules, "warpenvs.run.view.page", raising=False)
    assert main(["view", *arguments.split()]) == 2
    assert message in capsys.readouterr().err
