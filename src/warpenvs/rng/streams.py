"""The host's view of a stream: its C++ source, and its words as a NumPy generator."""

import functools
from importlib.resources import files

import numpy as np
from numpy.typing import NDArray

STREAM_WORDS = 6
SEED_WORD = 4

_MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645  # PCG64's


@functools.cache
def stream_source() -> str:
    source = files(__package__).joinpath("stream.h").read_text(encoding="utf-8")
    return source.replace("LAYER_EDGES", ", ".join(map(repr, _layer_edges())))


def _layer_edges() -> list[float]:
    """The half-widths of the layers of NumPy's ziggurat.

    The ziggurat's recurrence gives them to within a few roundings only, so they are read from NumPy itself:
    a raw word that picks a layer and a magnitude of one unit comes out as 2**-52 of that layer's edge.
    """
    inverse = pow(_MULTIPLIER, -1, 2**128)
    generator = np.random.default_rng(0)
    edges = []
    for layer in range(256):
        # With a high word of zero, PCG64's output is its new state.
        set_pcg64(generator, state=((1 << 9 | layer) - 1) * inverse % 2**128, increment=1)
        edges.append(float(generator.standard_normal()) * 2.0**52)
    return edges


def set_pcg64(generator: np.random.Generator, state: int, increment: int, spare: int = 0) -> None:
    generator.bit_generator.state = {
        "bit_generator": "PCG64",
        "state": {"state": state, "inc": increment},
        "has_uint32": spare >> 32,
        "uinteger": spare % 2**32,
    }


def copy_to_generator(words: NDArray[np.uint64], generator: np.random.Generator) -> np.random.Generator:
    """Make a PCG64 generator continue where a stream stands."""
    state_high, state_low, increment_high, increment_low, _, spare = words.tolist()
    set_pcg64(generator, state_high << 64 | state_low, increment_high << 64 | increment_low, spare)
    return generator


def words_of(generator: np.random.Generator) -> NDArray[np.uint64]:
    """The stream that continues where a PCG64 generator stands. Its seed is not known, and reads 0."""
    saved = generator.bit_generator.state
    pcg64 = saved["state"]
    spare = saved["has_uint32"] * (2**32 + saved["uinteger"])
    return np.array([*divmod(pcg64["state"], 2**64), *divmod(pcg64["inc"], 2**64), 0, spare], dtype=np.uint64)
