"""The streams of `numpy.random.RandomState`, which the DeepMind Control Suite draws from. Each takes 2.5 KB."""

import functools
from importlib.resources import files
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from warpenvs.rng.generator import Generator, Size

_KEY_WORD = 5


@functools.cache
def _source() -> str:
    return files(__package__).joinpath("twister.h").read_text(encoding="utf-8")


class LegacyGenerator(Generator):
    """Under `Generator`'s names, the results of `RandomState`'s methods."""

    _struct = "Twister"
    _words = _KEY_WORD + 312
    _source = staticmethod(_source)

    def poisson(self, lam: Any = 1.0, size: Size = None) -> NoReturn:
        raise ValueError("a task on RandomState's streams has no rng.poisson")


class HostLegacyGenerator:
    """Likewise on the host, for the stream that a kernel has for this seed in its first build."""

    def __init__(self, seed: int | None) -> None:
        self._state = np.random.RandomState(seed if seed is None or seed < 2**32 else [seed % 2**32, seed >> 32, 0])

    def random(self, size: Size = None) -> Any:
        return self._state.random(size)

    def uniform(self, low: Any, high: Any, size: Size = None) -> Any:
        return self._state.uniform(low, high, size)

    def standard_normal(self, size: Size = None) -> Any:
        return self._state.standard_normal(size)

    def integers(self, low: Any, high: Any, size: Size = None) -> Any:
        return self._state.randint(low, high, size)

    def choice(self, a: Any, size: Size = None, p: Any = None) -> Any:
        rows = np.arange(a) if np.ndim(a) == 0 else np.asarray(a)
        return rows[self._state.choice(len(rows), size, p=p)]


def random_state_at(words: NDArray[np.uint64]) -> np.random.RandomState:
    """One that continues where a stream stands."""
    words = np.ascontiguousarray(words)
    state = np.random.RandomState(0)
    key, spare = words[_KEY_WORD:].view(np.uint32), float(words.view(np.float64)[2])
    state.set_state(("MT19937", key, min(int(words[0]), len(key)), int(words[1] != 0), spare))
    return state
