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
    """One env's random stream, which rules get as `rng`. Its methods give what `numpy.random.Generator`'s would.

    A draw is made whether or not `np.where` picks it. Use `draw_if` for one that depends on the state.
    """

    def __init__(self, generator: Any, arithmetic: Arithmetic) -> None:
        self._generator = generator
        self._lift = arithmetic.lift
        self._lower = arithmetic.lower

    def __getattr__(self, name: str) -> NoReturn:
        methods = ", ".join(each for each in vars(Rng) if each[0] != "_")
        raise AttributeError(f"rng has no {name!r}. It has: {methods}.")

    def random(self, size: Size = None) -> Any:
        """Draw floats uniformly from 0 up to but not including 1.

        Args:
            size: The shape of the result, or None for one number.
        """
        return self._lift(self._generator.random(size))

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Size = None) -> Any:
        """Draw floats uniformly between two bounds.

        Args:
            low: The lower bound, as a number or an array.
            high: The upper bound, likewise.
            size: The shape of the result. By default it is that of the bounds, broadcast together.
        """
        return self._lift(self._generator.uniform(self._lower(low), self._lower(high), size))

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Size = None) -> Any:
        """Draw floats from a normal distribution.

        Args:
            loc: The mean, as a number or an array.
            scale: The standard deviation, likewise.
            size: The shape of the result. By default it is that of `loc` and `scale`, broadcast together.
        """
        loc, scale = self._lift(loc), self._lift(scale)
        return loc + scale * self.standard_normal(
            np.broadcast_shapes(np.shape(loc), np.shape(scale)) if size is None else size
        )

    def standard_normal(self, size: Size = None) -> Any:
        """Draw floats from the normal distribution with a mean of 0 and a standard deviation of 1.

        Args:
            size: The shape of the result, or None for one number.
        """
        return self._lift(self._generator.standard_normal(size))

    def integers(self, low: Any, high: Any = None, size: Size = None) -> Any:
        """Draw ints of 32 bits uniformly from `low` up to but not including `high`.

        Args:
            low: The lowest value. Without `high`, draws are from 0 up to but not including `low`.
            high: One more than the highest value.
            size: The shape of the result. By default it is that of the bounds, broadcast together.
        """
        if high is None:
            low, high = 0, low
        low, high = as_array(low)[()], as_array(high)[()]
        if (is_known(low) and np.any(known(low) < -(2**31))) or (is_known(high) and np.any(known(high) > 2**31)):
            raise ValueError(f"traced ints have 32 bits, so rng.integers cannot draw from {low} to {high}")
        if is_known(low) and is_known(high) and np.any(known(low) >= known(high)):
            raise ValueError(f"rng.integers has nothing to draw from {low} to {high}, which is excluded")
        return self._lift(self._generator.integers(self._lower(low), self._lower(high), size))

    def poisson(self, lam: Any = 1.0, size: Size = None) -> Any:
        """Draw ints from a Poisson distribution.

        Args:
            lam: The mean, as a number or an array.
            size: The shape of the result. By default it is that of `lam`.
        """
        return self._lift(self._generator.poisson(self._lower(lam), size))

    def choice(self, a: Any, size: Size = None, *, p: Any = None) -> Any:
        """Draw from a set of alternatives, with replacement.

        Args:
            a: A constant int, to draw from `range(a)`, or an array, to draw from its rows.
            size: The shape of the draws, or None for one.
            p: The probability of each alternative. By default they are equal.

        Returns:
            The ints or the rows that were drawn.
        """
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
        """Draw only if a test holds. If it does not, the stream stays where it is.

        Args:
            test: One bool, which may depend on the state.
            draw: A function without arguments that draws from this stream.
            otherwise: The result if the test does not hold.

        Returns:
            `draw()` in the shape of `otherwise`, or else `otherwise`.
        """
        result = Variable(precise(self._lower(otherwise)))
        with when(self._lower(test, "b").item()):
            result.set(self._lower(fitted("the draw of rng.draw_if", draw(), otherwise)))
        return self._lift(result.get())

    def redraw_until(self, draw: Callable[[], Any], accepts: Callable[[Any], Any]) -> Any:
        """Draw again until a result passes a test, as in rejection sampling.

        Args:
            draw: A function without arguments that draws a number or an array from this stream.
            accepts: A function from such a result to one bool.

        Returns:
            The first result that passes, or else the last of 10,001.
        """

        def passes(drawn: Any) -> Any:
            return self._lower(accepts(self._lift(drawn)), "b").item()

        return self._lift(redraw_until(lambda: self._lower(draw()), passes))
