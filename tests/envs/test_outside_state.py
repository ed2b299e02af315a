"""A rule runs once, so state and randomness outside `sim` are refused. Constants and caches there are not."""

import collections
import dataclasses
import functools
import itertools
import logging
import random
import sys
import threading
import time
import types
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import scipy.stats
import torch
from scipy.spatial.transform import Rotation

import warpenvs
from warpenvs.envs.building import build_task
from warpenvs.envs.kernel.program import Program

MODEL = """<mujoco><worldbody><body name="cart"><joint name="rail" type="slide"/><geom size=".1"/></body></worldbody>
<actuator><motor joint="rail"/></actuator></mujoco>"""

GENERATOR = np.random.default_rng(0)
HISTORY = collections.deque(maxlen=3)
SETTINGS = {"gain": 2.0}
IDS = {}
CALLS = 0


class Filter:
    level = 0.0

    def __call__(self, x):
        self.level = 0.9 * self.level + 0.1 * x
        return self.level


@dataclasses.dataclass(slots=True)
class Integrator:
    total: float | None = None

    def add(self, x):
        self.total = x if self.total is None else self.total + x
        return self.total


class Schedule:
    ticks = 0

    @classmethod
    def tick(cls):
        cls.ticks += 1
        return cls.ticks


class Gait:
    phases = None

    @functools.cached_property
    def period(self):
        return 0.5

    def phase(self):
        if self.phases is None:
            self.phases = np.array([0, self.period])
        return self.phases[1]


def count():
    global CALLS
    CALLS += 1
    return CALLS


def remember(x, past=[]):  # noqa: B006
    past.append(x)
    return past[0]


def make_delay():
    last = 0.0

    def delay(x):
        nonlocal last
        result, last = last, x
        return result

    return delay


def ramp():
    yield from range(100)


def draw_after_importing():
    from numpy.random import rand

    return rand()


def jitter(rng=None):
    return (rng or np.random.default_rng()).normal()


@functools.cache
def gain():
    return SETTINGS["gain"]


@pytest.fixture
def trace(tmp_path):
    """Traces a task whose control is `control(self, action, rng)`, and whose `self.helper` is made in `setup`."""
    (tmp_path / "cart.xml").write_text(MODEL)

    def run(control, make_helper=lambda: None):
        class Cart(warpenvs.Task):
            xml_file = str(Path(tmp_path, "cart.xml"))

            def setup(self):
                self.helper = make_helper()

            def apply_action(self, sim, action, rng):
                sim.ctrl = control(self, action, rng)

            def reward(self, sim, action):
                return 0.0

            def observe(self, sim):
                return sim.qpos

        return Program(Cart.__build__("Cart", {}, ()), ())

    return run


KEPT = {
    "object": (lambda self, u, rng: self.helper(u), Filter, r"sets self\.helper\.level"),
    "nested": (lambda self, u, rng: self.helper["legs"][0](u), lambda: {"legs": [Filter()]}, r"helper\.level"),
    "slots": (lambda self, u, rng: self.helper.add(u), Integrator, r"sets self\.helper\.total"),
    "namespace": (lambda self, u, rng: vars(self.helper).setdefault("u", u), types.SimpleNamespace, r"helper\.u"),
    "bound method": (lambda self, u, rng: self.helper(u), lambda: Integrator().add, r"helper\.total"),
    "partial": (lambda self, u, rng: self.helper(u), lambda: functools.partial(Filter()), r"helper\.level"),
    "closure": (lambda self, u, rng: self.helper(u), make_delay, "sets last"),
    "counter": (lambda self, u, rng: next(self.helper), itertools.count, r"sets self\.helper"),
    "cycle": (lambda self, u, rng: next(self.helper), lambda: itertools.cycle([1, -1]), r"sets self\.helper"),
    "generator function": (lambda self, u, rng: next(self.helper), ramp, r"sets self\.helper"),
    "class": (lambda self, u, rng: Schedule.tick(), int, r"sets Schedule\.ticks"),
    "global": (lambda self, u, rng: count(), int, "sets CALLS"),
    "global deque": (lambda self, u, rng: HISTORY.append(u) or HISTORY[0], int, "sets HISTORY"),
    "default argument": (lambda self, u, rng: remember(u), int, "default argument of remember"),
    "module's generator": (lambda self, u, rng: GENERATOR.normal(), int, "draws from GENERATOR"),
    "new generator": (lambda self, u, rng: jitter(), int, "a generator of its own"),
    "new RandomState": (lambda self, u, rng: np.random.RandomState().rand(), int, "a generator of its own"),
    "new Random": (lambda self, u, rng: random.Random().random(), int, "a generator of its own"),
    "np.random": (lambda self, u, rng: np.random.randint(2), int, r"draws from np\.random"),
    "imported inside": (lambda self, u, rng: draw_after_importing(), int, r"draws from np\.random"),
    "random": (lambda self, u, rng: random.choice([0, 1]), int, "draws from random"),
    "torch": (lambda self, u, rng: torch.rand(1).item(), int, "draws from torch"),
    "torch generator": (lambda self, u, rng: torch.rand(1, generator=self.helper).item(), torch.Generator, "helper"),
    "scipy": (lambda self, u, rng: Rotation.random().magnitude(), int, "draws from"),
    "distribution": (lambda self, u, rng: self.helper.rvs(), scipy.stats.norm, r"draws from np\.random"),
    "space": (lambda self, u, rng: self.helper.sample(), lambda: gym.spaces.Discrete(2, seed=0), "draws from self"),
    "action space": (lambda self, u, rng: self.action_space().sample(), int, "a generator of its own"),
    "clock": (lambda self, u, rng: np.sin(time.time()), int, r"reads the clock.*sim\.time"),
}


@pytest.mark.parametrize("control, make_helper, words", KEPT.values(), ids=KEPT)
def test_what_is_kept_outside_is_refused_by_name(trace, control, make_helper, words):
    with pytest.raises(ValueError, match=rf"Cart\.apply_action .*{words}"):
        trace(control, make_helper)
    assert sys.getprofile() is None


HARMLESS = {
    "lazy constants": (lambda self, u, rng: u * self.helper.phase(), Gait),
    "cache": (lambda self, u, rng: u * IDS.setdefault("cart", self.model.body("cart").id) * gain(), int),
    "an object of one call": (lambda self, u, rng: Filter()(u), int),
    "seeded constants": (lambda self, u, rng: u * np.random.default_rng(0).normal(), int),
    "a fallback that is not taken": (lambda self, u, rng: u + jitter(rng), int),
    "a generator that setup used": (lambda self, u, rng: u * self.helper, lambda: GENERATOR.normal()),
    "a library's constants": (lambda self, u, rng: u * self.helper.pdf(0), scipy.stats.norm),
    "logging": (lambda self, u, rng: self.helper.error("traced") or u, lambda: logging.getLogger("cart")),
}


@pytest.mark.parametrize("control, make_helper", HARMLESS.values(), ids=HARMLESS)
def test_constants_outside_are_accepted(trace, control, make_helper):
    assert trace(control, make_helper).observation_size == 1


def test_another_threads_draws_are_not_blamed_on_a_rule():
    stop = threading.Event()

    def draw():
        while not stop.wait(1e-4):
            np.random.rand(), random.random(), torch.rand(1)

    thread = threading.Thread(target=draw)
    thread.start()
    try:
        assert Program(build_task("CubeLift-v0", {}, ()), ()).observation_size
    finally:
        stop.set()
        thread.join()
