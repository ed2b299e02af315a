"""Reverse-mode differentiation. It records a function aside, and then traces a copy of it and that copy's reverse.

activity: what has a derivative.      rules: those of single operations.      copying: recorded code, traced again.
sweep: straight code and conditions, forwards and backwards.      trips: going back to a loop's earlier trips.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from warpenvs.compiler.passes.gradient.activity import Cotangents, active_parts
from warpenvs.compiler.passes.gradient.copying import Copies
from warpenvs.compiler.passes.gradient.sweep import Sweep
from warpenvs.compiler.trace.control import when
from warpenvs.compiler.trace.graph import FLOATS, current
from warpenvs.compiler.trace.scalar import Real, Value, traced
from warpenvs.compiler.trace.storage import leaves, map_record

T = TypeVar("T")
U = TypeVar("U")


def vjp(function: Callable[[T], U], inputs: T) -> tuple[U, Callable[[U], T]]:
    """The function's result, and a function from cotangents of that to those of the inputs. All are records.

    Of the inputs, only traced floats get a cotangent other than zero. The function may change no memory but its own.
    """
    trace = current()
    with when(False), trace.differentiation():  # so that it never runs
        block = trace.block
        marked = map_record(_marked, inputs)
        outputs = function(marked)
    marks = [x for x in leaves(marked) if traced(x) and x.block is block]
    active = active_parts(block, marks, [x for x in leaves(outputs) if traced(x)])
    copies = Copies()
    sweep = Sweep(block.nodes, active, copies, {})

    def pull_back(given: U) -> T:
        cotangents = Cotangents(active)
        map_record(lambda output, bar: cotangents.add(output, bar, is_sure=True), outputs, given)
        sweep.reverse(cotangents, None)
        return map_record(lambda x: cotangents.of(x) if traced(x) else 0.0, marked)

    return map_record(lambda x: copies.of(x) if traced(x) else x, outputs), pull_back


def _marked(x: Any) -> Real:
    """A node of its own, so that the function's other uses of the same value count as constants."""
    return Value("cast", (x,), x.dtype) if traced(x) and x.dtype in FLOATS else x
