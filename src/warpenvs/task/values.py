"""The generator that a user's rules draw from, and the copies that they read the physics through."""

from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from warpenvs.compiler.strict import Scalar, StrictArray, as_array, is_known, known, lift, lower
from warpenvs.rng.generator import Generator, Size


@dataclass
class Loan:
    """One copy of values that follow from the state, and its views."""

    name: str
    has_unread_write: bool = False


class _Lent(Scalar):
    """An element that tells of its use, for `np.array(readout)` and `plain.dot(readout)` do not ask the array."""

    __slots__ = ("_loan", "_value")

    def __init__(self, scalar: Scalar, loan: Loan) -> None:
        self._value, self._loan = scalar.value, loan

    @property
    def value(self) -> Any:  # type: ignore[override]
        self._loan.has_unread_write = False
        return self._value


class Readout(StrictArray):
    """A rule may use it as scratch. But a write that it never reads back was meant to change the env, and cannot."""

    loan: Loan | None

    def __array_finalize__(self, source: Any) -> None:
        self.loan = getattr(source, "loan", None)
        self._note(written=False)
        if self.base is None:
            self.loan = None

    def _note(self, written: bool) -> None:
        if self.loan is not None:
            self.loan.has_unread_write = written

    def plain(self) -> NDArray[Any]:
        self._note(written=False)
        return super().plain()

    def __getitem__(self, index: Any) -> Any:
        self._note(written=False)
        return super().__getitem__(index)

    def __setitem__(self, index: Any, value: Any) -> None:
        super().__setitem__(index, value)
        if self.loan is None:
            return
        items = self.plain()
        for place, item in np.ndenumerate(items):
            if isinstance(item, Scalar):
                items[place] = _Lent(item, self.loan)
        self._note(written=True)


class Rng:
    """One env's stream. Its methods give what those of `numpy.random.Generator` would."""

    def __init__(self, generator: Generator) -> None:
        self._generator = generator

    def __getattr__(self, name: str) -> NoReturn:
        methods = ", ".join(each for each in vars(Rng) if each[0] != "_")
        raise AttributeError(f"rng has no {name!r}. It has: {methods}.")

    def random(self, size: Size = None) -> Any:
        return lift(self._generator.random(size))

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Size = None) -> Any:
        return lift(self._generator.uniform(lower(low), lower(high), size))

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Size = None) -> Any:
        loc, scale = as_array(loc), as_array(scale)
        return loc + scale * self.standard_normal(np.broadcast_shapes(loc.shape, scale.shape) if size is None else size)

    def standard_normal(self, size: Size = None) -> Any:
        return lift(self._generator.standard_normal(size))

    def integers(self, low: Any, high: Any = None, size: Size = None) -> Any:
        if high is None:
            low, high = 0, low
        if (is_known(low) and np.any(known(low) < -(2**31))) or (is_known(high) and np.any(known(high) > 2**31)):
            raise ValueError(f"traced ints have 32 bits, so rng.integers cannot draw from {low} to {high}")
        if is_known(low) and is_known(high) and np.any(known(low) >= known(high)):
            raise ValueError(f"rng.integers has nothing to draw from {low} to {high}, which is excluded")
        return lift(self._generator.integers(lower(low), lower(high), size))

    def poisson(self, lam: Any = 1.0, size: Size = None) -> Any:
        return lift(self._generator.poisson(lower(lam), size))

    def choice(self, a: Any, size: Size = None, *, p: Any = None) -> Any:
        """With replacement, from `range(a)` or from the rows of `a`."""
        is_count = isinstance(a, (int, np.integer))
        rows = np.arange(a) if is_count else known(a) if is_known(a) else as_array(a)
        if not rows.ndim or not len(rows) or (p is not None and as_array(p).shape != (len(rows),)):
            raise ValueError("rng.choice takes a fixed count or some rows, and a p with one entry for each")
        if p is None:
            index = self.integers(len(rows), size=size)
        else:
            bounds = np.cumsum(known(p) if is_known(p) else as_array(p))
            index = np.searchsorted(bounds / bounds[-1], self.random(size), side="right")
        return index if is_count else np.choose(as_array(index)[(..., *[None] * (rows.ndim - 1))], rows)
