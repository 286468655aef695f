"""The result of a comparison. The attributes are the keys of the JSON report."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

from bot.model.metrics import Unchecked
from bot.model.rule import Rule

if TYPE_CHECKING:
    from numpy.typing import NDArray

MetricStatus = Literal[
    "identical", "within", "improved", "regressed", "changed", "new",
    "missing", "short", "non-finite", "out-of-bounds", "invalid",
]  # fmt: skip
Cause = str  # a key of `CAUSES` in judge/causes.py
CheckStatus = Literal["pass", "fail", "no-golden", "pending", "error"]


@dataclass(slots=True)
class Curve:
    """Both sides at the steps that they share, for signals and plots."""

    steps: NDArray[Any]
    golden: NDArray[Any]
    actual: NDArray[Any]
    tolerance: NDArray[Any] | None = None  # at each step; None where one number is compared
    unmatched: tuple[NDArray[Any], NDArray[Any]] | None = None  # the golden's other steps, values
    band: tuple[NDArray[Any], NDArray[Any]] | None = None  # the target's lowest and highest

    def since(self, step: int | None) -> Curve:
        """Without the warm-up, which would dwarf the rest. Whole, if little would be left."""
        if step is None or (kept := self.steps >= step).sum() < 2:
            return self
        tolerance = None if self.tolerance is None else self.tolerance[kept]
        sides = self.golden[kept], self.actual[kept]
        band = None if self.band is None else (self.band[0][kept], self.band[1][kept])
        return Curve(self.steps[kept], *sides, tolerance, self.unmatched, band)


class Shift(NamedTuple):
    """The mean change of a loss over some steps, and the most that chance explains."""

    change: float
    limit: float
    first_step: int
    last_step: int


@dataclass(frozen=True, slots=True)
class Creep:
    """How far a number has come over the versions of its golden on the target branch."""

    refreshes: int
    since: str  # the commit of the oldest version
    change: float | None  # from that version to this run
    date: datetime  # of that commit


@dataclass(frozen=True, slots=True)
class Difference:
    """A thing that describes a job's run, and is not as in the target's. None is "not set"."""

    name: str
    on_target: str | None
    actual: str | None


@dataclass(slots=True)
class MetricResult:
    name: str
    row: str | None = None
    status: MetricStatus = "identical"
    passed: bool = True
    gate: bool = True
    signal: Literal["worse", "better"] | None = None
    golden: float | None = None
    actual: float | None = None
    change: float | None = None
    compared: int = 0
    misses: int = 0
    first_step: int | None = None
    worst_step: int | None = None
    drifted: bool = False  # it failed, but holds under the rule's looser `drift`
    signal_change: float | None = None
    leak: float | None = None  # the climb per step, in the metric's unit
    bound: float | None = None
    note: str | None = None
    rule: Rule = field(default_factory=Rule, repr=False)
    curve: Curve | None = field(default=None, repr=False, compare=False)
    ranked: bool = field(default=False, repr=False)
    on_target: float | None = None
    fails_on_target: bool = False
    excused: bool = False  # its gate is off, since the target branch fails in the same way
    creep: Creep | None = None
    shift: Shift | None = None
    fails_by_shift: bool = False  # `rule` then holds the shift's limit
    past_factor: float | None = None  # it fails for being this many times off
    target_range: tuple[float, float] | None = None  # of the runs that a speed was judged by
    fails_by_spread: bool = False  # it is slower than those explain

    @property
    def failed(self) -> bool:
        return self.gate and not self.passed

    @property
    def is_gain(self) -> bool:
        """It passes and is better. Until its golden says so, a fall back would pass too."""
        is_better = self.gate and self.passed and self.status == "improved"
        return is_better and not self.rule.traits.is_speed and self.rule.tolerance_by != "preset"

    @property
    def needs_refresh(self) -> bool:
        """The bare command takes it."""
        return self.failed or self.excused or self.is_gain or self.status == "new"


@dataclass(frozen=True, slots=True)
class Check:
    """One result of a job against one golden file. Only `conclude` makes one."""

    name: str
    job: str | None = None
    golden: str | None = None
    _: KW_ONLY
    status: CheckStatus
    problem: str | None = None
    metrics: list[MetricResult] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    url: str | None = None
    refreshable: bool = False  # a bare refresh would change its golden
    cause: Cause | None = None
    attempts: int = 1
    why_no_refresh: str | None = None  # the end of a sentence, if no refresh may take its run
    settings: Mapping[str, str] = field(default_factory=dict, repr=False)  # of its test and its job
    why_cause: str | None = None  # a sentence on the target branch's runs, or on other attempts
    tuned_rules: tuple[str, ...] = ()  # what `mrbot tune` would write for a flaky one
    replaces: str | None = None  # the deleted golden whose place a new one takes

    @property
    def at_fault(self) -> list[MetricResult]:
        """These metrics fail, or would but for the target branch's excuse."""
        return [result for result in self.metrics if result.failed or result.excused]


@dataclass(slots=True)
class PipelineInfo:
    id: int
    url: str
    sha: str  # of the source branch, also when the pipeline ran on a merge result
    merged_result: bool = False


@dataclass(frozen=True, slots=True)
class Finding:
    """Checks that fail for one cause, and in the same manner."""

    cause: Cause
    checks: list[str]  # their names, worst first
    summary: str  # sentences, with names in backticks
    metric: str | None = None  # the one that it is mainly about
    shared: list[str] = field(default_factory=list)
    shared_sentence: str | None = None
    command: str | None = None  # it refreshes just these checks
    advice: str | None = None  # what to do, or what the command takes
    left_out: str | None = None  # the part of `advice` on checks that the command leaves out
    differences: list[Difference] = field(default_factory=list)  # `summary` names the telling ones

    @property
    def advice_on_any_command(self) -> str | None:
        return self.advice and self.advice.replace(self.left_out or "", "").strip()


@dataclass(slots=True)
class Coverage:
    """How many of the goldens in reach were compared with a run."""

    checked: int
    total: int


@dataclass(frozen=True, slots=True)
class Report:
    """Only `judge` makes one."""

    schema: ClassVar[int] = 1

    checks: list[Check] = field(default_factory=list)
    golden_changes: list[Check] = field(default_factory=list)
    pipeline_shift: float | None = None
    platform_shifts: dict[str, float] = field(default_factory=dict)  # by golden file name
    pipeline: PipelineInfo | None = None
    not_run: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    unchecked: list[Unchecked] = field(default_factory=list)
    goldens: Coverage | None = None
    findings: list[Finding] = field(default_factory=list)  # gravest first
    baseline: PipelineInfo | None = None  # the target branch's newest pipeline that was used
    under_target_rules: list[Check] = field(default_factory=list)  # what only those would fail
    command: str | None = None  # how a refresh of these results starts
    offers_bare_command: bool = True  # it would take no more than a reader expects
    other_command: str | None = None  # for new goldens and metrics, beside the findings' commands
    answer_url: str | None = None  # the pipeline whose manual job answers a command
    conflicts: list[str] = field(default_factory=list)  # goldens that the target has changed too
    conflict_commands: list[str] = field(default_factory=list)  # shell lines that resolve those
    partly_read: bool = False  # GitLab failed on something that could keep it from passing
    patch_url: str | None = None  # of `refresh.patch`, where mrbot may not push
    patch_command: str | None = None  # it applies that patch in a checkout
    # The rest is only ever set in the comment, which is about a merge request's head.
    name: str | None = None  # of the part of a monorepo
    other_pipelines: list[PipelineInfo] = field(default_factory=list)
    out_of_date: list[str] = field(default_factory=list)  # why, in sentences

    @property
    def verdict(self) -> Literal["pass", "fail", "incomplete"]:
        statuses = {check.status for check in self.checks}
        if "fail" in statuses:
            return "fail"
        if statuses != {"pass"} or self.conflicts or self.partly_read:
            return "incomplete"
        return "incomplete" if any(entry.strict for entry in self.unchecked) else "pass"

    @property
    def pending(self) -> bool:
        return any(check.status == "pending" for check in self.checks)

    @property
    def refreshable(self) -> bool:
        return any(check.refreshable for check in self.checks)

    @property
    def offers_a_comment_command(self) -> bool:
        bare = self.command if self.refreshable and self.offers_bare_command else None
        offered = [bare, self.other_command, *(finding.command for finding in self.findings)]
        return any(command and command.startswith("/") for command in offered)

    def to_dict(self) -> dict[str, Any]:
        """Return the report as strict JSON, in which a number that is not finite is None."""
        return dict(json_data(self))


# What is listed here is public for good. A field that is not stays out of the JSON.
JSON_KEYS: dict[type, tuple[str, ...]] = {
    Report: (
        "schema", "verdict", "checks", "golden_changes", "pipeline_shift", "platform_shifts",
        "pipeline", "not_run", "notes", "unchecked", "goldens", "under_target_rules",
        "findings", "baseline", "conflicts",
    ),
    Check: (
        "name", "job", "golden", "status", "problem", "metrics", "notes", "url", "refreshable",
        "cause", "attempts",
    ),
    Finding: ("cause", "checks", "summary", "shared", "command", "differences"),
    Difference: ("name", "on_target", "actual"),
    Creep: ("refreshes", "since", "change"),
    MetricResult: (
        "name", "row", "status", "passed", "gate", "signal", "golden", "actual", "change",
        "compared", "misses", "first_step", "worst_step", "drifted", "signal_change", "leak",
        "bound", "note", "on_target", "creep",
    ),
    Unchecked: ("kind", "name", "check", "reason", "strict"),
    Coverage: ("checked", "total"),
    PipelineInfo: ("id", "url", "sha", "merged_result"),
}  # fmt: skip


def json_data(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, list):
        return [json_data(item) for item in value]
    if isinstance(value, dict):
        return {key: json_data(item) for key, item in value.items()}
    if type(value) in JSON_KEYS:
        return {key: json_data(getattr(value, key)) for key in JSON_KEYS[type(value)]}
    return value
