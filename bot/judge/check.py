"""What is known of a check, and the one place that gives it a status."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from operator import attrgetter
from typing import NamedTuple

from bot.judge.causes import cause_of
from bot.judge.metrics.signals import Shifts, add_signals
from bot.model import Check, MetricResult, Rules, Unchecked
from bot.model.report import Cause, CheckStatus


@dataclass(frozen=True)
class Subject:
    """What a check is about."""

    name: str
    job: str | None = None
    golden: str | None = None
    url: str | None = None


@dataclass
class Evidence:
    """Facts only: `conclude` weighs them. With none at all, a check is an error."""

    subject: Subject
    metrics: list[MetricResult] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    unchecked: list[Unchecked] = field(default_factory=list)
    # Each of these is a sentence for the report.
    pending: str | None = None  # why there is nothing to compare yet
    error: str | None = None  # why it could not be compared
    failure: str | None = None  # why it fails, whatever its metrics say
    no_golden: str | None = None  # that there is nothing to compare the run with
    if_failed: str | None = None  # what a failing metric means here
    if_nothing_compared: str = "Nothing was compared."
    cut_off: list[str] = field(default_factory=list)

    rules: Rules | None = None  # those that it was judged by
    names: set[str] = field(default_factory=set)  # of every metric on either side, ignored or not

    settings: dict[str, str] = field(default_factory=dict)  # of its test and its job

    passed_before: bool = False  # a report said so, of numbers that are gone since
    job_failed: bool = False
    has_numbers: bool = False  # the run has some that the rules take
    why_no_refresh: str | None = "it was not compared"  # None if the run may become a golden
    would_change: bool = False  # a bare refresh would change the golden, signals aside

    @property
    def must_be_named(self) -> bool:
        """The job may have crashed, or have failed only for want of a golden. A person can tell."""
        return self.job_failed and self.no_golden is not None


UNGATED = "None of its metrics is gated, so it cannot fail. A rule can set `gate: true`."
JOB_FAILED = "Its numbers match, but the job failed. See its log, and run it again."
_UNSOUND = ("non-finite", "out-of-bounds", "invalid")
_FIELDS = attrgetter(*(each.name for each in fields(MetricResult)))


class Concluded(NamedTuple):
    """Checks that ran together, before any other run is known."""

    checks: list[Check]
    shifts: Shifts


def conclude_all(evidence: Iterable[Evidence]) -> Concluded:
    """A signal depends on the other jobs. It goes on a copy, so the evidence can serve again."""
    copies = [replace(each, metrics=list(map(_copy, each.metrics))) for each in evidence]
    shifts = add_signals([(each.subject.golden, each.metrics) for each in copies])
    return Concluded([conclude(each) for each in copies], shifts)


def _copy(result: MetricResult) -> MetricResult:
    """`replace` is much slower, and a table has a result for each cell."""
    return MetricResult(*_FIELDS(result))


def conclude(evidence: Evidence) -> Check:
    subject, metrics = evidence.subject, evidence.metrics
    status, problem = _status(evidence)
    notes = list(evidence.notes)
    if status == "pass" and metrics and not any(m.gate or m.rule.gate_bounds for m in metrics):
        notes.append(UNGATED)
    if status == "no-golden" and evidence.job_failed:
        notes.append("The job itself failed; see its log. A refresh takes it only by its name.")
    lacks_numbers = any(metric.status in ("short", "missing") for metric in metrics)
    if evidence.cut_off and lacks_numbers and problem is None:
        problem = evidence.cut_off[0]
    else:
        notes += evidence.cut_off
    signalled = any(m.rule.gate_signal and m.signal == "worse" for m in metrics)
    is_taken = evidence.why_no_refresh is None and not evidence.must_be_named
    return Check(
        subject.name,
        subject.job,
        subject.golden,
        status=status,
        problem=problem,
        metrics=metrics,
        notes=notes,
        url=subject.url,
        refreshable=is_taken and (evidence.would_change or signalled),
        cause=_cause(evidence, status),
        why_no_refresh=evidence.why_no_refresh,
        settings=evidence.settings,
    )


def _cause(evidence: Evidence, status: CheckStatus) -> Cause | None:
    if status != "fail":
        return None
    if evidence.failure:
        return "broken"
    cause = cause_of([metric for metric in evidence.metrics if metric.failed])
    if cause == "improvement" and evidence.if_failed:  # a resumed run has to repeat, not to beat
        return "regression"
    return cause


def _status(evidence: Evidence) -> tuple[CheckStatus, str | None]:
    """Return the status and the problem. Only what gets past every test here passes."""
    failed = [metric for metric in evidence.metrics if metric.failed]
    if evidence.pending:
        return "pending", evidence.pending
    if evidence.failure:
        return "fail", evidence.failure
    if evidence.error:
        return "error", evidence.error
    if evidence.passed_before:
        return "pass", None
    if not evidence.has_numbers and not failed:
        return "error", evidence.if_nothing_compared
    if evidence.no_golden and not any(metric.status in _UNSOUND for metric in failed):
        return "no-golden", evidence.no_golden
    if failed:
        return "fail", evidence.if_failed
    if not any(metric.compared for metric in evidence.metrics):
        return "error", evidence.if_nothing_compared
    if evidence.job_failed:
        return "error", JOB_FAILED
    return "pass", None
