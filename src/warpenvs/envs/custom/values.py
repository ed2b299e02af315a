"""The arrays and the generator that a user's rules handle, which must act as NumPy's do."""

from typing import Any, NoReturn

import numpy as np

from warpenvs.compiler import TraceError, array
from warpenvs.compiler.arrays import TracedArray
from warpenvs.rng.generator import Generator, Size

_SCALARS = {bool: np.bool_, int: np.int64, float: np.float64}


def as_numpy(value: Any) -> Any:
    """What is known while tracing folds to Python's numbers, with which `~(x > 0)` is -2 and `1 / x` may raise."""
    if isinstance(value, TracedArray):
        return value.view(RulesArray)
    return _SCALARS[type(value)](value) if type(value) in _SCALARS else value


def handed(values: Any) -> Any:
    """A copy for the rules."""
    return as_numpy(array(values)[()])


class RulesArray(TracedArray):
    """The physics does without these checks and conversions, which would slow its tracing."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return as_numpy(super().__array_ufunc__(ufunc, method, *inputs, **options))

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return as_numpy(super().__array_function__(function, types, args, options))

    def __iter__(self) -> Any:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        return as_numpy(super().__getitem__(index))

    def __setitem__(self, index: Any, value: Any) -> None:
        # An array of objects would take a whole vector as one entry.
        if isinstance(value, (np.ndarray, list, tuple)) and not isinstance(self[index], np.ndarray):
            if (value := array(value)).size != 1:
                raise ValueError(f"one entry of an array cannot take a value of shape {value.shape}")
            value = value.item()
        super().__setitem__(index, value)

    @property
    def data(self) -> NoReturn:
        raise TraceError("a traced array has no `data`. Write `sim.sensor(name)` for `sim.sensor(name).data`.")


class Rng:
    """One env's stream. Its methods give what those of `numpy.random.Generator` would."""

    def __init__(self, generator: Generator) -> None:
        self._generator = generator

    def __getattr__(self, name: str) -> NoReturn:
        known = ", ".join(each for each in vars(Rng) if each[0] != "_")
        raise AttributeError(f"rng has no {name!r}. It has: {known}.")

    def random(self, size: Size = None) -> Any:
        return as_numpy(self._generator.random(size))

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Size = None) -> Any:
        return as_numpy(self._generator.uniform(low, high, size))

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Size = None) -> Any:
        return as_numpy(self._generator.normal(handed(loc), handed(scale), size))

    def standard_normal(self, size: Size = None) -> Any:
        return as_numpy(self._generator.standard_normal(size))

    def integers(self, low: Any, high: Any = None, size: Size = None) -> Any:
        return as_numpy(self._generator.integers(low, high, size))

    def poisson(self, lam: Any = 1.0, size: Size = None) -> Any:
        return as_numpy(self._generator.poisson(lam, size))

    def choice(self, a: Any, size: Size = None, *, p: Any = None) -> Any:
        """With replacement, from `range(a)` or from the rows of `a`."""
        rows = array(np.arange(a) if isinstance(a, (int, np.integer)) else a)
        if not rows.ndim or not len(rows) or (p is not None and array(p).shape != (len(rows),)):
            raise ValueError("rng.choice takes a fixed count or some rows, and a p with one entry for each")
        if p is None:
            index = self.integers(len(rows), size=size)
        else:
            bounds = np.cumsum(array(p))
            index = np.sum(array(self.random(size))[..., None] >= bounds / bounds[-1], axis=-1)
        picked = [np.choose(each, rows) for each in array(index).flat]
        return handed(array(picked).reshape(array(index).shape + rows.shape[1:]))
