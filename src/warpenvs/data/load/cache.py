"""What a process remembers of datasets' files, within a budget of memory."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")

BUDGET = 512 << 20  # bytes, for all the datasets of a process
_OVERHEAD = 128  # bytes, about, for any Python object


def _size(value: Any) -> int:
    if isinstance(value, np.ndarray):
        return _OVERHEAD + value.nbytes
    if hasattr(value, "__dataclass_fields__"):
        value = vars(value)
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, (list, tuple)) else ()
    return _OVERHEAD + sum(map(_size, parts))


class _Cache:
    """Forgets what was used least recently. Keys hold what a dataset has opened, so a new one reads afresh."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self.entries: OrderedDict[tuple[Any, ...], tuple[Any, int]] = OrderedDict()
        self.bytes = self.hits = self.misses = 0

    def get(self, build: Callable[..., T], *arguments: Hashable) -> T:
        key = (build, *arguments)
        if (entry := self.entries.pop(key, None)) is None:
            value = build(*arguments)
            entry = value, _size(value)
            self.misses, self.bytes = self.misses + 1, self.bytes + entry[1]
            while self.bytes > BUDGET and self.entries:
                self.bytes -= self.entries.popitem(last=False)[1][1]
        else:
            self.hits += 1
        self.entries[key] = entry
        return entry[0]


CACHE = _Cache()
