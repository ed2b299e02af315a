"""Random draws in traced code."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from warpenvs.compiler import (
    FLOAT64,
    INT,
    WORD,
    Array,
    Bool,
    Interface,
    Native,
    Real,
    Table,
    Variable,
    array,
    cast,
    iterate,
    repeat,
    when,
)
from warpenvs.compiler.scalar import node
from warpenvs.rng.streams import STREAM_WORDS, stream_source

Size = int | tuple[int, ...] | None

_MAX_DRAWS = 10_000  # so that a test which nothing passes cannot hang the kernel


class Generator:
    """Each env's own stream, with the methods of `numpy.random.Generator` and its results, in float64.

    Only the running lanes draw, so the other envs' streams stay where they are.
    """

    def __init__(self, interface: Interface) -> None:
        self._interface = interface
        self._stream = (interface.opaque_state("streams", STREAM_WORDS), interface.env)

    def seed_on_request(self) -> None:
        """Seed the running envs, if the launch was given the arguments from `seeds.seed_arguments`."""
        interface = self._interface
        with when(interface.parameter("seeding", INT) != 0):
            with when(interface.selected("seeded")):
                Native("Stream::seed", stream_source())(
                    *self._stream,
                    interface.address("seeds"),
                    interface.parameter("first_seed", WORD),
                    interface.parameter("spawn_key", INT),
                )

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Size = None) -> Any:
        return self._draw("uniform", _shape(size, low, high), low, high)

    def random(self, size: Size = None) -> Any:
        return self.uniform(size=size)

    def standard_normal(self, size: Size = None) -> Any:
        return self._draw("normal", _shape(size))

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Size = None) -> Any:
        return loc + scale * self._draw("normal", _shape(size, loc, scale))

    def _draw(self, distribution: str, shape: tuple[int, ...], *parameters: Any) -> Any:
        native: Callable[..., Real] = Native(f"Stream::{distribution}", stream_source(), FLOAT64)
        count, zero = math.prod(shape), node(0.0, FLOAT64)
        columns = [np.broadcast_to(np.asarray(parameter, dtype=object), shape).ravel() for parameter in parameters]
        table = Table([[cast(column[index], FLOAT64) for column in columns] for index in range(count)], FLOAT64)
        if not count:
            return array([]).reshape(shape)
        # One call in a loop, because each call that is written out is a copy of the sampler to compile.
        drawn = Array([zero] * count)
        for index in repeat(count):
            drawn[index].set(native(*self._stream, *[node(x, FLOAT64) for x in table[index]]))
        return array([drawn[index].get() for index in range(count)]).reshape(shape)[()]


def _shape(size: Size, *parameters: Any) -> tuple[int, ...]:
    if size is None:
        return np.broadcast_shapes(*[array(parameter).shape for parameter in parameters])
    return tuple(size) if isinstance(size, (tuple, list)) else (size,)


def redraw_until(draw: Callable[[], Any], accepts: Callable[[Any], Bool]) -> Any:
    """Rejection sampling: each env draws until its own draw is accepted."""
    drawn = Variable(draw())
    for _, keep_going in iterate(_MAX_DRAWS):
        keep_going(~accepts(drawn.get()))
        drawn.set(draw())
    return drawn.get()
