"""The part of a visit that makes a merge request's comment and status current."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from bot.errors import GitLabError
from bot.gitlab import MergeRequest, Note, Pipeline, Project
from bot.model import Report
from bot.model.offer import Offer
from bot.pipelines import failures
from bot.pipelines.cache import RunCache
from bot.pipelines.commits import MergeRequestPipelines, Tested
from bot.pipelines.failures import History
from bot.pipelines.own_changes import with_own_changes
from bot.pipelines.part import Part
from bot.pipelines.reporting import Reported, make_report
from bot.pipelines.standing import Standing
from bot.pipelines.survey import Survey, digest, survey
from bot.pipelines.target import Target, head_of, retargeted_at
from bot.publish import comment, commit_status, stamp
from bot.publish.marker import Digests, Marker, Order, Stamp, State
from bot.render import markdown
from bot.render.account import is_clean
from bot.render.sections import headline
from bot.visits import staleness
from bot.visits.choose import Current, Outdated, Publish, choose

log = logging.getLogger(__name__)
SEE_THE_COMMENT = "See the merge request's comment."
NOT_THE_HEAD = "This pipeline did not test the merge request's latest commit."
GIVEN_CONFIG = "This is judged by a config given with `--config`."


class Asked(NamedTuple):
    """The report that `mrbot run` has just made of its pipeline, for this merge request."""

    reported: Reported
    target: Target
    full_report: str | None  # the address of `report.html`


class Gate(NamedTuple):
    """The commit status for one commit's pipelines."""

    surveys: list[Survey]
    state: State | None
    text: str


@dataclass
class Updater:
    """It serves one visit, and makes each request only when the answer is needed."""

    project: Project
    mr: MergeRequest
    notes: list[Note]
    part: Part
    cache: RunCache
    target_digests: stamp.TargetDigests
    asked: Asked | None = None

    def __post_init__(self) -> None:
        self._comments = comment.comments_in(self.project.connection, self.notes, self.part.name)
        # What a clean pass would have said, where `comment.when` opens no comment for one.
        self._unposted_key = self.project.id, self.mr.iid, self.part.name
        self._stored: Marker | None = self.cache.unposted.recall(self._unposted_key)
        self._text = ""
        if self._comments:
            self._stored, self._text = Marker.read(self._comments[0].fields), self._comments[0].text
        self._tested: dict[str, list[Survey]] = {}
        self._children_at = 0
        self._lazy_target = self.asked.target if self.asked else None

    @property
    def _target(self) -> Target:
        self._lazy_target = self._lazy_target or Target.of(self.project, self.mr, self.part)
        return self._lazy_target

    def keep_current(self) -> bool:
        """Return True if nothing more is to come."""
        stored = self._stored
        if stored and len(self._comments) > 1:
            comment.write(self._target, stored, self._text)
        self._listed = self.project.merge_requests.pipelines(self.mr.iid)
        if self._is_unchanged() or not (self._listed or self.asked or stored):
            return True
        self._head = head_of(self.project, self.mr)
        surveyed = self.asked.reported.standing.surveys if self.asked else []
        self._pipelines = MergeRequestPipelines(
            self.project, self._listed, self._head, self.part, self.cache, surveyed
        )
        asked_id = surveyed[0].pipeline.id if surveyed else None
        choice = choose(self._commits(), self._head, stored, asked_id)
        if isinstance(choice, Publish | Current):
            self._report(choice.standing, shown=isinstance(choice, Current))
        elif stored and isinstance(choice, Outdated):
            self._mark_outdated(stored)
        return all(each.settled for each in self._surveys)

    def _commits(self) -> Iterator[Tested]:
        for tested in self._pipelines.by_commit():
            self._tested[tested.commit] = tested.surveys
            yield tested

    @property
    def _surveys(self) -> list[Survey]:
        """These are the ones that the choice rests on."""
        return [each for surveys in self._tested.values() for each in surveys]

    def _is_unchanged(self) -> bool:
        old = self._stored.stamp if self._stored and not self.asked else None
        if old is None or old.pipelines != self._digest_of(self._listed):
            return False
        self._children_at = stamp.children_updated_at(self.project, old, self._listed)
        if self._children_at != old.children_at:
            return False
        return not old.golden_roots or old.target_goldens == self._target_goldens(old.golden_roots)

    def _digest_of(self, pipelines: list[Pipeline]) -> str:
        return stamp.digest_of(self.mr, self.notes, pipelines, self.part)

    def _target_goldens(self, roots: tuple[str, ...]) -> str:
        return stamp.target_goldens(self.project, self.mr.target_branch, roots, self.target_digests)

    def _report(self, standing: Standing, *, shown: bool) -> None:
        roots = staleness.watched_roots(self.project, standing)
        # Before the target is examined, so that a push in between shows at the next visit.
        watch = Stamp(
            "", golden_roots=roots, target_goldens=self._target_goldens(roots) if roots else ""
        )
        stale = staleness.staleness(self.project, self.mr, self.notes, standing, self.cache)
        if self._head and standing.commit != self._head:
            stale.reasons.append(staleness.moved_on(self._head))
        around = self.mr.target_branch, retargeted_at(self.notes), stamp.config_digest(self.part)
        seen = Digests(standing.results_digest, digest(stale.reasons, around))
        stored, surveys = self._stored, self._tested[standing.commit]
        if shown and stored and stored.seen == seen and stored.shows != "old":
            # The status may have been refused, or a slow reader may have put its own over it.
            gate = Gate(surveys, stored.status, SEE_THE_COMMENT)
            marker = replace(stored, order=self._order(standing))
            self._publish(marker, gate, lambda: self._text, watch)
            return
        reported, history = self._head_report(standing)
        report = reported.report
        report.out_of_date = stale.reasons
        marker = Marker(
            self._order(standing),
            standing.commit,
            report.verdict if report.checks else "empty",
            _offer(reported),
            seen=seen if reported.complete else None,
            status=self._state(reported, stale.voids_a_pass),
            history=history,
            name=self.part.name,
            by_given_config=self.part.given_config is not None,
        )
        gate = Gate(surveys, marker.status, headline(report))
        self._publish(marker, gate, lambda: self._text_of(report, marker), watch)
        number = standing.newest.pipeline.id
        if not self.asked:
            log.info("!%d: pipeline %d: %s.", self.mr.iid, number, report.verdict)
            if not reported.complete:
                raise GitLabError(f"The report of pipeline {number} lacks what could not be read.")

    def _text_of(self, report: Report, marker: Marker) -> str:
        """Return no text if no comment is needed."""
        if self._target.settings.comment.when == "needed" and not self._text and is_clean(report):
            return ""
        full_report = self.asked.full_report if self.asked else None
        return comment.text_of(self._target, report, marker, self._text, full_report)

    def _head_report(self, standing: Standing) -> tuple[Reported, History]:
        earlier = self.asked.reported if self.asked else None
        if earlier and earlier.standing.surveys == standing.surveys:
            reported = earlier
        else:
            reported = make_report(standing, self.cache, known=earlier.results if earlier else ())
            reported = with_own_changes(reported, self._target, self._head, self.cache)
        known = self._stored.history if self._stored else History()
        still_open = failures.open_failures(reported, self._pipelines, known, self.cache)
        report = failures.with_failures(reported.report, standing, still_open.failures)
        report.notes = [note for note in report.notes if note != NOT_THE_HEAD]
        if self.part.given_config and GIVEN_CONFIG not in report.notes:
            report.notes.append(GIVEN_CONFIG)
        complete = reported.complete and still_open.complete
        ended = [job.finished_ms for each in self._pipelines.surveys for job, _ in each.matched]
        until = max([known.until, *ended]) if complete else known.until
        history = History(still_open.failures, standing.commit, until)
        return replace(reported, report=report, complete=complete), history

    def _order(self, standing: Standing) -> Order:
        surveys = self._tested[standing.commit]
        jobs = [job for each in surveys for job in (*each.jobs, *each.triggers)]
        newest_job = max((job.id for job in jobs), default=0)
        return Order(surveys[0].pipeline.id, newest_job, sum(job.ended for job in jobs))

    def _state(self, reported: Reported, voided: bool) -> State | None:
        """A broken config on the target does not open the gate."""
        report, standing = reported.report, reported.standing
        config = standing.config if self._target.config_error else self._target.config
        has_a_say = (
            self.asked or report.pending or any(s.relevant or s.matched for s in standing.surveys)
        )
        carries = any(check.golden for check in report.checks)
        if not (config and config.comment.commit_status and (has_a_say or carries)):
            return None
        if report.pending:
            return "pending"
        return "success" if report.verdict == "pass" and not voided else "failed"

    def _mark_outdated(self, stored: Marker) -> None:
        """The old report stays, under a warning. Its failures still close the gate."""
        assert self._head
        still_failing = stored.status is not None and bool(stored.history.failures)
        gate = Gate(self._tested[self._head], "failed" if still_failing else None, SEE_THE_COMMENT)
        text = self._text and markdown.outdated(self._text, staleness.moved_on(self._head))
        self._publish(replace(stored, shows="old"), gate, lambda: text, Stamp(""))

    def _publish(
        self, marker: Marker, gate: Gate, text_of: Callable[[], str], watch: Stamp
    ) -> None:
        """The gates go first: they touch the pipelines, and the stamp must know of that."""
        conversation = self.project.merge_requests.conversation(self.mr.iid)
        comments = comment.comments_in(
            conversation.connection, conversation.notes(), self.part.name
        )
        if any(comment.is_later(self._target, Marker.read(c.fields), marker) for c in comments):
            log.info("The comment on !%d is about later results, so it stays.", self.mr.iid)
            return
        failure, new_stamp = None, None
        try:
            new_stamp = self._set_gates(gate)
        except GitLabError as error:  # with no stamp, the next visit looks at the status again
            failure = error
        if new_stamp and marker.seen:
            new_stamp = new_stamp._replace(
                golden_roots=watch.golden_roots, target_goldens=watch.target_goldens
            )
        marker = replace(marker, stamp=new_stamp if marker.seen else None)
        text = text_of()
        if text:
            comment.write(self._target, marker, text, restamp=self._needs_restamp(marker))
            self.cache.unposted.keep(self._unposted_key, None)
        else:
            self.cache.unposted.keep(self._unposted_key, marker)
        if failure:
            raise failure

    def _needs_restamp(self, marker: Marker) -> bool:
        """An edit of the marker alone is worth a write only if it makes later visits cheap."""
        stored = self._stored
        if self.asked or stored is None:
            return False
        return marker.stamp not in (None, stored.stamp) or marker.shows != stored.shows

    def _set_gates(self, gate: Gate) -> Stamp | None:
        """Return the stamp that holds afterwards."""
        retried = not self.asked and commit_status.rerun_report_jobs(gate.surveys)
        pipelines, surveys = self._pipelines.pipelines, self._surveys
        if gate.state and commit_status.set_commit_status(
            self._target, gate.surveys, gate.state, gate.text
        ):
            listed = self.project.merge_requests.pipelines(self.mr.iid)
            touched = {each.pipeline.id: each for each in gate.surveys}
            again = {p.id: survey(self.project, p, self.part) for p in listed if p.id in touched}
            if any(each.jobs_digest != touched[key].jobs_digest for key, each in again.items()):
                return None
            pipelines = [again[p.id].pipeline if p.id in again else p for p in pipelines]
        return (
            None
            if retried
            else stamp.stamp_of(self._digest_of(pipelines), surveys, self._children_at)
        )


def _offer(reported: Reported) -> Offer:
    standing = reported.standing
    jobs = [assignment.job for assignment in standing.ran]
    return Offer(
        pipelines=tuple(survey.pipeline.id for survey in standing.contributing),
        newest_job=max((job.id for job in jobs), default=0),
        until=max((job.finished_ms for job in jobs), default=0),
        unread=tuple(result.job.id for result in reported.results if result.transient),
    )
