"""The symbolic scalar and its arithmetic, which simplifies as it records.

Python numbers take the type of the traced value that they meet, as in NumPy. Zeros, ones and signs fold, so dense
code over a sparse matrix records the sparse algorithm. As a consequence `0 * x` and `x - x` are 0 even if x is NaN,
and a zero may come out with either sign.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any, NoReturn, TypeAlias

import numpy as np

from warpenvs.compiler.trace.graph import BOOL, FLOAT32, INT, WORD, DType, Node, TraceError, current

# A `Value`, or the Python number that it folded to. Which of the two is only known while tracing.
Real: TypeAlias = Any
Int: TypeAlias = Any
Bool: TypeAlias = Any

NUMBERS = (float, int, np.floating, np.integer, np.bool_)


def _operator(ufunc: np.ufunc, reflected: bool = False) -> Callable[[Value, Any], Any]:
    def method(self: Value, other: Any) -> Any:
        operands = (other, self) if reflected else (self, other)
        if isinstance(other, (Value, *NUMBERS)) and ufunc in OPERATORS:
            return OPERATORS[ufunc](*operands)
        return ufunc(*operands)

    return method


class Value(Node):
    """A number that is only known when the kernel runs. It works with Python's operators and NumPy's functions."""

    __slots__ = ()
    __hash__ = Node.__hash__

    __add__ = _operator(np.add)
    __radd__ = _operator(np.add, True)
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
    __and__ = __rand__ = _operator(np.bitwise_and)
    __or__ = __ror__ = _operator(np.bitwise_or)
    __xor__ = __rxor__ = _operator(np.bitwise_xor)
    __lt__, __le__ = _operator(np.less), _operator(np.less_equal)
    __gt__, __ge__ = _operator(np.greater), _operator(np.greater_equal)
    __eq__, __ne__ = _operator(np.equal), _operator(np.not_equal)

    def __neg__(self) -> Real:
        return negative(self)

    def __pos__(self) -> Real:
        return self

    def __abs__(self) -> Real:
        return absolute(self)

    def __invert__(self) -> Bool:
        return logical_not(require_bool(self))

    def __bool__(self) -> NoReturn:
        raise TraceError(
            "a traced value has no truth value, because the envs of a batch differ. Write `np.where(test, a, b)` "
            "for `if`; `&`, `|` and `~` for `and`, `or` and `not`; `(low < x) & (x < high)` for `low < x < high`; "
            "`np.minimum` and `np.maximum` for `min` and `max`; and `np.hstack([a, b])` for `np.array([a, b])`."
        )

    def __float__(self) -> NoReturn:
        raise TraceError(
            "a traced value cannot become a Python number. Write `np.sin(x)` for `math.sin(x)`, `x` for `float(x)`, "
            "`np.floor(x)` or `x.astype(int)` for `int(x)`, and `np.hstack([a, b])` or `np.zeros_like(traced)` in "
            "place of filling a float array or `np.array([a, b], dtype=...)`."
        )

    __int__ = __floor__ = __ceil__ = __round__ = __float__

    def __index__(self) -> NoReturn:
        raise TraceError(
            "a traced value cannot be a Python index or count. "
            "Write `Table(rows)[i]` for `rows[i]`, and `for i in repeat(n)` for `for i in range(n)`."
        )

    def __getattr__(self, name: str) -> Any:
        # On a plain object array, `np.sin` calls each element's `sin`.
        if isinstance(ufunc := vars(np).get(name), np.ufunc):
            return functools.partial(ufunc, self)
        if name in ("all", "any", "astype", "clip", "max", "mean", "min", "sum"):
            return functools.partial(getattr(np, name), self)
        if name in ("copy", "item"):
            return lambda: self
        raise AttributeError(f"a traced value has no {name!r}. Use it as it is with operators and NumPy's functions.")

    def __repr__(self) -> str:
        return f"<traced {self.dtype.name.lower()}>"

    # NumPy's protocols are built on this module, hence the late imports.
    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        from warpenvs.compiler.trace.arrays import apply_ufunc

        return apply_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        from warpenvs.compiler.trace.arrays import apply_function

        return apply_function(function, args, options)


def traced(x: Any) -> bool:
    return isinstance(x, Value)


def dtype_of(x: Real) -> DType:
    if isinstance(x, Value):
        return x.dtype
    if isinstance(x, (bool, np.bool_)):
        return BOOL
    if isinstance(x, (int, np.integer)):
        return INT
    if isinstance(x, (float, np.floating)):
        return current().real
    raise TraceError(f"expected a number or a traced value, got {type(x).__name__}")


def common_dtype(values: Iterable[Real], least: DType = BOOL) -> DType:
    strong = weak = least
    for x in values:
        if isinstance(x, Value):
            strong = max(strong, x.dtype)
        else:
            weak = max(weak, dtype_of(x))
    if strong == WORD:
        raise TraceError("an opaque word can only be passed to a native function")
    return strong if strong >= FLOAT32 else max(strong, weak)


def cast(x: Real, dtype: DType) -> Real:
    """Convert as NumPy's `astype` does. Floats saturate on their way to int, where NaN gives the lowest."""
    if not isinstance(x, Value):
        return np.bool_(x) if dtype == BOOL else int(x) if dtype == INT else float(x)
    if x.dtype == dtype:
        return x
    if dtype == BOOL:
        return logical_not(equal(x, 0))
    if x.dtype == BOOL:
        return pure("select", dtype, x, node(1, dtype), node(0, dtype))
    if dtype == INT:
        largest = 2.0**31 - (128 if x.dtype == FLOAT32 else 1)
        x = select(x > -(2.0**31), minimum(x, largest), -(2.0**31))
    return pure("cast", dtype, x)


def narrow(x: Real) -> Real:
    """Round to the precision that the program computes in."""
    return cast(x, current().real) if traced(x) else x


def constant(number: float, dtype: DType) -> Value:
    """A number that keeps its type, as a Python number would not."""
    return node(number, dtype)


def node(x: Real, dtype: DType) -> Value:
    """`x` as an operand of the given type."""
    x = cast(x, dtype)
    if isinstance(x, Value):
        return x
    if dtype == INT and not -(2**31) <= x < 2**31:
        raise TraceError(f"traced ints have 32 bits, which cannot hold {x}. Write it as a float.")
    known = current().known
    key = (dtype, x)
    if key not in known:
        known[key] = Value("const", (), dtype, True, x)
    return known[key]


def pure(op: str, dtype: DType, *args: Node, data: Any = None) -> Value:
    """Record an instruction without side effects, unless its result is at hand."""
    known = current().known
    key = (op, dtype, data, *map(id, args))
    if key not in known or not known[key].block.open:
        known[key] = Value(op, args, dtype, all(arg.uniform for arg in args), data)
    return known[key]


def sloped(value: Real, carrier: Real) -> Value:
    """A float with the derivative of another. Only the gradient pass takes this instruction."""
    dtype = dtype_of(value) if traced(value) else dtype_of(carrier)
    uniform = not traced(carrier) and value.uniform
    return Value("slope", (node(value, dtype), node(carrier, dtype)), dtype, uniform)


def apply(op: str, *operands: Real, least: DType = INT) -> Value:
    dtype = common_dtype(operands, least)
    return pure(op, dtype, *[node(x, dtype) for x in operands])


def floating(x: Real) -> Real:
    return x if dtype_of(x) >= FLOAT32 else cast(x, current().real)


def same(a: Real, b: Real) -> bool:
    """Whether two scalars are known to be equal while tracing."""
    return a is b or (not traced(a) and not traced(b) and bool(a == b))


def _without_signs(a: Real, b: Real) -> tuple[Real, bool, Real, bool]:
    """Both magnitudes, each with whether it was negated, in one order for all uses: a constant comes second."""
    dtype = common_dtype((a, b), INT)
    a, b = cast(a, dtype), cast(b, dtype)
    a, minus_a = _without_sign(a)
    b, minus_b = _without_sign(b)
    if not traced(a) or (traced(b) and b.id < a.id):
        return b, minus_b, a, minus_a
    return a, minus_a, b, minus_b


def _without_sign(x: Real) -> tuple[Real, bool]:
    if isinstance(x, Value):
        return (x.args[0], True) if x.op == "neg" else (x, False)
    return abs(x), x < 0


def negative(x: Real) -> Real:
    if not traced(x):
        return -x
    return x.args[0] if x.op == "neg" else apply("neg", x)


def add(a: Real, b: Real) -> Real:
    a, minus_a, b, minus_b = _without_signs(a, b)
    if a is b and minus_a != minus_b:
        return cast(0, a.dtype)
    total = a if same(b, 0) else apply("add" if minus_a == minus_b else "sub", a, b)
    return -total if minus_a else total


def subtract(a: Real, b: Real) -> Real:
    return add(a, negative(cast(b, max(dtype_of(b), INT))))


def multiply(a: Real, b: Real) -> Real:
    a, minus_a, b, minus_b = _without_signs(a, b)
    if same(b, 0):
        return b
    product = a if same(b, 1) else apply("mul", a, b)
    return -product if minus_a != minus_b else product


def divide(a: Real, b: Real) -> Real:
    if same(a, 0):
        return 0.0
    return floating(a) if same(b, 1) else apply("div", floating(a), floating(b))


def absolute(x: Real) -> Real:
    if not traced(x):
        return abs(x)
    return apply("abs", _without_sign(x)[0]) if x.dtype >= FLOAT32 else select(x < 0, -x, x)


def sqrt(x: Real) -> Real:
    return apply("sqrt", floating(x)) if traced(x) else math.sqrt(x)


def _comparison(op: str) -> Callable[[Real, Real], Bool]:
    def compare(a: Real, b: Real) -> Bool:
        dtype = common_dtype((a, b), INT)
        return pure(op, BOOL, node(a, dtype), node(b, dtype))

    return compare


less, less_equal, equal = _comparison("lt"), _comparison("le"), _comparison("eq")


def require_bool(x: Bool) -> Bool:
    if dtype_of(x) != BOOL:
        raise TraceError(
            f"expected a condition, got {x!r}. Compare it, as in `x != 0`. "
            "If it came from `~` on a Python bool, write `np.logical_not` there."
        )
    return x


def logical_not(x: Bool) -> Bool:
    x = cast(x, BOOL)
    if not traced(x):
        return ~x
    return x.args[0] if x.op == "not" else pure("not", BOOL, x)


def logical_and(a: Bool, b: Bool) -> Bool:
    return select(a, cast(b, BOOL), np.False_)


def logical_or(a: Bool, b: Bool) -> Bool:
    return select(a, np.True_, cast(b, BOOL))


def logical_xor(a: Bool, b: Bool) -> Bool:
    return apply("xor", cast(a, BOOL), cast(b, BOOL), least=BOOL)


def select(condition: Bool, a: Real, b: Real) -> Real:
    """`a` where the condition holds, else `b`. Both are computed."""
    condition = cast(condition, BOOL)
    if not traced(condition) and not traced(a) and not traced(b):
        return a if condition else b
    dtype = common_dtype((a, b))
    if not traced(condition) or same(a, b):
        return cast(a if traced(condition) or condition else b, dtype)
    if dtype == BOOL and not traced(a):
        return _connect("or", condition, b) if a else _connect("and", logical_not(condition), b)
    if dtype == BOOL and not traced(b):
        return _connect("or", logical_not(condition), a) if b else _connect("and", condition, a)
    return pure("select", dtype, condition, node(a, dtype), node(b, dtype))


def _connect(op: str, a: Bool, b: Bool) -> Bool:
    if traced(b):
        return pure(op, BOOL, a, b)
    return a if bool(b) == (op == "and") else np.bool_(b)


def minimum(a: Real, b: Real) -> Real:
    return _extreme(a, b, lambda x, y: x < y)


def maximum(a: Real, b: Real) -> Real:
    return _extreme(a, b, lambda x, y: x > y)


def _extreme(a: Real, b: Real, beats: Callable[[Real, Real], Bool]) -> Real:
    # A failed comparison picks `b`, so NaN spreads from it for free; a constant cannot be NaN and goes first.
    if not traced(b):
        a, b = b, a
    if traced(a) and a.dtype >= FLOAT32:
        return select(beats(a, b) | (a != a), a, b)
    return select(beats(a, b), a, b)


def clip(x: Real, low: Real, high: Real) -> Real:
    x = x if low is None or same(low, -math.inf) else maximum(x, low)
    return x if high is None or same(high, math.inf) else minimum(x, high)


OPERATORS: dict[np.ufunc, Callable[..., Any]] = {
    np.add: add,
    np.subtract: subtract,
    np.multiply: multiply,
    np.divide: divide,
    np.less: less,
    np.less_equal: less_equal,
    np.greater: lambda a, b: less(b, a),
    np.greater_equal: lambda a, b: less_equal(b, a),
    np.equal: equal,
    np.not_equal: lambda a, b: logical_not(equal(a, b)),
    np.bitwise_and: lambda a, b: logical_and(require_bool(a), require_bool(b)),
    np.bitwise_or: lambda a, b: logical_or(require_bool(a), require_bool(b)),
    np.bitwise_xor: lambda a, b: logical_xor(require_bool(a), require_bool(b)),
}
