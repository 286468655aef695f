"""A pass that a report has shown stays one when its job's artifacts expire."""

from collections.abc import Collection

from bot.judge.check import Evidence
from bot.pipelines.reporting import Reported
from bot.pipelines.results import Result
from bot.pipelines.select import Selection

_EXPIRED = "It passed in an earlier report, and its artifacts have expired since."


def clean_passes(reported: Reported) -> frozenset[int]:
    """List the jobs of which nothing is lost if only the word `pass` is kept."""
    report = reported.report
    blocking = {entry.check for entry in report.unchecked if entry.strict}
    doubtful = {check.url for check in report.under_target_rules}
    for check in report.checks:
        all_hold = check.status == "pass" and all(metric.passed for metric in check.metrics)
        gated = not check.metrics or any(metric.gate for metric in check.metrics)
        if not (all_hold and gated) or check.name in blocking:
            doubtful.add(check.url)
    compared = (result.job for result in reported.results if result.evidence)
    return frozenset(job.id for job in compared if job.url not in doubtful)


def remembered(selection: Selection, passed: Collection[int]) -> list[Result]:
    results = []
    for assignment in selection.ran:
        if assignment.job.id in passed and assignment.job.archive_size is None:
            result = Result(assignment, assignment.match)
            results.append(
                result.settle(Evidence(result.subject, notes=[_EXPIRED], passed_before=True))
            )
    return results
