"""One number of a user's rule, and the conversions between kinds of number.

An element is a `Scalar` if it is traced, and NumPy's bool, int64 or float64 if it is known while tracing. Its kind is
"b", "i" or "f", as `dtype.kind` has it. Widths are not NumPy's: a traced int has 32 bits, and a known float takes the
width of the traced float that it meets. So does a number that all envs share, such as a tunable.
"""

from __future__ import annotations

import dis
import functools
import numbers
import sys
import traceback
import warnings
from collections.abc import Callable, Iterable
from typing import Any, NoReturn, TypeAlias

import numpy as np

from warpenvs.compiler.strict.dispatch import ELEMENTWISE, call_function, call_ufunc
from warpenvs.compiler.trace.graph import BOOL, FLOAT32, FLOAT64, INT, DType, TraceError, current
from warpenvs.compiler.trace.scalar import NUMBERS, Value, cast, node, pure, select

Element: TypeAlias = Any

KINDS = "bif"  # each holds those before it
KNOWN_TYPES: dict[str, Any] = {"b": np.bool_, "i": np.int64, "f": np.float64}
_KNOWN_KINDS = {known: kind for kind, known in KNOWN_TYPES.items()}
_TRACED_KINDS = {BOOL: "b", INT: "i", FLOAT32: "f", FLOAT64: "f"}

# The methods of arrays and scalars that are NumPy's function of the same name.
METHODS = """
    all any argmax argmin argsort astype choose clip cumprod cumsum dot max mean min nonzero prod round searchsorted
    std sum take trace var argpartition partition
""".split()  # noqa: SIM905
_SHAPE_METHODS: dict[str, Any] = {"flatten": np.ravel, "ravel": np.ravel, "squeeze": np.squeeze}


def _operator(ufunc: np.ufunc, reflected: bool = False) -> Callable[..., Any]:
    def method(self: Scalar, *others: Any) -> Any:
        operands = (*others, self) if reflected else (self, *others)
        if all(isinstance(x, (Scalar, *NUMBERS)) for x in others):
            with np.errstate(all="ignore"):
                return compute(ufunc, *map(element, operands))
        return ufunc(*operands) if isinstance(others[0], (np.ndarray, list, tuple, range)) else NotImplemented

    return method


class Scalar:
    """A number that is only known when the kernel runs."""

    __slots__ = ("value",)
    shape = ()
    ndim = 0
    size = 1

    def __init__(self, value: Value) -> None:
        self.value = value

    __sub__ = _operator(np.subtract)
    __rsub__ = _operator(np.subtract, True)
    __mul__ = _operator(np.multiply)
    __rmul__ = _operator(np.multiply, True)
    __truediv__ = _operator(np.divide)
    __rtruediv__ = _operator(np.divide, True)
    __floordiv__ = _operator(np.floor_divide)
    __rfloordiv__ = _operator(np.floor_divide, True)
    __mod__ = _operator(np.remainder)
    __rmod__ = _operator(np.remainder, True)
    __pow__ = _operator(np.power)
    __rpow__ = _operator(np.power, True)
    __lshift__ = _operator(np.left_shift)
    __rlshift__ = _operator(np.left_shift, True)
    __rshift__ = _operator(np.right_shift)
    __rrshift__ = _operator(np.right_shift, True)
    __and__ = __rand__ = _operator(np.bitwise_and)
    __or__ = __ror__ = _operator(np.bitwise_or)
    __xor__ = __rxor__ = _operator(np.bitwise_xor)
    __lt__, __le__ = _operator(np.less), _operator(np.less_equal)
    __gt__, __ge__ = _operator(np.greater), _operator(np.greater_equal)
    __eq__, __ne__ = _operator(np.equal), _operator(np.not_equal)
    __neg__, __pos__ = _operator(np.negative), _operator(np.positive)
    __abs__, __invert__ = _operator(np.absolute), _operator(np.invert)

    def __add__(self, other: Any) -> Any:
        # `a + b` of two bools is warned of, but `np.sum([a, b])` counts in NumPy too. NumPy sums a list as objects,
        # with this very method, so only the caller's instruction tells the two apart.
        caller = sys._getframe(1)
        if kind_of(self) == "b" and dis.opname[caller.f_code.co_code[caller.f_lasti]] != "BINARY_OP":
            return _add(as_kind(self, "i"), other)
        return _add(self, other)

    __radd__ = __add__

    def __bool__(self) -> NoReturn:
        self.value.__bool__()

    def __float__(self) -> NoReturn:
        self.value.__float__()

    __floor__ = __ceil__ = __trunc__ = __float__

    def __int__(self) -> NoReturn:
        raise TraceError(
            "a traced value cannot become a Python int. Write `x.astype(int)` for `int(x)`, `np.choose(i, rows)` for "
            "`np.take(rows, i)` of constant rows, and `np.zeros_like(traced, dtype=int)` for an array to fill."
        )

    def __round__(self, digits: int | None = None) -> Element:
        return as_kind(np.round(self), "i") if digits is None else np.round(self, digits)

    def __index__(self) -> NoReturn:
        raise TraceError(
            "a traced value cannot be a Python index or count. "
            "Write `np.choose(i, rows)` for `rows[i]`, and loop a fixed number of times."
        )

    def __hash__(self) -> NoReturn:
        raise TraceError(
            "a traced value cannot be a key of a dict or a member of a set. "
            "Write `np.choose(i, rows)` for `rows[i]`, and `np.isin(i, [0, 1])` for `i in {0, 1}`."
        )

    @property
    def dtype(self) -> np.dtype[Any]:
        return object_dtype(kind_of(self))

    def __getattr__(self, name: str) -> Any:
        # On a plain object array, `np.sin` calls each element's `sin`.
        if isinstance(ufunc := vars(np).get(name), np.ufunc):
            return functools.partial(ufunc, self)
        if name in METHODS or name in _SHAPE_METHODS:
            return functools.partial(_SHAPE_METHODS.get(name) or getattr(np, name), self)
        if name in ("copy", "item"):
            return lambda: self
        raise AttributeError(f"a traced value has no {name!r}. Use it as it is with operators and NumPy's functions.")

    def __deepcopy__(self, memo: Any) -> Scalar:
        return self

    def __repr__(self) -> str:
        return repr(self.value)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        # As in `__add__`, where the list starts with one of NumPy's bools.
        if ufunc is np.add and sys._getframe(1).f_globals.get("__name__", "").startswith("numpy."):
            inputs = tuple(1 * x if x is self else x for x in inputs)
        return call_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return call_function(function, args, options)


_add = _operator(np.add)
numbers.Number.register(Scalar)  # for `np.isscalar`


def warn_of_counted_bools() -> None:
    """Rules that were written for release 0.1.0 rely on the count."""
    warnings.warn(
        'this rule adds two bools, which a kernel counts, where NumPy and backend="mujoco" take their "or". Write '
        '`1 * a + b` to count them, or `a | b` for "or". In a product of matrices, write `1 * a` for one side.',
        stacklevel=_frames_to_rule(),
    )


def _frames_to_rule() -> int:
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe(1)))
    return next(level for level, name in enumerate(modules, 1) if not name.startswith((__package__, "numpy.")))


def object_dtype(kind: str) -> np.dtype[Any]:
    """Arrays that are made with it can hold traced values, and `a.astype(b.dtype)` can still find the kind."""
    return np.dtype(object, metadata={"kind": kind})


def element(x: Any) -> Element:
    if isinstance(x, Scalar) or type(x) in _KNOWN_KINDS:
        return x
    if isinstance(x, Value):
        return Scalar(x)
    if isinstance(x, bool):
        return np.bool_(x)
    if isinstance(x, numbers.Integral) and -(2**63) <= int(x) < 2**63:
        return np.int64(int(x))
    if isinstance(x, numbers.Real):
        return np.float64(float(x))
    if isinstance(x, np.ndarray) and not x.ndim:
        return element(x.item())
    raise TraceError(f"expected a number or a traced value, got {type(x).__name__}")


def kind_of(x: Element) -> str:
    return _TRACED_KINDS[x.value.dtype] if isinstance(x, Scalar) else _KNOWN_KINDS[type(x)]


def widest(kinds: Iterable[str]) -> str:
    return max(kinds, key=KINDS.index, default="b")


def as_kind(x: Element, kind: str) -> Element:
    """As `astype`, but a float keeps its width."""
    if kind_of(x) == kind:
        return x
    if not isinstance(x, Scalar):
        return x.astype(KNOWN_TYPES[kind])
    return Scalar(operand(x, {"b": BOOL, "i": INT, "f": FLOAT64}[kind]))


def traced_dtype(kind: str, operands: Iterable[Element]) -> DType:
    """The type in which an operation of this kind is computed."""
    if kind != "f":
        return BOOL if kind == "b" else INT
    values = [x.value for x in operands if isinstance(x, Scalar)]
    dtypes = {x.dtype for x in values if not x.uniform} or {x.dtype for x in values}
    return FLOAT32 if dtypes - {BOOL} == {FLOAT32} else FLOAT64


def operand(x: Element, dtype: DType) -> Value:
    if dtype < FLOAT32:
        return node(x.value if isinstance(x, Scalar) else x, dtype)
    if not isinstance(x, Scalar):
        # The compiler's own constants make one of 0.0 and -0.0.
        known = current().known
        key = (dtype, float(x).hex())
        if key not in known:
            known[key] = Value("const", (), dtype, True, float(x))
        return known[key]
    if x.value.dtype == BOOL:
        return pure("select", dtype, x.value, operand(1.0, dtype), operand(0.0, dtype))
    return cast(x.value, dtype)


def where(condition: Element, a: Any, b: Any) -> Element:
    condition = as_kind(element(condition), "b")
    a = element(a)
    b = element(b)
    kind = widest(map(kind_of, (a, b)))
    if not isinstance(condition, Scalar):
        return as_kind(a if condition else b, kind)
    if not isinstance(a, Scalar) and repr(a) == repr(b):
        return a
    dtype = traced_dtype(kind, (a, b))
    if dtype == BOOL:
        return element(select(condition.value, *[x.value if isinstance(x, Scalar) else x for x in (a, b)]))
    return Scalar(pure("select", dtype, condition.value, operand(a, dtype), operand(b, dtype)))


@functools.cache
def _loop_kinds(ufunc: np.ufunc, kinds: str) -> str:
    """The kinds that NumPy converts these operands to."""
    if ufunc in (np.subtract, np.negative, np.positive, np.sign):  # NumPy has no result for bools
        kinds = kinds.replace("b", "i")
    dtypes = [np.dtype(KNOWN_TYPES[kind]) for kind in kinds]
    try:
        return "".join(dtype.kind for dtype in ufunc.resolve_dtypes((*dtypes, None))[:-1])
    except TypeError:
        raise TraceError(
            f"np.{ufunc.__name__} takes no floats. "
            "`&`, `|` and `~` bind more tightly than comparisons, so write `(a < b) & (c < d)`."
        ) from None


def compute(ufunc: np.ufunc, *operands: Element) -> Element:
    kinds = _loop_kinds(ufunc, "".join(map(kind_of, operands)))
    if not any(isinstance(x, Scalar) for x in operands):
        return element(ufunc(*map(as_kind, operands, kinds)))
    dtype = traced_dtype(widest(kinds), operands)
    converted = [Scalar(operand(x, dtype)) if isinstance(x, Scalar) else as_kind(x, widest(kinds)) for x in operands]
    result = element(ELEMENTWISE[ufunc](*converted))
    if isinstance(result, Scalar) and dtype == FLOAT32 and kind_of(result) == "f":
        return Scalar(operand(result, FLOAT32))
    return result
