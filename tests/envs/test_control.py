"""Rules for each timestep, delays, networks, settling and redrawing, against loops of `mj_step`."""

from itertools import pairwise

import gymnasium as gym
import mujoco
import numpy as np
import pytest
from batches import assert_same
from kernels import run

import warpenvs
from warpenvs import Network
from warpenvs.compiler import strict
from warpenvs.envs.building import build_task
from warpenvs.envs.kernel.program import Program
from warpenvs.envs.registry import entries
from warpenvs.rng.seeds import STEPS
from warpenvs.run.agreement import agreement

SKIP = 4
SETTLING = 15


def layers_of(*sizes):
    rng = np.random.default_rng(0)
    return [(rng.normal(size=(b, a)) / a**0.5, rng.normal(size=b) / 4) for a, b in pairwise(sizes)]


def softsign(x):
    return x / (1 + abs(x))


def perceptron(layers, x):
    for weight, bias in layers[:-1]:
        x = softsign(x @ weight.T + bias)
    return x @ layers[-1][0].T + layers[-1][1]


LAYERS = layers_of(2, 7, 1)


class Crane(warpenvs.Task):
    xml_file = "crane.xml"
    frame_skip = SKIP
    integrator = "implicitfast"
    stiffness = warpenvs.Tunable(50.0)

    def edit(self, spec):
        spec.option.integrator = getattr(mujoco.mjtIntegrator, f"mjINT_{self.integrator.upper()}")
        for index, joint in enumerate(spec.joints):
            joint.name = f"joint {index}"
            spec.add_actuator(trntype=mujoco.mjtTrn.mjTRN_JOINT, target=joint.name)

    def setup(self):
        self.network = Network(LAYERS, softsign)

    def variables(self):
        return {"targets": np.zeros((3, 2)), "delay": 0, "work": 0.0, "touches": 0, "passed": False, "when": 0.0}

    def reset(self, sim, rng):
        def pose():
            sim.qpos += rng.uniform([0.3, -0.2], [1.1, 0.2])
            sim.vars.delay = rng.integers(2 * SKIP + 1)

        def hold(timestep):
            sim.ctrl = -0.1 * sim.qvel

        sim.vars.passed = sim.redraw_until(pose, lambda: ~sim.contact("hand").found, tries=2)
        sim.settle(SETTLING, hold)

    def apply_action(self, sim, action, rng):
        sim.vars.targets = np.vstack([action, sim.vars.targets[:-1]])
        sim.qfrc_applied[0] = 0.1
        speeds = sim.qvel[:]

        def control(timestep):
            error = sim.delayed(sim.vars.targets, sim.vars.delay) + 0.5 - sim.qpos
            wanted = sim.mass_matrix @ (self.stiffness * error) + self.network(np.stack([error, speeds], 1))[:, 0]
            sim.ctrl = np.clip(0.5 * sim.ctrl + wanted + rng.uniform(-0.1, 0.1), -2, 2)
            sim.qfrc_applied += sim.site("hand").jacp.T @ [0, 0, 0.2]
            sim.body("forearm").xfrc_applied[0] = 0.1 * timestep
            sim.body("mark").mocap_pos[0] += 0.01
            sim.vars.work += abs(sim.ctrl @ speeds)
            sim.vars.touches += sim.contact("hand").found
            sim.vars.when = sim.time

        sim.every_timestep(control)

    def reward(self, sim, action):
        return {"push": np.linalg.norm(sim.cfrc_ext[-1, 3:])}

    def observe(self, sim):
        kept = sim.vars
        counts = [kept.work, kept.touches, kept.passed, kept.when, sim.time]
        return np.hstack([sim.qpos, sim.qvel, sim.ctrl, sim.body("mark").xpos[0], *counts])


@pytest.fixture(scope="module", autouse=True)
def registered():
    registries = [(each, dict(each)) for each in (gym.registry, entries())]
    warpenvs.register("Crane-v0", Crane)
    yield
    for registry, before in registries:
        registry.clear()
        registry.update(before)


def by_hand(model, seed, actions):
    """The observations and rewards of an episode, with a queue of targets by timestep."""
    rng = np.random.default_rng(seed)
    noise = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(0, STEPS)))
    data = mujoco.MjData(model)
    for _ in range(2):
        data.qpos = rng.uniform([0.3, -0.2], [1.1, 0.2])
        queue = [np.zeros(2)] * rng.integers(2 * SKIP + 1)
        mujoco.mj_forward(model, data)
        if passed := not data.ncon:
            break
    for _ in range(SETTLING):
        data.ctrl = -0.1 * data.qvel
        mujoco.mj_step(model, data)
    data.time = work = touches = when = 0
    mass, jacobian = np.zeros((2, 2)), np.zeros((3, 2))

    def observation():
        return np.hstack(
            [data.qpos, data.qvel, data.ctrl, data.mocap_pos[0, 0], work, touches, passed, when, data.time]
        )

    yield observation(), 0
    for action in actions:
        queue += [action.astype(float)] * SKIP
        for timestep in range(SKIP):
            mujoco.mj_forward(model, data)
            mujoco.mj_fullM(model, data, mass)
            mujoco.mj_jacSite(model, data, jacobian, None, 0)
            error = queue.pop(0) + 0.5 - data.qpos
            wanted = mass @ (50 * error) + perceptron(LAYERS, np.c_[error, data.qvel])[:, 0]
            data.ctrl = np.clip(0.5 * data.ctrl + wanted + noise.uniform(-0.1, 0.1), -2, 2)
            data.qfrc_applied = jacobian.T @ [0, 0, 0.2] + [0.1, 0]
            data.xfrc_applied[-1, 0] = 0.1 * timestep
            data.mocap_pos[0, 0] += 0.01
            work += abs(data.ctrl @ data.qvel)
            touches += data.ncon > 0
            when = data.time
            mujoco.mj_step(model, data)
        mujoco.mj_rnePostConstraint(model, data)
        yield observation(), np.linalg.norm(data.cfrc_ext[-1, 3:])


@pytest.mark.parametrize(
    ("backend", "integrator", "tolerance"),
    [
        ("mujoco", "implicitfast", 1e-6),
        pytest.param("mujoco", "rk4", 1e-6, marks=pytest.mark.slow),
        ("warp", "implicitfast", 1e-3),
        pytest.param("warp", "rk4", 1e-3, marks=pytest.mark.slow),
    ],
)
def test_an_episode_is_that_of_a_loop_of_mj_step(backend, integrator, tolerance):
    env = gym.make("Crane-v0", backend=backend, integrator=integrator, disable_env_checker=True)
    model = build_task("Crane-v0", {"integrator": integrator}, ()).system.mj_model
    lasts = []
    for seed in range(16):
        actions = np.random.default_rng(seed).uniform(-1, 1, (6, 2)).astype(np.float32)
        got = [(env.reset(seed=seed)[0], 0), *(env.step(action)[:2] for action in actions)]
        for ours, want in zip(got, by_hand(model, seed, actions), strict=True):
            np.testing.assert_allclose(np.hstack(ours), np.hstack(want), tolerance, tolerance)
        lasts.append(got[-1][0])
    touches, passed = np.array(lasts)[:, 8:10].T
    assert touches.any() and set(passed) == {0, 1}


def test_an_env_does_not_depend_on_how_often_its_neighbours_redraw():
    alone, crowd = (gym.make_vec("Crane-v0", count, device="cpu", max_episode_steps=3) for count in (1, 20))
    rows = slice(None), slice(17, 18)
    assert_same(alone.reset(seed=17), crowd.reset(seed=0), rows=rows)
    for actions in np.random.default_rng(0).uniform(-1, 1, (9, 20, 2)).astype(np.float32):
        assert_same(alone.step(actions[17:18]), crowd.step(actions), rows=rows)


@pytest.mark.slow
def test_check_follows_settling_and_timestep_rules():
    found = agreement("Crane-v0", {}, steps=100)
    assert found.difference is None and found.steps > 90


def variant(**members):
    gym.registry.pop("Variant-v0", None)
    warpenvs.register("Variant-v0", type("Variant", (Crane,), {"reset": warpenvs.Task.reset} | members))
    return "Variant-v0"


@pytest.mark.slow
def test_check_takes_over_all_that_is_worked_out_from_a_settled_state():
    def edit(self, spec):
        spec.worldbody.add_body(name="mark", mocap=True).add_site(name="mark")

    def reset(self, sim, rng):
        sim.qvel = 1.0 if sim.qpos.dtype == object else 2.0  # so that the two sides come to different places
        sim.settle(2)
        sim.mocap_pos = sim.qpos[0]
        sim.set_parameter("site_pos", sim.qpos[0])

    def observe(self, sim):
        return np.hstack([warpenvs.measured(sim.qpos, noise=0.1, delay=1), sim.site("mark").xpos])

    rules = {"edit": edit, "reset": reset, "apply_action": warpenvs.Task.apply_action, "observe": observe}
    found = agreement(variant(xml_file="slider.xml", **rules), {}, steps=5)
    assert (found.steps, found.difference) == (5, None)


@pytest.mark.parametrize("backend", ["mujoco", pytest.param("warp", marks=pytest.mark.slow)])
def test_a_settling_that_diverges_is_undone_and_can_be_redrawn(backend):
    def reset(self, sim, rng):
        def pose():
            sim.vars.work = rng.random()
            sim.qfrc_applied[0] = np.where(sim.vars.work < 0.6, 1e30, 0)
            sim.vars.passed = sim.settle(3)

        sim.redraw_until(pose, lambda: sim.vars.passed, tries=2)

    env = gym.make(variant(reset=reset, apply_action=warpenvs.Task.apply_action), backend=backend)
    model = build_task("Crane-v0", {}, ()).system.mj_model
    settled = mujoco.MjData(model)
    mujoco.mj_step(model, settled, 3)
    outcomes = set()
    for seed in range(10):
        observed = env.reset(seed=seed)[0]
        passes = np.random.default_rng(seed).random(2).max() >= 0.6
        outcomes.add(passes)
        assert observed[9] == passes
        np.testing.assert_allclose(observed[:4], passes * np.r_[settled.qpos, settled.qvel], atol=1e-5)
    assert len(outcomes) == 2


def test_contacts_after_settling_are_those_of_the_current_state():
    def reset(self, sim, rng):
        sim.settle(200)
        sim.vars.touches = sim.contact("hand").count
        sim.qpos = 0
        sim.vars.passed = sim.contact("hand").found

    env = gym.make(variant(reset=reset), backend="mujoco").unwrapped
    env.reset(seed=0)
    assert (env.get_variable("touches"), env.get_variable("passed")) == (1, False)


@pytest.mark.parametrize("timesteps", [0, 1])
def test_a_try_that_settles_ends_the_contacts_of_the_step_and_any_settling_its_forces(timesteps):
    def update(self, sim, action, rng):
        def lift():
            sim.qpos = 0
            sim.qfrc_applied[0] = 0.1
            sim.settle(timesteps)

        sim.redraw_until(lift, lambda: ~sim.contact("hand").found)
        sim.vars.passed = sim.contact("hand").found

    rules = {"reset": lambda self, sim, rng: sim.settle(200), "apply_action": warpenvs.Task.apply_action}
    env = gym.make(variant(update=update, **rules), backend="mujoco").unwrapped
    env.reset(seed=0)
    env.step(np.zeros(2))
    assert env.get_variable("passed") == (timesteps == 0)


@pytest.mark.parametrize("shape", [(), (5,), (2, 7)])
def test_a_network_is_a_perceptron_at_any_shape(shape):
    layers = layers_of(3, 13, 8, 2)
    network = Network(layers, softsign)
    inputs = np.random.default_rng(1).normal(size=(20, *shape, 3)).astype(np.float32)
    got = run(lambda x: {"y": strict.lower(network(strict.lift(x).reshape(*shape, 3)))}, inputs.reshape(20, -1))
    np.testing.assert_allclose(got["y"], perceptron(layers, inputs), atol=1e-5)
    np.testing.assert_allclose(network(inputs), perceptron(layers, inputs), atol=1e-12)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Network([(w.T, b) for w, b in LAYERS], softsign), "weight of shape"),
        (lambda: Network(LAYERS[:1] * 2, softsign), "takes 2 inputs, and the one before gives 7"),
        (lambda: Network(LAYERS, "tanh"), "must be a function"),
        (lambda: Network(LAYERS, lambda x: x / x.sum(-1, keepdims=True)), "by itself"),
        (lambda: Network(LAYERS, softsign)(np.zeros(3)), "takes 2 inputs along the last axis"),
    ],
)
def test_a_mistaken_network_is_refused(make, words):
    with pytest.raises((TypeError, ValueError), match=words):
        make()


def each_timestep(rule):
    return {"apply_action": lambda self, sim, action, rng: sim.every_timestep(lambda timestep: rule(sim))}


def rebinds_a_local(self, sim, action, rng):
    total = 0.0

    def control(timestep):
        nonlocal total
        total += sim.qpos[0]

    sim.every_timestep(control)


def fills_a_local(self, sim, action, rng):
    filtered = sim.qpos.copy()

    def control(timestep):
        filtered[:] = 0.5 * (filtered + sim.qpos)

    sim.every_timestep(control)


MISTAKES = {
    "changes sim.qvel": each_timestep(lambda sim: setattr(sim, "qvel", 0)),
    "returns a value": each_timestep(lambda sim: -sim.qpos),
    "touches cannot hold more": each_timestep(lambda sim: setattr(sim.vars, "touches", sim.qpos[0])),
    "cannot call sim.settle": each_timestep(lambda sim: sim.settle(3)),
    "Call sim.every_timestep once": each_timestep(lambda sim: sim.every_timestep(print)),
    "delays from 0 to 8 timesteps": each_timestep(lambda sim: sim.delayed(sim.vars.targets, 9)),
    "sets self.calls": {
        "apply_action": lambda self, sim, action, rng: sim.every_timestep(lambda k: setattr(self, "calls", k))
    },
    "changes total": {"apply_action": rebinds_a_local},
    "changes filtered": {"apply_action": fills_a_local},
    "only apply_action may call": {"update": lambda self, sim, action, rng: sim.every_timestep(print)},
    "is for a function": {"apply_action": lambda self, sim, action, rng: sim.delayed(sim.vars.targets, 1)},
    "must be an int": {"reset": lambda self, sim, rng: sim.settle(0.5)},
    "must return one bool": {"reset": lambda self, sim, rng: sim.redraw_until(lambda: None, lambda: sim.qpos > 0)},
}


@pytest.mark.parametrize("words", MISTAKES)
def test_a_mistaken_loop_is_refused(words):
    task = build_task(variant(**{"apply_action": warpenvs.Task.apply_action} | MISTAKES[words]), {}, ())
    with pytest.raises((TypeError, ValueError), match=words):
        Program(task, ())


class Hurried(Crane):
    def apply_action(self, sim, action, rng):
        sim.step_ahead(self.count(sim), lambda: self.after(sim))

    def count(self, sim):
        return 2

    def after(self, sim):
        sim.qvel[0] = 0


class Fractional(Hurried):
    def count(self, sim):
        return 1.5


class Controlled(Hurried):
    def count(self, sim):
        sim.every_timestep(lambda timestep: None)
        return 1


@pytest.mark.parametrize(
    ("task", "message"), [(Hurried, "only sim.vars"), (Fractional, "one int"), (Controlled, "timestep's rule")]
)
def test_misuses_of_step_ahead_are_refused(task, message):
    warpenvs.register(f"{task.__name__}-v0", task)
    env = gym.make(f"{task.__name__}-v0", backend="mujoco")
    env.reset(seed=0)
    with pytest.raises(ValueError, match=message):
        env.step(np.zeros(2, np.float32))
