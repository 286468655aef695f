"""Queue tasks within one process. The sweep at the next start finds what a crash loses."""

import threading
import time
from typing import NamedTuple

from bot.server.tasks import Entry, Task, Work


class _Waiting(NamedTuple):
    """The least of these goes first: the urgent before the patient, then the soonest due."""

    patient: bool
    due: float
    attempt: int


class MemoryQueue:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._waiting: dict[Task, _Waiting] = {}
        self._running: set[Task] = set()
        self._threads: list[threading.Thread] = []
        self._closing = False

    def depth(self) -> int:
        return len(self._waiting)

    def put(self, entry: Entry) -> None:
        new = _Waiting(not entry.urgent, time.monotonic() + entry.delay, entry.attempt)
        with self._changed:
            if old := self._waiting.get(entry.task):
                attempt = max(old.attempt, new.attempt)
                new = _Waiting(old.patient and new.patient, min(old.due, new.due), attempt)
            if new != old:
                self._waiting[entry.task] = new
                self._changed.notify()

    def start(self, work: Work, threads: int) -> None:
        for _ in range(threads):
            thread = threading.Thread(target=self._work, args=(work,), daemon=True)
            self._threads.append(thread)
            thread.start()

    def close(self) -> None:
        """Finish what runs and what a webhook asked for. Sweeps and retries are dropped."""
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        for thread in self._threads:
            thread.join()

    def _work(self, work: Work) -> None:
        while entry := self._take():
            try:
                for following in work(entry):
                    self.put(following)
            finally:
                with self._changed:
                    self._running.remove(entry.task)
                    self._changed.notify_all()

    def _take(self) -> Entry | None:
        """Wait for a task that may run. Return None once the queue has closed and is idle."""
        with self._changed:
            while True:
                now = time.monotonic()
                free = {
                    task: waiting
                    for task, waiting in self._waiting.items()
                    if task not in self._running
                }
                ready = [task for task, waiting in free.items() if self._is_ready(waiting, now)]
                if ready:
                    task = min(ready, key=lambda task: free[task])
                    self._running.add(task)
                    waiting = self._waiting.pop(task)
                    self._changed.notify()  # another thread takes over the watch
                    return Entry(task, attempt=waiting.attempt, urgent=not waiting.patient)
                if self._closing and not self._running:
                    return None
                if free and not self._closing:
                    self._changed.wait(min(waiting.due for waiting in free.values()) - now)
                else:
                    self._changed.wait()

    def _is_ready(self, waiting: _Waiting, now: float) -> bool:
        if self._closing:
            return not waiting.patient and waiting.attempt == 1
        return waiting.due <= now
