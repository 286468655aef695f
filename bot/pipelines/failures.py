"""Failures on a merge request's earlier commits. Each stays until its job runs again."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from bot.compare import Evidence, Subject, conclude
from bot.gitlab import Job
from bot.model import Report
from bot.pipelines.cache import RunCache
from bot.pipelines.commits import MOST_PIPELINES, MergeRequestPipelines
from bot.pipelines.goldens import goldens_at
from bot.pipelines.reporting import Reported
from bot.pipelines.results import Result, read_results
from bot.pipelines.standing import Standing


class Failure(NamedTuple):
    job_key: tuple[str, ...]
    job_id: int
    name: str
    golden: str | None
    commit: str
    url: str


class History(NamedTuple):
    """What the last report knew, so that older artifacts need not be read again, or still exist."""

    failures: Sequence[Failure] = ()
    commit: str = ""
    until: int = 0  # when the last job that it knew of ended


class Open(NamedTuple):
    failures: list[Failure]  # those of the report itself too
    complete: bool


def open_failures(
    reported: Reported, pipelines: MergeRequestPipelines, known: History, cache: RunCache
) -> Open:
    """Bring the known failures up to date, by the report and by what ran on earlier commits."""
    standing = reported.standing
    failures, complete = _updated(known.failures, reported.results, standing.commit), True
    rerun = {result.job.key for result in reported.results if _is_verdict(result)}
    for earlier in _earlier_standings(pipelines, standing.commit, known):
        # A job may have run on several commits. The newest comes first, and settles it.
        unread = [a for a in earlier.ran if a.job.has_result and a.job.key not in rerun]
        rerun.update(assignment.job.key for assignment in unread)
        news = [assignment for assignment in unread if assignment.job.finished_ms > known.until]
        for results in read_results(news, cache):
            failures = _updated(failures, results, earlier.commit)
            complete = complete and not any(result.transient for result in results)
    return Open(_with_goldens(failures, standing, cache), complete)


def _earlier_standings(
    pipelines: MergeRequestPipelines, commit: str, known: History
) -> Iterator[Standing]:
    for pipeline in pipelines.pipelines[:MOST_PIPELINES]:
        # A retry in a child leaves no sign on its parent, so the last report's are always read.
        untouched = pipeline.updated_ms <= known.until
        if untouched and known.commit == commit:
            continue
        tested = pipelines.commit_of(pipeline)
        if tested in (None, commit) or (untouched and tested != known.commit):
            continue
        if tested and (survey := pipelines.survey(pipeline)):
            yield Standing.of(tested, [survey])


def _is_verdict(result: Result) -> bool:
    """Tell whether the result says anything of the job's code, as a lost artifact does not."""
    if result.transient or not result.job.has_result:
        return False
    unread = any(evidence.error for evidence in result.evidence[:1])
    return result.job.status == "failed" or not unread


def _updated(failures: Sequence[Failure], results: Sequence[Result], commit: str) -> list[Failure]:
    verdicts = [result for result in results if _is_verdict(result)]
    ran: dict[tuple[str, ...], Job] = {result.job.key: result.job for result in verdicts}
    newer = {f.job_key for f in failures if f.job_key in ran and f.job_id > ran[f.job_key].id}
    kept = [f for f in failures if f.job_key not in ran or f.job_key in newer]
    for result in verdicts:
        job = result.job
        failed = job.status == "failed" or any(
            conclude(e).status == "fail" for e in result.evidence
        )
        if failed and job.key not in newer:
            kept.append(Failure(job.key, job.id, result.name, result.match.golden, commit, job.url))
    return kept


def _with_goldens(failures: list[Failure], standing: Standing, cache: RunCache) -> list[Failure]:
    """Drop those of earlier commits whose golden is gone, or whose job no suite takes any more."""
    config, survey = standing.config, standing.newest
    if config is None or all(failure.commit == standing.commit for failure in failures):
        return failures
    goldens = set(goldens_at(survey.home, survey.pipeline.sha, config, cache))

    def is_open(failure: Failure) -> bool:
        if failure.golden:
            return failure.golden in goldens
        *triggers, stage, job = failure.job_key
        return bool(config.matches(job, stage, triggers))

    return [f for f in failures if f.commit == standing.commit or is_open(f)]


def with_failures(report: Report, standing: Standing, failures: Sequence[Failure]) -> Report:
    """Add a check for each failure of an earlier commit whose job has no check in the report."""
    present = {assignment.job.key for assignment in standing.ran}
    names, checks = {check.name for check in report.checks}, list(report.checks)
    for failure in failures:
        if failure.commit == standing.commit or failure.job_key in present:
            continue
        commit = failure.commit[:8]
        name = f"{failure.name} ({commit})" if failure.name in names else failure.name
        subject = Subject(name, failure.job_key[-1], failure.golden, failure.url)
        problem = f"It failed on commit `{commit}`, and has not run since. Run the job again."
        checks.append(conclude(Evidence(subject, error=problem)))
    carried = {check.golden for check in checks[len(report.checks) :]}
    unchecked = [e for e in report.unchecked if not (e.kind == "golden" and e.name in carried)]
    return replace(report, checks=checks, unchecked=unchecked)
