"""The ring buffers in which a kernel keeps the frames of `warpenvs.measured`."""

import itertools

import numpy as np

from warpenvs.compiler import (
    FLOAT32,
    INT,
    Array,
    Bool,
    Int,
    Interface,
    Real,
    Table,
    Variable,
    Vector,
    array,
    clip,
    kept,
    repeat,
    select,
    when,
    with_slope,
)
from warpenvs.compiler.trace.addressed import after_stores, load_at, store_at
from warpenvs.compiler.trace.scalar import node
from warpenvs.task.arithmetic import Arithmetic
from warpenvs.task.meters import MeasuredTerm, Meter, Reading, TermDraws, draw_for
from warpenvs.task.rng import Rng


def _slots(term: MeasuredTerm) -> int:
    """One is spare, so that a step which diverges has overwritten nothing of the last observation."""
    return remembered_frames(term) + 1


def _rows(term: MeasuredTerm) -> int:
    """The first slots are kept again after the last, so that a history is always one stretch of memory."""
    return _slots(term) + term.history - 1


def remembered_frames(term: MeasuredTerm) -> int:
    """Those that an observation may show."""
    return term.delays[1] + term.history


class Rings:
    """All of a task's, each by the number of its term. With no terms, this adds nothing to the kernel."""

    def __init__(self, interface: Interface, terms: list[MeasuredTerm]) -> None:
        self.terms = terms
        *self._offsets, size = itertools.accumulate((_rows(term) * term.size for term in terms), initial=0)
        self.size = size + size % 2  # an env's floats; snapshots hold whole 64-bit words
        if terms:
            self._first = interface.env * self.size
            self._address = interface.opaque_state("measured_frames", self.size // 2)
            self._cursors = interface.state("measured_cursors", INT, 2 * len(terms))

    def cursor(self, number: int) -> tuple[Int, Int]:
        """The slot of the newest frame, and this episode's delay."""
        newest, delay = self._cursors.get().reshape(-1, 2)[number]
        return clip(newest, 0, _slots(self.terms[number]) - 1), delay

    def set_cursors(self, cursors: dict[int, tuple[Int, Int]]) -> None:
        if cursors:
            rows = self._cursors.get().reshape(-1, 2)
            for number, cursor in cursors.items():
                rows[number] = cursor
            self._cursors.set(rows.ravel())

    def fill(self, number: int, frame: Vector) -> None:
        self._store(number, frame, 0, 1)

    def put(self, number: int, frame: Vector, slot: Int) -> None:
        self._store(number, frame, slot, _slots(self.terms[number]))

    def _store(self, number: int, frame: Vector, first: Int, step: int) -> None:
        term = self.terms[number]
        values = Table([node(x, FLOAT32) for x in frame])
        for turn in repeat(-(-_rows(term) // step)):
            row = first + turn * step
            with when(row < _rows(term)):
                start = self._first + self._offsets[number] + row * term.size
                for item, value in values.numbered():
                    store_at(self._address, start + item, value)

    def start(self, number: int, newest: Int, delay: Int) -> Int:
        """Of the frames to observe, as all stores so far have left them."""
        term = self.terms[number]
        oldest = newest - delay - (term.history - 1)
        oldest = clip(select(oldest < 0, oldest + _slots(term), oldest), 0, _slots(term) - 1)
        return after_stores(self._first + self._offsets[number] + oldest * term.size)

    def entry(self, start: Int, item: int) -> Real:
        return load_at(self._address, FLOAT32, start, item)

    def entries(self, start: Int, count: int) -> Vector:
        """By a loop, because a load that is written out is compiled for each lane. Unused, it leaves no code."""
        loaded = Array.blank(node(0, FLOAT32), count)
        for item in repeat(count):
            loaded.at(item).set(self.entry(start + item, 0))
        return array([loaded.at(item).get() for item in range(count)])


class SteppingMeter(Meter):
    """Its new frames count only once `cursors` have been set."""

    def __init__(self, arithmetic: Arithmetic, rings: Rings, rng: Rng | None) -> None:
        super().__init__(arithmetic, rings.terms)
        self._rings = rings
        self._rng = rng
        self._draws: list[TermDraws] = []
        self.cursors: dict[int, tuple[Int, Int]] = {}

    def _frames(self, number: int, term: MeasuredTerm, values: Vector, reading: Reading) -> Vector:
        assert self._rng is not None
        self._draws = self._draws or draw_for(self._rings.terms, self._rng, self._arithmetic, is_reset=False)
        newest, delay = self._rings.cursor(number)
        newest = select(newest + 1 < _slots(term), newest + 1, 0)
        frame = reading(self._draws[number])
        self._rings.put(number, frame, newest)
        self.cursors[number] = newest, delay
        start = self._rings.start(number, newest, delay)
        # The oldest frame may be a reset's, which nothing has checked.
        self.watched += [*frame, *self._rings.entries(start, term.size)]
        return _kept_frames(delay, self._rings.entries(start, term.history * term.size))


class RefreshingMeter(Meter):
    """Refills the rings of the envs that were reset. The others' stay as they are."""

    def __init__(self, arithmetic: Arithmetic, rings: Rings, rng: Rng, was_reset: Bool) -> None:
        super().__init__(arithmetic, rings.terms)
        self._rings = rings
        self._rng = rng
        self._was_reset = was_reset
        self._draws: list[TermDraws] = []

    def _drawn(self) -> list[TermDraws]:
        terms = self._rings.terms
        drawn = Variable([TermDraws(np.zeros(term.normal_count), np.zeros(term.uniform_count), 0) for term in terms])
        with when(self._was_reset):
            drawn.set(draw_for(terms, self._rng, self._arithmetic, is_reset=True))
        return drawn.get()

    def _frames(self, number: int, term: MeasuredTerm, values: Vector, reading: Reading) -> Vector:
        self._draws = self._draws or self._drawn()
        with when(self._was_reset):
            self._rings.fill(number, reading(self._draws[number]))
            self._rings.set_cursors({number: (0, self._draws[number].delay)})
        newest, delay = self._rings.cursor(number)
        start = self._rings.start(number, newest, delay)
        return _kept_frames(delay, self._rings.entries(start, term.history * term.size))


def _kept_frames(delay: Int, frames: Vector) -> Vector:
    """For `RecallingMeter`."""
    return kept(lambda: (delay, frames))[1]


class RecallingMeter(Meter):
    """In a backward kernel, where frames come from the tape. It gives them the derivatives of the readings they were.

    `past` has each term's `remembered_frames`, the newest first. `was_reset` is None in a step, which adds a frame.
    """

    def __init__(
        self,
        arithmetic: Arithmetic,
        terms: list[MeasuredTerm],
        past: list[Vector],
        rng: Rng | None,
        was_reset: Bool,
    ) -> None:
        super().__init__(arithmetic, terms)
        self._all_terms = terms
        self.past = past
        self._rng = rng
        self._was_reset = was_reset
        self._draws: list[TermDraws] = []

    def _frames(self, number: int, term: MeasuredTerm, values: Vector, reading: Reading) -> Vector:
        assert self._rng is not None
        is_step = self._was_reset is None
        self._draws = self._draws or draw_for(self._all_terms, self._rng, self._arithmetic, is_reset=not is_step)
        newest = array(reading(self._draws[number]))
        past = self.past[number].reshape(-1, term.size)
        past = np.vstack([newest, past[:-1]]) if is_step else np.where(self._was_reset, newest, past)
        self.past[number] = past.ravel()
        delay, frames = kept(lambda: (0, values))  # which a tape that is being played never calls
        least, most = term.delays
        delayed = [past[each : each + term.history][::-1].ravel() for each in range(least, most + 1)]
        return with_slope(frames, Table(delayed)[delay - least] if least < most else delayed[0])
