"""What is known of a check before it gets its status."""

from dataclasses import dataclass, field

from bot.model import MetricResult, Rules, Unchecked
from bot.model.report import Cause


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
    cause_by_others: Cause | None = None  # that other runs of the job give it, if it fails
    job_failed: bool = False
    has_numbers: bool = False  # the run has some that the rules take
    why_no_refresh: str | None = "it was not compared"  # None if the run may become a golden
    would_change: bool = False  # a bare refresh would change the golden, signals aside
