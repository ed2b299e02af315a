"""Products, norms and small linear systems."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from warpenvs.compiler.strict.array import as_array, elements, is_known, kind_of_all, result
from warpenvs.compiler.strict.broadcasting import into
from warpenvs.compiler.strict.dispatch import implements, unsupported
from warpenvs.compiler.strict.scalar import Element, warn_of_counted_bools
from warpenvs.compiler.trace.graph import TraceError


def _contracted(function: Callable[..., Any], *operands: Any) -> Any:
    """NumPy multiplies and adds objects as it does numbers."""
    kind = kind_of_all(*operands)
    if kind == "b" and not all(map(is_known, operands)):
        warn_of_counted_bools()
        kind = "i"
    total = function(*[elements(x, "f" if kind == "f" else "i") for x in operands])
    # NumPy's sums start at 0, so they never end at -0.
    return result(as_array(total) + 0, kind)


@implements(np.matmul)
def _matmul(a: Any, b: Any, *, out: Any = None, axes: Any = None) -> Any:
    """`a @= b` gives the `axes` that are the default."""
    if axes is not None and out is not a:
        raise unsupported("matmul(axes=)")
    return into(out, _contracted(np.matmul, a, b))


@implements(np.dot)
def _dot(a: Any, b: Any) -> Any:
    return _contracted(np.dot, a, b)


@implements(np.inner)
def _inner(a: Any, b: Any) -> Any:
    return _contracted(np.inner, a, b)


@implements(np.tensordot)
def _tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    return _contracted(lambda a, b: np.tensordot(a, b, axes), a, b)


@implements(np.einsum)
def _einsum(subscripts: Any, *operands: Any, optimize: Any = False) -> Any:
    if not isinstance(subscripts, str):
        raise TraceError('np.einsum in traced code takes its subscripts as a string, such as "ij,j->i".')
    return _contracted(lambda *operands: np.einsum(subscripts, *operands), *operands)


@implements(np.outer)
def _outer(a: Any, b: Any) -> Any:
    return np.multiply.outer(as_array(a).ravel(), as_array(b).ravel())


@implements(np.cross)
def _cross(a: Any, b: Any, *, axis: int = -1) -> Any:
    a, b = (np.moveaxis(as_array(x), axis, -1) for x in (a, b))
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        raise unsupported("cross of anything but 3-vectors")
    following = [1, 2, 0]
    last = [2, 0, 1]
    return np.moveaxis(a[..., following] * b[..., last] - a[..., last] * b[..., following], -1, axis)


@implements(np.linalg.norm)
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = as_array(x, "f")
    axes = tuple(range(x.ndim)) if axis is None else axis if isinstance(axis, tuple) else (axis,)
    if ord is None or (ord, len(axes)) in ((2, 1), ("fro", 2)):
        return np.sqrt(np.sum(x * x, axes, keepdims=keepdims))
    if len(axes) == 1 and not isinstance(ord, str):
        norm = _vector_norm(abs(x), ord, axes[0])
    elif len(axes) == 2 and ord in (1, -1, math.inf, -math.inf):
        summed, compared = axes if abs(ord) == 1 else axes[::-1]
        norm = (np.max if ord > 0 else np.min)(np.sum(abs(x), summed, keepdims=True), compared, keepdims=True)
    else:
        raise unsupported(f"linalg.norm(ord={ord!r}) over {len(axes)} axes")
    return norm if keepdims else np.squeeze(norm, axes)


def _vector_norm(sizes: Any, order: float, axis: int) -> Any:
    if math.isinf(order):
        return (np.max if order > 0 else np.min)(sizes, axis, keepdims=True)
    if order == 0:
        return as_array(np.count_nonzero(sizes, axis, keepdims=True), "f")
    return np.sum(sizes**order, axis, keepdims=True) ** (1 / order)


def _square(a: Any) -> Any:
    a = as_array(a, "f")
    if a.ndim != 2 or a.shape[0] != a.shape[1]:
        raise unsupported(f"linalg on anything but one square matrix, such as this of shape {a.shape},")
    return a


def _triangular(matrix: Any) -> tuple[list[Any], Element]:
    """The rows after Gaussian elimination with partial pivoting, and the sign of their permutation."""
    rows = [*matrix.copy()]
    sign: Element = 1.0
    for k in range(len(rows)):
        for other in range(k + 1, len(rows)):
            swap = abs(rows[other][k]) > abs(rows[k][k])
            rows[k], rows[other] = np.where(swap, rows[other], rows[k]), np.where(swap, rows[k], rows[other])
            sign = np.where(swap, -sign, sign)
        for row in rows[k + 1 :]:
            row[k + 1 :] -= np.where(rows[k][k] == 0, 0.0, row[k] / rows[k][k]) * rows[k][k + 1 :]
    return rows, sign


@implements(np.linalg.solve)
def _solve(a: Any, b: Any) -> Any:
    """Where NumPy would raise for a singular matrix, the result is not finite."""
    a = _square(a)
    b = as_array(b, "f")
    if b.ndim not in (1, 2) or len(b) != len(a):
        raise ValueError(f"np.linalg.solve cannot solve a matrix of shape {a.shape} for values of shape {b.shape}")
    rows, _ = _triangular(np.column_stack([a, b]))
    solution = b.reshape(len(b), -1).copy()
    for k, row in reversed([*enumerate(rows)]):
        solution[k] = (row[len(a) :] - row[k + 1 : len(a)] @ solution[k + 1 :]) / row[k]
    return solution.reshape(b.shape)


@implements(np.linalg.inv)
def _inv(a: Any) -> Any:
    return _solve(a, np.eye(len(_square(a))))


@implements(np.linalg.det)
def _det(a: Any) -> Any:
    rows, sign = _triangular(_square(a))
    return result(math.prod([row[k] for k, row in enumerate(rows)], start=sign))
