"""Functions that work element by element, over arrays."""

import functools
from typing import Any

import numpy as np

from warpenvs.compiler.strict import scalar
from warpenvs.compiler.strict.array import StrictArray, as_array, each, elements, is_known, kind_of_all, known, result
from warpenvs.compiler.strict.dispatch import UFUNC_METHODS, implements, unsupported
from warpenvs.compiler.strict.scalar import Element, Scalar, as_kind, compute, element, operand, widest
from warpenvs.compiler.trace.graph import FLOAT32, FLOAT64, TraceError


def converted(x: Any, dtype: Any) -> Any:
    """As `np.asarray(x, dtype)`."""
    if dtype is None or np.dtype(dtype).kind == "O":
        return as_array(x, None if dtype is None else (np.dtype(dtype).metadata or {}).get("kind"))
    dtype = np.dtype(dtype)
    if dtype.kind not in "bi" and dtype not in (np.float32, np.float64):
        raise unsupported(f"astype({dtype})")
    return as_array(each(functools.partial(_as_dtype, dtype), elements(x)))


def _as_dtype(dtype: np.dtype[Any], x: Element) -> Element:
    if not isinstance(x, Scalar):
        return element(x.astype(dtype))
    if dtype.kind == "f":
        return Scalar(operand(x, FLOAT32 if dtype == np.float32 else FLOAT64))
    x = as_kind(x, dtype.kind)
    if dtype in (np.int8, np.int16):
        half = -int(np.iinfo(dtype).min)
        return (x + half) % (2 * half) - half
    return x


@implements(np.astype)
def _astype(x: Any, dtype: Any, *, copy: bool = True) -> Any:
    """Numbers that are all known become a plain array, which any library takes."""
    if is_known(x) and np.dtype(dtype).kind != "O":
        return known(x).astype(dtype)
    values = converted(x, dtype)
    if not copy and isinstance(x, StrictArray) and kind_of_all(x) == kind_of_all(values):
        return x
    return values.copy()[()]


def into(out: Any, values: Any) -> Any:
    """The values, in `out` if there is one."""
    if out is None:
        return values
    if not isinstance(out, StrictArray) and out.dtype != object:
        raise TraceError("a plain array cannot hold traced values. Write `a = a + b` for `a += b`.")
    if isinstance(out, StrictArray) and widest([kind_of_all(out), kind_of_all(values)]) != kind_of_all(out):
        raise TraceError(
            "the result does not fit this array of ints or bools, as in NumPy. "
            "Make it an array of floats, or write `a = a + b` for `a += b`."
        )
    out[...] = values
    return out


@implements("__call__", table=UFUNC_METHODS)
def _call(
    ufunc: np.ufunc, *inputs: Any, out: Any = None, where: Any = True, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    if dtype is not None:
        # NumPy decides whether these types may meet, and which it computes in.
        given = [np.dtype(scalar.KNOWN_TYPES[kind_of_all(x)]) for x in inputs]
        loop = ufunc.resolve_dtypes((*given, None), signature=(*[None] * len(inputs), np.dtype(dtype)), casting=casting)
        inputs = tuple(map(converted, inputs, loop))
    values = result(each(functools.partial(compute, ufunc), *map(elements, inputs)))
    if where is not True:
        if out is None:
            raise TraceError(f"np.{ufunc.__name__} with `where=` needs an `out=`. Or write `np.where(test, a, b)`.")
        values = _where(where, values, out)
    if casting == "unsafe" and isinstance(out, StrictArray):
        values = as_array(values, kind_of_all(out))
    return into(out, values)


@implements("outer", table=UFUNC_METHODS)
def _outer(ufunc: np.ufunc, a: Any, b: Any) -> Any:
    return ufunc(as_array(a)[(..., *[None] * as_array(b).ndim)], as_array(b))


@implements(np.where)
def _where(condition: Any, *choices: Any) -> Any:
    if len(choices) != 2:
        raise unsupported("where with one argument")
    return result(each(scalar.where, *map(elements, (condition, *choices))))


@implements(np.clip)
def _clip(a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, *, min: Any = None, max: Any = None) -> Any:
    values = as_array(a).copy()
    if (low := a_min if min is None else min) is not None:
        values = np.maximum(as_array(values), low)
    if (high := a_max if max is None else max) is not None:
        values = np.minimum(as_array(values), high)
    return into(out, result(values))


@implements(np.round, np.around)
def _round(a: Any, decimals: int = 0) -> Any:
    whole = kind_of_all(a) == "i"
    scale = 10.0 ** abs(decimals)
    if whole and decimals >= 0:
        return +a
    rounded = np.rint(a * scale) / scale if decimals >= 0 else np.rint(a / scale) * scale
    return result(rounded, "i" if whole else "f")


@implements(np.isclose)
def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    a = as_array(a)
    b = as_array(b, "f")
    close = ((abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b)) | (a == b)
    return close | (np.isnan(a) & np.isnan(b)) if equal_nan else close


@implements(np.nan_to_num)
def _nan_to_num(x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    def finite(item: Element) -> Element:
        if scalar.kind_of(item) != "f":
            return item
        largest = np.finfo(np.float32 if scalar.traced_dtype("f", [item]) == FLOAT32 else np.float64).max
        above = scalar.where(item == np.inf, largest if posinf is None else posinf, item)
        below = scalar.where(item == -np.inf, -largest if neginf is None else neginf, above)
        return scalar.where(item != item, nan, below)

    return into(None if copy or isinstance(x, Scalar) else x, result(each(finite, elements(x))))
