"""A pass over merge requests: make the comment current, and answer every command."""

import logging
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from bot.errors import GitLabError, MrbotError, TokenError
from bot.gitlab import MergeRequest, Pipeline, Project
from bot.pipelines.cache import RunCache
from bot.visits import replies
from bot.visits.current import keep_current

log = logging.getLogger(__name__)
FULL_PASS_EVERY = 900.0  # seconds; an edited comment leaves no sign on its merge request
_CLOCK_SKEW = timedelta(minutes=30)


def visit(project: Project, mr: MergeRequest, cache: RunCache, *, last_try: bool = True) -> bool:
    """Safe to repeat, and to kill at any point. True if nothing more is expected.

    On the `last_try`, a command that GitLab's failures stop is told so.
    """
    if mr.is_rehearsal:  # its command is for `doctor --rehearse` to answer
        return True
    return attend_to(project, mr, cache, last_try=last_try)


def attend_to(project: Project, mr: MergeRequest, cache: RunCache, *, last_try: bool) -> bool:
    notes = project.merge_requests.conversation(mr.iid).notes()
    waiting = replies.unanswered(project, mr, notes)
    for command in waiting:
        project.merge_requests.conversation(mr.iid).acknowledge(command.note)
    settled, failures = True, []
    try:
        settled = mr.state != "opened" or keep_current(project, mr, notes, cache)
    except MrbotError as error:
        failures.append(error)
    for command in waiting:
        try:
            replies.answer(project, mr, command, cache, last_try=last_try)
        except MrbotError as error:
            failures.append(error)
    if failures:
        raise failures[0]
    return settled


@dataclass
class Poller:
    """Between passes it remembers only what lets it skip unchanged merge requests."""

    project: Project
    cache: RunCache = field(default_factory=RunCache)
    _quiet: dict[int, object] = field(default_factory=dict)
    _pipelines: set[Pipeline] = field(default_factory=set)
    _full_pass_at: float | None = None

    def once(self, *, watch: bool = False) -> list[MrbotError]:
        """One merge request's failure does not stop the pass. With `watch`, note what is quiet."""
        self.project.look_up()
        if self._full_pass_at is None or time.monotonic() - self._full_pass_at > FULL_PASS_EVERY:
            self._quiet, self._full_pass_at = {}, time.monotonic()
        open_now = self.project.merge_requests.open()
        touched = self._touched() if watch else set()
        quiet, self._quiet, failures = self._quiet, {}, []
        for mr in open_now:
            # An older GitLab does not list child pipelines, so a retry in one leaves no sign.
            unlisted = mr.from_fork or not self.project.lists_children
            changed = unlisted or {mr.iid, mr.source_branch} & touched
            try:
                unchanged = quiet.get(mr.iid) == mr.activity and not changed
                if unchanged or visit(self.project, mr, self.cache):
                    self._quiet[mr.iid] = mr.activity
            except Exception as error:
                if isinstance(error, TokenError) and error.status == 401:
                    raise
                failure = (
                    error
                    if isinstance(error, MrbotError)
                    else MrbotError(f"A bug in mrbot: {error!r}")
                )
                log.error("!%d: %s", mr.iid, failure, exc_info=log.isEnabledFor(logging.DEBUG))
                failures.append(failure)
        return failures

    def _touched(self) -> set[int | str]:
        """The merge requests and branches whose pipelines changed since the last pass."""
        since = (datetime.now(UTC) - _CLOCK_SKEW - timedelta(seconds=FULL_PASS_EVERY)).isoformat()
        recent = {
            *self.project.pipelines(updated_after=since),
            *self.project.pipelines(updated_after=since, source="parent_pipeline"),
        }
        changed, self._pipelines = recent - self._pipelines, recent
        return {pipeline.merge_request_iid or pipeline.ref for pipeline in changed}

    def forever(self, interval: float) -> None:
        while True:
            try:
                self.once(watch=True)
            except GitLabError as error:
                if not error.transient:
                    raise
                log.error("%s", error)
            self.project.connection.sleep(interval)
