"""Memory that a kernel reaches by an address and an index, so that its size costs no code."""

from warpenvs.compiler.trace.elementary import Native
from warpenvs.compiler.trace.graph import FLOAT32, INT, DType
from warpenvs.compiler.trace.scalar import Int, Real, Value, node, pure

MOST_ENTRIES = 2**31 - 1  # that an index can reach

_STORE = Native("store_at", "auto store_at = [](u64 base, i32 index, f32 x) { ((f32*)base)[index] = x; };")
_PASS = Native("pass_index", "auto pass_index = [](i32 index) -> i32 { return index; };", INT)


def load_at(address: Value, dtype: DType, index: Int, item: int = 0) -> Value:
    """Entry `index + item` of an array of `Interface.address` or `Interface.opaque_state`. Unused, it costs nothing.

    There is no check: it must be in range in every lane, running or not.
    """
    return pure("lookup", dtype, node(index, INT), data=(address.data, 1, item))


def store_at(address: Value, index: Int, value: Real) -> None:
    """A float32, in the running lanes, with no check."""
    _STORE(address, index, node(value, FLOAT32))


def after_stores(index: Int) -> Int:
    """The index in the running lanes, and 0 in the others. A load that uses it cannot move before this point."""
    return _PASS(index)
