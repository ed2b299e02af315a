"""The derivative of each operation. At a kink it is one side's or zero, and where a root is infinitely steep, zero."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from warpenvs.compiler.trace.graph import Node, TraceError
from warpenvs.compiler.trace.scalar import Real, select, sqrt, traced

Partial = Callable[..., Real]  # of the cotangent, the result and the operands: one operand's share of the cotangent


@dataclass(frozen=True)
class Rule:
    partials: list[Partial | None]
    is_bounded: bool = False  # whether a share is finite whatever the operands are
    is_product: bool = False  # or is so as long as they are finite

    def share(self, place: int, bar: Real, result: Real, operands: Sequence[Real], is_sure: bool) -> Real:
        partial = self.partials[place]
        assert partial is not None
        share = partial(bar, result, *operands)
        if self.is_bounded or (self.is_product and (is_sure or _is_finite(operands[1 - place]))):
            return share
        return select(bar == 0, 0.0, share)


def _is_finite(x: Real) -> bool:
    return not traced(x) and math.isfinite(x)


def _passed(bar: Real, *_: Real) -> Real:
    return bar


def _negated(bar: Real, *_: Real) -> Real:
    return -bar


def _of(slope: Callable[[Real, Real], Real]) -> Rule:
    """For a function of one operand, from its slope at a result and an operand."""
    return Rule([lambda bar, y, x: bar * slope(y, x)])


def _by_base(bar: Real, y: Real, base: Real, exponent: Real) -> Real:
    return select((exponent == 0) | ((base == 0) & (exponent < 1)), 0.0, bar * exponent * base ** (exponent - 1))


RULES = {
    "add": Rule([_passed, _passed], is_bounded=True),
    "sub": Rule([_passed, _negated], is_bounded=True),
    "neg": Rule([_negated], is_bounded=True),
    "cast": Rule([_passed], is_bounded=True),
    "slope": Rule([None, _passed], is_bounded=True),
    "abs": Rule([lambda bar, y, x: select(x < 0, -bar, select(x > 0, bar, 0.0))], is_bounded=True),
    "select": Rule(
        [None, lambda bar, y, test, a, b: select(test, bar, 0.0), lambda bar, y, test, a, b: select(test, 0.0, bar)],
        is_bounded=True,
    ),
    "mul": Rule([lambda bar, y, a, b: bar * b, lambda bar, y, a, b: bar * a], is_product=True),
    "div": Rule([lambda bar, y, a, b: bar / b, lambda bar, y, a, b: -(bar / b) * y]),
    "sqrt": Rule([lambda bar, y, x: select(y > 0, 0.5 * bar / y, 0.0)], is_bounded=True),
    # Of C's math library.
    "exp": _of(lambda y, x: y),
    "exp2": _of(lambda y, x: y * math.log(2)),
    "log": _of(lambda y, x: 1 / x),
    "log2": _of(lambda y, x: 1 / (x * math.log(2))),
    "log10": _of(lambda y, x: 1 / (x * math.log(10))),
    "cbrt": _of(lambda y, x: select(y == 0, 0.0, 1 / (3 * y * y))),
    "sin": _of(lambda y, x: np.cos(x)),
    "cos": _of(lambda y, x: -np.sin(x)),
    "tan": _of(lambda y, x: 1 + y * y),
    "sinh": _of(lambda y, x: np.cosh(x)),
    "cosh": _of(lambda y, x: np.sinh(x)),
    "tanh": _of(lambda y, x: 1 - y * y),
    "asin": _of(lambda y, x: select(abs(x) < 1, 1 / sqrt((1 - x) * (1 + x)), 0.0)),
    "acos": _of(lambda y, x: select(abs(x) < 1, -1 / sqrt((1 - x) * (1 + x)), 0.0)),
    "atan": _of(lambda y, x: 1 / (1 + x * x)),
    "atan2": Rule(
        [
            lambda bar, y, a, b: select(a * a + b * b > 0, bar * (b / (a * a + b * b)), 0.0),
            lambda bar, y, a, b: select(a * a + b * b > 0, -bar * (a / (a * a + b * b)), 0.0),
        ]
    ),
    "pow": Rule([_by_base, lambda bar, y, a, b: select(a > 0, bar * y * np.log(a), 0.0)]),
    "fmod": Rule([_passed, lambda bar, y, a, b: -bar * np.rint((a - y) / b)]),
}

# These give floats that do not move with any operand, but by steps.
CONSTANT = {"floor", "rint", "const", "parameter", "lookup"}


def rule_of(node: Node) -> Rule:
    name = node.data if node.op == "libm" else node.op
    if name not in RULES:
        raise TraceError(f"{getattr(node.data, 'name', name)} has no derivative")
    return RULES[name]
