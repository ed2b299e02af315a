"""Tunables and tables, against NumPy's indexing and closed forms."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
import torch
from cpu_graphs import CpuGraph
from gymnasium.error import ClosedEnvironmentError
from host_reads import no_host_reads

import warpenvs
from warpenvs import Table, Tunable
from warpenvs.compiler.strict.dispatch import ELEMENTWISE
from warpenvs.envs.kernel.program import Program
from warpenvs.run.agreement import agreement

CLIP = np.random.default_rng(0).normal(size=(20_000, 2, 3))
LABELS = np.arange(7) * 100_000_001
ONES = np.ones((3, 1), np.float32)


def picks(clip, labels, frame):
    """For tables and for NumPy's arrays."""
    ahead = frame + np.arange(2)
    parts = [clip[frame], clip[-frame - 1, 1], clip[ahead, :, frame % 3], clip[3:5, ..., ahead % 3], clip[7, 0, 1]]
    return np.hstack([*map(np.ravel, parts), labels[frame % 7] % 1000])


class Tracker(warpenvs.Task):
    xml_file = "slider.xml"
    weight = Tunable(1.0, range=(0, 5))
    offsets = Tunable([0.5, 0.25])
    stride = Tunable(3)
    bonus = Tunable(False)
    duration = Tunable(0.1)
    labels = Table(LABELS)

    def setup(self):
        self.clip = Table(CLIP)
        self.more = {"narrow": Table(np.float32([0.1, 0.2])), "flags": Table([True, False])}

    def variables(self):
        return {"frame": 0}

    def reset(self, sim, rng):
        sim.vars.frame = rng.integers(19_000)
        sim.qpos = rng.uniform(0, self.weight)

    def reward(self, sim, action):
        return {"push": self.weight * action[0], "bonus": np.where(self.bonus, np.exp(self.offsets).sum(), 0.0)}

    def info(self, sim):
        frame = sim.vars.frame
        few = [self.more["narrow"][frame % 2], ~self.more["flags"][frame % 2], self.clip[frame + 10**6, 0, 0]]
        return {"frame": frame, "few": np.hstack(few), "late": sim.time >= self.duration}

    def update(self, sim, action, rng):
        sim.vars.frame += self.stride

    def observe(self, sim):
        return picks(self.clip, self.labels, sim.vars.frame)


warpenvs.register("Tracker-v0", Tracker)


def make(**keywords):
    envs = gym.make_vec("Tracker-v0", 3, threads=1, **keywords).unwrapped
    envs.reset(seed=0)
    return envs


@pytest.fixture(params=["warp", "mujoco"])
def env(request):
    env = gym.make("Tracker-v0", backend=request.param, weight=2).unwrapped
    env.reset(seed=0)
    return env


def test_tables_index_as_numpy_does(env):
    for clip in (CLIP, CLIP[::-1] * 2):
        env.set_table("clip", clip)
        obs, info = env.reset(seed=4)
        frame = int(info["frame"])
        np.testing.assert_array_equal(obs, np.float32(picks(clip, LABELS, frame)))
        assert info["few"].tolist() == [np.float32([0.1, 0.2])[frame % 2], frame % 2, clip[-1, 0, 0]]
        np.testing.assert_array_equal(env.get_table("clip"), clip)
    env.set_table("more.flags", [False, True])
    assert env.reset(seed=4)[1]["few"][1] == 1 - frame % 2


def test_tunables_reach_the_rules(env):
    assert env.step(ONES[0])[1] == 2
    for name, value in {"weight": -0.5, "offsets": [0, 1], "stride": 10, "bonus": True}.items():
        env.set_tunable(name, value)
    first, second = env.step(ONES[0]), env.step(ONES[0])
    assert first[1] == pytest.approx(-0.5 + 1 + np.e)
    assert second[4]["frame"] - first[4]["frame"] == 10
    assert [env.step(ONES[0])[4]["late"] for _ in range(2)] == [0, 1]  # float32's 0.1 is more than 5 * 0.02
    assert (env.weight, env.get_tunable("stride"), env.tunables["bonus"]) == (-0.5, 10, True)
    assert list(env.tunables) == ["weight", "offsets", "stride", "bonus", "duration"]


def test_copies_keep_their_own_inputs(env):
    env.set_tunable("weight", 3.0)
    env.set_table("clip", CLIP + 1)
    twin = pickle.loads(pickle.dumps(env))
    expected = env.step(ONES[0])
    env.set_tunable("weight", 4.0)
    env.set_table("clip", CLIP)
    obs, reward, *_ = twin.step(ONES[0])
    np.testing.assert_array_equal(obs, expected[0])
    assert reward == expected[1] == 3


def test_another_value_is_the_same_kernel():
    sources = {
        Program(Tracker.__build__("", given, ()), ()).kernel.source for given in ({}, {"weight": 0, "stride": 1})
    }
    assert len(sources) == 1


def test_snapshots_hold_what_was_changed(tmp_path):
    envs = make()
    plain = envs.snapshot()
    expected = envs.step(ONES)
    envs.set_tunable("weight", np.inf)
    envs.set_table("clip", CLIP + 1)
    envs.snapshot().save(tmp_path / "changed.npz")
    envs.rebuild()
    assert envs.weight == np.inf

    envs.restore(plain, source=0)
    assert envs.weight == np.inf
    envs.restore(plain)
    for after, before in zip(envs.step(ONES)[:2], expected, strict=False):
        np.testing.assert_array_equal(after, before)
    other = make(weight=7)
    other.restore(tmp_path / "changed.npz")
    assert copy.deepcopy(other).weight == np.inf
    np.testing.assert_array_equal(other.get_table("clip"), CLIP + 1)


def test_a_captured_step_sees_changes_that_read_nothing_back():
    envs = make(output="torch")
    actions, clip = torch.ones(3, 1), torch.zeros(CLIP.shape)
    graph = CpuGraph()
    with graph.capture():
        obs, reward, *_ = envs.step(actions)
    with no_host_reads():
        envs.set_tunable("weight", 6)
        envs.set_table("clip", clip)
        saved = envs.snapshot()
        clip += 1
        envs.set_table("clip", clip)
        envs.restore(saved)
    graph.replay()
    assert reward.tolist() == [6] * 3
    assert not obs[:, :-1].any()


@pytest.mark.slow
def test_check_agrees():
    found = agreement("Tracker-v0", {"bonus": True}, steps=20)
    assert (found.steps, found.difference) == (20, None)


@pytest.mark.parametrize(
    ("method", "arguments", "words"),
    [
        ("set_tunable", ("wieght", 1), "Did you mean 'weight'"),
        ("set_tunable", ("weight", np.nan), "NaN"),
        ("set_tunable", ("weight", "2"), "numbers"),
        ("set_tunable", ("weight", [1, 2]), "one number"),
        ("set_tunable", ("offsets", [1, 2, 3]), r"shape \(2,\)"),
        ("set_tunable", ("stride", 0.5), "holds ints"),
        ("set_tunable", ("stride", 2**40), "32 bits"),
        ("set_table", ("clip", CLIP[:5]), "pad the table"),
        ("set_table", ("labels", LABELS + 0.5), "holds ints"),
        ("get_table", ("clips",), "Did you mean 'clip'"),
        ("__setattr__", ("weight", 2), "use set_tunable"),
    ],
)
def test_bad_values_are_refused(method, arguments, words):
    env = gym.make("Tracker-v0", backend="mujoco").unwrapped
    with pytest.raises((TypeError, ValueError, AttributeError), match=words):
        getattr(env, method)(*arguments)


def test_a_closed_env_keeps_its_values():
    envs = make()
    envs.close()
    with pytest.raises(ClosedEnvironmentError):
        envs.set_tunable("weight", 2)
    assert envs.weight == 1


@pytest.mark.parametrize(
    ("members", "words"),
    [
        ({"setup": lambda self: self.weight * 2}, "Variant.weight is a Tunable, and what is worked out"),
        ({"variables": lambda self: {"frame": self.stride}}, "would not follow set_tunable"),
        ({"setup": lambda self: self.labels[0]}, "would not follow set_table"),
        ({"setup": lambda self: setattr(self, "weight", 2)}, "only a keyword"),
        ({"setup": lambda self: setattr(self, "gain", Tunable(2))}, "must be a class attribute"),
        ({"weights": {"a": Tunable(1.0)}}, "must be a class attribute"),
        ({"observe": lambda self, sim: self.offsets.fill(0)}, "read-only"),
        ({"observe": lambda self, sim: Table([1, 2])[0]}, "does not belong"),
        ({"observe": lambda self, sim: self.clip[sim.qpos[0]]}, "astype"),
        ({"observe": lambda self, sim: self.clip[sim.steps : sim.steps + 2]}, "np.arange"),
        ({"observe": lambda self, sim: self.clip[sim.steps, 2]}, "out of range"),
        ({"observe": lambda self, sim: np.sum(self.clip)}, "only be indexed"),
    ],
)
def test_what_would_be_frozen_or_lost_is_refused(members, words):
    variant = type("Variant", (Tracker,), members)
    with pytest.raises((TypeError, ValueError), match=words):
        Program(variant.__build__("Variant", {}, ()), ())


class Shared(warpenvs.Task):
    """Every ufunc on numbers that all envs share, which a kernel computes once and not in lanes."""

    xml_file = "slider.xml"
    floats = Tunable([0.75, -1.5])
    ints = Tunable([7, 2])
    bools = Tunable([True, False])

    def apply_action(self, sim, action, rng):
        sim.ctrl = np.clip(self.floats[0] * action, -1, self.floats[0]) + rng.normal(0, self.floats[0])

    def reward(self, sim, action):
        return np.take(self.floats, self.ints[1] - 1)

    def observe(self, sim):
        results = [np.interp(self.floats, [-2, 2], [0, 1]), np.sort(self.ints), self.floats.astype(int)]
        for ufunc in ELEMENTWISE:
            for values, code in ((self.floats, "d"), (self.ints, "l"), (self.bools, "?")):
                counts_bools = ufunc is np.add and code == "?"
                if any(loop.startswith(code * ufunc.nin) for loop in ufunc.types) and not counts_bools:
                    results.append(np.nan_to_num(1.0 * ufunc(*values[: ufunc.nin]), posinf=9, neginf=-9))
        return np.hstack(results)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:invalid value", "ignore:divide by zero")
def test_functions_of_tunables_give_numpys_results():
    warpenvs.register("Shared-v0", Shared)
    found = agreement("Shared-v0", {}, steps=3)
    assert (found.steps, found.difference) == (3, None)
