"""Reverse mode, against torch's autograd and central differences of NumPy."""

import numpy as np
import pytest
import torch
from differences import central
from kernels import run

from warpenvs import quat
from warpenvs.compiler import (
    FLOAT64,
    INT,
    Array,
    List,
    Native,
    Table,
    TraceError,
    Variable,
    array,
    cast,
    distinct,
    frozen,
    iterate,
    repeat,
    vjp,
    when,
    with_pull_back,
    with_slope,
)
from warpenvs.compiler.passes import emit
from warpenvs.compiler.passes.gradient import rules, trips
from warpenvs.compiler.strict import lift, lower
from warpenvs.compiler.strict.dispatch import ELEMENTWISE

pytestmark = [pytest.mark.usefixtures("without_the_optimiser"), pytest.mark.filterwarnings("ignore::RuntimeWarning")]


def gradients(functions, x, **options):
    """For each function of a row that gives one number, its gradient at each row."""

    def program(row):
        return {"found": np.stack([vjp(function, row)[1](1.0) + 0.0 for function in functions])}

    return run(program, x, real=FLOAT64, **options)["found"].swapaxes(0, 1)


def as_rule(function):
    """On the numbers that users' rules get."""
    return lambda row: lower(function(lift(row)), "f").item()


def test_every_operation_has_a_rule_or_gives_no_float_that_moves():
    made_later = {"fma", "fms", "fnma"}  # by `simplify`
    of_tests_and_ints = {"lt", "le", "eq", "and", "or", "xor", "not", "scramble", "exponent", "only_threads_skip"}
    of_lanes = {"present", "env", "running", "resume"}
    of_noise = {"mantissa"}  # whose operands are hashes
    assert {*emit.EXPRESSIONS} - {*rules.RULES, *rules.CONSTANT} == made_later | of_tests_and_ints | of_lanes | of_noise


def test_every_ufunc_against_differences():
    x = np.random.default_rng(0).uniform(-2, 2, (200, 2))
    ufuncs = [each for each in ELEMENTWISE if "d" * each.nin + "->d" in each.types]
    assert len(ufuncs) > 50
    functions = [lambda row, ufunc=ufunc: ufunc(*row[: ufunc.nin]) for ufunc in ufuncs]
    for ufunc, function, got in zip(ufuncs, functions, gradients([*map(as_rule, functions)], x), strict=True):
        want, wider = (central(lambda rows, function=function: function(rows.T), x, step) for step in (1e-7, 1e-6))
        defined = np.isclose(want, wider, 1e-2, 1e-6).all(1)  # and with no jump there
        assert defined.sum() > 30
        np.testing.assert_allclose(got[defined], want[defined], 1e-5, 1e-6, err_msg=ufunc.__name__)


def test_smooth_functions_have_their_slopes_at_zero():
    """Where actions and velocities often are exactly, and where their formulas branch."""
    functions = [lambda x, f=f: f(x[0]) for f in (np.arcsinh, np.arctanh, np.log1p, np.expm1, np.sin, abs)]
    functions += [lambda x: np.logaddexp(x[0], x[1]), lambda x: x[0] ** 3.0 + np.linalg.norm(x) ** 2]
    functions += [lambda x: quat.from_rotvec(x).sum(), lambda x: quat.to_rotvec(np.hstack([1.0, x])).sum()]
    x = np.array([[0.0] * 3, [-0.0] * 3])
    for function, got in zip(functions, gradients([*map(as_rule, functions)], x), strict=True):
        want = central(lambda rows, function=function: np.array([*map(function, rows)]), x, 1e-6)
        np.testing.assert_allclose(got, want, atol=1e-6)


def test_a_branch_that_is_not_taken_may_hold_nan():
    def function(x):
        return np.where(x[0] > 0, x[1] * np.sqrt(x[0]) * np.log(x[0]) + x[1] / x[0], 3 * x[1])

    (got,) = gradients([as_rule(function)], np.array([[-1.0, 2.0], [0.0, 2.0], [1.0, 2.0]]))
    np.testing.assert_array_equal(got, [[0, 3], [0, 3], [0, 1]])


WIDTH = 3


def random_statements(rng, depth):
    kinds = ["set", "add", "scatter", "gather"] + ["when", "repeat", "iterate", "list", "distinct"] * (depth > 0)
    return [
        (kind := rng.choice(kinds), *rng.integers(WIDTH, size=3), random_statements(rng, depth - 1) if depth else kind)
        for _ in range(rng.integers(2, 4))
    ]


def traced_program(statements, x):
    """`torch_program`, with the compiler's memory and control."""
    cells = [Variable(each) for each in x]
    rows = Array(list(0.5 * x))

    def place(k):
        return cast(abs(cells[k].get()) * 7, INT) % WIDTH

    def block(statements, scale):
        for kind, i, j, k, body in statements:
            a, b = cells[j].get(), cells[k].get()
            if kind == "set":
                cells[i].set(np.sin(a * b + scale))
            elif kind == "add":
                cells[i].add(0.3 * np.cos(a) * scale)
            elif kind == "scatter":
                rows[place(i)].add(np.tanh(a * b))
            elif kind == "gather":
                cells[i].set(np.sin(rows[place(j)].get() * b))
            elif kind == "when":
                with when(a > b):
                    block(body, a * scale)
            elif kind == "repeat":
                for trip in repeat(place(i) if k else 2):
                    block(body, b + trip)
            elif kind == "iterate":
                for _, keep_going in iterate(3):
                    block(body[:1], scale)
                    keep_going(cells[i].get() > -0.3)
                    block(body[1:], a)
            elif kind == "distinct":
                for own in distinct(place(i)):
                    block(body, rows[own].get())
            else:
                pushed = List(2)
                for each in Table([a, b, scale]):
                    with when(each > -0.5):
                        pushed.push(each * a)
                for each in pushed:
                    block(body, each)

    block(statements, x[0])
    return sum(cell.get() for cell in cells) + sum(rows[k].get() ** 2 for k in range(WIDTH))


def torch_program(statements, x):
    cells = list(x)
    rows = list(0.5 * x)

    def place(k):
        return int(abs(cells[k].item()) * 7) % WIDTH

    def block(statements, scale):
        for kind, i, j, k, body in statements:
            a, b = cells[j], cells[k]
            if kind == "set":
                cells[i] = torch.sin(a * b + scale)
            elif kind == "add":
                cells[i] = cells[i] + 0.3 * torch.cos(a) * scale
            elif kind == "scatter":
                rows[place(i)] = rows[place(i)] + torch.tanh(a * b)
            elif kind == "gather":
                cells[i] = torch.sin(rows[place(j)] * b)
            elif kind == "when":
                if a > b:
                    block(body, a * scale)
            elif kind == "repeat":
                for trip in range(place(i) if k else 2):
                    block(body, b + trip)
            elif kind == "iterate":
                for _ in range(3):
                    block(body[:1], scale)
                    if not cells[i] > -0.3:
                        break
                    block(body[1:], a)
            elif kind == "distinct":
                block(body, rows[place(i)])
            else:
                for each in [each * a for each in (a, b, scale) if each > -0.5][:2]:
                    block(body, each)

    block(statements, x[0])
    return sum(cells) + sum(row**2 for row in rows)


@pytest.mark.parametrize(
    ("seed", "lanes", "saved"),
    [
        (0, None, 16),
        (1, emit.AS_THREADS, 1),
        *(pytest.param(seed, 4, 1 + seed % 2, marks=pytest.mark.slow) for seed in range(2, 6)),
    ],
)
def test_random_programs_against_torch_beside_envs_of_nan(seed, lanes, saved, monkeypatch):
    """With few trips `saved`, loops are run again."""
    monkeypatch.setattr(trips, "_FEWEST_SAVED", saved)
    monkeypatch.setattr(trips, "_MOST_SAVED_ROWS", 0)
    rng = np.random.default_rng(seed)
    programs = [random_statements(rng, 2) for _ in range(4)]
    x = rng.uniform(-1, 1, (24, WIDTH))
    x[1::4] = np.nan
    found = gradients([lambda row, each=each: traced_program(each, row) for each in programs], x, lanes=lanes)
    for statements, got in zip(programs, found, strict=True):
        for env in np.flatnonzero(np.isfinite(x[:, 0])):
            row = torch.tensor(x[env], requires_grad=True)
            (want,) = torch.autograd.grad(torch_program(statements, row), row)
            np.testing.assert_allclose(got[env], want, 1e-9, 1e-11)


def test_custom_rules():
    matrix = np.array([[2.0, 1.0], [0.0, 3.0]])
    functions = [
        lambda x: frozen(x[0]) * x[1],
        lambda x: with_slope(np.floor(x[0]), x[0]) * x[1],
        lambda x: with_pull_back(frozen(matrix @ x), x, lambda bar: bar @ matrix).prod(),
    ]
    got = gradients(functions, np.array([[1.5, 2.0]]))[:, 0]
    np.testing.assert_array_equal(got, [[0, 1.5], [2, 1], [2 * 6, 1 * 6 + 3 * 5]])


def test_what_cannot_be_reversed_is_refused():
    def changing_outer_memory(row):
        outer = Variable(0.0)
        return {"y": vjp(lambda x: (outer.set(x[0]), outer.get())[1], row)[1](1.0)}

    def differentiating(function):
        return lambda row: {"y": vjp(function, row)[1](1.0)}

    programs = {
        "cannot change memory from outside": changing_outer_memory,
        "cannot have a call with effects": differentiating(lambda x: Native("draw", "", FLOAT64)() * x[0]),
        "twice has no derivative": differentiating(lambda x: Native("twice", "", FLOAT64, is_pure=True)(x[0])),
        "cannot be differentiated": differentiating(lambda x: vjp(np.sum, array(x))[0]),
    }
    for words, program in programs.items():
        with pytest.raises(TraceError, match=words):
            run(program, np.zeros((1, 1)))
