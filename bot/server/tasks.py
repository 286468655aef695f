"""The queues carry only ids. Whoever takes a task reads the facts from GitLab."""

from collections.abc import Callable
from typing import Literal, NamedTuple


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
