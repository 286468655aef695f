"""Which results a comment has shown, and so which a refresh may commit."""

from collections.abc import Collection
from typing import NamedTuple

_MOST_EARLIER_JOBS = 1000


class ShownJobs(NamedTuple):
    pipelines: tuple[int, ...]  # of the report itself
    reached: int  # the newest pipeline that any report has come to
    jobs: frozenset[int] = frozenset()  # those of earlier reports too

    # A marker of version 1 lists no jobs. It showed those of its one pipeline up to these.
    newest_job: int = 0
    until: int | None = None  # when the last one ended, in milliseconds; None if that is not known

    def showed(self, pipeline: int, job: int, ended: int) -> bool:
        if job in self.jobs:
            return True
        in_time = self.until is None or ended <= self.until
        return pipeline in self.pipelines and job <= self.newest_job and in_time

    def then(self, pipelines: tuple[int, ...], reached: int, jobs: Collection[int]) -> "ShownJobs":
        """Add the next report. What a reviewer has read in this one stays on offer."""
        earlier = sorted(self.jobs.difference(jobs))[-_MOST_EARLIER_JOBS:]
        return ShownJobs(pipelines, max(self.reached, reached), frozenset([*earlier, *jobs]))
