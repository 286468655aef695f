"""What never changes once GitLab has said it, so that a long-lived process asks only once."""

import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any, Generic, TypeVar

from cachetools import LRUCache

from bot.limits import MB
from bot.model import Run

T = TypeVar("T")
Runs = tuple[Run, ...]
_BYTES_A_POINT = 120  # a dict entry, its int and its float


class Remembered(Generic[T]):
    """It forgets what was used longest ago. Threads do not wait for each other's reads."""

    def __init__(self, capacity: int, size_of: Callable[[T], int] | None = None) -> None:
        self._values = LRUCache[Hashable, T](capacity, size_of)
        self._lock = threading.Lock()

    def recall(self, key: Hashable) -> T | None:
        with self._lock:
            return self._values.get(key)

    def keep(self, key: Hashable, value: T) -> None:
        with self._lock, suppress(ValueError):  # it is larger than the whole capacity
            self._values[key] = value

    def get(self, key: Hashable, read: Callable[[], T]) -> T:
        value = self.recall(key)
        if value is None:
            value = read()
            self.keep(key, value)
        return value


class RunCache:
    def __init__(self, capacity: int = 256 * MB) -> None:
        self.runs = Remembered[Runs](capacity, _size)
        self.parts = Remembered[list[dict[str, str]]](10_000)  # of a job's results
        self.tested_commits = Remembered[tuple[str, ...]](10_000)  # the parents of a merge result
        self.goldens = Remembered[list[str]](200_000, lambda paths: 1 + len(paths))
        self.unposted = Remembered[Any](5_000)  # the markers of reports that needed no comment
        self.without_matching_jobs = Remembered[Any](5_000)  # listings, by pipeline
        self.branch_listings = Remembered[Any](200)
        self.branch_results = Remembered[Any](64 * MB, lambda read: _size_of_results(read.results))
        self.watched = Remembered[str](1_000)  # the digest of a branch's results that all passed


def _size(runs: Runs) -> int:
    size = 1000
    for run in runs:
        size += _BYTES_A_POINT * sum(len(metric.values) + 5 for metric in run.metrics.values())
        content = len(run.content or b"")
        size += 8 * content if run.rows else content  # rows hold parsed records
    return size


def _size_of_results(results: list[Any]) -> int:
    metrics = [metric for result in results for each in result.evidence for metric in each.metrics]
    points = sum(len(metric.curve.steps) for metric in metrics if metric.curve)
    return 1000 + 500 * len(metrics) + 32 * points
