"""What never changes once GitLab has said it, so that a process asks only once."""

import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from cachetools import LRUCache

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Kind(Generic[T]):
    """One sort of thing to remember. The module that asks for it declares it."""

    capacity: int
    size_of: Callable[[T], int] | None = None


class Cache:
    """It forgets what was used longest ago. Threads do not wait for each other's reads."""

    def __init__(self) -> None:
        self.keeps_runs = False  # worth the memory only if the process visits again
        self._kinds: dict[Kind[Any], LRUCache[Hashable, Any]] = {}
        self._lock = threading.Lock()

    def recall(self, kind: Kind[T], key: Hashable) -> T | None:
        with self._lock:
            return self._kinds[kind].get(key) if kind in self._kinds else None

    def keep(self, kind: Kind[T], key: Hashable, value: T) -> None:
        with self._lock, suppress(ValueError):  # it is larger than the whole capacity
            if kind not in self._kinds:
                self._kinds[kind] = LRUCache(kind.capacity, kind.size_of)
            self._kinds[kind][key] = value

    def get(self, kind: Kind[T], key: Hashable, read: Callable[[], T]) -> T:
        value = self.recall(kind, key)
        if value is None:
            value = read()
            self.keep(kind, key, value)
        return value
