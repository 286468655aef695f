"""What fails in the results that stand for a watched branch."""

from typing import NamedTuple

from bot.errors import GitLabError
from bot.gitlab import Job
from bot.judge.causes import lead
from bot.judge.check import Evidence
from bot.model import Check, Report
from bot.pipelines import baseline
from bot.pipelines.branch_runs import Identity, Wanted
from bot.pipelines.cache import RunCache
from bot.pipelines.jobs import PipelineJobs, digest
from bot.pipelines.part import Part
from bot.pipelines.reporting import Reported, make_report
from bot.pipelines.results import Result
from bot.pipelines.select import Selection

_OF_A_CHECK = 8  # characters of a failure's key; the rest tells its metric


def key_of(identity: Identity) -> str:
    """A check's key stays the same from one pipeline to the next."""
    return digest(tuple(identity))[:_OF_A_CHECK]


def check_of(failure_key: str) -> str:
    return failure_key[:_OF_A_CHECK]


class Failure(NamedTuple):
    """One metric of one check that fails, or with no metric a check that could not be compared."""

    check: Check
    wanted: Wanted
    metric: str | None
    job: Job

    @property
    def check_key(self) -> str:
        return key_of(self.wanted.identity)

    @property
    def key(self) -> str:
        return self.check_key + digest(self.metric)[:6]

    @property
    def leads(self) -> bool:
        return self.metric is None or self.metric == lead(self.check.at_fault).name


class Failing(NamedTuple):
    reported: Reported  # of one pipeline
    failures: list[Failure]


class Judged(NamedTuple):
    failing: list[Failing]  # newest first
    checks: set[str]  # the keys of all that have a result, good or bad


def judge(listings: list[PipelineJobs], known: list[Result], part: Part, cache: RunCache) -> Judged:
    """`listings` are newest first, and each check counts in the first that has it."""
    failing, newer = [], set[Wanted]()
    for listing in listings:
        reported = make_report(Selection.of(listing.pipeline.sha, [listing]), cache, known=known)
        if not reported.complete:  # it must neither open the issue nor close it
            raise GitLabError(f"Pipeline {listing.pipeline.id} could not be read in full.")
        replaced, report = _replaced(reported.results, newer), reported.report
        report.checks = [check for check in report.checks if check.name not in replaced]
        for result in reported.results:
            newer.update([_as_a_whole(result), *(_wanted(result, e) for e in result.evidence)])
        reported = baseline.with_other_runs(reported, None, part, cache)
        _count_unchecked(reported.report)
        if failures := _failures_of(reported):
            failing.append(Failing(reported, failures))
    return Judged(failing, {key_of(each.identity) for each in newer})


def _count_unchecked(report: Report) -> None:
    """A check that keeps a report from passing must open the issue too, and not close it."""
    for check in report.checks:
        blocking = [e for e in report.unchecked if e.strict and e.check == check.name]
        if blocking and check.status == "pass":
            check.status = "error"
            check.problem = " ".join(f"`{e.name}` {e.reason.rstrip('.')}." for e in blocking[:3])


def _wanted(result: Result, evidence: Evidence) -> Wanted:
    return Wanted(Identity.of(result, evidence), result.job.triggers)


def _replaced(results: list[Result], newer: set[Wanted]) -> set[str]:
    """Name the checks that a newer pipeline has too. Only reading a job tells its parts."""
    identities, names = {each.identity for each in newer}, set()
    for result in results:
        for evidence in result.evidence:
            wanted = _wanted(result, evidence)
            has_moved = result.assignment.match.open_captures and wanted.identity in identities
            if wanted in newer or has_moved:
                names.add(evidence.subject.name)
    return names


def _as_a_whole(result: Result) -> Wanted:
    """A job that gave no parts has one check for them all, which a run with any part replaces."""
    match = result.assignment.match
    identity = Identity(result.job.name, match.golden or match.artifact, match.golden is None)
    return Wanted(identity, result.job.triggers)


def _failures_of(reported: Reported) -> list[Failure]:
    by_name = {check.name: check for check in reported.report.checks}
    failures = []
    for result in reported.results:
        for evidence in result.evidence:
            check = by_name.get(evidence.subject.name)
            if check and check.status in ("fail", "error"):
                wanted = _wanted(result, evidence)
                names: list[str | None] = list(dict.fromkeys(m.name for m in check.at_fault))
                failures += [Failure(check, wanted, name, result.job) for name in names or [None]]
    return failures
