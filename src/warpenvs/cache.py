"""Remembering results within a budget."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")


class Cache:
    """Forgets what was used least recently. Threads may share it, and then may each build a missing result."""

    def __init__(self, budget: int, size_of: Callable[[Any], int]) -> None:
        self.budget = budget
        self._size_of = size_of
        self._lock = threading.Lock()
        self.clear()

    def clear(self) -> None:
        with self._lock:
            self._entries: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
            self.size = self.hits = self.misses = 0

    def keys(self) -> list[Any]:
        with self._lock:
            return list(self._entries)

    def get(self, build: Callable[..., T], *arguments: Hashable) -> T:
        """The result of `build(*arguments)`, under those as its key."""
        return self.get_as((build, *arguments), build, *arguments)

    def get_as(self, key: Hashable, build: Callable[..., T], *arguments: Any) -> T:
        with self._lock:
            if (entry := self._entries.get(key)) is not None:
                self.hits += 1
                self._entries.move_to_end(key)
                return entry[0]
        value = build(*arguments)
        size = self._size_of(value)
        with self._lock:
            self.misses += 1
            if key not in self._entries:
                self._entries[key] = value, size
                self.size += size
            # The latest stays even if it alone is too large, or each use of it would build it anew.
            while self.size > self.budget and len(self._entries) > 1:
                self.size -= self._entries.popitem(last=False)[1][1]
        return value
