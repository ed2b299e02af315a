"""Memory that a kernel reaches by an address and an index, so that its size costs no code."""

from warpenvs.compiler.trace.graph import INT, DType
from warpenvs.compiler.trace.scalar import Int, Value, node, pure


def load_at(address: Value, dtype: DType, index: Int, item: int = 0) -> Value:
    """Entry `index + item` of an array of `Interface.address` or `Interface.opaque_state`. Unused, it costs nothing.

    There is no check: it must be in range in every lane, running or not.
    """
    return pure("lookup", dtype, node(index, INT), data=(address.data, 1, item))
