"""Random draws in traced code."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from warpenvs.compiler import (
    FLOAT32,
    FLOAT64,
    INT,
    WORD,
    Array,
    Bool,
    DType,
    Interface,
    Native,
    Real,
    Table,
    Variable,
    Vector,
    array,
    cast,
    differentiating,
    frozen,
    iterate,
    kept,
    map_record,
    maximum,
    repeat,
    select,
    sincos,
    sqrt,
    traced,
    when,
    with_slope,
)
from warpenvs.compiler.trace.elementary import positive_log, scramble
from warpenvs.compiler.trace.scalar import node
from warpenvs.compiler.trace.tape import MOST_TRIPS
from warpenvs.rng.streams import STREAM_WORDS, stream_source

Size = int | tuple[int, ...] | None

MAX_DRAWS = 10_000  # so that a test which nothing passes cannot hang the kernel
_UNKEPT = (
    f"gradients cannot pass a step that draws in a loop of more than {MOST_TRIPS} trips, or of a traced count, as "
    "rng.redraw_until and sim.step_ahead make. Draw before the loop, or use sim.redraw_until with fewer tries."
)


class Generator:
    """Each env's own stream, with the methods of `numpy.random.Generator` and its results.

    Only the running lanes draw, so the other envs' streams stay where they are.
    """

    _struct = "Stream"
    _words = STREAM_WORDS
    _source = staticmethod(stream_source)

    def __init__(self, interface: Interface, name: str = "streams", purpose: int = 0) -> None:
        """`purpose` is one of those in `seeds`, or 0 for the episodes' stream."""
        self._interface = interface
        self._purpose = purpose
        self._stream = (interface.opaque_state(name, self._words), interface.env)

    def seed_on_request(self) -> Bool:
        """Seed the selected envs, if the launch has the arguments from `seeds.seed_arguments`. Returns which it did."""
        interface = self._interface
        seeded = Variable[Bool](False)
        with when(interface.parameter("seeding", INT) != 0):
            with when(interface.selected("mask") & interface.selected("seeded")):
                rebuild = interface.parameter("spawn_key", INT)
                seeds = interface.address("seeds")
                key = (rebuild, self._purpose, 2 if self._purpose else cast(rebuild > 0, INT))
                Native(f"{self._struct}::seed", self._source())(
                    *self._stream, seeds, interface.parameter("first_seed", WORD), *key
                )
                seeded.set(True)
        return seeded.get()

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Size = None) -> Any:
        drawn = self._draw("uniform", _shape(size, low, high), low, high)
        return _between(drawn, low, high) if differentiating() else drawn

    def random(self, size: Size = None) -> Any:
        return self.uniform(size=size)

    def standard_normal(self, size: Size = None) -> Any:
        return self._draw("normal", _shape(size))

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Size = None) -> Any:
        return loc + scale * self._draw("normal", _shape(size, loc, scale))

    def noise(self, count: int) -> Vector:
        """Standard normal float32 draws, over ten times cheaper than `standard_normal`, and not NumPy's.

        The stream gives only a 64-bit key. Hashes of it and a counter go through Box and Muller's map, in all lanes.
        """
        first, second = self.integers(-(2.0**31), 2.0**31, 2)
        pairs = Array([(node(0, FLOAT32),) * 2] * math.ceil(count / 2))
        for index in repeat(len(pairs)):
            size, turn = (cast(scramble(scramble(first, 2 * index + k), second), FLOAT32) for k in (0, 1))
            radius = sqrt(maximum(-2 * positive_log((abs(size) + 0.5) * 2.0**-31), 0.0))
            sine, cosine = sincos(turn * (math.pi * 2.0**-31))
            pairs[index].set((radius * sine, radius * cosine))
        return array([x for index in range(len(pairs)) for x in pairs[index].get()][:count])

    def integers(self, low: Any, high: Any = None, size: Size = None) -> Any:
        low, high = (0, low) if high is None else (low, high)
        return self._draw("integer", _shape(size, low, high), low, high, result=INT)

    def poisson(self, lam: Any = 1.0, size: Size = None) -> Any:
        return self._draw("poisson", _shape(size, lam), lam, result=INT)

    def _draw(self, distribution: str, shape: tuple[int, ...], *parameters: Any, result: DType = FLOAT64) -> Any:
        return kept(lambda: self._sampled(distribution, shape, parameters, result), _UNKEPT)

    def _sampled(self, distribution: str, shape: tuple[int, ...], parameters: tuple[Any, ...], result: DType) -> Any:
        native: Callable[..., Real] = Native(f"{self._struct}::{distribution}", self._source(), result)
        count = math.prod(shape)
        zero = node(0, result)
        columns = [np.broadcast_to(np.asarray(parameter, dtype=object), shape).ravel() for parameter in parameters]
        table = Table([[cast(column[index], FLOAT64) for column in columns] for index in range(count)], FLOAT64)
        if not count:
            return array([]).reshape(shape)
        # One call in a loop, because each call that is written out is a copy of the sampler to compile.
        drawn = Array([zero] * count)
        for index in repeat(count):
            drawn[index].set(native(*self._stream, *[node(x, FLOAT64) for x in table[index]]))
        return array([drawn[index].get() for index in range(count)]).reshape(shape)[()]


def _between(drawn: Any, low: Any, high: Any) -> Any:
    """Uniform draws, which stay the same share of the way as their bounds move."""

    def follow(value: Real, low: Real, high: Real) -> Real:
        if not traced(low) and not traced(high):
            return value
        share = frozen(select(high == low, 0.5, (value - low) / (high - low)))
        return with_slope(value, low + share * (high - low))

    bounds = (np.broadcast_to(array(bound), np.shape(drawn)) for bound in (low, high))
    return map_record(follow, array(drawn), *bounds)[()]


def _shape(size: Size, *parameters: Any) -> tuple[int, ...]:
    if size is None:
        return np.broadcast_shapes(*[array(parameter).shape for parameter in parameters])
    return tuple(size) if isinstance(size, (tuple, list)) else (size,)


def redraw_until(draw: Callable[[], Any], accepts: Callable[[Any], Bool]) -> Any:
    """Rejection sampling: each env draws until its own draw is accepted."""
    drawn = Variable(draw())
    for _, keep_going in iterate(MAX_DRAWS):
        keep_going(~accepts(drawn.get()))
        drawn.set(draw())
    return drawn.get()
