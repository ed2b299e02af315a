"""What each ufunc does to single numbers."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from warpenvs.compiler.strict.dispatch import ELEMENTWISE
from warpenvs.compiler.strict.scalar import (
    Element,
    Scalar,
    as_kind,
    kind_of,
    operand,
    traced_dtype,
    warn_of_counted_bools,
    where,
)
from warpenvs.compiler.trace.graph import BOOL, FLOAT32, differentiating
from warpenvs.compiler.trace.scalar import Value, logical_not, pure, sloped

Form = Callable[..., Element]

_COMPARISONS = ("lt", "le", "eq")


def _operands(operands: tuple[Element, ...]) -> list[Value]:
    dtype = traced_dtype("f" if kind_of(operands[0]) == "f" else "i", operands)
    return [operand(x, dtype) for x in operands]


def _instruction(op: str, data: str | None = None) -> Form:
    def record(*operands: Element) -> Element:
        values = _operands(operands)
        # Only a float can differ from itself, and the C++ compiler would warn of the test.
        if op in _COMPARISONS and values[0] is values[1] and (op == "lt" or values[0].dtype < FLOAT32):
            return op != "lt"
        if op in ("add", "sub"):
            values = [*map(_rounded, values)]
        return Scalar(pure(op, BOOL if op in _COMPARISONS else values[0].dtype, *values, data=data))

    return record


def _rounded(x: Value) -> Value:
    """A copy, which the compiler does not fuse into a sum. Fused, `w * a - w * b` is not 0 where `a` equals `b`."""
    return pure("cast", x.dtype, x) if x.op == "mul" and x.dtype >= FLOAT32 else x


def _library(name: str) -> Form:
    return _instruction("libm", name)


def _by_kind(f: Form, i: Form | None = None, b: Form | None = None) -> Form:
    """A kind without a form takes that of the next wider one."""
    forms = {"f": f, "i": i or f, "b": b or i or f}
    return lambda *operands: forms[kind_of(operands[0])](*operands)


def _count(a: Element, b: Element) -> Element:
    warn_of_counted_bools()
    return _instruction("add")(a, b)


def _same(x: Element) -> Element:
    return x


def _not(x: Element) -> Element:
    return Scalar(logical_not(x.value))


def _and(a: Element, b: Element) -> Element:
    return where(a, as_kind(b, "b"), False)


def _or(a: Element, b: Element) -> Element:
    return where(a, True, as_kind(b, "b"))


def _xor(a: Element, b: Element) -> Element:
    return as_kind(a, "b") != as_kind(b, "b")


def _signbit(x: Element) -> Element:
    return (x < 0) | (1 / x < 0)


def _copysign(x: Element, sign: Element) -> Element:
    return where(np.signbit(sign), -abs(x), abs(x))


def _float_remainder(a: Element, b: Element) -> Element:
    left = np.fmod(a, b)
    return where(left == 0, np.copysign(0.0, b), where((left < 0) != (b < 0), left + b, left))


def _float_floor_divide(a: Element, b: Element) -> Element:
    left = np.fmod(a, b)
    whole = np.rint((a - left) / b) - ((left != 0) & ((left < 0) != (b < 0)))
    return where(b == 0, a / b, where(whole == 0, np.copysign(0.0, a / b), whole))


def _int_remainder(a: Element, b: Element) -> Element:
    return where(b == 0, 0, a - b * (a // b))


def _float_power(x: Element, exponent: Element) -> Element:
    shortcuts: dict[float, Form] = {-1.0: np.reciprocal, 0.5: np.sqrt, 1.0: _same, 2.0: np.square}  # as NumPy has
    if not isinstance(exponent, Scalar) and exponent in shortcuts:
        return shortcuts[exponent](x)
    return _library("pow")(x, exponent)


def _int_power(x: Element, exponent: Element) -> Element:
    if isinstance(exponent, Scalar) or exponent < 0:
        # NumPy raises for a negative exponent, which a kernel cannot. A float is right for either sign.
        power = as_kind(x, "f") ** exponent
        return where(exponent < 0, power, np.rint(power))
    if exponent == 0:
        return 1
    return x * x ** (exponent - 1) if exponent % 2 else np.square(x ** (exponent // 2))


def _power_of_two(count: Element) -> Element:
    return np.rint(2.0 ** np.clip(count, 0, 32))


def _log1p(x: Element) -> Element:
    """The quotient undoes the rounding of `1 + x`."""
    u = 1 + x
    return where((u == 1) | (u == math.inf), x, np.log(u) * (x / (u - 1)))


def _expm1(x: Element) -> Element:
    """The quotient undoes the rounding of `exp(x)`."""
    u = np.exp(x)
    return where(u == 1, x, where(abs(x) < 1, (u - 1) * (x / np.log(u)), u - 1))


def _hypot(a: Element, b: Element) -> Element:
    """With no square that could overflow or vanish."""
    large, small = np.maximum(abs(a), abs(b)), np.minimum(abs(a), abs(b))
    plain = np.sqrt(a * a + b * b)  # exact for 3 and 4
    scaled = where(large == 0, 0.0, large * np.sqrt(1 + np.square(small / large)))
    return where(np.isinf(a) | np.isinf(b), math.inf, where((large > 1e-15) & (large < 1e15), plain, scaled))


def _odd(of_size: Form) -> Form:
    """A function that rises through zero with a slope of one, from its form for the size of its operand."""

    def form(x: Element) -> Element:
        result = np.copysign(of_size(abs(x)), x)
        # The size has no slope at zero.
        return Scalar(sloped(result.value, where(x == 0, x, result).value)) if differentiating() else result

    return form


def _arcsinh(size: Element) -> Element:
    near = np.log1p(size + size * size / (1 + np.sqrt(1 + size * size)))
    return where(size < 1e9, near, np.log(size) + math.log(2))


def _arccosh(x: Element) -> Element:
    near = np.log1p(x - 1 + np.sqrt(x - 1) * np.sqrt(x + 1))
    return where(x < 1e9, near, np.log(x) + math.log(2))


def _logaddexp(a: Element, b: Element) -> Element:
    tied = 0.5 * (a + b) if differentiating() else a  # each has half the slope
    return where(a == b, tied + math.log(2), np.maximum(a, b) + np.log1p(np.exp(-abs(a - b))))


_LIBRARY: tuple[Any, ...] = (
    *(np.exp, np.exp2, np.log, np.log2, np.log10, np.cbrt),
    *(np.sin, np.cos, np.tan, np.sinh, np.cosh, np.tanh, np.arcsin, np.arccos, np.arctan, np.arctan2),
)

ELEMENTWISE |= {
    **{ufunc: _library(ufunc.__name__.replace("arc", "a")) for ufunc in _LIBRARY},
    np.add: _by_kind(_instruction("add"), b=_count),
    np.subtract: _instruction("sub"),
    np.multiply: _by_kind(_instruction("mul"), b=_and),
    np.divide: _instruction("div"),
    np.floor_divide: _by_kind(_float_floor_divide, _instruction("floordiv")),
    np.remainder: _by_kind(_float_remainder, _int_remainder),
    np.fmod: _by_kind(_library("fmod"), lambda a, b: np.sign(a) * (abs(a) % abs(b))),
    np.negative: _instruction("neg"),
    np.positive: _same,
    np.conjugate: _same,
    np.absolute: _by_kind(_instruction("abs"), lambda x: where(x < 0, -x, x), _same),
    np.fabs: _instruction("abs"),
    np.sign: lambda x: where(x > 0, 1, where(x < 0, -1, where(x == 0, 0, x))),
    np.signbit: _signbit,
    np.copysign: _copysign,
    np.heaviside: lambda x, middle: where(x == 0, middle, where(x > 0, 1.0, where(x < 0, 0.0, x))),
    np.sqrt: _instruction("sqrt"),
    np.square: lambda x: x * x,
    np.reciprocal: lambda x: as_kind(1 / x, kind_of(x)),
    np.power: _by_kind(_float_power, _int_power),
    np.hypot: _hypot,
    np.log1p: _log1p,
    np.expm1: _expm1,
    np.logaddexp: _logaddexp,
    np.arcsinh: _odd(_arcsinh),
    np.arccosh: _arccosh,
    np.arctanh: _odd(lambda size: 0.5 * np.log1p(2 * size / (1 - size))),
    np.deg2rad: lambda x: x * (math.pi / 180),
    np.radians: lambda x: x * (math.pi / 180),
    np.rad2deg: lambda x: x * (180 / math.pi),
    np.degrees: lambda x: x * (180 / math.pi),
    np.floor: _by_kind(_instruction("floor"), _same),
    np.ceil: _by_kind(lambda x: -np.floor(-x), _same),
    np.trunc: _by_kind(lambda x: where(x < 0, np.ceil(x), np.floor(x)), _same),
    np.rint: _instruction("rint"),
    np.minimum: lambda a, b: where((a < b) | (a != a), a, b),
    np.maximum: lambda a, b: where((a > b) | (a != a), a, b),
    np.fmin: lambda a, b: where((a < b) | (b != b), a, b),
    np.fmax: lambda a, b: where((a > b) | (b != b), a, b),
    np.less: _instruction("lt"),
    np.less_equal: _instruction("le"),
    np.greater: lambda a, b: _instruction("lt")(b, a),
    np.greater_equal: lambda a, b: _instruction("le")(b, a),
    np.equal: _instruction("eq"),
    np.not_equal: lambda a, b: ~(a == b),
    np.isnan: lambda x: x != x,
    np.isinf: lambda x: abs(x) == math.inf,
    np.isfinite: lambda x: abs(x) < math.inf,
    np.logical_not: _not,
    np.logical_and: _and,
    np.logical_or: _or,
    np.logical_xor: _xor,
    np.invert: _by_kind(lambda x: -1 - x, b=_not),
    np.bitwise_and: _by_kind(_instruction("and"), b=_and),
    np.bitwise_or: _by_kind(_instruction("or"), b=_or),
    np.bitwise_xor: _by_kind(_instruction("xor"), b=_xor),
    np.left_shift: lambda x, count: where(count < 0, 0, as_kind(x * _power_of_two(count), "i")),
    np.right_shift: lambda x, count: as_kind(np.floor(x / _power_of_two(where(count < 0, 32, count))), "i"),
}
