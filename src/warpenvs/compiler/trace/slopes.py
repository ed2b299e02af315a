"""Giving values another derivative than that of the code that made them, as a search or a solver needs.

Outside `vjp`, none of this records anything.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from warpenvs.compiler.trace.arrays import Vector, array
from warpenvs.compiler.trace.graph import FLOATS, Node, current, differentiating
from warpenvs.compiler.trace.scalar import Real, Value, dtype_of, node, sloped, traced
from warpenvs.compiler.trace.storage import map_record

T = TypeVar("T")


def with_slope(value: T, carrier: Any) -> T:
    """A record with the derivative of another of its shape. The carrier's own value is never computed."""
    return map_record(_with_slope, value, carrier) if differentiating() else value


def frozen(value: T) -> T:
    """A record without a derivative."""
    return map_record(lambda x: _with_slope(x, 0.0), value) if differentiating() else value


def _with_slope(value: Real, carrier: Real) -> Real:
    is_known = not traced(value) and not traced(carrier)
    return value if is_known or dtype_of(value) not in FLOATS else sloped(value, carrier)


@dataclass(frozen=True)
class PullBack:
    """The `data` of a node whose operands are carriers, and whose body only the reverse sweep runs."""

    outputs: list[Value]  # the values that have the slope
    given: list[Value]  # in the body, these stand for their cotangents
    results: list[Real]  # and these are the carriers'


def with_pull_back(value: Vector, carrier: Vector, transposed: Callable[[Vector], Vector]) -> Vector:
    """`value`, with the derivative of a linear map of the carrier. `transposed` applies that map's transpose.

    It is not differentiated itself, so it may solve a system in any way. Memory that it reads must not change later.
    """
    trace = current()
    rule = PullBack([], [], [])
    made = Node("pull_back", tuple(node(x, dtype_of(x)) for x in carrier), data=rule)
    with trace.inside(made), trace.plainly():
        rule.given.extend(Value("cotangent", (), dtype_of(x)) for x in value)
        rule.results.extend(transposed(array(rule.given)))
    rule.outputs.extend(Value("slope", (node(x, dtype_of(x)), made), dtype_of(x)) for x in value)
    return array(rule.outputs)
