"""Sums, extremes and statistics along axes."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from warpenvs.compiler.strict.array import as_array, elements, kind_of_all, result
from warpenvs.compiler.strict.broadcasting import converted
from warpenvs.compiler.strict.dispatch import FUNCTIONS, UFUNC_METHODS, implements
from warpenvs.compiler.strict.scalar import Element, as_kind, compute, element

_LOGICAL = (np.logical_and, np.logical_or, np.logical_xor)


def reduced(function: Callable[[list[Element]], Element], a: Any, axis: Any, keepdims: bool = False) -> Any:
    """Apply a function from some elements to one, along these axes, or over all."""
    values = elements(a)
    if axis is None or not values.ndim:
        axis = range(values.ndim)
    axes = normalize_axis_tuple(axis, values.ndim)
    values = np.moveaxis(values, axes, range(-len(axes), 0))
    results = np.empty(values.shape[: values.ndim - len(axes)], dtype=object)
    for place in np.ndindex(results.shape):
        results[place] = function([*values[(*place, ...)].flat])
    return result(np.expand_dims(results, axes) if keepdims else results)


def mapped(function: Callable[[list[Element]], list[Element]], a: Any, axis: int | None) -> Any:
    """Apply a function from some elements to as many, along an axis, or over the flattened array."""
    values = np.array(elements(a).ravel() if axis is None else elements(a), ndmin=1)
    rows = np.moveaxis(values, axis or 0, -1)
    for place in np.ndindex(rows.shape[:-1]):
        rows[place] = function([*rows[place]])
    return as_array(values)


def _operands(ufunc: np.ufunc, a: Any, dtype: Any) -> Any:
    if dtype is None and ufunc in _LOGICAL:
        dtype = bool
    if dtype is None and ufunc in (np.add, np.multiply) and kind_of_all(a) == "b":
        dtype = int
    return converted(a, dtype)


@implements("reduce", table=UFUNC_METHODS)
def _reduce(
    ufunc: np.ufunc,
    a: Any,
    axis: Any = 0,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    values = _operands(ufunc, a, dtype)
    kind = "b" if ufunc in _LOGICAL else kind_of_all(values) if values.size else "f"
    identity, start = (None if x is None else as_kind(element(x), kind) for x in (ufunc.identity, initial))
    if start is None:
        start = identity
    if where is not True:
        if start is None:
            raise ValueError(f"np.{ufunc.__name__} has no identity, so `where=` needs an `initial=`")
        values = np.where(where, values, start if identity is None else identity)

    def fold(items: list[Element]) -> Element:
        if start is None and not items:
            raise ValueError(f"np.{ufunc.__name__} has no identity, so it cannot reduce an empty array")
        return functools.reduce(functools.partial(compute, ufunc), items if start is None else [start, *items])

    return reduced(fold, values, axis, keepdims)


@implements("accumulate", table=UFUNC_METHODS)
def _accumulate(ufunc: np.ufunc, a: Any, axis: int | None = 0, dtype: Any = None) -> Any:
    step = functools.partial(compute, ufunc)
    return mapped(lambda items: [*itertools.accumulate(items, step)], _operands(ufunc, a, dtype), axis)


def _total(ufunc: np.ufunc) -> Callable[..., Any]:
    def call(
        a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, initial: Any = None, where: Any = True
    ) -> Any:
        return _reduce(ufunc, a, axis, dtype, keepdims=keepdims, initial=initial, where=where)

    return call


def _extreme(ufunc: np.ufunc) -> Callable[..., Any]:
    def call(a: Any, axis: Any = None, *, keepdims: bool = False, initial: Any = None, where: Any = True) -> Any:
        return _reduce(ufunc, a, axis, keepdims=keepdims, initial=initial, where=where)

    return call


def _count(a: Any, axis: Any) -> int:
    return a.size if axis is None else math.prod(a.shape[each] for each in normalize_axis_tuple(axis, a.ndim))


@implements(np.mean)
def _mean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    values = as_array(a, "f") if dtype is None else converted(a, dtype)
    return converted(values.sum(axis, keepdims=keepdims) / _count(values, axis), dtype)[()]


@implements(np.var)
def _var(a: Any, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    values = as_array(a, "f")
    squares = np.square(values - _mean(values, axis, keepdims=True))
    return np.sum(squares, axis, keepdims=keepdims) / max(_count(values, axis) - ddof, 0)


@implements(np.std)
def _std(a: Any, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    return np.sqrt(_var(a, axis, ddof=ddof, keepdims=keepdims))


@implements(np.average)
def _average(a: Any, axis: int | None = None, weights: Any = None, *, keepdims: bool = False) -> Any:
    if weights is None:
        return _mean(a, axis, keepdims=keepdims)
    values, weights = as_array(a, "f"), as_array(weights, "f")
    if weights.shape != values.shape:
        if axis is None or weights.shape != (values.shape[axis],):
            raise ValueError(f"weights of shape {weights.shape} fit neither the shape {values.shape} nor its axis")
        weights = np.swapaxes(weights.reshape(*[1] * (values.ndim - 1), -1), -1, axis)
    return np.sum(values * weights, axis, keepdims=keepdims) / np.sum(weights, axis, keepdims=keepdims)


@implements(np.ptp)
def _ptp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


@implements(np.count_nonzero)
def _count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return as_array(a, "b").sum(axis, keepdims=keepdims)


@implements(np.diff)
def _diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    values = as_array(a)
    edge = np.moveaxis(values, axis, 0).shape[1:]
    parts = [as_array(x) for x in (prepend, values, append) if x is not None]
    values = np.concatenate([np.moveaxis(x, axis, 0) if x.ndim else np.broadcast_to(x, (1, *edge)) for x in parts])
    for _ in range(n):
        values = values[1:] != values[:-1] if kind_of_all(values) == "b" else values[1:] - values[:-1]
    return np.moveaxis(values, 0, axis)


@implements(np.trace)
def _trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Any:
    return np.diagonal(a, offset, axis1, axis2).sum(-1, dtype)


@implements(np.allclose)
def _allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    return np.all(np.isclose(a, b, rtol, atol, equal_nan))


@implements(np.array_equal)
def _array_equal(a1: Any, a2: Any) -> Any:
    a1, a2 = as_array(a1), as_array(a2)
    return np.all(a1 == a2) if a1.shape == a2.shape else np.False_


@implements(np.isin)
def _isin(element: Any, test_elements: Any, *, invert: bool = False) -> Any:
    """A set is refused, since NumPy would take it for one object, which equals nothing."""
    found = np.any(as_array(element)[..., None] == as_array(test_elements).ravel(), -1)
    return found != invert


FUNCTIONS |= {
    np.sum: _total(np.add),
    np.prod: _total(np.multiply),
    np.min: _extreme(np.minimum),
    np.amin: _extreme(np.minimum),
    np.max: _extreme(np.maximum),
    np.amax: _extreme(np.maximum),
    np.all: _extreme(np.logical_and),
    np.any: _extreme(np.logical_or),
    np.cumsum: lambda a, axis=None, dtype=None: _accumulate(np.add, a, axis, dtype),
    np.cumprod: lambda a, axis=None, dtype=None: _accumulate(np.multiply, a, axis, dtype),
}
