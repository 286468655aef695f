"""The queues carry only ids. Whoever takes a task reads the facts from GitLab."""

import logging
import os
import threading
from collections.abc import Callable
from typing import Literal, NamedTuple

log = logging.getLogger(__name__)


def leave_after(seconds: float) -> None:
    """A visit may be killed at any point, and the next start makes it again."""

    def leave() -> None:
        log.warning("Leaving work unfinished after %d s. The next start takes it up.", seconds)
        os._exit(0)

    timer = threading.Timer(seconds, leave)
    timer.daemon = True
    timer.start()


class Task(NamedTuple):
    kind: Literal["merge_request", "pipeline", "sweep", "watch"]
    project: int
    id: int = 0  # a merge request's iid, or a pipeline's id

    @property
    def key(self) -> str:
        return f"{self.kind}:{self.project}:{self.id}"


class Entry(NamedTuple):
    """A queue holds one waiting entry for a task, and never runs a task twice at once."""

    task: Task
    delay: float = 0.0  # seconds
    attempt: int = 1
    urgent: bool = True  # someone is waiting, so it goes before a sweep's


Work = Callable[[Entry], list[Entry]]  # returns what must be done next
