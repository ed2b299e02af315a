"""Traced arithmetic and NumPy calls, against NumPy."""

import numpy as np
import pytest
from kernels import Compiled, run

from warpenvs.compiler import FLOAT32, FLOAT64, INT, cast, sincos

LANES = [1, 4, 8, 16]

UNARY = [
    np.negative,
    np.abs,
    np.sin,
    np.cos,
    np.tanh,
    np.arctan,
    lambda x: np.sqrt(abs(x) + 0.1),
    lambda x: np.log(1 + x**2),
    lambda x: np.exp(-x * x),
    lambda x: np.clip(x, -0.5, 0.7),
    lambda x: 0 * x + 1 * x - x * -1,
    lambda x: 0.3 - x / 3,
]
BINARY = [
    np.add,
    np.subtract,
    np.multiply,
    np.minimum,
    np.maximum,
    np.hypot,
    lambda x, y: x / (1 + y * y),
    lambda x, y: -x * y - y,
    lambda x, y: np.where((x > y) & ~(x + y > 3), x, y),
]


def random_program(seed):
    def program(x):
        rng, values = np.random.default_rng(seed), list(x)
        for _ in range(120):
            a, b = (values[k] for k in rng.integers(len(values), size=2))
            value = rng.choice(UNARY)(a) if rng.random() < 0.4 else rng.choice(BINARY)(a, b)
            values.append(np.clip(value, -4, 4))
        return {"values": np.hstack(values)}

    return program


def by_row(function, *inputs):
    rows = [function(*row) for row in zip(*inputs, strict=True)]
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


@pytest.mark.parametrize("seed, lanes", list(enumerate(LANES)))
def test_random_programs_match_numpy(seed, lanes):
    x, program = np.random.default_rng(seed).normal(size=(37, 5)), random_program(seed)
    np.testing.assert_allclose(run(program, x, lanes=lanes)["values"], by_row(program, x)["values"], atol=1e-11)


def test_lane_count_does_not_change_a_bit():
    x = np.random.default_rng(0).normal(size=(37, 5)).astype(np.float32)
    first, *others = (run(random_program(9), x, lanes=lanes)["values"] for lanes in LANES)
    assert first.dtype == np.float32
    for other in others:
        np.testing.assert_array_equal(first, other)


def numpy_idioms(x):
    matrix, total = x.reshape(2, 3), np.zeros_like(x)
    total += x
    total[1:3] *= 2
    return {
        "in place": total,
        "products": np.hstack([x @ x, np.dot(x, x), (matrix.T @ matrix).ravel(), np.arange(6.0) @ x]),
        "outer": np.outer(x[:2], x[2:]),
        "cross": np.cross(x[:3], np.array([0.0, 1.0, 2.0])),
        "norms": np.hstack([np.linalg.norm(x), np.linalg.norm(x, ord=1), np.linalg.norm(matrix, axis=1)]),
        "reductions": np.hstack([x.sum(), np.prod(x), x.max(), np.min(x), x.mean(), np.mean(matrix, axis=0)]),
        "by axis": np.hstack([matrix.sum(axis=1), np.max(matrix, axis=0), np.cumsum(x), np.diff(x)]),
        "tests": np.hstack([(x > -1).all(), np.any(x > 1), x[0] >= x[1], x[0] != x[1], (x[0] < 0) ^ (x[1] <= 0)]),
        "counts": (x > 0).sum(),
        "clipped": np.hstack([x.clip(-0.5, 0.5), np.clip(x, None, 0.1), np.clip(x[0], -1, 1)]),
        "rounded": np.hstack([np.floor(x), np.ceil(x), np.rint(x), np.sign(x), x % 0.7, x // 0.7]),
        "powers": np.hstack([x**2, x**-3, abs(x) ** 0.5, abs(x) ** 1.7, 2**x]),
        "angles": np.hstack([np.arctan2(x[0], x[1]), np.arcsin(np.tanh(x[2])), np.deg2rad(x[3]), np.tan(x[4])]),
        "moved": np.concatenate([np.roll(x, 2), np.flip(x), np.append(x[:1], 3.0), np.stack([x[0], x[5]])]),
        "plain arrays": np.hstack([np.sin(np.array([x[0], x[1]])), np.exp([x[2], x[3]])]),
        "inexact multiples": np.hstack([np.ceil(x[0]) % 0.1, np.ceil(x[0]) // 0.1, x[1] % -0.3]),
        "lists": np.concatenate([x, [x[0], 1.0], np.append(x, [x[1]]), np.where(x[0] > 0, [x[1], x[2]], 0)]),
        "nested lists": np.vstack([[x[0], x[1]], [[x[2], 0.0]], np.dot(matrix, [x[0], 1.0, x[1]]), x[:2] - [x[3], 1]]),
        "joined": np.hstack([np.block([x, x[0]]), np.column_stack([x, x]).ravel(), np.atleast_1d(x[0])], dtype=float),
        "as floats": np.hstack([(x > 0).astype(float), (x[0] > 0).astype(np.float32), x[1].item(), x[2].clip(0, 1)]),
        "as ints": (3 * x).astype(int),
        "taken": np.hstack([x.take([1]), np.degrees(x[0])]),
        "mixed": (x[0] > 0) * 2.5 + (1 - x[1]) * np.float32(2) - np.ones(2) * x[2],
    }


def test_numpy_idioms():
    x = np.random.default_rng(1).normal(size=(50, 6))
    got, want = run(numpy_idioms, x, real=FLOAT64), by_row(numpy_idioms, x)
    for name in want:
        assert got[name].dtype.kind == want[name].dtype.kind, name
        np.testing.assert_allclose(got[name], want[name], rtol=1e-12, atol=1e-14, err_msg=name)


@pytest.mark.parametrize("lanes", [1, 8])
def test_ints_divide_as_numpy_does(lanes):
    def program(n):
        a, b = n
        return {"ints": np.hstack([a + b, a * b - 3, a // b, a % b, abs(a), np.maximum(a, b)]), "half": a / 2}

    n = np.random.default_rng(2).integers(-9, 9, size=(200, 2), dtype=np.int32)
    with np.errstate(divide="ignore"):
        want = by_row(program, n)
    got = run(program, n, lanes=lanes)
    np.testing.assert_array_equal(got["ints"], want["ints"])
    np.testing.assert_array_equal(got["half"], want["half"])


def test_nan_and_infinity_spread_as_in_numpy():
    def program(x):
        a, b = x
        return {
            "values": np.hstack([np.minimum(a, b), np.maximum(a, b), np.maximum(a, 0), np.clip(a, -1, 1), np.sin(a)]),
            "tests": np.hstack([np.isfinite(a), np.isnan(a), np.isinf(a), a < b, a >= b, a != b]),
        }

    special = [np.nan, np.inf, -np.inf, 0.0, -2.0]
    x = np.array([(a, b) for a in special for b in special])
    with np.errstate(invalid="ignore"):
        want = by_row(program, x)
    got = run(program, x)
    np.testing.assert_allclose(got["values"], want["values"], atol=1e-15)
    np.testing.assert_array_equal(got["tests"], want["tests"])


def test_floats_saturate_on_the_way_to_int():
    x = np.array([[2.9], [-2.9], [1e20], [-np.inf], [np.nan]], dtype=np.float32)
    got = run(lambda x: {"int": cast(x[0], INT)}, x)["int"]
    np.testing.assert_array_equal(got, [2, -2, 2**31 - 128, -(2**31), -(2**31)])


def test_precisions_mix_as_in_numpy():
    def program(narrow, wide):
        return {"narrow": 0.1 * narrow[0], "wide": narrow[0] + wide[0], "back": cast(wide[0], FLOAT32)}

    narrow, wide = np.array([[1.5]], dtype=np.float32), np.array([[1e9 + 0.25]])
    got = run(program, narrow, wide)
    assert [got[name].dtype for name in got] == [np.float32, np.float64, np.float32]
    assert (got["narrow"], got["wide"], got["back"]) == (0.1 * narrow[0], 1e9 + 1.75, np.float32(1e9))


@pytest.mark.parametrize("dtype, tolerance", [(np.float32, 3e-7), (np.float64, 6e-16)])
def test_sine_and_cosine(dtype, tolerance):
    rng = np.random.default_rng(3)
    x = np.concatenate([rng.uniform(-scale, scale, (5000, 1)) for scale in (4, 1e3, 1e5)]).astype(dtype)
    compiled = Compiled(lambda x: {"both": sincos(x[0])}, x)
    want = np.hstack([np.sin(x.astype(float)), np.cos(x.astype(float))])
    np.testing.assert_allclose(compiled(x)["both"], want, rtol=0, atol=tolerance)
    assert abs(compiled(x * 1e10)["both"]).max() < 1.001


def test_zeros_ones_repeats_and_dead_code_leave_no_trace():
    def wasteful(x):
        np.exp(x[0] / x[1])
        return {"y": (np.eye(2) @ x)[0] * x[1] + 0 * x[0] - (-x[1]) * x[0] + (x[1] - x[1])}

    body = Compiled(wasteful, np.zeros((1, 2))).kernel.source.split("EACH_GROUP {")[-1]
    assert [body.count(operator) for operator in (" * ", " / ", "exp", "FMA")] == [1, 0, 0, 0]
