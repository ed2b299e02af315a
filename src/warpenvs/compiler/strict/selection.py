"""Picking elements by an index or a test that is traced.

A kernel cannot raise, so an index out of range takes the nearest element.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from warpenvs.compiler.strict.array import as_array, each, elements, is_known, kind_of_all, known, result
from warpenvs.compiler.strict.dispatch import implements
from warpenvs.compiler.strict.ordering import precedes
from warpenvs.compiler.strict.scalar import Element, Scalar, as_kind, element, operand, traced_dtype, where
from warpenvs.compiler.trace.graph import TraceError
from warpenvs.compiler.trace.storage import Table

# Up to this many, comparing with each row in all lanes at once is cheaper than reading memory lane by lane.
_MOST_COMPARED_ROWS = 16


class _Choices:
    """Rows to pick from. Many constant ones go in memory, so that their number does not lengthen the kernel."""

    def __init__(self, rows: Any) -> None:
        self._table = None
        if len(rows) > _MOST_COMPARED_ROWS and is_known(rows):
            values = known(rows)
            dtype = traced_dtype(values.dtype.kind, ())
            for extreme in (values.min(), values.max()) if values.size else ():
                operand(extreme, dtype)  # refuses an int that does not fit
            self._table = Table(values.ravel().tolist(), dtype)
        else:
            values = elements(rows)
        self.is_in_memory = self._table is not None
        self._values = values.reshape(len(values), -1)
        self.columns = np.arange(self._values.shape[1]).reshape(values.shape[1:])

    def __len__(self) -> int:
        return len(self._values)

    def pick(self, index: Element, column: int = 0) -> Element:
        if not isinstance(index, Scalar):
            return element(self._values[min(max(index, 0), len(self) - 1), column])
        if self._table is not None:
            nearest = np.minimum(np.maximum(index, 0), len(self) - 1)
            return element(self._table.at((nearest * self._values.shape[1] + column).value))
        picked = self._values[0, column]
        for row in range(1, len(self)):
            picked = where(index >= row, self._values[row, column], picked)
        return picked

    def gather(self, indices: Any, columns: NDArray[Any]) -> Any:
        return result(each(self.pick, elements(indices), columns))


def _indices(given: Any, count: int, mode: str, from_end: bool) -> Any:
    if kind_of_all(given) == "f" or mode not in ("raise", "wrap", "clip"):
        raise TraceError('an index must be an int, as from `x.astype(int)`, and its mode "raise", "wrap" or "clip".')
    indices = as_array(given, "i")
    if not count:
        raise IndexError("there is nothing to pick from")
    if mode == "wrap":
        return as_array(indices % count)
    if mode == "raise" and from_end:
        for index in indices.flat:
            if not isinstance(index, Scalar) and not -count <= index < count:
                raise IndexError(f"index {index} is out of range for {count} elements")
        return as_array(np.where(indices < 0, indices + count, indices))
    return indices


@implements(np.choose)
def _choose(a: Any, choices: Any, *, mode: str = "raise") -> Any:
    if not isinstance(choices, np.ndarray):
        choices = np.stack(np.broadcast_arrays(*map(elements, choices)))
    rows = _Choices(choices)
    return rows.gather(_indices(a, len(rows), mode, from_end=False), rows.columns)


@implements(np.take)
def _take(a: Any, indices: Any, axis: int | None = None, *, mode: str = "raise") -> Any:
    values = as_array(a).ravel() if axis is None else as_array(a)
    rows = _Choices(np.moveaxis(values, axis or 0, 0))
    indices = _indices(indices, len(rows), mode, from_end=True)
    taken = as_array(rows.gather(indices[(..., *[None] * rows.columns.ndim)], rows.columns))
    first = (axis or 0) % values.ndim
    return np.moveaxis(taken, range(indices.ndim), range(first, first + indices.ndim))


@implements(np.take_along_axis)
def _take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Any:
    values = as_array(arr).ravel() if axis is None else as_array(arr)
    indices = as_array(indices)
    if indices.ndim != values.ndim:
        raise ValueError("np.take_along_axis needs as many axes in the indices as in the array")
    rows = _Choices(np.moveaxis(values, axis or 0, 0))
    return rows.gather(_indices(indices, len(rows), "raise", from_end=True), np.expand_dims(rows.columns, axis or 0))


@implements(np.select)
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    if kind_of_all(*condlist) != "b" or len(condlist) != len(choicelist) or not len(condlist):
        raise TraceError("np.select takes a list of tests, and as many choices.")
    chosen = default
    for condition, choice in reversed([*zip(condlist, choicelist, strict=True)]):
        chosen = np.where(as_array(condition), choice, chosen)
    return chosen


def _place(rows: _Choices, x: Element, side: str) -> Element:
    """How many of the sorted rows come before `x`."""

    def passes(row: Element) -> Element:
        return precedes(row, x) if side == "left" else ~precedes(x, row)

    place: Element = np.int64(0)
    if not rows.is_in_memory:
        return sum((passes(rows.pick(row)) for row in range(len(rows))), place)
    for bit in reversed(range(len(rows).bit_length())):
        further = place + 2**bit
        place = where((further <= len(rows)) & passes(rows.pick(further - 1)), further, place)
    return place


@implements(np.searchsorted)
def _searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    if side not in ("left", "right") or elements(a).ndim != 1:
        raise ValueError('np.searchsorted takes a vector, and the side "left" or "right"')
    rows = _Choices(a)
    return result(each(lambda x: _place(rows, x, side), elements(v)))


@implements(np.interp)
def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    xp, fp = elements(xp, "f"), elements(fp, "f")
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ValueError("np.interp takes `xp` and `fp` as vectors of one length")
    knots, heights = _Choices(xp), _Choices(fp)

    def at(point: Element) -> Element:
        after = _place(knots, point, "right")
        x0 = knots.pick(after - 1)
        x1 = knots.pick(after)
        y0 = heights.pick(after - 1)
        y1 = heights.pick(after)
        slope = (y1 - y0) / (x1 - x0)
        value = slope * (point - x0) + y0
        # From an infinite height, NumPy tries the other end.
        value = where(value != value, where(y0 == y1, y0, slope * (point - x1) + y1), value)
        value = where(point == x0, y0, value)
        value = where(point < xp[0], fp[0] if left is None else left, value)
        value = where(point > xp[-1], fp[-1] if right is None else right, value)
        return as_kind(where((point != point) & (len(xp) > 1), point, value), "f")

    return result(each(at, elements(x, "f")))
