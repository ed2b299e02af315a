"""Conditions and loops that run in the kernel.

Python's own `if` and `for` run while tracing, and unroll. These run for the lanes that want them. Every store inside
is masked to those lanes, so what an env computes never depends on the envs beside it.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from warpenvs.compiler.trace.graph import BOOL, INT, Node, TraceError, current
from warpenvs.compiler.trace.scalar import Bool, Int, Value, dtype_of, minimum, node, pure, require_bool, traced

MAX_LANES = 16


@contextmanager
def when(condition: Bool) -> Iterator[None]:
    """Run the block for the lanes in which the condition holds, and skip it if there are none."""
    trace = current()
    test = node(require_bool(condition), BOOL)
    mask = trace.mask if test.uniform else pure("and", BOOL, trace.mask, test)
    with trace.inside(Node("if", (test if test.uniform else mask,))):
        trace.mask = mask
        yield


@contextmanager
def part() -> Iterator[None]:
    """A block that a CPU compiles and caches on its own if it is long, so that a change elsewhere does not redo it."""
    with current().inside(Node("part", (node(True, BOOL),))):
        yield


def any_lane(condition: Bool) -> Bool:
    """Whether the condition holds in any running lane, so that `when` runs a block for all of them or for none.

    That depends on an env's neighbours. So use it only to skip work that would not have changed a result.
    """
    if not traced(condition) or condition.uniform:
        return condition
    return Value("any", (pure("and", BOOL, current().mask, require_bool(condition)),), BOOL, True)


def repeat(count: Int, most: int | None = None) -> Iterator[Int]:
    """A loop over `range(count)`. The count may be traced and may differ by lane; the index is uniform.

    `most` cuts a traced count short, giving the bound that a `List` that is pushed to inside needs.
    """
    if dtype_of(count) != INT:
        raise TraceError(f"a loop needs an int count, got {count!r}. Write `cast(count, INT)`.")
    if not traced(count) or count.uniform:
        yield from _loop(count if most is None else minimum(count, most), most)
        return
    for index, keep_going in iterate(2**31 - 1 if most is None else most):
        keep_going(index < count)
        yield index


def iterate(limit: Int) -> Iterator[tuple[Int, Callable[[Bool], None]]]:
    """A loop that lanes leave one by one: `for index, keep_going in iterate(50): ...; keep_going(error > 1e-6)`.

    Write the test so that NaN fails it, as above, or one diverged env costs its neighbours every iteration.
    """
    trace = current()
    running = Node("running", (trace.mask,))
    for index in _loop(limit, None):
        body = trace.block
        trace.mask = Node("resume", (running,))

        def keep_going(condition: Bool, body: object = body) -> None:
            if trace.block is not body:
                raise TraceError("call `keep_going` directly in its loop, and join conditions with `&` and `|`")
            trace.mask = pure("and", BOOL, trace.mask, node(require_bool(condition), BOOL))
            Node("leave", (running, trace.mask))

        yield index, keep_going


def distinct(value: Int) -> Iterator[Int]:
    """Run the loop body once for each distinct `value`, given as a uniform int, for the lanes that hold it."""
    if not traced(value) or value.uniform:
        yield value
        return
    for _, keep_going in iterate(MAX_LANES):
        chosen = Value("first", (current().mask, value), INT, True)
        with when(value == chosen):
            yield chosen
        keep_going(value != chosen)


def _loop(count: Int, most: int | None) -> Iterator[Int]:
    trace = current()
    loop = Node("for", (node(count, INT),))
    trips = max(count, 0) if not traced(count) else math.inf if most is None else most
    with trace.inside(loop, trips):
        trace.unfinished_loops += 1
        yield Value("index", (), INT, True, loop)
        trace.unfinished_loops -= 1
