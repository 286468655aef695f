"""Which results a report showed, and so which a refresh may commit."""

from typing import NamedTuple


class Offer(NamedTuple):
    pipelines: tuple[int, ...]
    newest_job: int
    until: int | None  # when the last of its jobs ended, in milliseconds; None if that is not known
    unread: tuple[int, ...] = ()  # the jobs whose numbers GitLab failed to give

    def showed(self, pipeline: int, job: int, ended: int) -> bool:
        if pipeline not in self.pipelines or job > self.newest_job or job in self.unread:
            return False
        return self.until is None or ended <= self.until
