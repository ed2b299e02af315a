"""Equalities that a task or a `Simulation` switches, against MuJoCo's `eq_active`."""

from pathlib import Path

import gymnasium as gym
import mujoco
import numpy as np
import pytest
import warp as wp
from batches import assert_same

import warpenvs
from warpenvs.envs.registry import entries
from warpenvs.physics import Simulation

GRASP, PIN, BRAKE = 1, 2, 3


class Gripper(warpenvs.Task):
    """The last three entries of an action hold the cube, pin it to the world, and release the brake."""

    xml_file = "gripper.xml"
    frame_skip = 2

    def action_space(self):
        return gym.spaces.Box(-1, 1, (5,))

    def reset(self, sim, rng):
        sim.joint("cube").qpos[:3] += rng.uniform(-0.1, 0.1, 3)
        sim.joint("cube").qvel = rng.normal(size=6)

    def apply_action(self, sim, action, rng):
        sim.ctrl = action[:2]
        sim.equality("grasp").hold(action[2] > 0)
        sim.equality("pin").hold(action[3:4] > 0.5)

    def update(self, sim, action, rng):
        sim.eq_active[BRAKE] &= action[4] < 0.8

    def reward(self, sim, action):
        return 1.0 * sim.equality("grasp").active

    def observe(self, sim):
        return np.hstack([sim.qpos, sim.qvel, sim.eq_active])


class Idle(Gripper):
    def apply_action(self, sim, action, rng):
        sim.equality("brake").active = True

    def update(self, sim, action, rng): ...


class Cup(warpenvs.Task):
    """The manual's suction cup."""

    xml_file = "cup.xml"
    frame_skip = 3

    def apply_action(self, sim, action, rng):
        sim.ctrl = action
        grasp, touching = sim.equality("grasp"), sim.sensor("cup on ball")[0] > 0
        grasp.hold(touching | grasp.active)

    def reward(self, sim, action):
        return 0.0

    def observe(self, sim):
        return np.hstack([sim.qpos, *map(sim.sensor, range(sim.model.nsensor))])


@pytest.fixture(autouse=True)
def only_here():
    yield
    for registry in (gym.registry, entries()):
        registry.pop("Gripper-v0", None)


def registered(task=Gripper, **members):
    gym.registry.pop("Gripper-v0", None)
    warpenvs.register("Gripper-v0", type("Gripper", (task,), members), 30)
    return "Gripper-v0"


def actions(*shape):
    """Each is kept for three steps."""
    return np.random.default_rng(0).uniform(-1, 1, (*shape, 5)).astype(np.float32).repeat(3, axis=0)


def source():
    return mujoco.MjModel.from_xml_path(str(Path(__file__).with_name("gripper.xml")))


def cube_in_hand(qpos):
    """Its position and rotation matrix."""
    data = mujoco.MjData(model := source())
    data.qpos = qpos
    mujoco.mj_kinematics(model, data)
    hand, cube = data.xmat[1:].reshape(2, 3, 3)
    return np.r_[(data.xpos[2] - data.xpos[1]) @ hand, (hand.T @ cube).flat]


def test_a_task_switches_as_on_mujoco_through_resets():
    kernel, eager = gym.make(registered()), gym.make("Gripper-v0", backend="mujoco")
    seen = []
    for seed, episode in enumerate(actions(8, 3).swapaxes(0, 1)):
        first = kernel.reset(seed=seed)
        assert_same(first, eager.reset(seed=seed), 1e-6)
        assert first[0][-4:].tolist() == [0, 0, 0, 1]
        for action in episode:
            result = kernel.step(action)
            assert_same(result, eager.step(action), 2e-3)
            seen.append(kernel.unwrapped.data.eq_active)
    assert np.ptp(np.array(seen, int), axis=0).tolist() == [0, 1, 1, 1]


@pytest.mark.parametrize("backend", ["warp", "mujoco"])
def test_a_held_cube_stays_where_it_was_caught(backend):
    env = gym.make(registered(), backend=backend).unwrapped
    env.reset(seed=0)
    for _ in range(20):
        env.step(np.array([1, 1, -1, -1, 1.0]))
    caught = cube_in_hand(env.qpos)
    for _ in range(60):
        env.step(np.array([0.2, -1, 1, -1, 1]))
    assert abs(caught - cube_in_hand(source().qpos0)).max() > 0.1
    np.testing.assert_allclose(cube_in_hand(env.qpos), caught, atol=0.01)


@pytest.mark.slow
def test_rules_read_contact_and_limit_sensors_to_lift_a_ball():
    kernel, eager = gym.make(registered(Cup)).unwrapped, gym.make("Gripper-v0", backend="mujoco").unwrapped
    assert_same(kernel.reset(seed=0), eager.reset(seed=0), 1e-3)
    observations = []
    for push in [-0.2] * 12 + [1.0] * 25:
        result = kernel.step(np.array([push]))
        assert_same(result, eager.step(np.array([push])), 5e-3)
        observations.append(result[0])
    assert kernel.qpos[1] > 0.1 and np.any(observations, axis=0)[[2, 3, 6, 7, 8]].all()


@pytest.mark.slow
def test_snapshots_hold_the_switches_and_one_without_them_has_the_models(tmp_path):
    envs = gym.make_vec(registered(), 8, device="cpu").unwrapped
    idle = gym.make_vec(registered(Idle), 8, device="cpu").unwrapped
    before, after = np.split(actions(6, 8), [7])
    start = envs.reset(seed=0)[0]
    first = [envs.step(each) for each in before]
    envs.snapshot().save(tmp_path / "held.npz")
    future = [envs.step(each) for each in after]
    envs.restore(tmp_path / "held.npz")
    assert_same([envs.step(each) for each in after], future)

    idle.reset(seed=0)
    idle.snapshot().save(tmp_path / "idle.npz")
    assert not {"eq_active", "eq_relpose"} & {*np.load(tmp_path / "idle.npz")}
    assert_same(envs.restore(tmp_path / "idle.npz"), start)
    assert_same([envs.step(each) for each in before], first)


@pytest.mark.slow
def test_a_weld_that_starts_off_follows_randomised_masses_and_sizes():
    def grown(self, spec):
        spec.body("cube").geoms[0].size *= 2
        spec.body("cube").geoms[0].density *= 3
        spec.equality("grasp").data[:3] *= 2
        spec.equality("pin").data[:3] *= 2

    ours = gym.make(registered(), randomize={"mass": None, "size": None}).unwrapped
    ours.set_parameter("mass", source().body_mass * [1, 1, 3])
    ours.set_parameter("size", [1, 1, 2])
    eager = gym.make(registered(edit=grown), backend="mujoco").unwrapped
    assert_same(ours.reset(seed=0), eager.reset(seed=0), 1e-6)
    for action in actions(8):
        assert_same(ours.step(action), eager.step(action), 2e-3)


@pytest.mark.parametrize("backend", ["warp", "mujoco"])
@pytest.mark.parametrize(
    "members, words",
    [
        ({"reset": lambda self, sim, rng: sim.equality("grab")}, "no equality 'grab'.*grasp"),
        ({"reset": lambda self, sim, rng: sim.equality("brake").hold(True)}, 'equality "brake" is none'),
        ({"reset": lambda self, sim, rng: sim.equality("pin").hold([True, True])}, r"shape \(2,\)"),
        ({"observe": lambda self, sim: sim.equality("pin").hold(True) or sim.qpos}, "observe changes sim"),
    ],
)
def test_a_mistake_is_named(members, words, backend):
    with pytest.raises(ValueError, match=words):
        gym.make(registered(**members), backend=backend).reset()


@pytest.mark.usefixtures("optimised_in_the_slow_tier")
def test_a_simulation_switches_each_env_as_mujoco_does():
    model, rng = source(), np.random.default_rng(0)
    sim, datas = Simulation(model, 16, "cpu", threads=1), [mujoco.MjData(model) for _ in range(16)]
    _ = sim.sensordata  # its kernel is then one from before the first switch
    view = sim.eq_active
    for turn in range(4):
        active, mask = rng.random((16, 4)) < 0.5, rng.random(16) < 0.7
        if turn % 2:
            view.numpy()[mask] = active[mask]
        else:
            sim.set_eq_active(active, mask)
        sim.step(np.ones((16, 2)), 5)
        for data, row, chosen in zip(datas, active, mask, strict=True):
            data.eq_active = row if chosen else data.eq_active
            data.ctrl = 1
            mujoco.mj_step(model, data, 5)
        np.testing.assert_allclose(sim.qvel.numpy(), [data.qvel for data in datas], atol=2e-3)
    for data in datas:
        mujoco.mj_forward(model, data)
    np.testing.assert_allclose(sim.sensordata.numpy(), [data.sensordata for data in datas], rtol=1e-2, atol=0.1)
    sim.set_state(sim.qpos, sim.qvel)
    sim.reset(mask)
    want = np.where(mask[:, None], model.eq_active0, [data.eq_active for data in datas])
    np.testing.assert_array_equal(view.numpy(), want)


def test_a_graph_from_before_the_first_switch_is_not_left_to_miss_it():
    sim = Simulation(source(), 2, "cpu", threads=1)
    with wp.ScopedCapture("cpu"):
        sim.step()
    with pytest.raises(ValueError, match="read eq_active once before"):
        sim.set_eq_active(np.ones((2, 4), bool))


def test_a_simulation_holds_bodies_where_they_are_until_a_reset():
    model = source()
    sim = Simulation(model, 2, "cpu", threads=1)
    grasping = np.tile(np.arange(4) == GRASP, (2, 1))
    view = sim.qpos
    sim.step(substeps=40)
    caught = cube_in_hand(view.numpy()[0])
    sim.set_eq_active(grasping, hold=True)
    sim.reset(np.array([False, True]))
    sim.set_eq_active(grasping)
    for _ in range(100):
        sim.step()
        sim.set_eq_active(grasping, hold=True)
    for qpos, want in zip(view.numpy(), (caught, cube_in_hand(model.qpos0)), strict=True):
        np.testing.assert_allclose(cube_in_hand(qpos), want, atol=0.01)
    with pytest.raises(TypeError, match="active must hold bools"):
        sim.set_eq_active(np.ones((2, 4)))
