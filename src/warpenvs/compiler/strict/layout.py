"""Functions that make, join and rearrange arrays, and compute nothing."""

from collections.abc import Callable
from typing import Any

import numpy as np

from warpenvs.compiler.strict.array import as_array, elements, kind_of_all, result, static
from warpenvs.compiler.strict.broadcasting import converted
from warpenvs.compiler.strict.dispatch import FUNCTIONS, implements


def _rearranging(function: Callable[..., Any]) -> Callable[..., Any]:
    """NumPy moves objects as it does numbers, and makes the same views."""

    def call(a: Any, *args: Any, **options: Any) -> Any:
        values = elements(a)
        moved = function(values, *static(args), **{name: static(option) for name, option in options.items()})
        if isinstance(moved, list):
            return [result(part) for part in moved]
        return result(moved, kind_of_all(values))

    return call


def _joining(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(arrays: Any, axis: Any = ..., *, dtype: Any = None, casting: str = "same_kind") -> Any:
        options = {} if axis is ... else {"axis": axis}
        joined = function([elements(x) for x in arrays], **options)
        return converted(as_array(joined, kind_of_all(*arrays)), dtype)

    return call


def _of_objects(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda a, *args, **options: function(elements(a), *args, **options)


def _at_least(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arrays: Any) -> Any:
        results = tuple(as_array(function(elements(x))) for x in arrays)
        return results[0] if len(results) == 1 else results

    return call


def _filled_with(number: int) -> Callable[..., Any]:
    return lambda a, dtype=None, *, shape=None: _full_like(a, number, dtype, shape=shape)


@implements(np.full_like)
def _full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    fill = converted(fill_value, as_array(a).dtype if dtype is None else dtype)
    return as_array(np.broadcast_to(elements(fill), as_array(a).shape if shape is None else shape).copy())


@implements(np.append)
def _append(arr: Any, values: Any, axis: int | None = None) -> Any:
    return as_array(np.append(elements(arr), elements(values), axis), kind_of_all(arr, values))


@implements(np.block)
def _block(arrays: Any) -> Any:
    def parts(x: Any) -> Any:
        return [parts(part) for part in x] if isinstance(x, list) else elements(x)

    return as_array(np.block(parts(arrays)))


_REARRANGING: tuple[Any, ...] = (
    *(np.broadcast_to, np.copy, np.expand_dims, np.ravel, np.reshape, np.squeeze),
    *(np.moveaxis, np.swapaxes, np.transpose, np.flip, np.fliplr, np.flipud, np.roll),
    *(np.delete, np.repeat, np.tile, np.split, np.array_split, np.diag, np.diagonal, np.tril, np.triu),
)
_JOINING: tuple[Any, ...] = (np.column_stack, np.concatenate, np.hstack, np.stack, np.vstack)
_DESCRIBING: tuple[Any, ...] = (np.ndim, np.shape, np.size, np.array_repr, np.array_str, np.array2string)

FUNCTIONS |= {
    **{function: _rearranging(function) for function in _REARRANGING},
    **{function: _joining(function) for function in _JOINING},
    **{function: _of_objects(function) for function in _DESCRIBING},
    np.atleast_1d: _at_least(np.atleast_1d),
    np.atleast_2d: _at_least(np.atleast_2d),
    np.empty_like: _filled_with(0),
    np.zeros_like: _filled_with(0),
    np.ones_like: _filled_with(1),
}
