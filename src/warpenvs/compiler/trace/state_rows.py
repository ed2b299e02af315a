"""State that lasts between launches and is indexed by a traced row, such as a ring buffer."""

from warpenvs.compiler.trace.arrays import Vector, array
from warpenvs.compiler.trace.elementary import Native
from warpenvs.compiler.trace.graph import FLOAT32, INT, TraceError
from warpenvs.compiler.trace.interface import Interface
from warpenvs.compiler.trace.scalar import Int, clip, dtype_of, node

_SOURCE = """
auto load_float = [](u64 base, i32 env, i32 size, i32 item) -> f32 { return ((f32*)base)[(i64)env * size + item]; };
auto store_float = [](u64 base, i32 env, i32 size, i32 item, f32 x) { ((f32*)base)[(i64)env * size + item] = x; };"""
_LOAD = Native("load_float", _SOURCE, FLOAT32)
_STORE = Native("store_float", _SOURCE)


class StateRows:
    """Each env's rows of float32, zero at first. They stay where they are, so their number costs no code.

    Only the running lanes read and write. An index out of range takes the nearest row.
    """

    def __init__(self, interface: Interface, name: str, rows: int, width: int) -> None:
        self._rows = rows
        self._width = width
        self._stride = width + width % 2  # snapshots hold whole 64-bit words
        size = rows * self._stride
        self._memory = interface.opaque_state(name, size // 2), interface.env, size

    def _first(self, row: Int) -> Int:
        if dtype_of(row) != INT:
            raise TraceError(f"an index must be an int, got {row!r}. Write `cast(index, INT)`.")
        return self._stride * clip(row, 0, self._rows - 1)

    def get(self, row: Int) -> Vector:
        first = self._first(row)
        return array([_LOAD(*self._memory, first + item) for item in range(self._width)])

    def set(self, row: Int, values: Vector) -> None:
        first = self._first(row)
        for item, value in zip(range(self._width), values, strict=True):
            _STORE(*self._memory, first + item, node(value, FLOAT32))
