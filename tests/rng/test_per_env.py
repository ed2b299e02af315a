"""`PerEnvSeededRNG`, against NumPy draw by draw."""

import copy
import pickle

import numpy as np
import pytest
import torch
import warp as wp
from host_reads import no_host_reads
from scipy import stats
from scipy.spatial.transform import Rotation

from warpenvs.rng import PerEnvSeededRNG, draw_integer, draw_normal, draw_poisson, draw_uniform, spread_seed

COUNT = 50
LAMBDAS = np.geomspace(0.01, 1e6, COUNT)
HIGHS = np.geomspace(1, 2**31, COUNT).astype(int)

# Each draw of ours, and NumPy's for env i. Odd counts of integers leave half a word over for later.
DRAWS = [
    (lambda rng, **k: rng.sample_uniform_warp(-1, 2.5, 3, **k), lambda g, i: g.uniform(-1, 2.5, 3)),
    (lambda rng, **k: rng.sample_integer_warp(-3, 7, 5, **k), lambda g, i: g.integers(-3, 7, 5)),
    (lambda rng, **k: rng.sample_normal_warp(LAMBDAS, 2, (2, 3), **k), lambda g, i: g.normal(LAMBDAS[i], 2, (2, 3))),
    (
        lambda rng, **k: rng.sample_integer_warp(0, torch.tensor(HIGHS), 21, **k),
        lambda g, i: g.integers(0, HIGHS[i], 21),
    ),
    (
        lambda rng, **k: rng.sample_poisson_warp(wp.array(LAMBDAS, device="cpu"), 40, **k),
        lambda g, i: g.poisson(LAMBDAS[i], 40),
    ),
    (lambda rng, **k: rng.sample_integer_warp(-(2**31), 2**31, (), **k), lambda g, i: g.integers(-(2**31), 2**31)),
    (lambda rng, **k: rng.sample_integer_warp(-(2**30), 2**31, 9, **k), lambda g, i: g.integers(-(2**30), 2**31, 9)),
    (lambda rng, **k: rng.sample_poisson_warp(10, 30, **k), lambda g, i: g.poisson(10, 30)),
    (lambda rng, **k: rng.sample_poisson_warp(0, 2, **k), lambda g, i: g.poisson(0, 2)),
]


def build(seeds=7, count=COUNT, **options):
    return PerEnvSeededRNG(seeds, count, "cpu", **options)


def rounded(values):
    values = np.array(values)
    return values.astype(np.float32 if values.dtype.kind == "f" else np.int32)


def test_consecutive_draws_are_numpys():
    rng, generators = build(), [np.random.default_rng(7 + i) for i in range(COUNT)]
    for ours, theirs in DRAWS * 5:
        want = rounded([theirs(generator, i) for i, generator in enumerate(generators)])
        np.testing.assert_array_equal(ours(rng).numpy(), want, strict=True)


@pytest.mark.parametrize("form", [np.array, torch.tensor, lambda x: wp.array(x, device="cpu")])
def test_a_subset_leaves_the_other_streams_alone_from_the_first_call(form):
    rng, generators, chance = build(), [np.random.default_rng(7 + i) for i in range(COUNT)], np.random.default_rng(0)
    for ours, theirs in DRAWS:
        ids = chance.permutation(COUNT)[:9]
        np.testing.assert_array_equal(
            ours(rng, ids=form(ids)).numpy(), rounded([theirs(generators[i], i) for i in ids])
        )
        mask = chance.random(COUNT) < 0.5
        got = ours(rng, mask=form(mask)).numpy()
        np.testing.assert_array_equal(got[mask], rounded([theirs(generators[i], i) for i in np.flatnonzero(mask)]))
        assert not got[~mask].any()
    assert rng.sample_uniform_warp(0, 1, 3, ids=[]).shape == (0, 3)


SEEDS = [5, 2**40, 2**64 - 1]


@pytest.mark.parametrize(
    "form",
    [
        list,
        lambda x: np.array(x, np.uint64),
        lambda x: torch.tensor(x, dtype=torch.uint64),
        lambda x: wp.array(np.array(x, np.uint64), device="cpu"),
    ],
)
def test_seeds_can_be_given_read_and_partly_replaced(form):
    rng = build(form(SEEDS), 3)
    seeds, generators = rng.seeds_warp, list(map(np.random.default_rng, SEEDS))
    for change, fresh in [
        ((None,), {}),
        ((form([9, 8]), [2, 0]), {2: 9, 0: 8}),
        ((100, [1]), {1: 101}),
        ((3,), {0: 3, 1: 4, 2: 5}),
    ]:
        rng.set_seeds_warp(*change)
        for env, seed in fresh.items():
            generators[env] = np.random.default_rng(seed)
            assert seeds.numpy()[env] == seed
        np.testing.assert_array_equal(
            rng.sample_uniform_warp(0, 1, ()).numpy(), rounded([g.random() for g in generators])
        )


@pytest.mark.parametrize("key", [(0,), (3,), (2, 9)])
def test_spawn_keys_are_numpys(key):
    want = [np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key)).random() for seed in SEEDS]
    np.testing.assert_array_equal(build(SEEDS, 3, spawn_key=key).sample_uniform_warp(0, 1, ()).numpy(), rounded(want))


def test_states_can_be_saved_and_put_back():
    rng = build()
    rng.sample_integer_warp(0, 9, 1)
    saved, first = wp.clone(rng.states_warp), rng.sample_integer_warp(0, 1000, 3).numpy()
    wp.copy(rng.states_warp, saved)
    np.testing.assert_array_equal(rng.sample_integer_warp(0, 1000, 3).numpy(), first)


@pytest.mark.parametrize("dtype, host", [(wp.float32, np.float32), (wp.int32, np.int32)])
def test_signs_are_fair_and_independent(dtype, host):
    signs = build(count=200).sample_sign_warp(dtype, 200).numpy()
    assert signs.dtype == host and set(signs.ravel().tolist()) == {-1, 1}
    for sample in (signs, signs[1:] * signs[:-1], signs[:, 1:] * signs[:, :-1]):
        assert stats.binomtest(int((sample > 0).sum()), sample.size).pvalue > 0.001


def test_quaternions_are_uniform_rotations_in_warps_order():
    drawn = build(count=200).sample_quaternion_warp(100)
    assert drawn.dtype is wp.quat and drawn.shape == (200, 100)
    np.testing.assert_allclose(np.linalg.norm(drawn.numpy(), axis=-1), 1, atol=1e-6)
    rotations = Rotation.from_quat(drawn.numpy().reshape(-1, 4))
    assert stats.kstest(rotations.magnitude(), lambda angle: (angle - np.sin(angle)) / np.pi).pvalue > 0.001
    for height in rotations.as_matrix()[:, 2].T:  # of a uniformly turned axis, by Archimedes
        assert stats.kstest(height, stats.uniform(-1, 2).cdf).pvalue > 0.001


@wp.kernel(enable_backward=False)
def users_kernel(states: wp.array2d[wp.uint64], drawn: wp.array2d[wp.float32]):
    env = wp.tid()
    drawn[env, 0] = draw_uniform(states, env, -1.0, 1.0)
    drawn[env, 1] = float(draw_integer(states, env, 0, 100))
    drawn[env, 2] = draw_normal(states, env, 1.0, 2.0)
    drawn[env, 3] = float(draw_poisson(states, env, 30.0))


def test_users_kernels_share_the_streams():
    rng, drawn = build(), wp.zeros((COUNT, 4), device="cpu")
    wp.launch(users_kernel, COUNT, [rng.states_warp, drawn], device="cpu")
    got = np.column_stack([drawn.numpy(), rng.sample_integer_warp(0, 100, 1).numpy()])
    generators = (np.random.default_rng(7 + i) for i in range(COUNT))
    want = [[g.uniform(-1, 1), g.integers(100), g.normal(1, 2), g.poisson(30), g.integers(100)] for g in generators]
    np.testing.assert_array_equal(got, rounded(want))


def test_sampling_reads_nothing_back_and_replays_in_a_graph():
    captured, eager, mask, high = build(), build(), torch.arange(COUNT) % 2 == 0, torch.ones(COUNT)
    with no_host_reads(), wp.ScopedCapture(device="cpu") as capture:
        replayed = captured.sample_uniform_warp(0, high, 2, mask=mask)
    for _ in range(3):
        mask.logical_not_(), high.add_(1)
        wp.capture_launch(capture.graph)
        np.testing.assert_array_equal(replayed.numpy(), eager.sample_uniform_warp(0, high, 2, mask=mask).numpy())


def test_values_on_the_device_that_make_no_sense_give_zeros():
    rng = build(count=3)
    assert not rng.sample_uniform_warp(1, 2, 2, ids=torch.tensor([-1, 3])).numpy().any()
    assert not rng.sample_poisson_warp(torch.tensor([-1, torch.nan, torch.inf]), 2).numpy().any()


def test_spread_seeds_keep_runs_apart():
    assert np.diff(sorted(spread_seed(run) for run in range(1000))).min() > 2**30
    assert max(map(spread_seed, range(1000))) < 2**62


@pytest.mark.parametrize(
    "mistake, words",
    [
        (lambda rng: rng.sample_uniform_warp(2, 1, 1), "low must not exceed high"),
        (lambda rng: rng.sample_uniform_warp(np.zeros(3), 1, 1), r"low must have shape \(50,\)"),
        (lambda rng: rng.sample_normal_warp(np.nan, 1, 1), "mean must be finite"),
        (lambda rng: rng.sample_normal_warp(0, -1, 1), "std must not be negative"),
        (lambda rng: rng.sample_integer_warp(1, 1, 1), "low must be less than high"),
        (lambda rng: rng.sample_integer_warp(0, 1.5, 1), "high must hold integers"),
        (lambda rng: rng.sample_integer_warp(0, 2**40, 1), "at most 2"),
        (lambda rng: rng.sample_poisson_warp(-1, 1), "lam must be from 0"),
        (lambda rng: rng.sample_sign_warp(wp.uint8, 1), "dtype must be"),
        (lambda rng: rng.sample_quaternion_warp(-1), "shape"),
        (lambda rng: rng.sample_quaternion_warp(1, ids=[1, 1]), "ids must differ"),
        (lambda rng: rng.sample_quaternion_warp(1, ids=[50]), "ids must be from 0 to 49"),
        (lambda rng: rng.sample_quaternion_warp(1, ids=np.ones(50, bool)), "pass bools as mask"),
        (lambda rng: rng.sample_quaternion_warp(1, ids=[1], mask=np.ones(50, bool)), "not both"),
        (lambda rng: rng.set_seeds_warp([1, 2], ids=[3]), "one seed for each of the 1 envs"),
        (lambda rng: rng.set_seeds_warp(-1), "seed must be from 0"),
    ],
)
def test_a_mistake_is_named_and_moves_no_stream(mistake, words):
    rng = build()
    with pytest.raises((ValueError, TypeError), match=words):
        mistake(rng)
    np.testing.assert_array_equal(rng.states_warp.numpy(), build().states_warp.numpy())


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda rng: pickle.loads(pickle.dumps(rng))])
def test_a_copy_goes_on_with_the_same_draws_and_spawn_key(duplicate):
    rng = PerEnvSeededRNG(7, 3, "cpu", spawn_key=(2,))
    rng.sample_integer_warp(0, 9, 1)
    twin = duplicate(rng)
    for seeds in (None, 11):
        twin.set_seeds_warp(seeds), rng.set_seeds_warp(seeds)
        assert (twin.sample_integer_warp(0, 999, 5).numpy() == rng.sample_integer_warp(0, 999, 5).numpy()).all()
