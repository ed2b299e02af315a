"""The Mersenne Twisters on the device, against `numpy.random.RandomState` draw by draw."""

import functools

import numpy as np
import pytest
from kernels import cpu_batch

from warpenvs.compiler import Call, Kernel
from warpenvs.rng.legacy import HostLegacyGenerator, LegacyGenerator, random_state_at
from warpenvs.rng.seeds import seed_arguments
from warpenvs.rng.streams import SEED_WORD

LOWS, HIGHS = [0, 0, 3, -5, -(2**31)], [1, 4, 8, 1000, 2**31]
SEEDS = [0, 1, 77, 2**32 - 1, 2**32, 2**64 - 1]


def draws(rng, integers):
    """An odd count of normal draws leaves one over, and of integers, half a pair of words."""
    ints = [integers(low, high) for low, high in zip(LOWS, HIGHS, strict=True)]
    return np.hstack([rng.uniform(-1.0, 3.0, 20), rng.standard_normal(21), *ints, rng.random()])


@functools.cache
def sampler():
    def program(interface):
        rng = LegacyGenerator(interface)
        rng.seed_on_request()
        interface.write("drawn", draws(rng, lambda low, high: rng.integers(float(low), float(high))))

    return Kernel("legacy sampler", program)


@pytest.mark.parametrize("rebuild", [0, 3])
def test_draws_equal_random_states_through_many_twists(rebuild):
    batch = cpu_batch(sampler(), len(SEEDS))
    keys = [[seed % 2**32, seed >> 32, rebuild] if rebuild or seed >> 32 else seed for seed in SEEDS]
    states = [np.random.RandomState(key) for key in keys]
    drawn = np.zeros((len(SEEDS), 47))
    for seed in [SEEDS] + [None] * 30:
        Call(batch)(drawn=drawn, spawn_key=rebuild, **seed_arguments(seed, len(SEEDS), batch.buffers))
        np.testing.assert_allclose(drawn, [draws(state, state.randint) for state in states], rtol=1e-12, atol=1e-15)
    streams = batch.state["streams"]
    assert streams[:, SEED_WORD].tolist() == SEEDS
    for words, state in zip(streams, states, strict=True):
        np.testing.assert_allclose(random_state_at(words).standard_normal(4), state.standard_normal(4), rtol=1e-12)


def test_the_host_draws_as_the_device_does():
    batch, drawn = cpu_batch(sampler(), len(SEEDS)), np.zeros((len(SEEDS), 47))
    Call(batch)(drawn=drawn, **seed_arguments(SEEDS, len(SEEDS), batch.buffers))
    want = [draws(rng, rng.integers) for rng in map(HostLegacyGenerator, SEEDS)]
    np.testing.assert_allclose(drawn, want, rtol=1e-12, atol=1e-15)
