"""An array of a user's rule, and the ways into and out of one."""

from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from warpenvs.compiler.strict.dispatch import call_function, call_ufunc
from warpenvs.compiler.strict.scalar import (
    KNOWN_TYPES,
    METHODS,
    Element,
    Scalar,
    as_kind,
    element,
    kind_of,
    object_dtype,
    widest,
)
from warpenvs.compiler.trace.arrays import array
from warpenvs.compiler.trace.graph import TraceError


class StrictArray(np.ndarray):
    """An object array whose elements are all of one kind. What is assigned to it is converted to that kind."""

    def plain(self) -> NDArray[Any]:
        """A view that does not send NumPy back here. All reading goes through it."""
        return self.view(np.ndarray)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return call_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return call_function(function, args, options)

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        return super().__getitem__(_static_index(index))

    def __setitem__(self, index: Any, value: Any) -> None:
        index = _static_index(index)
        values = elements(value, self._kind())
        if isinstance(self.plain()[index], np.ndarray):
            super().__setitem__(index, values)
        elif values.size == 1:
            super().__setitem__(index, values.item())
        else:
            raise ValueError(f"one entry of an array cannot take a value of shape {values.shape}")

    def _kind(self) -> str:
        return kind_of(element(self.plain().flat[0])) if self.size else "f"

    @property
    def dtype(self) -> np.dtype[Any]:
        return object_dtype(self._kind())

    @property
    def data(self) -> NoReturn:
        raise TraceError("a traced array has no `data`. Write `sim.sensor(name)` for `sim.sensor(name).data`.")

    # NumPy's own would store an element without converting it.
    @property
    def flat(self) -> Any:
        flat = self.reshape(-1)
        if not np.shares_memory(flat.plain(), self.plain()):  # type: ignore[attr-defined]
            flat.flags.writeable = False
        return flat

    def fill(self, value: Any) -> None:
        self[...] = value

    def put(self, indices: Any, values: Any) -> None:  # type: ignore[override]
        self.flat[indices] = values

    def sort(self, *args: Any, **options: Any) -> None:
        self[...] = np.sort(self, *args, **options)

    def __repr__(self) -> str:
        return f"array({self})"

    def __str__(self) -> str:
        return str(self.plain())


def _method(name: str) -> Callable[..., Any]:
    return lambda self, *args, **options: call_function(getattr(np, name), (self, *args), options)


# NumPy's own would treat the elements as any objects, and ask them for their truth.
for _name in METHODS:
    setattr(StrictArray, _name, _method(_name))


def objects(x: Any) -> NDArray[Any]:
    """A plain object array of whatever is in `x`, unchecked."""
    if isinstance(x, StrictArray):
        return x.plain()
    return np.asarray(_plain_parts(x), dtype=object)


def _plain_parts(x: Any) -> Any:
    if isinstance(x, (list, tuple)):
        return [*map(_plain_parts, x)]
    if isinstance(x, np.ndarray) and not x.ndim:  # in a list, NumPy would keep it as one object
        return x.item()
    return x.plain() if isinstance(x, StrictArray) else x


def each(function: Callable[..., Any], *arrays: NDArray[Any]) -> NDArray[Any]:
    """Apply a function of elements to plain object arrays, with broadcasting."""
    result = np.empty(np.broadcast_shapes(*[x.shape for x in arrays]), dtype=object)
    return np.frompyfunc(function, len(arrays), 1)(*arrays, out=result)


def elements(x: Any, kind: str | None = None) -> NDArray[Any]:
    """Anything array-like as a plain object array of one kind, by default its own. It is a view where it can be."""
    given = objects(x)
    converted = [element(item) for item in given.flat]
    kind = kind or widest(map(kind_of, converted))
    converted = [as_kind(item, kind) for item in converted]
    if all(new is old for new, old in zip(converted, given.flat, strict=True)):
        return given
    return np.fromiter(converted, object, given.size).reshape(given.shape)


def kind_of_all(*arrays: Any) -> str:
    """The kind that NumPy would join them in. An empty traced array has none, and does not count."""
    return widest(map(_array_kind, arrays))


def _array_kind(x: Any) -> str:
    if type(x) is np.ndarray and x.dtype.kind in KNOWN_TYPES:
        return x.dtype.kind
    return widest(kind_of(element(item)) for item in objects(x).flat)


def as_array(x: Any, kind: str | None = None) -> Any:
    """As `np.asarray`."""
    return elements(x, kind).view(StrictArray)


def result(x: Any, kind: str | None = None) -> Any:
    """As NumPy returns it: with no axes, it is a number."""
    return as_array(x, kind)[()]


def is_known(x: Any) -> bool:
    """Whether none of it is traced."""
    if type(x) is np.ndarray and x.dtype != object:
        return True
    return not any(isinstance(item, Scalar) for item in objects(x).flat)


def known(x: Any) -> NDArray[Any]:
    """As an array of NumPy's own numbers."""
    if type(x) is np.ndarray and x.dtype.kind in KNOWN_TYPES:
        return x
    values = elements(x)
    for item in values.flat:
        if isinstance(item, Scalar):
            item.__index__()
    return values.astype(KNOWN_TYPES[kind_of_all(values)])


def static(x: Any) -> Any:
    """An argument that decides a shape or a place, and so cannot be traced."""
    if isinstance(x, (list, tuple)):
        return type(x)(map(static, x))
    return known(x) if isinstance(x, (Scalar, StrictArray)) else x


def _static_index(index: Any) -> Any:
    for part in index if isinstance(index, tuple) else (index,):
        if isinstance(part, (Scalar, StrictArray)) and kind_of_all(part) == "b" and not is_known(part):
            raise TraceError(
                "a traced test cannot select elements, because shapes are fixed while tracing. "
                "Write `np.where(test, a, b)` for `a[test]` or `b[test] = a`."
            )
    return static(index)


def lift(x: Any) -> Any:
    """A copy of the compiler's values, for a rule."""
    return result(np.array(objects(x)))


def lower(x: Any, kind: str | None = None) -> Any:
    """A copy of a rule's values, for the compiler. It is an array even if it has no axes."""
    return array(each(_lowered, elements(x, kind)))


def _lowered(x: Element) -> Any:
    if isinstance(x, Scalar):
        return x.value
    return x if isinstance(x, np.bool_) else x.item()
