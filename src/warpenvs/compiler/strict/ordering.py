"""Sorting, and the places of extremes. As in NumPy, NaN sorts last, and is both the largest and the smallest."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from warpenvs.compiler.strict.array import as_array
from warpenvs.compiler.strict.dispatch import FUNCTIONS, implements
from warpenvs.compiler.strict.reductions import mapped, reduced
from warpenvs.compiler.strict.scalar import Element, where


def precedes(a: Element, b: Element) -> Element:
    return (a < b) | ((b != b) & (a == a))


def _network(count: int) -> Iterator[tuple[int, int]]:
    """Pairs of places which, put in order one after another, sort any input: Batcher's merge exchange."""
    strides = [2**bit for bit in reversed(range((count - 1).bit_length()))] if count > 1 else []
    for stride in strides:
        rounds = [(stride, 0), *[(wider - stride, stride) for wider in strides if wider > stride]]
        for distance, half in rounds:
            yield from ((first, first + distance) for first in range(count - distance) if first & stride == half)


def _exchange(items: list[Element], first: int, second: int, swap: Element) -> None:
    a, b = items[first], items[second]
    items[first] = where(swap, b, a)
    items[second] = where(swap, a, b)


def _sorted(items: list[Element]) -> list[Element]:
    for first, second in _network(len(items)):
        _exchange(items, first, second, precedes(items[second], items[first]))
    return items


def _order(items: list[Element]) -> list[Element]:
    places: list[Element] = [*np.arange(len(items))]
    for first, second in _network(len(items)):
        a, b = items[first], items[second]
        swap = precedes(b, a) | (~precedes(a, b) & (places[second] < places[first]))
        _exchange(items, first, second, swap)
        _exchange(places, first, second, swap)
    return places


def _stable(function: Callable[[list[Element]], list[Element]]) -> Callable[..., Any]:
    """Equal elements keep their order, which every `kind` of sort allows."""
    return lambda a, axis=-1, kind=None, *, stable=None: mapped(function, a, axis)


def _first_best(beats: np.ufunc) -> Callable[..., Any]:
    def find(items: list[Element]) -> Element:
        if not items:
            raise ValueError("an empty array has no largest or smallest element")
        best = items[0]
        place = 0
        for index, item in enumerate(items[1:], 1):
            better = beats(item, best) | ((item != item) & (best == best))
            best, place = where(better, item, best), where(better, index, place)
        return place

    return lambda a, axis=None, *, keepdims=False: reduced(find, a, axis, keepdims)


@implements(np.median)
def _median(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    def middle(items: list[Element]) -> Element:
        items, half = _sorted(items), len(items) // 2
        value = items[half] if len(items) % 2 else (items[half - 1] + items[half]) / 2
        return where(items[-1] != items[-1], items[-1], value)

    return reduced(middle, as_array(a, "f"), axis, keepdims)


FUNCTIONS |= {
    np.sort: _stable(_sorted),
    np.argsort: _stable(_order),
    np.argmax: _first_best(np.greater),
    np.argmin: _first_best(np.less),
}
