"""Elementary functions of traced scalars, and calls to C++."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from warpenvs.compiler.trace.graph import FLOAT32, INT, DType, Node, current, differentiating
from warpenvs.compiler.trace.scalar import (
    Bool,
    Int,
    Real,
    Value,
    apply,
    cast,
    clip,
    common_dtype,
    dtype_of,
    floating,
    node,
    pure,
    same,
    select,
    sloped,
    sqrt,
    traced,
)


@dataclass(frozen=True)
class Native:
    """A scalar C++ function with side effects, called once for each running lane, in program order."""

    name: str
    source: str  # its definition, as text that may stand inside a function body
    result: DType | None = None
    whole: bool = False  # whether one call takes all lanes as vectors. They must all be running, and it gives nothing.
    is_pure: bool = False  # whether it has no side effects after all, so that a gradient may call it again

    def __call__(self, *args: Real) -> Real:
        operands = (current().mask, *[node(x, dtype_of(x)) for x in args])
        return (
            Node("call", operands, data=self)
            if self.result is None
            else Value("call", operands, self.result, data=self)
        )


def library(name: str) -> Callable[..., Real]:
    """A function of C's math library. It runs lane by lane, so it costs as much as tens of additions."""

    def call(*args: Real) -> Real:
        dtype = common_dtype(map(floating, args))
        return pure("libm", dtype, *[node(x, dtype) for x in args], data=name)

    return call


def floor(x: Real) -> Real:
    return apply("floor", x) if x.dtype >= FLOAT32 else x


def rint(x: Real) -> Real:
    return apply("rint", floating(x))


def floor_divide(a: Real, b: Real) -> Real:
    if common_dtype((a, b), INT) == INT:
        return apply("floordiv", a, b)
    return select(b == 0, floating(a) / b, rint((a - remainder(a, b)) / b))


def remainder(a: Real, b: Real) -> Real:
    if common_dtype((a, b), INT) == INT:
        return select(b == 0, 0, a - b * floor_divide(a, b))
    left = library("fmod")(a, b)
    return select((left != 0) & ((left < 0) ^ (b < 0)), left + b, left)


def power(x: Real, exponent: Real) -> Real:
    if same(exponent, 0.5):
        return sqrt(x)
    if traced(exponent) or exponent not in range(-8, 9):
        return library("pow")(x, exponent)
    product = math.prod([x] * abs(int(exponent)), start=1.0 if isinstance(exponent, float) else 1)
    return product if exponent >= 0 else 1 / product


def isfinite(x: Real) -> Bool:
    return abs(floating(x)) < math.inf


def scramble(a: Int, b: Int) -> Int:
    """A hash of `a + b`, of which one must differ by lane."""
    return apply("scramble", a, b)


def binary_exponent(x: Real) -> Int:
    """The floor of the logarithm to base 2 of a positive float32."""
    return cast(floor(library("log2")(x)), INT) if x.uniform else pure("exponent", INT, x)


def bounded_index(x: Real, last: Real) -> Int:
    """A float as an int from 0 to `last`, and 0 for NaN. It is quicker than `cast` and `clip`."""
    x = select(x > 0, x, 0.0)
    return pure("cast", INT, select(x < last, x, last))


def positive_log(x: Real) -> Real:
    """The logarithm of a positive float32 that differs by lane, in all lanes at once, to about 2e-7 + its rounding."""
    exponent, mantissa = pure("exponent", INT, x), pure("mantissa", FLOAT32, x)
    ratio = (mantissa - math.sqrt(2)) / (mantissa + math.sqrt(2))
    series = 0.0
    for n in (7, 5, 3, 1):  # of 2 artanh
        series = series * (ratio * ratio) + 2 / n
    return (cast(exponent, FLOAT32) + 0.5) * math.log(2) + ratio * series


# Pi in three parts. The first two are so short that their products with a count of half turns are exact.
_PI_PARTS_32 = (3.140625, 9.67502593994140625e-4, 1.509957990978376432e-7)
_PI_PARTS_64 = (3.14159265346825122833, 1.21542010126079319532e-10, 4.04453249759190126308e-21)


def sincos(x: Real) -> tuple[Real, Real]:
    """Sine and cosine as Taylor polynomials, which run in all lanes at once and round alike on every device.

    The absolute error is about two roundings for angles up to 1e5, and the results stay near [-1, 1] beyond.
    """
    if not traced(x):
        return math.sin(x), math.cos(x)
    x = floating(x)
    if differentiating():
        with current().plainly():
            sine, cosine = sincos(sloped(x, 0.0))
        return sloped(sine, cosine * x), sloped(cosine, -sine * x)
    parts, terms = (_PI_PARTS_32, 6) if x.dtype == FLOAT32 else (_PI_PARTS_64, 11)
    half_turns = rint(x * (1 / math.pi))
    for part in parts:
        x = x - half_turns * part
    x = clip(x, -1.6, 1.6)
    sign = 1 - 2 * abs(half_turns - 2 * rint(0.5 * half_turns))
    square = x * x
    sine = 0.0
    cosine = 0.0
    for n in range(terms, 0, -1):
        sine = sine * square + (-1) ** n / math.factorial(2 * n + 1)
        cosine = cosine * square + (-1) ** n / math.factorial(2 * n)
    return sign * (x + x * square * sine), sign * (1 + square * cosine)
