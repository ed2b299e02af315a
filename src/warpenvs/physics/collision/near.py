"""The pairs that the broad phase has found near, on their way from a forward kernel to its backward one.

The tape has a few words of bits for them. Where pairs outnumber the bits, some are tested needlessly.
"""

import math
from collections.abc import Iterator

from warpenvs.compiler import FLOAT32, INT, Array, Int, List, Table, cast, differentiating, kept, when
from warpenvs.compiler.trace.scalar import apply
from warpenvs.compiler.trace.tape import is_taped

_BITS = 24  # of a word, which is a float32 on the tape
_MOST_WORDS = 16


def through_tape(near: Iterator[Int], count: int) -> Iterator[Int]:
    """The loop `near`, over places among so many pairs."""
    words = min(math.ceil(count / _BITS), _MOST_WORDS)
    if is_taped():
        bits = Table([(place // _BITS % words, 1 << place % _BITS) for place in range(count)])
        near = _marked(bits, words) if differentiating() else _marking(near, bits, words)
    if not differentiating():
        return near
    # The reverse of a loop runs its body again, so this one has nothing in it but the colliders.
    listed = List[Int](count)
    for place in near:
        listed.push(place)
    return iter(listed)


def _marking(near: Iterator[Int], bits: Table[tuple[Int, Int]], words: int) -> Iterator[Int]:
    marks = Array[Int]([0] * words)
    for place in near:
        word, bit = bits.at(place)
        marks.at(word).set(apply("or", marks.at(word).get(), bit))
        yield place
    kept(lambda: [cast(marks.at(word).get(), FLOAT32) for word in range(words)])


def _marked(bits: Table[tuple[Int, Int]], words: int) -> Iterator[Int]:
    marks = Table([cast(word, INT) for word in kept(lambda: [0.0] * words)])
    for place, (word, bit) in bits.numbered():
        with when(apply("and", marks.at(word), bit) != 0):
            yield place
