"""`mrbot poll`: rounds of visits to the open merge requests, with no webhook."""

import logging
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from bot.errors import GitLabError, MrbotError, TokenError, UsageError, shortage
from bot.gitlab import MergeRequest, Pipeline, Project
from bot.pipelines.part import WHOLE, Part
from bot.publish.fingerprint import OfTargets
from bot.visits.merge_request import visit
from bot.visits.watch import visit_watched

log = logging.getLogger(__name__)
FULL_ROUND_EVERY = 900.0  # seconds; an edited comment leaves no sign on its merge request
_CLOCK_SKEW = timedelta(minutes=30)


@dataclass
class Poller:
    """Between rounds it remembers only what lets it skip unchanged merge requests."""

    project: Project
    part: Part = WHOLE
    only: tuple[int, ...] = ()  # the merge requests to visit, and then no watched branch
    _quiet: dict[int, object] = field(default_factory=dict)  # each one's activity, by iid
    _pipelines: set[Pipeline] = field(default_factory=set)
    _full_round_at: float | None = None
    _left: list[int] = field(default_factory=list)  # the iids that the last round did not reach
    _watch_is_left: bool = False

    def once(self, *, watch: bool = False) -> list[MrbotError]:
        """An outage ends the round, and one merge request's failure does not.

        With `watch`, note what is quiet.
        """
        self.project.look_up()
        self.project.cache.keeps_runs = True  # a command reads again what its report has read
        now = time.monotonic()
        if self._full_round_at is None or now - self._full_round_at > FULL_ROUND_EVERY:
            self._quiet, self._full_round_at = {}, now
        open_now = self._merge_requests()
        touched = self._touched() if watch else set()
        quiet, self._quiet = self._quiet, {}
        of_targets: OfTargets = {}
        is_first, self._watch_is_left = self._watch_is_left, not self._watch_is_left
        failures = self._visit_watched_branches() if is_first else []
        self._left = [mr.iid for mr in open_now]
        for mr in open_now:
            self.project.connection.availability.require()
            self._left.remove(mr.iid)
            if quiet.get(mr.iid) == mr.activity and not self._may_have_results(mr, touched):
                self._quiet[mr.iid] = mr.activity
                continue
            try:
                if visit(self.project, mr, part=self.part, of_targets=of_targets):
                    self._quiet[mr.iid] = mr.activity
            except Exception as error:
                failures.append(_logged(f"!{mr.iid}", error))
        if self._watch_is_left:
            self.project.connection.availability.require()
            self._watch_is_left = False
            failures += self._visit_watched_branches()
        return failures

    def _merge_requests(self) -> list[MergeRequest]:
        """Go on where the last round ended, or a tight rate limit would starve the last ones."""
        api = self.project.merge_requests
        listed = [self._named(iid) for iid in self.only] or api.open_with_current_notes()
        places = {iid: place for place, iid in enumerate(self._left)}
        return sorted(listed, key=lambda mr: places.get(mr.iid, len(places)))

    def _named(self, iid: int) -> MergeRequest:
        if mr := self.project.merge_requests.get(iid):
            return mr
        raise UsageError(f"There is no merge request !{iid} in `{self.project.name}`. Check --mr.")

    def _visit_watched_branches(self) -> list[MrbotError]:
        errors = () if self.only else visit_watched(self.project, self.part)
        return [_logged(what, error) for what, error in errors]

    def _may_have_results(self, mr: MergeRequest, touched: set[int | str]) -> bool:
        # A fork's pipelines are not listed here, nor are children on an older GitLab.
        if mr.from_fork or not self.project.lists_children:
            return True
        return mr.iid in touched or mr.source_branch in touched

    def _touched(self) -> set[int | str]:
        """Name the merge requests and branches whose pipelines changed since the last round."""
        since = (datetime.now(UTC) - _CLOCK_SKEW - timedelta(seconds=FULL_ROUND_EVERY)).isoformat()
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
            connection = self.project.connection
            connection.sleep(max(interval, connection.availability.seconds_left))


def _logged(what: str, error: Exception) -> MrbotError:
    """A token that GitLab no longer knows would fail every visit, so that ends the round."""
    if isinstance(error, TokenError) and error.status == 401:
        raise error
    reason = shortage(error) or f"A bug in mrbot: {error!r}"
    failure = error if isinstance(error, MrbotError) else MrbotError(reason)
    log.error("%s: %s", what, failure, exc_info=log.isEnabledFor(logging.DEBUG))
    return failure
