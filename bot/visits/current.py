"""The part of a visit that makes a merge request's comment and status current."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from bot.errors import GitLabError
from bot.gitlab import MergeRequest, Note, Pipeline, Project
from bot.model import Report
from bot.model.shown import ShownJobs
from bot.pipelines import failures, passes, staleness
from bot.pipelines.cache import RunCache
from bot.pipelines.commits import MergeRequestPipelines, Tested
from bot.pipelines.failures import Earlier
from bot.pipelines.jobs import PipelineJobs, digest, list_jobs
from bot.pipelines.merges import mark_merges, without_replaced
from bot.pipelines.own_changes import with_own_changes, with_switched_off
from bot.pipelines.part import Part
from bot.pipelines.reporting import Reported, make_report
from bot.pipelines.select import Selection
from bot.pipelines.target import Target, head_of, retargeted_at
from bot.publish import comment, commit_status, fingerprint
from bot.publish.marker import Digests, Fingerprint, Marker, Order, State
from bot.render import markdown
from bot.render.account import is_clean
from bot.render.sections import headline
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
    may_fail: bool = False  # it runs in a job with `allow_failure`


class Gate(NamedTuple):
    """The commit status for one commit's pipelines."""

    listings: list[PipelineJobs]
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
    target_digests: fingerprint.TargetDigests
    asked: Asked | None = None
    listed: list[Pipeline] | None = None  # its pipelines, if they were listed a moment ago

    def __post_init__(self) -> None:
        self._comments = comment.comments_in(self.project.connection, self.notes, self.part.name)
        # What a clean pass would have said, where `comment.when` opens no comment for one.
        self._unposted_key = self.project.id, self.mr.iid, self.part.name
        self._stored: Marker | None = self.cache.unposted.recall(self._unposted_key)
        self._text = ""
        if self._comments:
            self._stored, self._text = Marker.read(self._comments[0].fields), self._comments[0].text
        self._tested: dict[str, list[PipelineJobs]] = {}
        self._replaced: dict[str, list[PipelineJobs]] = {}
        self._earlier: dict[str, list[PipelineJobs]] = {}
        self._children_at = 0
        self.lacks_gate = False  # GitLab refused the head's `failed`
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
        if self.listed is None:
            self.listed = self.project.merge_requests.pipelines(self.mr.iid)
        if self._is_unchanged(self.listed) or not (self.listed or self.asked or stored):
            return True
        self._head = head_of(self.project, self.mr)
        listing = self.asked.reported.selection.listings if self.asked else []
        self._pipelines = MergeRequestPipelines(
            self.project, self.listed, self._head, self.part, self.cache, listing
        )
        asked_id = listing[0].pipeline.id if listing else None
        choice = choose(self._commits(), self._head, stored, asked_id)
        if isinstance(choice, Publish | Current):
            self._report(choice.selection, shown=isinstance(choice, Current))
        elif stored and isinstance(choice, Outdated):
            if choice.selection and self._look_back(choice.selection):
                self._report(choice.selection, shown=False)
            else:
                self._mark_outdated(stored)
        return all(each.settled for each in self._listings)

    def _commits(self) -> Iterator[Tested]:
        for tested in self._pipelines.by_commit():
            commit, listings = tested
            if commit == self._head and listings and not any(s.relevant for s in listings):
                listings = with_switched_off(listings, self._shared_target(), commit)
            kept = without_replaced(self.project, self.mr, self.notes, listings, self.cache)
            mark_merges(commit, kept, self.cache)
            self._tested[commit] = listings
            self._replaced[commit] = [each for each in listings if each not in kept]
            yield Tested(commit, kept)

    def _shared_target(self) -> Target:
        """Every merge request with no matching job asks, so a round reads it once."""
        key = self.mr.target_branch, self.part
        if key not in self.target_digests:
            self.target_digests[key] = self._target
        target: Target = self.target_digests[key]
        return replace(target, mr=self.mr)

    def warn_if_left_behind(self) -> None:
        """This is all that can be said of a report whose config is not at hand."""
        stored = self._stored
        if stored is None or stored.shows == "old" or stored.commit == self.mr.sha:
            return
        head = head_of(self.project, self.mr)
        if head and head != stored.commit:
            text = markdown.outdated(self._text, staleness.moved_on(head))
            comment.write(self._target, replace(stored, shows="old", fingerprint=None), text)

    @property
    def _listings(self) -> list[PipelineJobs]:
        """These are the ones that the report rests on."""
        groups = [*self._tested.values(), *self._earlier.values()]
        return list({each.pipeline.id: each for listings in groups for each in listings}.values())

    @property
    def _history(self) -> Earlier:
        return self._stored.history if self._stored else Earlier()

    def _look_back(self, selection: Selection) -> bool:
        """Return True if a job of another commit has ended since the last report."""
        commit, known = selection.commit, self._history
        earlier = failures.earlier_listings(self._pipelines, commit, known)
        self._earlier = {commit: self._replaced[commit], **earlier}
        listings = [each for listings in self._earlier.values() for each in listings]
        return failures.last_end(listings) > known.until

    def _is_unchanged(self, listed: list[Pipeline]) -> bool:
        old = self._stored.fingerprint if self._stored and not self.asked else None
        if old is None or old.pipelines != self._digest_of(listed):
            return False
        self._children_at = fingerprint.children_updated_at(self.project, old, listed)
        if self._children_at != old.children_at:
            return False
        return not old.golden_roots or old.target_goldens == self._target_goldens(old.golden_roots)

    def _digest_of(self, pipelines: list[Pipeline]) -> str:
        return fingerprint.digest_of(self.mr, self.notes, pipelines, self.part)

    def _target_goldens(self, roots: tuple[str, ...]) -> str:
        return fingerprint.target_goldens(
            self.project, self.mr.target_branch, roots, self.target_digests
        )

    def _report(self, selection: Selection, *, shown: bool) -> None:
        roots = staleness.watched_roots(self.project, selection)
        # Before the target is examined, so that a push in between shows at the next visit.
        watch = Fingerprint(
            "", golden_roots=roots, target_goldens=self._target_goldens(roots) if roots else ""
        )
        stored, listings = self._stored, self._tested[selection.commit]
        has_news = self._look_back(selection)
        if shown and stored and stored.shows != "old" and not has_news:
            _, seen = self._context(selection.within(stored.shown.pipelines))
            if stored.seen == seen:
                # The status may have been refused, or a slow reader may have put its own over it.
                gate = Gate(listings, stored.status, SEE_THE_COMMENT)
                marker = replace(stored, order=self._order(selection))
                self._publish(marker, [gate], lambda: self._text, watch)
                return
        reported, history = self._head_report(selection)
        stale, seen = self._context(reported.selection)
        report = reported.report
        report.out_of_date = stale.reasons
        marker = Marker(
            self._order(selection),
            selection.commit,
            report.verdict if report.checks else "empty",
            _offer(reported, history, stored),
            seen=seen if reported.complete and reported.causes_known else None,
            status=self._state(reported, stale.voids_a_pass),
            history=history,
            name=self.part.name,
            by_given_config=self.part.given_config is not None,
        )
        gates = [Gate(listings, marker.status, headline(report))]
        if self._head and selection.commit != self._head:
            gates.append(self._gate_of_untested_head(marker))
        self._publish(marker, gates, lambda: self._text_of(report, marker), watch)
        number = selection.newest.pipeline.id
        if not self.asked:
            log.info("!%d: pipeline %d: %s.", self.mr.iid, number, report.verdict)
            if not reported.complete:
                raise GitLabError(f"The report of pipeline {number} lacks what could not be read.")

    def _context(self, selection: Selection) -> tuple[staleness.Staleness, Digests]:
        stale = staleness.staleness(self.project, self.mr, self.notes, selection, self.cache)
        if self._head and selection.commit != self._head:
            stale.reasons.append(staleness.moved_on(self._head))
        around = (
            self.mr.target_branch,
            retargeted_at(self.notes),
            fingerprint.config_digest(self.part),
        )
        return stale, Digests(selection.results_digest, digest(stale.reasons, around))

    def _text_of(self, report: Report, marker: Marker) -> str:
        """Return no text if no comment is needed."""
        if self._target.settings.comment.when == "needed" and not self._text and is_clean(report):
            return ""
        full_report = self.asked.full_report if self.asked else None
        return comment.text_of(self._target, report, marker, self._text, full_report)

    def _head_report(self, selection: Selection) -> tuple[Reported, Earlier]:
        known, asked = self._history, self.asked.reported if self.asked else None
        remembered = [] if self.part.given_config else passes.remembered(selection, known.passed)
        if asked and asked.selection.listings == selection.listings and not remembered:
            reported = asked
        else:
            read = [r for r in asked.results if r.job.archive_size is not None] if asked else []
            reported = make_report(selection, self.cache, known=[*read, *remembered])
            reported = with_own_changes(reported, self._target, self._head, self.cache)
        still_open = failures.open_failures(reported, self._earlier, known, self.cache)
        report = failures.with_failures(reported.report, still_open.carried)
        report.notes = [note for note in report.notes if note != NOT_THE_HEAD]
        if self.part.given_config and GIVEN_CONFIG not in report.notes:
            report.notes.append(GIVEN_CONFIG)
        complete = reported.complete and still_open.complete
        until = max(known.until, failures.last_end(self._listings)) if complete else known.until
        earlier = [each for listings in self._earlier.values() for each in listings]
        watched = failures.to_watch(earlier, still_open.failures)
        passed = frozenset[int]() if self.part.given_config else passes.clean_passes(reported)
        history = Earlier(still_open.failures, selection.commit, until, watched, passed)
        return replace(reported, report=report, complete=complete), history

    def _order(self, selection: Selection) -> Order:
        listings = self._tested[selection.commit]
        jobs = [job for each in listings for job in (*each.jobs, *each.triggers)]
        newest_job = max((job.id for job in jobs), default=0)
        return Order(listings[0].pipeline.id, newest_job, sum(job.ended for job in jobs))

    @property
    def _wants_status(self) -> bool | None:
        """The target decides. Only if it has no usable config does the merge request's count."""
        own = (each.config for listings in self._tested.values() for each in listings)
        config = self._target.config or next(filter(None, own), None)
        return config.comment.commit_status if config else None

    def _state(self, reported: Reported, voided: bool) -> State | None:
        report, selection = reported.report, reported.selection
        has_a_say = (
            self.asked or report.pending or any(s.relevant or s.matched for s in selection.listings)
        )
        carries = any(check.golden for check in report.checks)
        if self._wants_status is False or not (has_a_say or carries):
            return None
        if report.pending:
            return "pending"
        return "success" if report.verdict == "pass" and not voided else "failed"

    def _gate_of_untested_head(self, marker: Marker) -> Gate:
        assert self._head
        still_failing = marker.history.failures and self._wants_status is not False
        return Gate(self._tested[self._head], "failed" if still_failing else None, SEE_THE_COMMENT)

    def _mark_outdated(self, stored: Marker) -> None:
        """The old report stays, under a warning. Its failures still close the gate."""
        assert self._head
        gates = [self._gate_of_untested_head(stored)]
        text = self._text and markdown.outdated(self._text, staleness.moved_on(self._head))
        self._publish(replace(stored, shows="old"), gates, lambda: text, Fingerprint(""))

    def _publish(
        self, marker: Marker, gates: list[Gate], text_of: Callable[[], str], watch: Fingerprint
    ) -> None:
        """The gates go first: they touch the pipelines, and the fingerprint must know of that."""
        conversation = self.project.merge_requests.conversation(self.mr.iid)
        comments = comment.comments_in(
            conversation.connection, conversation.notes(), self.part.name
        )
        if any(comment.is_later(self._target, Marker.read(c.fields), marker) for c in comments):
            log.info("The comment on !%d is about later results, so it stays.", self.mr.iid)
            return
        failure, new_fingerprint = None, None
        try:
            new_fingerprint = self._set_gates(gates)
        except (
            GitLabError
        ) as error:  # with no fingerprint, the next visit looks at the status again
            failure = error
        if new_fingerprint and marker.seen:
            new_fingerprint = new_fingerprint._replace(
                golden_roots=watch.golden_roots, target_goldens=watch.target_goldens
            )
        marker = replace(marker, fingerprint=new_fingerprint if marker.seen else None)
        text = text_of()
        if text:
            comment.write(self._target, marker, text, restamp=self._needs_restamp(marker))
            self.cache.unposted.keep(self._unposted_key, None)
        else:
            self.cache.unposted.keep(self._unposted_key, marker)
        if failure:
            raise failure

    def _needs_restamp(self, marker: Marker) -> bool:
        """The marker alone is worth a write only if later visits need it, or get cheaper."""
        stored = self._stored
        if stored and marker.history.failures != stored.history.failures:
            return True
        if self.asked or stored is None:
            return False
        return marker.fingerprint not in (None, stored.fingerprint) or marker.shows != stored.shows

    def _set_gates(self, gates: list[Gate]) -> Fingerprint | None:
        """Return the fingerprint that holds afterwards."""
        gated = [each for gate in gates for each in gate.listings]
        retried = not self.asked and commit_status.rerun_report_jobs(gated)
        pipelines, listings = self._pipelines.pipelines, self._listings
        touched: dict[int, PipelineJobs] = {}
        required = self._wants_status is True
        creates = required or not (self.asked and self.asked.may_fail)
        writer = commit_status.StatusWriter(self._target, required, creates)
        for of_commit, state, text in gates:
            if state and writer.write(of_commit, state, text):
                touched |= {each.pipeline.id: each for each in of_commit}
            if state == "failed" and any(each in writer.refused for each in of_commit):
                self.lacks_gate = True
        if touched:
            self.listed = self.project.merge_requests.pipelines(self.mr.iid)
            # A commit with no config has its jobs listed only by the target's.
            switched_off = any(each.switched_off for each in touched.values())
            part = Part(given_config=self._target.config) if switched_off else self.part
            again = {p.id: list_jobs(self.project, p, part) for p in self.listed if p.id in touched}
            if any(each.jobs_digest != touched[key].jobs_digest for key, each in again.items()):
                return None
            pipelines = [again[p.id].pipeline if p.id in again else p for p in pipelines]
        if retried or not creates:  # the next visit has work to do
            return None
        return fingerprint.fingerprint_of(self._digest_of(pipelines), listings, self._children_at)


def _offer(reported: Reported, history: Earlier, stored: Marker | None) -> ShownJobs:
    selection, results = reported.selection, reported.results
    shown = {result.job.id for result in results if result.job.has_result}
    shown.update(failure.job_id for failure in history.failures if not failure.skipped)
    shown.difference_update(result.job.id for result in results if result.transient)
    pipelines = tuple(listing.pipeline.id for listing in selection.contributing)
    before = stored.shown if stored else ShownJobs((), 0)
    return before.then(pipelines, selection.listings[0].pipeline.id, shown)
