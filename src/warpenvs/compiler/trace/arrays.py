"""The part of NumPy that the physics uses: an object array that routes its functions to the tracer.

Users' rules get `strict` instead.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from warpenvs.compiler.trace import elementary, scalar
from warpenvs.compiler.trace.graph import BOOL, INT, TraceError
from warpenvs.compiler.trace.scalar import Real, Value, select, traced

# Arrays of traced values and numbers. Plain float arrays mix with them freely.
Vector: TypeAlias = NDArray[Any]
Matrix: TypeAlias = NDArray[Any]


def _method(function: Callable[..., Any]) -> Any:
    return lambda self, *args, **options: function(self, *args, **options)


class TracedArray(np.ndarray):
    """An object array whose elements are traced values or numbers."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return apply_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return apply_function(function, args, options)

    def __getitem__(self, index: Any) -> Any:
        return super().__getitem__(_static(index))

    def __setitem__(self, index: Any, value: Any) -> None:
        super().__setitem__(_static(index), value)

    # NumPy's own methods would ask the elements for numbers or for their truth.
    mean = _method(np.mean)
    astype = _method(lambda x, dtype, copy=True: _astype(x, dtype))


def array(values: Any) -> Vector:
    """A new array that can hold traced values."""
    return np.array(values, dtype=object).view(TracedArray)


def zeros(*shape: int) -> Vector:
    return np.full(shape, 0.0, dtype=object).view(TracedArray)


def _static(index: Any) -> Any:
    for part in index if isinstance(index, tuple) else (index,):
        if isinstance(part, Value):
            part.__index__()
        if isinstance(part, TracedArray):
            raise TraceError(
                "a traced array cannot select elements, because shapes are fixed while tracing. "
                "Write `np.where(test, a, b)` for `a[test]` or `b[test] = a`."
            )
    return index


def _plain(x: Any) -> Any:
    """`x` with nothing that would send NumPy back here."""
    if isinstance(x, TracedArray):
        return x.view(np.ndarray)
    if isinstance(x, Value):
        return np.array(x, dtype=object)
    if type(x) in (list, tuple) and _holds_traced(x):
        return np.array(x, dtype=object)
    return x


def _holds_traced(x: Any) -> bool:
    return any(map(_holds_traced, x)) if type(x) in (list, tuple) else isinstance(x, (Value, TracedArray))


def _plain_parts(x: Any) -> Any:
    """For nested lists that are a layout, and not an array."""
    return type(x)(map(_plain_parts, x)) if type(x) in (list, tuple) else _plain(x)


def _wrapped(x: Any) -> Any:
    if isinstance(x, np.ndarray):
        return x.item() if x.ndim == 0 else np.asarray(x, dtype=object).view(TracedArray)
    return type(x)(map(_wrapped, x)) if type(x) in (list, tuple) else x


def _library(*ufuncs: np.ufunc) -> dict[np.ufunc, Callable[..., Any]]:
    return {ufunc: elementary.library(ufunc.__name__.replace("arc", "a")) for ufunc in ufuncs}


_SCALAR_FORMS: dict[np.ufunc, Callable[..., Any]] = {
    **scalar.OPERATORS,
    **_library(np.exp, np.log, np.tan, np.tanh, np.sinh, np.cosh, np.arcsin, np.arccos, np.arctan, np.arctan2),
    np.negative: scalar.negative,
    np.positive: lambda x: x,
    np.absolute: scalar.absolute,
    np.fabs: scalar.absolute,
    np.sqrt: scalar.sqrt,
    np.square: lambda x: x * x,
    np.reciprocal: lambda x: 1 / x,
    np.hypot: lambda x, y: scalar.sqrt(x * x + y * y),
    np.power: elementary.power,
    np.minimum: scalar.minimum,
    np.maximum: scalar.maximum,
    np.sign: lambda x: select(x > 0, 1, select(x < 0, -1, x)),
    np.floor: elementary.floor,
    np.ceil: lambda x: -elementary.floor(-x),
    np.rint: elementary.rint,
    np.floor_divide: elementary.floor_divide,
    np.remainder: elementary.remainder,
    np.sin: lambda x: elementary.sincos(x)[0],
    np.cos: lambda x: elementary.sincos(x)[1],
    np.deg2rad: lambda x: x * (math.pi / 180),
    np.rad2deg: lambda x: x * (180 / math.pi),
    np.radians: lambda x: np.deg2rad(x),
    np.degrees: lambda x: np.rad2deg(x),
    np.isfinite: elementary.isfinite,
    np.isnan: lambda x: x != x,
    np.isinf: lambda x: abs(scalar.floating(x)) == math.inf,
    np.invert: lambda x: ~x,
    np.logical_not: scalar.logical_not,
    np.logical_and: scalar.logical_and,
    np.logical_or: scalar.logical_or,
    np.logical_xor: scalar.logical_xor,
}


def _folding(ufunc: np.ufunc, form: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any) -> Any:
        if any(map(traced, args)):
            return form(*args)
        result = ufunc(*args)
        return result if isinstance(result, np.bool_) else result.item()

    return call


_UFUNCS = {
    ufunc.__name__: np.frompyfunc(_folding(ufunc, form), ufunc.nin, 1, identity=ufunc.identity)
    for ufunc, form in _SCALAR_FORMS.items()
} | {"clip": np.frompyfunc(scalar.clip, 3, 1), "matmul": np.matmul}


def apply_ufunc(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    if ufunc.__name__ not in _UFUNCS or method not in ("__call__", "outer", "reduce", "accumulate"):
        raise _unsupported(ufunc.__name__ + ("" if method == "__call__" else f".{method}"))
    if options.pop("where", True) is not True:
        raise TraceError(f"np.{ufunc.__name__} takes no `where=` in traced code. Write `np.where(test, a, b)`.")
    options.pop("dtype", None)
    (out,) = options.pop("out", (None,))
    if out is not None and out.dtype != object:
        raise TraceError("a float array cannot hold traced values. Write `a = a + b` for `a += b`.")
    if method == "reduce" and ufunc.identity is not None:
        options.setdefault("initial", np.bool_(ufunc.identity) if "logical" in ufunc.__name__ else ufunc.identity)
    # Folding an infinity or a NaN is deliberate, yet it raises the flags that NumPy checks after a loop.
    with np.errstate(all="ignore"):
        result = _wrapped(getattr(_UFUNCS[ufunc.__name__], method)(*map(_plain, inputs), **options))
    if out is None:
        return result
    out[...] = result
    return out


def _mean(x: Any, axis: int | None = None) -> Real:
    x = array(x)
    return x.sum(axis) / (x.size if axis is None else x.shape[axis])


def _astype(x: Any, dtype: Any, copy: bool = True) -> Any:
    """The width of an int or a float is the program's to choose. Numbers that are all known become a plain array."""
    if np.dtype(dtype).kind == "O":
        return array(x)[()]
    if not any(map(traced, array(x).flat)):
        return np.asarray(_plain(x)).astype(dtype)
    forms: dict[str, Callable[[Real], Real]] = {
        "b": lambda each: scalar.cast(each, BOOL),
        "i": lambda each: scalar.cast(each, INT),
        "f": lambda each: scalar.floating(each) if traced(each) else float(each),
    }
    if np.dtype(dtype).kind not in forms:
        raise _unsupported(f"astype({np.dtype(dtype)})")
    return _wrapped(np.frompyfunc(forms[np.dtype(dtype).kind], 1, 1)(_plain(x)))


def _norm(x: Any, ord: float | None = None, axis: int | None = None) -> Real:
    x = array(x)
    if ord not in (None, 1, 2, math.inf) or (ord is not None and axis is None and x.ndim > 1):
        raise _unsupported(f"linalg.norm(ord={ord}) of shape {x.shape}")
    if ord in (None, 2):
        return np.sqrt((x * x).sum(axis))
    return abs(x).sum(axis) if ord == 1 else abs(x).max(axis)


def _cross(a: Vector, b: Vector) -> Vector:
    if np.shape(a) != (3,) or np.shape(b) != (3,):
        raise _unsupported("cross of anything but two 3-vectors")
    return array([a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]])


def _where(condition: Any, *choices: Any) -> Any:
    if len(choices) != 2:
        raise _unsupported("where with one argument")
    return _wrapped(np.frompyfunc(select, 3, 1)(*map(_plain, (condition, *choices))))


def _clip(x: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    bounds = (a_min if min is None else min, a_max if max is None else max)
    return _wrapped(_UFUNCS["clip"](*map(_plain, (x, *bounds))))


def _reduction(ufunc: np.ufunc, how: str = "reduce") -> Callable[..., Any]:
    def call(x: Any, axis: int | None = None, **options: Any) -> Any:
        x = array(x).ravel() if axis is None else array(x)
        return getattr(ufunc, how)(x, axis=axis or 0, **options)

    return call


def _rearranging(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that only moves, adds or multiplies elements, which NumPy can do with any objects."""
    return lambda *args, **options: _wrapped(function(*map(_plain, args), **options))


def _joining(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(parts: Any, *args: Any, dtype: Any = object, **options: Any) -> Any:
        joined = _wrapped(function([*map(_plain, parts)], *args, **options))
        return joined if dtype in (object, None) else _astype(joined, dtype)

    return call


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.where: _where,
    np.clip: _clip,
    np.cross: _cross,
    np.mean: _mean,
    np.astype: _astype,
    np.linalg.norm: _norm,
    np.sum: _reduction(np.add),
    np.prod: _reduction(np.multiply),
    np.min: _reduction(np.minimum),
    np.max: _reduction(np.maximum),
    np.all: _reduction(np.logical_and),
    np.any: _reduction(np.logical_or),
    np.cumsum: _reduction(np.add, "accumulate"),
    np.zeros_like: lambda x, dtype=None: zeros(*np.shape(x)),
    np.ones_like: lambda x, dtype=None: zeros(*np.shape(x)) + 1.0,
    np.block: lambda parts: _wrapped(np.block(_plain_parts(parts))),
    **{function: _joining(function) for function in (np.column_stack, np.concatenate, np.hstack, np.stack, np.vstack)},
    **{
        function: _rearranging(function)
        for function in (
            *(np.append, np.atleast_1d, np.delete, np.expand_dims, np.inner, np.moveaxis, np.split, np.take),
            *(np.broadcast_to, np.copy, np.diag, np.flip, np.ravel, np.repeat, np.reshape, np.roll, np.tile),
            *(np.diff, np.dot, np.ndim, np.outer, np.shape, np.size, np.squeeze, np.trace, np.transpose),
        )
    },
}


def apply_function(function: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    if function in (np.array_repr, np.array_str, np.array2string):
        return function(*map(_plain, args), **options)
    if function not in _FUNCTIONS:
        raise _unsupported(f"{function.__module__}.{function.__name__}".removeprefix("numpy."))
    try:
        inspect.signature(_FUNCTIONS[function]).bind(*args, **options)
    except TypeError as error:
        raise TraceError(f"np.{function.__name__} in traced code: {error}. Write it without that argument.") from None
    return _FUNCTIONS[function](*args, **options)


def _unsupported(name: str) -> TraceError:
    supported = ", ".join(sorted({*_UFUNCS, *(function.__name__ for function in _FUNCTIONS)}))
    return TraceError(f"np.{name} is not supported in traced code. Write it with these instead: {supported}.")
