"""What answers the calls of `warpenvs.measured` in one run of `observe`. A term is known by the order of its call."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from warpenvs.compiler import Int, Vector
from warpenvs.compiler.strict import is_known, known
from warpenvs.task.arithmetic import NUMPY, Arithmetic
from warpenvs.task.rng import Rng

Reading = Callable[[Rng], Vector]  # draws a term's noise, and gives its values with that


@dataclass(frozen=True)
class MeasuredTerm:
    size: int  # of one frame
    delays: tuple[int, int]  # steps: the least and the most
    history: int  # frames

    def draw_delay(self, rng: Rng) -> Int:
        least, most = self.delays
        return least if least == most else rng.integers(least, most + 1)


class Meter:
    """This one remembers and draws nothing: every frame of a term is its present values."""

    def __init__(self, arithmetic: Arithmetic, expected: list[MeasuredTerm] | None = None) -> None:
        """`expected` are the terms of an earlier run."""
        self._arithmetic = arithmetic
        self._expected = expected
        self.terms: list[MeasuredTerm] = []
        self.watched: list[Any] = []  # numbers that a later observation may show, so they must be finite now

    def measure(self, values: Any, noise: Any, uniform_noise: Any, delays: tuple[int, int], history: int) -> Any:
        values = self._arithmetic.lift(values, "f")
        shape = np.shape(values)
        if not np.size(values):
            raise ValueError("warpenvs.measured was given no values")
        deviation = self._scale("noise", noise, shape)
        half_width = self._scale("uniform_noise", uniform_noise, shape)

        def reading(rng: Rng) -> Vector:
            noisy = values
            if deviation is not None:
                noisy = noisy + deviation * rng.standard_normal(shape)
            if half_width is not None:
                noisy = noisy + half_width * rng.uniform(-1.0, 1.0, shape)
            return self._arithmetic.lower(noisy, "f").ravel()

        number = len(self.terms)
        term = MeasuredTerm(np.size(values), delays, history)
        self.terms.append(term)
        self._check_terms(number + 1)
        frames = self._frames(number, term, self._arithmetic.lower(values, "f").ravel(), reading)
        return self._arithmetic.lift(frames.reshape(shape if history == 1 else (-1, *shape[1:])), "f")

    def _scale(self, name: str, given: Any, shape: tuple[int, ...]) -> Any:
        if given is None:
            return None
        scale = self._arithmetic.lift(given, "f")
        if np.shape(scale) != shape[len(shape) - np.ndim(scale) :]:
            raise ValueError(f"measured's {name} has the shape {np.shape(scale)}, and its values have {shape}")
        if is_known(scale) and not (known(scale) >= 0).all():
            raise ValueError(f"measured's {name} is a size, and must be 0 or more, got {given!r}")
        return scale

    def _check_terms(self, count: int | None) -> None:
        if self._expected is not None and self.terms != self._expected[:count]:
            raise ValueError("observe must call warpenvs.measured alike every time, with the same delays and histories")

    def finish(self) -> None:
        """`observe` has returned."""
        self._check_terms(None)

    def _frames(self, number: int, term: MeasuredTerm, values: Vector, reading: Reading) -> Vector:
        """Those to observe, joined."""
        return np.tile(values, term.history)


@dataclass(frozen=True)
class FrameQueue:
    term: MeasuredTerm
    frames: tuple[Vector, ...]  # the oldest first; the last of them are still delayed


class EagerMeter(Meter):
    """On NumPy's numbers. With no earlier queues it starts an episode, and with no `rng` it only repeats them."""

    def __init__(self, earlier: list[FrameQueue] | None, rng: Rng | None) -> None:
        super().__init__(NUMPY, None if earlier is None else [queue.term for queue in earlier])
        self._earlier = earlier
        self._rng = rng
        self.queues: list[FrameQueue] = []

    def _frames(self, number: int, term: MeasuredTerm, values: Vector, reading: Reading) -> Vector:
        newest = values if self._rng is None else reading(self._rng)
        if self._earlier is None:
            delay = 0 if self._rng is None else term.draw_delay(self._rng)
            queue = FrameQueue(term, (newest,) * (term.history + delay))
        elif self._rng is None:
            queue = self._earlier[number]
        else:
            queue = replace(self._earlier[number], frames=(*self._earlier[number].frames[1:], newest))
        self.queues.append(queue)
        self.watched += list(newest)
        return np.concatenate(queue.frames[: term.history])
