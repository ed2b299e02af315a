"""Every function that rules may call, against NumPy, over seeded floats, ints, bools, zeros, infinities and NaN."""

import copy
import itertools
import re
from pathlib import Path

import numpy as np
import pytest
import warp as wp
from kernels import Compiled

from warpenvs.compiler import FLOAT64, TraceError, cast
from warpenvs.compiler.runtime.device import quiet
from warpenvs.compiler.strict import kind_of_all, lift, lower
from warpenvs.compiler.strict.dispatch import ELEMENTWISE, FUNCTIONS, name_of

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

SPECIAL = [0.0, -0.0, np.nan, np.inf, -np.inf, 1.0, -1.0, 0.5, 2.0, -2.5, 1e-10, 1e20]
KNOWN = [0.0, -0.0, np.nan, np.inf, 0.5, -1.0, 2.0, 0, 1, 3, -2, True, False]


def samples(seed, count, width, real):
    """Floats, ints and bools. The first rows are ordinary, and the rest have ever more special values."""
    rng, shape = np.random.default_rng(seed), (count, width)
    is_special = rng.random(shape) < np.linspace(-0.3, 1, count)[:, None]
    floats = np.where(is_special, rng.choice(SPECIAL, shape), 2 * rng.normal(size=shape))
    return floats.astype(real), rng.integers(-6, 7, shape), rng.random(shape) < 0.5


def traced_results(expressions, inputs, lanes=None):
    """Each one's kind, and its values for each row of the inputs. They share a kernel, since compiling is slow."""
    layout = {}

    def program(*rows):
        packed = []
        for name, expression in expressions.items():
            value = expression(*map(lift, rows))
            layout[name] = kind_of_all(value), len(packed), lower(value).shape
            packed += [cast(x, FLOAT64) for x in lower(value, "f").flat]
        return {"packed": packed}

    inputs = [x.astype(np.int32) if x.dtype.kind == "i" else x for x in inputs]
    packed = Compiled(program, *inputs, lanes=lanes)(*inputs)["packed"]
    return {
        name: (kind, packed[:, first : first + int(np.prod(shape))].reshape(-1, *shape))
        for name, (kind, first, shape) in layout.items()
    }


def differences(name, kind, got, want, rtol, atol=0.0, rows=slice(None), zero_signs=True):
    if (kind, got.shape) != (want.dtype.kind, want.shape):
        return [f"{name}: {kind} {got.shape}, not {want.dtype.kind} {want.shape}"]
    got, want = got[rows], want[rows].astype(float)
    wrong = ~np.isclose(got, want, rtol, atol, equal_nan=True)
    if zero_signs:
        wrong |= (got == 0) & (want == 0) & (np.signbit(got) != np.signbit(want))
    return [f"{name}: {got[wrong][:3]}, not {want[wrong][:3]}"] if wrong.any() else []


def ufunc_cases(with_known):
    """A ufunc, and for each operand the index of an input or a known number in a list."""
    for ufunc in ELEMENTWISE:
        choices = [0, 1, 2, *([[x] for x in KNOWN] if with_known else [])]
        for operands in itertools.product(choices, repeat=ufunc.nin):
            traced = sum(isinstance(x, int) for x in operands)
            if traced == (1 if with_known else ufunc.nin) and not (with_known and ufunc.nin == 1):
                yield ufunc, operands


def check_ufuncs(cases, real, rtol, lanes=None):
    floats, ints, bools = samples(0, 600, 2, real)
    floats[: len(SPECIAL) ** 2] = [*itertools.product(SPECIAL, repeat=2)]
    inputs, expressions, wanted = (floats, ints, bools), {}, {}
    for ufunc, operands in cases:

        def expression(*values, ufunc=ufunc, operands=operands):
            return ufunc(*[values[x][k] if isinstance(x, int) else x[0] for k, x in enumerate(operands)])

        try:
            want = expression(floats.T, ints.T, bools.T)
        except (TypeError, ValueError):  # NumPy has no result
            continue
        if ufunc is np.add and want.dtype == bool:  # they are counted
            continue
        if want.dtype == np.float16:  # its choice for bools
            want = expression(floats.T, ints.T, bools.T.astype(real))
        name = f"{ufunc.__name__}{['fib'[x] if isinstance(x, int) else x[0] for x in operands]}"
        expressions[name], wanted[name] = expression, (ufunc, operands, want)

    found = []
    for name, (kind, got) in traced_results(expressions, inputs, lanes).items():
        ufunc, operands, want = wanted[name]
        if ufunc is np.power and isinstance(operands[1], int):
            want = want.astype(float)
        # NumPy's own results for these depend on the processor.
        rows = ints[:, 0] != 0 if ufunc is np.reciprocal else slice(None)
        if ufunc is np.reciprocal and operands == (2,):
            rows = bools[:, 0]
        if ufunc in (np.signbit, np.copysign):
            rows = ~np.isnan(floats).any(axis=1)
        zero_signs = ufunc not in (np.minimum, np.maximum, np.fmin, np.fmax)
        atol = rtol if ufunc is np.logaddexp else 1e-37  # the first may cancel; and subnormals are flushed
        found += differences(name, kind, got, want, rtol, atol, rows, zero_signs)
    assert not found, "\n".join(found)


def test_every_ufunc_on_every_kind():
    check_ufuncs(ufunc_cases(with_known=False), np.float32, 1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("lanes", [1, 4])
def test_every_ufunc_in_float64(lanes):
    check_ufuncs(ufunc_cases(with_known=False), np.float64, 1e-14, lanes)


@pytest.mark.slow
def test_every_ufunc_with_known_operands():
    check_ufuncs(ufunc_cases(with_known=True), np.float64, 1e-14, lanes=1)


def assigned(target, index, value):
    target[index] = value
    return target


def in_place(target, method, *args):
    getattr(target, method)(*args)
    return target


TABLE = np.sin(np.arange(120.0)).reshape(40, 3)
KNOTS = np.linspace(-3, 3, 40)

# Of `x`, six numbers of each kind in turn, and of `m`, the same as 2 x 3.
OF_ANY_KIND = """
np.sum(x); m.sum(0); m.sum(axis=-1, keepdims=True); m.sum((0, 1)); x.sum(where=b); np.prod(m, 1); np.add.reduce(m)
x.min(); np.amin(m, 0); np.max(m, axis=1, keepdims=True); np.amax(x[:2]); x.max(where=b, initial=0)
x.all(); np.any(m, 0); np.count_nonzero(m, axis=1); np.cumsum(x[:3]); m.cumprod(0); np.maximum.accumulate(x[:3])
x.mean(); np.mean(m, 0, keepdims=True); np.var(x[:3]); m.std(0, ddof=1); np.average(m, 1, [1, 2, 3]); np.median(x[:4])
x[:4].argmax(); np.argmax(m, axis=0); m.argmin(1, keepdims=True); np.sort(m); np.argsort(x[:3], kind="stable")
np.diff(x[:3]); np.diff(m, 1, 0, prepend=x[0]); np.trace(m); np.outer(x[:2], x[4:]); np.add.outer(x[:2], i[:1])
m @ [1, 0, 2]
np.linalg.norm(x); np.linalg.norm(m, axis=0, keepdims=True); np.linalg.norm(x[:2], np.inf); np.linalg.norm(m, 1)
np.where(x[:2], x[2:4], i[:2]); np.clip(x[:2], -1, 1); x[0].clip(x[1], x[2]); np.select([b[0], b[1]], [x[0], 2], x[1])
np.isclose(x[:2], x[2:4]); np.allclose(x[:2], 0); np.array_equal(x[:2], x[2:4]); np.isin(x[0], [0, 2])
np.nan_to_num(x[:2]); np.take(x[:3], i[0] % 6 - 3); np.choose(b[0], m); np.searchsorted([-1, 0, 0, 2], x[0])
x[:2].astype(float); x[0].astype(bool); np.astype(x[:1], np.float32); x[:1].astype(b.dtype)
np.interp(x[0], [-1, 1], [3, 5])
np.zeros_like(x); np.ones_like(m, dtype=int); np.full_like(x, 2.5); np.empty_like(x).shape; np.full_like(b, x[0])
assigned(np.zeros_like(f[:2]), 0, x[0]); assigned(b[:2].copy(), slice(None), x[:2]); assigned(x[:2].copy(), 1, 2.5)
np.hstack([x[0], 1]); np.concatenate([x[:1], b[:1]]); np.stack([x[:1], f[:1]], 1); np.vstack([x[:2], [i[0], 1]])
np.column_stack([x[:2], x[2:4]]); np.append(x[:1], 0.5); np.block([[x[0], b[0]]]); np.atleast_1d(x[0]); np.atleast_2d(x)
np.diag(x[:2]); np.diagonal(m); np.tril(m); np.triu(m, 1); np.delete(x, 1); np.repeat(x, 2); np.tile(x, 2)
np.roll(x, 1)
np.flip(m); np.fliplr(m); np.flipud(m); np.moveaxis(m, 0, 1); np.swapaxes(m, 0, 1); np.transpose(m); np.copy(x)
np.split(x, 2)[1]; np.array_split(x, 4)[0]; np.broadcast_to(x[0], 2); np.expand_dims(x, 0); np.squeeze(m[:1])
np.ravel(m); np.reshape(x, (3, 2)); np.ndim(m); np.shape(m); np.size(m); m.take([2, 0], axis=1)
0 * x[0]; x[0] * 0.0; 1 * x[0] + x[1]; np.sum([x[0], x[1]]); np.mean([x[0], x[1]]); sum(x[:3])
"""
OF_NUMBERS = """
x[:3] @ x[3:]; np.dot(m, b[:3]); np.inner(x[:2], x[2:4]); np.tensordot(m, m); np.einsum("ij,ij->i", m, m)
x[0] + x[1]; x[:2] + x[2:4]
np.ptp(m, 0); np.cross(x[:3], x[3:]); np.cross(m, [0, 0, 1]); np.round(x[:2], 1); np.around(7 * x[:2], -1); x[0] - x[0]
"""
OTHERS = """
np.linalg.solve(square, small[:3]); np.linalg.inv(square[::-2, :2]); np.linalg.det(square)
np.linalg.det(i[:4].reshape(2, 2))
np.zeros_like(f, shape=2)
np.linalg.solve(square[::-2, :2], small[:4].reshape(2, 2)); np.linalg.solve([[0, 2], [1, 1]], small[:2])
np.linalg.norm(m, np.inf, (1, 0)); np.linalg.norm(m, -1); np.linalg.norm(m, "fro"); np.linalg.norm(f[:2], 3)
np.linalg.norm(f, 0); np.linalg.norm(m, 1, 1); np.einsum("ij,kj", m, m); np.einsum("ii", square)
np.matmul(m, [1.0, 0, 0])
np.sort(f[:5]); np.sort(m, 0); np.sort(m, None); np.argsort(i, stable=True); np.median(m, 1)
in_place(f[:2].copy(), "sort")
np.choose(i[0] % 40, TABLE); np.choose(9 * i[:3], TABLE, mode="clip"); np.choose(i[:2], [f[:2], 1, b[0]], mode="wrap")
np.choose(i[0] % 40, TABLE > 0); np.choose(i[0] % 40, 2**30 + np.arange(40)); np.take(m, i[:2, None], 1, mode="clip")
np.take_along_axis(m, (i[:2] % 3)[:, None], 1); np.take_along_axis(TABLE, i[None, :3], 0)
np.searchsorted(KNOTS, f[:2]); np.searchsorted(np.arange(-20, 20), i[0], "right"); np.searchsorted(np.sort(f[:2]), f[2])
np.interp(f[:2], KNOTS, TABLE[:, 0]); np.interp(f[0], [-1, 0, 2], f[1:4], -7, 7); np.interp(f[0], [0.5], [2])
np.nan_to_num(f[:2], nan=1, posinf=2, neginf=-3); np.isclose(f[0], f[1], 0.5, 0.1, True); np.clip(f[0], None, np.nan)
np.divide(f[:2], f[2:4], out=np.zeros_like(f[:2]), where=f[2:4] != 0); np.add(b[0], b[1], dtype=int)
small.sum(dtype=int); small.astype(int); (40 * i).astype(np.int8); np.hstack([small[0], 1], dtype=np.float32)
assigned(np.zeros_like(f, dtype=int), slice(None), 2.5 * small); in_place(i[:2].copy(), "fill", small[0])
assigned(i[:2].copy().flat, 0, small[0])[:]; in_place(small[:2].copy(), "__imatmul__", square[::-2, :2])
round(small[0])
np.hstack([i[0] * 20000, small[0]])[0] ** 2; (i[0] + 2**30) / 1 - 2**30; (i[0] * 0 + 3) ** 18 % 10
3.0 * (3 ** abs(i[0]) % 10)
~(0.0 * small[0] > 1); ~(np.hstack([f[0], 0.0])[1] > 1); 1 / np.zeros_like(f)[0]; np.sqrt(np.zeros_like(f) - 1)
np.arctan2(small[1] - small[1].copy(), -1.0); np.arctan2(1.0 - i[0], -1.0); np.arctan2(-0.0 * i[0], -1)
np.sign(0.1 * i[0] - 0.1 * i[1]); np.floor(np.log2(2.0 ** (20 + i[0]))); np.log1p(1e-20 * small[0]) * 1e20
np.sin(np.array([f[0], f[1]])); np.array([b[0], b[1]]).cumsum(); np.std([*small])
f[np.ones_like(i[:2])]; f[np.ones_like(b)]; np.isscalar(f[0]); copy.deepcopy(f); f[:0].sum(); TABLE[:2].dot(f[:3])
np.add(i, small, out=i.copy(), casting="unsafe"); np.hstack([small], dtype=int, casting="unsafe"); f[0] + range(2)
np.sum([True, b[0]]); np.sum([np.True_, b[0]]); in_place(i[:2].copy(), "put", 1, small[0])
"""


def compiled(text, x):
    code = compile(text, text, "eval")

    def expression(f, i, b):
        small = np.clip(np.nan_to_num(f), -9, 9)
        square = np.outer(np.sin(small[:3]), np.cos(small[3:])) + 4 * np.eye(3)[[1, 2, 0]] + np.eye(3)
        names = {"f": f, "i": i, "b": b, "small": small, "square": square, "copy": copy}
        return eval(code, globals() | names | {"x": names[x], "m": names[x].reshape(2, 3)})

    return expression


def listed(text):
    return [each.strip() for each in re.split("[;\n]", text) if each.strip()]


def check_expressions(cases, seed, lanes, real=np.float64, tolerance=1e-12):
    inputs = samples(seed, 40, 6, real)
    expressions = {f"{text} for x = {x}": compiled(text, x) for text, x in cases}
    found = []
    for name, (kind, got) in traced_results(expressions, inputs, lanes).items():
        want = np.array([expressions[name](*row) for row in zip(*inputs, strict=True)])
        # The order of a sum decides how it rounds, and whether a large term swallows the rest.
        rows = ~(inputs[0] == real(1e20)).any(axis=1)
        found += differences(name, kind, got, want, tolerance, tolerance, rows, zero_signs=False)
    assert not found, "\n".join(found)


def all_cases():
    return [
        *itertools.product(listed(OF_ANY_KIND), "fib"),
        *itertools.product(listed(OF_NUMBERS), "fi"),
        *itertools.product(listed(OTHERS), "f"),
    ]


def test_every_function_on_every_kind(capfd):
    check_expressions(all_cases(), seed=0, lanes=1)
    assert "warning" not in capfd.readouterr().err  # of the C++ compiler


@pytest.mark.slow
@pytest.mark.parametrize("real, tolerance", [(np.float32, 2e-5), (np.float64, 1e-12)])
def test_every_function_in_lanes(real, tolerance):
    check_expressions(all_cases(), 1, None, real, tolerance)


@pytest.mark.slow
def test_every_ufunc_and_a_table_compile_for_cuda(tmp_path):
    def program(narrow, wide, ints):
        results = [np.choose(lift(ints)[0], TABLE), np.choose(lift(ints)[0], np.where(TABLE > 0, TABLE, np.inf))]
        for ufunc, values in itertools.product(ELEMENTWISE, map(lift, (narrow, wide, ints))):
            if kind_of_all(values) == "i" or any(loop.startswith("d") for loop in ufunc.types):
                results.append(ufunc(*values[: ufunc.nin]))
        return {"all": lower(np.hstack(results))}

    kernel = Compiled(program, *[np.zeros((1, 2), dtype) for dtype in (np.float32, np.float64, np.int32)]).kernel
    with quiet():
        wp.compile_aot_module(kernel.warp_kernel.module, arch=90, module_dir=tmp_path, use_ptx=False)
    (cubin,) = tmp_path.glob("*.cubin")
    assert cubin.read_bytes().startswith(b"\x7fELF")


def test_no_function_lacks_a_case_or_a_place_in_the_manual():
    cases = OF_ANY_KIND + OF_NUMBERS + OTHERS
    manual = (Path(__file__).parents[2] / "docs" / "task-reference.md").read_text()
    functions = {name_of(each) for each in FUNCTIONS} - {"array_repr", "array_str", "array2string"}
    assert [name for name in functions if f".{name}(" not in cases] == []
    names = {word for span in re.findall("`([^`\n]+)`", manual) for word in span.split()}
    assert {*functions, *map(name_of, ELEMENTWISE)} - names == set()


def test_sorting_any_length():
    rng = np.random.default_rng(0)
    for count in range(40):
        values = rng.choice([np.nan, *range(9)], count)
        np.testing.assert_array_equal(np.sort(lift(values)).astype(float), np.sort(values))
        np.testing.assert_array_equal(np.argsort(lift(values)).astype(int), np.argsort(values, stable=True))


def test_where_numpy_would_raise_the_results_are_those_of_the_manual():
    cases = {
        "beyond the rows": (lambda i: np.hstack([np.choose(i[0], [4, 5]), np.take(i, -9 * i[0])]), [5, 3]),
        "negative exponent": (lambda i: np.hstack([2 ** -i[0], i[0] ** -1]), [1 / 8, 1 / 3]),
        "bools subtracted": (lambda i: (i < 0) - (i > 0), [-1, -1]),
        "singular": (lambda i: np.isfinite(np.linalg.solve(np.outer(i, i), [1, 0])), [False, False]),
    }
    results = traced_results({name: case[0] for name, case in cases.items()}, [np.array([[3, 6]])])
    for name, (_, want) in cases.items():
        np.testing.assert_allclose(results[name][1][0], want, err_msg=name)


def test_a_tables_length_does_not_lengthen_the_kernel():
    def lines(rows):
        table = np.sin(np.arange(10.0 * rows)).reshape(-1, 10)
        program = Compiled(lambda i: {"row": lower(np.choose(lift(i)[0], table))}, np.zeros((1, 1), np.int32))
        return program.kernel.source.count("\n")

    assert lines(100) == lines(1000)


REFUSED = {
    "{0: 1.0}.get(i[0])": "key of a dict",
    "i[0] in {0, 1}": r"np\.isin",
    "i[0] in (0, 1)": "no truth value",
    "f[i[0]]": r"np\.choose",
    "np.take(np.eye(2), i[0])": r"np\.choose",
    "f[b]": r"np\.where",
    "assigned(f, b, 0)": r"np\.where",
    "np.roll(f, i[0])": "index or count",
    "in_place(i, '__iadd__', 0.5)": "array of ints or bools",
    "in_place(b, '__iadd__', 1)": "array of ints or bools",
    "in_place(np.zeros(6), '__iadd__', f)": r"a = a \+ b",
    "f[0] > 0 & f[1] > 0": r"\(a < b\) & \(c < d\)",
    "f.astype(np.float16)": "float16",
    "i.astype(np.uint8)": "uint8",
    "i[0] + 2**40": "32 bits",
    "np.choose(i[0], np.arange(20) * 2**40)": "32 bits",
    "np.choose(f[0], [1, 2])": "must be an int",
    "f.nonzero()": r"np\.nonzero is not supported",
    "np.add.at(f, 0, 1)": r"np\.add\.at is not supported",
    "np.linalg.eigh(np.outer(f, f))": r"np\.linalg\.eigh is not supported.*instead.*einsum",
    "np.linalg.norm(np.outer(f, f), 2)": "ord=2",
    "np.interp(f, [0, 1], [0, 1], period=1)": "period.*without that argument",
    "np.sqrt(f, where=b)": "needs an `out=`",
    "f + 1j": "got complex",
}


@pytest.mark.parametrize("text, words", REFUSED.items(), ids=REFUSED)
def test_what_has_no_traced_form_is_refused(text, words):
    def program(*rows):
        eval(text, globals() | dict(zip("fib", map(lift, rows), strict=True)))
        return {}

    floats, ints, bools = samples(0, 1, 6, np.float32)
    with pytest.raises(TraceError, match=words):
        Compiled(program, floats, ints.astype(np.int32), bools)


def test_sums_of_bools_count_as_in_the_first_release_and_warn_at_their_line():
    texts = listed("b[0] + b[1]; b + b; np.add(b, True); True + b[0]; np.True_ + b[0]; b @ b; np.einsum('i,i', b, b)")

    def program(row):
        results = {}
        for text in texts:
            with pytest.warns(UserWarning, match=r"two bools.*`1 \* a \+ b`.*`a \| b`") as caught:
                results[text] = lower(eval(text, globals() | {"b": lift(row)}))
            assert {warning.filename for warning in caught} == {"<string>"}
        return results

    bools = samples(0, 20, 6, np.float32)[2]
    for text, got in Compiled(program, bools)(bools).items():
        np.testing.assert_array_equal(got, [eval(text, globals() | {"b": row.astype(int)}) for row in bools])
