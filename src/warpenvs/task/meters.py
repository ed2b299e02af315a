"""What answers the calls of `warpenvs.measured` in one run of `observe`. A term is known by the order of its call."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from warpenvs.compiler import Int, Vector
from warpenvs.compiler.strict import is_known, known
from warpenvs.task.arithmetic import NUMPY, Arithmetic
from warpenvs.task.rng import Rng


@dataclass(frozen=True)
class MeasuredTerm:
    size: int  # of one frame
    delays: tuple[int, int]  # steps: the least and the most
    history: int  # frames
    normal_count: int  # of draws: its size, or 0
    uniform_count: int


@dataclass(frozen=True)
class TermDraws:
    normal: Vector
    uniform: Vector  # from -1 to 1
    delay: Int


Reading = Callable[[TermDraws], Vector]  # a term's values, with that noise


def draw_for(terms: list[MeasuredTerm], rng: Rng, arithmetic: Arithmetic, is_reset: bool) -> list[TermDraws]:
    """For all terms at once, because each call of a sampler is a copy of it to compile."""

    def split(draw: Callable[[int], Any], counts: list[int]) -> list[Vector]:
        return np.split(arithmetic.lower(draw(sum(counts))) if any(counts) else np.zeros(0), np.cumsum(counts)[:-1])

    normals = split(rng.standard_normal, [term.normal_count for term in terms])
    uniforms = split(lambda count: rng.uniform(-1.0, 1.0, count), [term.uniform_count for term in terms])
    least, most = np.array([term.delays for term in terms]).T
    delays = least.astype(object)
    if is_reset and (varies := least < most).any():
        delays[varies] = arithmetic.lower(rng.integers(least[varies], most[varies] + 1))
    return list(map(TermDraws, normals, uniforms, delays))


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

        def reading(draws: TermDraws) -> Vector:
            noisy = values
            if deviation is not None:
                noisy = noisy + deviation * self._arithmetic.lift(draws.normal.reshape(shape))
            if half_width is not None:
                noisy = noisy + half_width * self._arithmetic.lift(draws.uniform.reshape(shape))
            return self._arithmetic.lower(noisy, "f").ravel()

        number = len(self.terms)
        size = np.size(values)
        term = MeasuredTerm(size, delays, history, size * (deviation is not None), size * (half_width is not None))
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
            raise ValueError("observe must call warpenvs.measured alike every time, with the same kinds of argument")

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
    """On NumPy's numbers. With no `rng` it repeats the earlier queues, or makes the first if there are none."""

    def __init__(self, earlier: list[FrameQueue] | None, rng: Rng | None, is_reset: bool = False) -> None:
        super().__init__(NUMPY, None if earlier is None else [queue.term for queue in earlier])
        self._earlier = earlier
        self._rng = rng
        self._is_reset = is_reset
        self._draws: list[TermDraws] = []
        self.queues: list[FrameQueue] = []

    def _frames(self, number: int, term: MeasuredTerm, values: Vector, reading: Reading) -> Vector:
        if self._rng is not None and self._expected and not self._draws:
            self._draws = draw_for(self._expected, self._rng, NUMPY, self._is_reset)
        newest = reading(self._draws[number]) if self._draws else values
        if self._earlier is None:
            queue = FrameQueue(term, (newest,) * term.history)
        elif self._is_reset:
            queue = FrameQueue(term, (newest,) * (term.history + self._draws[number].delay))
        elif self._rng is None:
            queue = self._earlier[number]
        else:
            queue = replace(self._earlier[number], frames=(*self._earlier[number].frames[1:], newest))
        self.queues.append(queue)
        self.watched += list(newest)
        return np.concatenate(queue.frames[: term.history])
