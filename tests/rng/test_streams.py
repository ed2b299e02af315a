"""The streams on the device, against NumPy draw by draw."""

import functools
import sys

import numpy as np
import pytest
import torch
from kernels import cpu_batch
from scipy import stats

from warpenvs.compiler import FLOAT64, Call, Kernel, when
from warpenvs.rng.generator import Generator
from warpenvs.rng.seeds import seed_arguments
from warpenvs.rng.streams import SEED_WORD, copy_to_generator


def draws(rng, scale):
    return np.hstack(
        [
            rng.uniform(-0.1, 0.1, 3),
            rng.standard_normal(100),
            rng.random(),
            rng.uniform([0.1, -0.7], scale),
            rng.normal(0.3, scale, (2, 2)).ravel(),
        ]
    )


WIDTH, EXACT = 110, 106  # `normal` shifts and scales with one rounding, where NumPy has two


@functools.cache
def sampler():
    def program(interface):
        rng = Generator(interface)
        rng.seed_on_request()
        with when(interface.selected("mask")):
            interface.write("drawn", draws(rng, interface.parameter("scale", FLOAT64)))

    return Kernel("sampler", program)


class Streams:
    def __init__(self, num_envs):
        self.batch = cpu_batch(sampler(), num_envs)
        self.call = Call(self.batch, scale=2.5)

    def draw(self, seed=None, **arguments):
        drawn = np.zeros((self.batch.num_envs, WIDTH))
        self.call(drawn=drawn, **seed_arguments(seed, self.batch.num_envs, self.batch.buffers), **arguments)
        return drawn


def expected(generators):
    return np.array([draws(generator, 2.5) for generator in generators])


def assert_same_draws(got, want):
    in_tail = abs(want) > 3.65  # there, NumPy takes log1p(-u) and the kernel log(1 - u)
    np.testing.assert_array_equal(np.where(in_tail, 0, got)[:, :EXACT], np.where(in_tail, 0, want)[:, :EXACT])
    np.testing.assert_allclose(got, want, rtol=1e-15, atol=1e-15)


def test_consecutive_draws_equal_numpys_through_wedges_and_tails():
    streams, generators = Streams(1001), [np.random.default_rng(42 + i) for i in range(1001)]
    got = np.concatenate([streams.draw(42), *(streams.draw() for _ in range(9))])
    want = np.concatenate([expected(generators) for _ in range(10)])
    assert_same_draws(got, want)
    assert (abs(want[:, 3:103]) > 3.66).sum() > 100
    for words, generator in zip(streams.batch.state["streams"], generators, strict=True):
        assert copy_to_generator(words, np.random.default_rng()).bit_generator.state == generator.bit_generator.state


SEEDS = [0, 1, 2**32 - 1, 2**32, 2**63, 2**64 - 1]


@pytest.mark.parametrize("form", [list, tuple, lambda seeds: np.array(seeds, dtype=np.uint64)[::-1].copy()[::-1]])
def test_seeds_have_64_bits(form):
    streams = Streams(len(SEEDS))
    assert_same_draws(streams.draw(form(SEEDS)), expected(map(np.random.default_rng, SEEDS)))
    assert streams.batch.state["streams"][:, SEED_WORD].tolist() == SEEDS


@pytest.mark.parametrize(
    "seed", [2**32 - 2, np.int64(2**32 - 2), 2**32 - 2 + torch.arange(4), range(2**32 - 2, 2**32 + 2)]
)
def test_env_i_gets_seed_plus_i(seed):
    assert_same_draws(Streams(4).draw(seed), expected(np.random.default_rng(2**32 - 2 + i) for i in range(4)))


def test_a_spawn_key_is_numpys():
    generators = [np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(3,))) for seed in SEEDS]
    assert_same_draws(Streams(len(SEEDS)).draw(SEEDS, spawn_key=3), expected(generators))


def test_masked_and_unseeded_envs_keep_their_place():
    streams, generators = Streams(3), [np.random.default_rng(seed) for seed in range(3)]
    assert_same_draws(streams.draw(0), expected(generators))
    generators[0] = np.random.default_rng(9)
    assert_same_draws(streams.draw([9, None, 7], mask=np.array([True, True, False]))[:2], expected(generators[:2]))
    assert_same_draws(streams.draw(), expected(generators))


@pytest.mark.parametrize(
    "form", [lambda count: 5, lambda count: 5 + np.arange(count), lambda count: [*range(5, 5 + count)]]
)
def test_seeding_a_million_envs_runs_no_python_per_env(form):
    count, lines = 1_000_000, 0
    batch, seed = cpu_batch(sampler(), count), form(count)
    call = Call(batch, mask=np.arange(count) % 1000 == 999)

    def count_lines(frame, event, argument):
        nonlocal lines
        lines += 1
        return count_lines

    previous = sys.gettrace()
    sys.settrace(count_lines)
    try:
        call(**seed_arguments(seed, count, batch.buffers))
    finally:
        sys.settrace(previous)
    assert lines < 1000
    assert batch.state["streams"][-1, SEED_WORD] == 5 + count - 1


def test_noise_is_normal_and_independent():
    def program(interface):
        rng = Generator(interface)
        rng.seed_on_request()
        interface.write("drawn", rng.noise(25))

    batch, drawn = cpu_batch(Kernel("noise", program), 20_000), np.empty((2, 20_000, 25), np.float32)
    Call(batch)(drawn=drawn[0], **seed_arguments(0, 20_000, batch.buffers))
    Call(batch)(drawn=drawn[1])
    assert stats.kstest(drawn.ravel(), stats.norm.cdf).pvalue > 0.001
    assert stats.binomtest(int((abs(drawn) > 3.5).sum()), drawn.size, 2 * stats.norm.sf(3.5)).pvalue > 0.001
    columns = np.hstack([*drawn, np.roll(drawn[0], 1, axis=0)])  # with the next call's, and the next env's
    for values in (columns, columns**2):
        assert abs(np.corrcoef(values.T) - np.eye(75)).max() < 5 / 20_000**0.5


def test_traced_integers_and_poisson_draws_equal_numpys():
    def counts(rng):
        return np.hstack([rng.integers(-2, 9, 3), rng.poisson([3.0, 50.0]), rng.integers(0, 1000)])

    def program(interface):
        rng = Generator(interface)
        rng.seed_on_request()
        interface.write("drawn", counts(rng))

    batch, drawn = cpu_batch(Kernel("counts", program), 99), np.empty((99, 6), np.int32)
    Call(batch)(drawn=drawn, **seed_arguments(0, 99, batch.buffers))
    np.testing.assert_array_equal(drawn, [counts(np.random.default_rng(seed)) for seed in range(99)])
