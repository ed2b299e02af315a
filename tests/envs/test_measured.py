"""Noise, delays and histories, against a list of the clean observations and NumPy's generator."""

import pickle

import gymnasium as gym
import numpy as np
import pytest
import warp as wp
from batches import assert_same

import warpenvs
from warpenvs import measured
from warpenvs.compiler.runtime.device import quiet
from warpenvs.envs.kernel.program import Program
from warpenvs.rng.seeds import STEPS
from warpenvs.run.agreement import agreement

SPREAD = np.array([0.1, 0.2, 0.0])


class Sensed(warpenvs.Task):
    xml_file = "slider.xml"
    noise = warpenvs.Tunable(0.5)
    history: int = 4

    def variables(self):
        return {"glitch": 1.0}

    def reset(self, sim, rng):
        sim.qpos = rng.uniform(-1, 1)

    def reward(self, sim, action):
        return 0.0

    def observe(self, sim):
        clean = np.hstack([sim.qpos, sim.qvel, sim.steps])
        late = measured(clean[0] / sim.vars.glitch, delay=1)
        return {
            "actor": measured(clean, noise=self.noise, uniform_noise=SPREAD, delay=(0, 2), history=self.history),
            "critic": clean,
            "nested": measured(np.hstack([late, clean[2]]), history=5),
            "scaled": 2 * measured(clean[:, None], delay=2, history=2),
        }


warpenvs.register("Sensed-v0", Sensed)


class Oracle:
    """One env's observations, from its clean ones."""

    def __init__(self, seed):
        self.resets = np.random.default_rng(seed)
        self.steps = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(0, STEPS)))

    def observe(self, clean):
        rng = self.steps if clean[2] else self.resets
        if not clean[2]:
            self.resets.uniform()
            self.clean, self.noisy = [], []
        self.clean.append(clean)
        self.noisy.append(clean + 0.5 * rng.standard_normal(3) + SPREAD * rng.uniform(-1, 1, 3))
        if not clean[2]:
            self.delay = rng.integers(3)

        def past(frames, delay, history):
            return np.array([frames[max(len(frames) - 1 - delay - age, 0)] for age in range(history)][::-1])

        return {
            "actor": past(self.noisy, self.delay, 4).ravel(),
            "critic": clean,
            "nested": np.c_[past(self.clean, 1, 5)[:, 0], past(self.clean, 0, 5)[:, 2]].ravel(),
            "scaled": 2 * past(self.clean, 2, 2).reshape(-1, 1),
        }

    def check(self, observation):
        for name, expected in self.observe(observation["critic"]).items():
            np.testing.assert_allclose(observation[name], expected, 1e-6, 1e-6, err_msg=name)


def make(count=19, **keywords):
    return gym.make_vec("Sensed-v0", count, threads=1, **keywords).unwrapped


def row(observation, env):
    return {name: group[env] for name, group in observation.items()}


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_a_batch_follows_the_oracle_through_every_kind_of_reset(mode):
    envs = make(autoreset_mode=mode, max_episode_steps=17)
    rng = np.random.default_rng(0)
    oracles = [Oracle(5 + env) for env in range(19)]

    def check(observation, mask=None):
        for env in range(19) if mask is None else np.flatnonzero(mask):
            oracles[env].check(row(observation, env))

    check(envs.reset(seed=5)[0])
    assert {oracle.delay for oracle in oracles} == {0, 1, 2}
    for step in range(45):
        obs, *_, info = envs.step(rng.uniform(-1, 1, (19, 1)))
        for env in np.flatnonzero(info.get("_final_obs", [])):
            oracles[env].check(info["final_obs"][env])
        check(obs)
        if step % 11 == 3:
            mask = np.arange(19) % 3 == step % 3
            after = envs.reset(options={"reset_mask": mask})[0]
            check(after, mask)
            assert_same(row(after, ~mask), row(obs, ~mask))


@pytest.mark.parametrize("backend", ["warp", "mujoco"])
def test_a_single_env_follows_the_oracle_and_survives_a_copy(backend):
    env = gym.make("Sensed-v0", backend=backend).unwrapped
    oracle = Oracle(3)
    for seed in (3, None):
        oracle.check(env.reset(seed=seed)[0])
        for _ in range(9):
            oracle.check(env.step([1.0])[0])
        env.set_state(env.qpos, env.qvel)
        env = pickle.loads(pickle.dumps(env))
        oracle.check(env.step([1.0])[0])


@pytest.mark.filterwarnings("ignore:.*(diverged|divide by zero)")
@pytest.mark.parametrize("backend", ["warp", "mujoco"])
def test_a_delayed_infinity_ends_the_episode_at_once_and_leaves_the_observation(backend):
    env = gym.make("Sensed-v0", backend=backend).unwrapped
    env.reset(seed=0)
    for _ in range(12):
        before = env.step([1.0])[0]
    env.set_variable("glitch", 0)
    after, _, _, truncated, _ = env.step([1.0])
    assert (truncated, env.last_divergence) == (True, "a measured term")
    assert_same(after, before)
    env.reset()
    assert not env.step([1.0])[3]


def test_a_snapshot_holds_the_rings():
    envs, actions = make(), np.ones((19, 1))
    envs.reset(seed=0)
    before = [envs.step(actions)[0] for _ in range(3)][-1]
    saved = envs.snapshot()
    expected = [row(envs.step(actions)[0], [7]) for _ in range(8)]
    alone = make(1)
    assert_same(alone.restore(saved, source=7), row(before, [7]))
    assert_same([alone.step(actions[:1])[0] for _ in range(8)], expected)


@pytest.mark.slow
def test_the_envs_own_noise_comes_on_top():
    plain, noisy = make(500, observation="flat"), make(500, observation="flat", randomize={"observation_noise": 0.01})
    plain.reset(seed=0)
    noisy.reset(seed=0)
    for _ in range(5):
        added = noisy.step(np.ones((500, 1)))[0] - plain.step(np.ones((500, 1)))[0]
        np.testing.assert_allclose(added.std(axis=0), 0.01, rtol=0.15)


@pytest.mark.slow
def test_check_agrees():
    found = agreement("Sensed-v0", {}, steps=20)
    assert (found.steps, found.difference) == (20, None)


@pytest.mark.slow
def test_rings_and_inputs_compile_for_cuda(tmp_path):
    module = Program(Sensed.__build__("", {}, ()), ()).kernel.warp_kernel.module
    with quiet():
        wp.compile_aot_module(module, arch=90, module_dir=tmp_path, use_ptx=False)
    assert len(list(tmp_path.glob("*.cubin"))) == 1


def test_a_longer_history_is_no_more_code():
    sources = [Program(Sensed.__build__("", {"history": n}, ()), ()).kernel.source for n in (4, 100)]
    assert sources[0].count("\n") == sources[1].count("\n")


def test_a_history_that_a_parameter_may_hide_is_not_copied_from_its_ring():
    def observe(self, sim):
        return np.where(sim.parameter("mass", 1) > 2, 0.0, measured(sim.qpos, history=8))

    task = type("Variant", (Sensed,), {"observe": observe}).__build__("Variant", {}, ())
    kept = [Program(task, drawn).kernel.states["observation"].width for drawn in ((), [("mass", (1,))])]
    assert kept == [0, 8]


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"delay": -1}, "delay must be from 0"),
        ({"delay": 0.02}, "delay must be an int"),
        ({"delay": (2, 1)}, "the lower first"),
        ({"history": 0}, "history must be from 1"),
        ({"noise": [1, 2]}, r"shape \(2,\)"),
        ({"uniform_noise": -0.1}, "0 or more"),
    ],
)
def test_bad_arguments_are_refused(keywords, words):
    variant = type("Variant", (Sensed,), {"observe": lambda self, sim: measured(sim.qpos, **keywords)})
    with pytest.raises((TypeError, ValueError), match=words):
        Program(variant.__build__("Variant", {}, ()), ())


def test_only_observe_may_measure():
    variant = type("Variant", (Sensed,), {"reward": lambda self, sim, action: measured(sim.qpos[0], delay=1)})
    with pytest.raises(TypeError, match="only observe"):
        Program(variant.__build__("Variant", {}, ()), ())
