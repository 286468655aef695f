"""The one function that makes a report, for the comment, a refresh, the nightly and `compare`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from bot.judge.check import Concluded, Evidence, conclude
from bot.judge.commands import Command, with_commands
from bot.judge.creep import Version, with_creep
from bot.judge.differences import Beside, with_differences
from bot.judge.findings import findings_of
from bot.judge.other_runs import OtherRuns, weighed
from bot.judge.speed import is_in_doubt
from bot.model import Check, Coverage, PipelineInfo, Report, Unchecked

_MOST_NOTES = 5


@dataclass(frozen=True)
class Context:
    """All that is known beside the results. Two files on disk need next to none of it."""

    pipelines: Sequence[PipelineInfo] = ()  # newest first
    name: str | None = None  # of the part of a monorepo
    notes: Sequence[str] = ()
    unchecked: Sequence[Unchecked] = ()
    not_run: Sequence[str] = ()
    goldens: Coverage | None = None
    other_runs: OtherRuns = field(default_factory=OtherRuns)
    beside: Mapping[str, Beside] = field(default_factory=dict)  # by the name of a check
    versions: Mapping[str, Sequence[Version]] = field(default_factory=dict)  # by a golden's path
    command: Command | None = None
    # What a merge request changes: its goldens, and its runs as the target's rules see them.
    golden_changes: Sequence[Check] = ()
    by_target_rules: Sequence[Check] = ()
    conflicts: Sequence[str] = ()
    conflict_commands: Sequence[str] = ()
    # The comment is about the head, so it also tells of earlier commits.
    open_failures: Sequence[Evidence] = ()
    out_of_date: Sequence[str] = ()
    partly_read: bool = False
    # An issue is opened by checks alone, so one that `strict` holds back must not pass.
    by_checks_alone: bool = False


def judge(concluded: Concluded, context: Context) -> Report:
    checks = with_creep(weighed(concluded.checks, context.other_runs), context.versions)
    if context.by_checks_alone:
        checks = [_unless_held_back(check, context.unchecked) for check in checks]
    only_by_target = _failing_only_in(context.by_target_rules, checks)
    # The comment's table of those has only metrics.
    problems = [check for check in only_by_target if not check.metrics][:_MOST_NOTES]
    said = [f"By the target branch's rules, `{c.name}` says: {c.problem}" for c in problems]
    if context.partly_read and all(check.status == "pass" for check in checks):
        said.append("GitLab failed on a part of this report, so it is no pass. Try again.")
    report = Report(
        checks,
        golden_changes=with_creep(context.golden_changes, context.versions),
        pipeline_shift=concluded.shifts.pipeline,
        platform_shifts=concluded.shifts.platforms,
        pipeline=context.pipelines[0] if context.pipelines else None,
        other_pipelines=list(context.pipelines[1:]),
        not_run=list(context.not_run),
        notes=[*context.notes, *said],
        unchecked=list(context.unchecked),
        goldens=context.goldens,
        findings=with_differences(findings_of(checks), checks, context.beside),
        baseline=context.other_runs.baseline,
        under_target_rules=only_by_target,
        conflicts=list(context.conflicts),
        conflict_commands=list(context.conflict_commands),
        name=context.name,
        partly_read=context.partly_read,
        out_of_date=list(context.out_of_date),
    )
    report = with_commands(report, context.command)
    # These come last, since no command may name a check that a refresh would not find.
    return replace(report, checks=[*checks, *map(conclude, context.open_failures)])


def _unless_held_back(check: Check, unchecked: Sequence[Unchecked]) -> Check:
    blocking = [entry for entry in unchecked if entry.strict and entry.check == check.name]
    if not blocking or check.status != "pass":
        return check
    problem = " ".join(f"`{entry.name}` {entry.reason.rstrip('.')}." for entry in blocking[:3])
    return replace(check, status="error", problem=problem)


def _failing_only_in(by_target: Sequence[Check], own: Sequence[Check]) -> list[Check]:
    failed = {(check.url, m.name, m.row) for check in own for m in check.at_fault}
    judged = {(check.url, m.name, m.row) for check in own for m in check.metrics if m.target_range}
    own_jobs, checks = {check.url for check in own if check.url}, []
    for check in by_target:
        metrics = [
            m
            for m in check.metrics
            if m.failed
            and (key := (check.url, m.name, m.row)) not in failed
            and not (key in judged and is_in_doubt(m))  # the spread goes first there too
        ]
        if check.status == "fail" and metrics:
            checks.append(replace(check, metrics=metrics, refreshable=False))
        elif check.status == "error" and check.url not in own_jobs:
            checks.append(replace(check, metrics=[], refreshable=False))
    return checks
