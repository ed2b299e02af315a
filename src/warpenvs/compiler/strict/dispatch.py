"""Which of NumPy's functions traced values support. One that is not in these tables is refused."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from warpenvs.compiler.trace.graph import TraceError

F = TypeVar("F", bound=Callable[..., Any])

# What a ufunc does to single numbers, of which one at least is traced. They have the kinds of NumPy's own loop.
ELEMENTWISE: dict[np.ufunc, Callable[..., Any]] = {}
# By name, as in `np.add.reduce`, what applies such a ufunc to arrays.
UFUNC_METHODS: dict[str, Callable[..., Any]] = {}
# All else, with NumPy's parameters in NumPy's order.
FUNCTIONS: dict[Any, Callable[..., Any]] = {}


def implements(*keys: Any, table: dict[Any, Any] = FUNCTIONS) -> Callable[[F], F]:
    def register(implementation: F) -> F:
        table.update(dict.fromkeys(keys, implementation))
        return implementation

    return register


def name_of(function: Any) -> str:
    return ("linalg." if "linalg" in getattr(function, "__module__", "") else "") + function.__name__


def unsupported(name: str) -> TraceError:
    supported = ", ".join(sorted(map(name_of, [*ELEMENTWISE, *FUNCTIONS])))
    return TraceError(f"np.{name} is not supported in traced code. Write it with these instead: {supported}.")


def call_ufunc(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
    if "out" in options:
        options["out"] = options["out"][0]
    if ufunc in ELEMENTWISE and method in UFUNC_METHODS:
        return _call(name, UFUNC_METHODS[method], (ufunc, *inputs), options)
    # A plain array's `clip` method calls a ufunc that NumPy does not export.
    return call_function(np.clip if name == "clip" else ufunc, inputs, options, name)


def call_function(function: Any, args: tuple[Any, ...], options: dict[str, Any], name: str = "") -> Any:
    name = name or name_of(function)
    if function not in FUNCTIONS or name != name_of(function):
        raise unsupported(name)
    return _call(name, FUNCTIONS[function], args, options)


def _call(name: str, implementation: Callable[..., Any], args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    if options.get("out", False) is None:
        del options["out"]
    try:
        # A kernel cannot warn of an infinity or a NaN, so neither do the numbers that are known while tracing.
        with np.errstate(all="ignore"):
            return implementation(*args, **options)
    except TypeError:
        try:
            inspect.signature(implementation).bind(*args, **options)
        except TypeError as error:
            raise TraceError(f"np.{name} in traced code: {error}. Write it without that argument.") from None
        raise
