"""The generator that rules draw from."""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from warpenvs.compiler import Variable, when
from warpenvs.compiler.strict import as_array, is_known, known
from warpenvs.rng.generator import Size, redraw_until
from warpenvs.task.arithmetic import Arithmetic
from warpenvs.task.values import fitted, precise


class Rng:
    """One env's stream. Its methods give what those of `numpy.random.Generator` would."""

    def __init__(self, generator: Any, arithmetic: Arithmetic) -> None:
        self._generator = generator
        self._lift = arithmetic.lift
        self._lower = arithmetic.lower

    def __getattr__(self, name: str) -> NoReturn:
        methods = ", ".join(each for each in vars(Rng) if each[0] != "_")
        raise AttributeError(f"rng has no {name!r}. It has: {methods}.")

    def random(self, size: Size = None) -> Any:
        return self._lift(self._generator.random(size))

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Size = None) -> Any:
        return self._lift(self._generator.uniform(self._lower(low), self._lower(high), size))

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Size = None) -> Any:
        loc, scale = self._lift(loc), self._lift(scale)
        return loc + scale * self.standard_normal(
            np.broadcast_shapes(np.shape(loc), np.shape(scale)) if size is None else size
        )

    def standard_normal(self, size: Size = None) -> Any:
        return self._lift(self._generator.standard_normal(size))

    def integers(self, low: Any, high: Any = None, size: Size = None) -> Any:
        if high is None:
            low, high = 0, low
        low, high = as_array(low)[()], as_array(high)[()]
        if (is_known(low) and np.any(known(low) < -(2**31))) or (is_known(high) and np.any(known(high) > 2**31)):
            raise ValueError(f"traced ints have 32 bits, so rng.integers cannot draw from {low} to {high}")
        if is_known(low) and is_known(high) and np.any(known(low) >= known(high)):
            raise ValueError(f"rng.integers has nothing to draw from {low} to {high}, which is excluded")
        return self._lift(self._generator.integers(self._lower(low), self._lower(high), size))

    def poisson(self, lam: Any = 1.0, size: Size = None) -> Any:
        return self._lift(self._generator.poisson(self._lower(lam), size))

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

    def draw_if(self, test: Any, draw: Callable[[], Any], otherwise: Any) -> Any:
        """`draw()` if the test holds, in the shape of `otherwise`. If not, `otherwise`, and the stream stands still."""
        result = Variable(precise(self._lower(otherwise)))
        with when(self._lower(test, "b").item()):
            result.set(self._lower(fitted("the draw of rng.draw_if", draw(), otherwise)))
        return self._lift(result.get())

    def redraw_until(self, draw: Callable[[], Any], accepts: Callable[[Any], Any]) -> Any:
        """Rejection sampling: the first result of `draw()` that passes the test, or else the last of 10,001."""

        def passes(drawn: Any) -> Any:
            return self._lower(accepts(self._lift(drawn)), "b").item()

        return self._lift(redraw_until(lambda: self._lower(draw()), passes))
