"""What a visit should write: the comment's marker and the commit statuses. Pure."""

from dataclasses import replace
from typing import NamedTuple

from bot.model import Report
from bot.model.shown import ShownJobs
from bot.pipelines.jobs import PipelineJobs
from bot.pipelines.select import Selection
from bot.pipelines.staleness import moved_on
from bot.publish.marker import Marker, Order, State
from bot.render.sections import headline
from bot.visits.look import LeftBehind, NewReport, SameReport, Situation

SEE_THE_COMMENT = "See the merge request's comment."


class Status(NamedTuple):
    """The commit status for one commit's pipelines."""

    listings: list[PipelineJobs]
    state: State | None
    text: str = SEE_THE_COMMENT


class Writes(NamedTuple):
    marker: Marker
    statuses: list[Status]
    report: Report | None = None  # with none, the comment keeps its text
    warning: str | None = None  # to put over that text


def decide(situation: Situation) -> Writes | None:
    news, stored = situation.news, situation.stored
    if isinstance(news, NewReport):
        return _of_new_report(situation, news)
    if stored and isinstance(news, SameReport):
        # The status may have been refused, or a slow reader may have put its own over it.
        status = Status(situation.by_commit[news.selection.commit], stored.status)
        return Writes(replace(stored, order=_order(situation, news.selection)), [status])
    if stored and isinstance(news, LeftBehind):
        status = _of_untested_head(situation, news.head, stored)
        return Writes(
            replace(stored, shows="old", target_runs=()), [status], warning=moved_on(news.head)
        )
    return None


def _of_new_report(situation: Situation, news: NewReport) -> Writes:
    facts, head = news.facts, situation.head
    report, commit = facts.report, facts.selection.commit
    others = facts.context.other_runs
    has_an_excuse = any(check.cause in ("inherited", "flaky") for check in report.checks)
    marker = Marker(
        _order(situation, facts.selection),
        commit,
        report.verdict if report.checks else "empty",
        _shown_jobs(news, situation.stored),
        seen=news.seen if facts.complete and facts.causes_known else None,
        status=_state(situation, news),
        earlier=news.earlier,
        name=situation.part.name,
        by_given_config=situation.part.given_config is not None,
        target_runs=others.listed if has_an_excuse or others.target_is_running else (),
        own_roots=news.own_roots,
    )
    statuses = [Status(situation.by_commit[commit], marker.status, headline(report))]
    if head and commit != head:
        statuses.append(_of_untested_head(situation, head, marker))
    return Writes(marker, statuses, report)


def _order(situation: Situation, selection: Selection) -> Order:
    listings = situation.by_commit[selection.commit] or selection.carried
    jobs = [job for each in listings for job in (*each.jobs, *each.triggers)]
    newest_job = max((job.id for job in jobs), default=0)
    return Order(listings[0].pipeline.id, newest_job, sum(job.ended for job in jobs))


def _state(situation: Situation, news: NewReport) -> State | None:
    report, listings = news.facts.report, news.facts.selection.listings
    has_tests = any(each.relevant or each.matched for each in listings)
    carries = any(check.golden for check in report.checks)
    has_a_say = situation.is_asked or report.pending or has_tests or carries
    if situation.wants_status is False or not has_a_say:
        return None
    # The head's pipeline does not wait for a job of an earlier commit.
    if report.pending and not any(each.waiting for each in news.facts.selection.carried):
        return "pending"
    return "success" if report.verdict == "pass" and not news.voids_a_pass else "failed"


def _of_untested_head(situation: Situation, head: str, marker: Marker) -> Status:
    """It is not to be merged, unless its tests may yet start and no failure is open."""
    listings = situation.by_commit[head]
    is_failing = any(not failure.accepted_at for failure in marker.earlier.failures)
    had_a_say = marker.status is not None
    fails = is_failing or (had_a_say and not any(each.waiting for each in listings))
    return Status(listings, "failed" if fails and situation.wants_status is not False else None)


def _shown_jobs(news: NewReport, stored: Marker | None) -> ShownJobs:
    selection, results = news.facts.selection, news.facts.results
    shown = {result.job.id for result in results if result.job.has_result}
    shown.update(failure.job_id for failure in news.earlier.failures if not failure.skipped)
    shown.difference_update(result.job.id for result in results if result.transient)
    pipelines = tuple(listing.pipeline.id for listing in selection.contributing)
    before = stored.shown if stored else ShownJobs((), 0)
    return before.then(pipelines, selection.listings[0].pipeline.id, shown)
