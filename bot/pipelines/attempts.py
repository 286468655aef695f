"""What a job's other attempts on the same commit say of its check."""

from collections.abc import Sequence
from dataclasses import replace

from bot.gitlab import Job
from bot.judge.check import report_of
from bot.model import Check
from bot.pipelines.branch_runs import BUDGET, Identity, Reader
from bot.pipelines.results import Result
from bot.pipelines.select import Selection

PASSED_ON_RETRY = (
    "It passed, but another attempt on this commit failed. A refresh will not mend that."
)
DISAGREE = "Another attempt on this commit passed."
_MOST_READ = 3  # of one job's other attempts


class _Attempts:
    """Every run, in any pipeline of the selection, by its commit and its job."""

    def __init__(self, selection: Selection) -> None:
        self._runs: dict[object, dict[int, Job]] = {}
        for listing in selection.listings:
            for job in listing.jobs:
                runs = self._runs.setdefault((listing.pipeline.sha, job.key), {})
                runs.update((attempt.id, attempt) for attempt in (*job.earlier, job))

    def beside(self, result: Result) -> list[Job]:
        """List the job's other runs with a result on the same commit, newest first."""
        own = result.job
        runs = self._runs.get((result.assignment.listing.pipeline.sha, own.key), {})
        newest_first = (runs[number] for number in sorted(runs, reverse=True))
        return [job for job in newest_first if job.has_result and job.id != own.id]


def add_attempts(checks: Sequence[Check], results: Sequence[Result], selection: Selection) -> None:
    """A passing job's other attempts are not read, so that it costs no request."""
    by_name = {e.subject.name: result for result in results for e in result.evidence}
    attempts = _Attempts(selection)
    for check in checks:
        if result := by_name.get(check.name):
            check.attempts = 1 + len(result.job.earlier)
            others = attempts.beside(result) if check.status == "pass" else []
            if any(job.status == "failed" for job in others):
                check.notes.append(PASSED_ON_RETRY)


def passed_elsewhere(
    results: Sequence[Result], selection: Selection, reader: Reader
) -> set[object]:
    """Return the job's key and the identity of each check that passed in another attempt."""
    attempts, assignments = _Attempts(selection), {}
    for result in results:
        for job in attempts.beside(result)[:_MOST_READ]:
            assignments[job.id, id(result.assignment.match)] = result.assignment._replace(job=job)
    counted = {
        listing: replace(listing, project=reader.project.of(listing.project.id))
        for listing in {each.listing for each in assignments.values()}
    }
    rebound = [each._replace(listing=counted[each.listing]) for each in assignments.values()]
    read, _ = reader.results_of(rebound, keep=BUDGET * 2 // 3)
    pairs = [(result, evidence) for result in read for evidence in result.evidence]
    # Its job may have failed for another reason. Only the metrics count here.
    checks = report_of(replace(evidence, job_failed=False) for _, evidence in pairs).checks
    return {
        (result.job.key, Identity.of(result, evidence))
        for (result, evidence), check in zip(pairs, checks, strict=True)
        if check.status == "pass"
    }
