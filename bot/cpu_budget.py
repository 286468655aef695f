"""The CPU time that one report may take, so that no merge request keeps the others waiting."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from bot.errors import OverLimit
from bot.limits import Limits


class CpuBudget:
    """The threads of one report share it."""

    def __init__(self, limits: Limits) -> None:
        self._limits, self._spent, self._lock = limits, 0.0, threading.Lock()
        self._thread = threading.local()

    @contextmanager
    def spending(self) -> Iterator[None]:
        """Count this thread's time. `check` raises within it once the budget is used up."""
        self._thread.counted_to = time.thread_time()
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)
            self._count()

    def _count(self) -> None:
        now = time.thread_time()
        with self._lock:
            self._spent += now - self._thread.counted_to
        self._thread.counted_to = now

    def check(self) -> None:
        self._count()
        if self._spent > self._limits.report_seconds:
            raise OverLimit(f"The report's CPU time {self._limits.explain('report_seconds')}.")


_current = ContextVar[CpuBudget | None]("cpu_budget", default=None)


def check() -> None:
    """Call it in a loop whose length a merge request decides."""
    if budget := _current.get():
        budget.check()
