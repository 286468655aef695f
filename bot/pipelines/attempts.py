"""A result carries over to other goldens only if every attempt of its job agrees with it."""

from collections.abc import Sequence
from dataclasses import replace

from bot.judge.check import conclude
from bot.model import Check
from bot.pipelines.results import Result, read_results
from bot.pipelines.select import Selection

DISAGREE = (
    "Another attempt of the job does not match the golden, or cannot be read, so its result does"
    " not carry over to this commit. Run the job on this commit."
)


def unless_attempts_disagree(results: Sequence[Result], selection: Selection) -> list[Result]:
    carried = (each for each in selection.ran if each.listing.carried and each.job.has_result)
    read = {result.job.id for result in results}
    attempts = [
        each._replace(job=job)
        for each in carried
        if each.job.id in read
        for job in selection.other_attempts(each)
    ]
    by_job: dict[str, list[Result]] = {}
    for of_job in read_results(attempts):
        by_job.setdefault(of_job[0].assignment.job_label, []).extend(of_job)
    return [_beside(result, by_job.get(result.assignment.job_label, [])) for result in results]


def _beside(result: Result, others: list[Result]) -> Result:
    """An attempt that gave none of its results has open captures, and counts against each."""
    others = [o for o in others if o.name == result.name or o.match.open_captures]
    if not (result.assignment.listing.carried and result.evidence and others):
        return result
    own = list(map(conclude, result.evidence))
    theirs = [conclude(each) for other in others for each in other.evidence]
    passes = all(check.status == "pass" for check in own)
    only_another_fails = passes and any(check.status != "pass" for check in theirs)
    # A failure may yet be excused, so its attempts must agree too.
    was_compared = all(check.status in ("pass", "fail") for check in own)
    if not (only_another_fails or (was_compared and _off(theirs) - _off(own))):
        return result
    transient = result.transient or any(other.transient for other in others)
    return replace(result.in_doubt(DISAGREE), transient=transient)


def _off(checks: list[Check]) -> set[object]:
    """A better number passes, but it is another number."""
    return {
        (check.name, m.name, m.row, m.status)
        for check in checks
        for m in check.metrics
        if m.failed or (m.gate and m.status == "improved")
    }
