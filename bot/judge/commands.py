"""The commands that a report offers. Each takes just what it stands beside."""

import posixpath
import shlex
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

from bot import patterns
from bot.judge.causes import NEVER_REFRESHED
from bot.model import Check, Finding, MetricResult, Report
from bot.text import listed, typable

LONGEST_COMMAND = 50_000  # characters
_ROOM = LONGEST_COMMAND - 5_000  # for the arguments; the rest is for the start, and for a reason
_ONLY_A_PART = "One command cannot name all of it, so the next report offers the rest."


class Command(NamedTuple):
    """How a refresh of these results starts, and what it takes, such as "the role Maintainer"."""

    start: str
    demands: str | None = None
    demands_of_regressions: str | None = None
    answer_url: str | None = None  # of the pipeline whose manual job answers it
    is_local: bool = False  # it is for a shell, not for a comment
    patch_url: str | None = None  # of a patch that does what the bare command does


def with_commands(report: Report, command: Command | None) -> Report:
    causes = {finding.cause for finding in report.findings}
    is_plain = len(causes) <= 1 and causes.isdisjoint(NEVER_REFRESHED)
    report = replace(
        report,
        command=command.start if command else None,
        answer_url=command.answer_url if command else None,
        offers_bare_command=is_plain and not _overruled(report.checks),
    )
    if command and command.patch_url:
        apply = shlex.join(["git", "apply", posixpath.basename(command.patch_url)])
        report = replace(report, patch_url=command.patch_url, patch_command=apply)
    by_name = {check.name: check for check in report.checks}
    findings = [
        _with_command(report, finding, [by_name[name] for name in finding.checks], command)
        for finding in report.findings
    ]
    others = [check for check in report.checks if check.refreshable and not check.cause]
    for_others = None
    if others and command and not report.offers_bare_command:
        for_others = _joined(command.start, _fitting(_for_others(report, others)))
    notes = report.notes + (_for_failed_jobs(report, command) if command else [])
    return replace(report, findings=findings, other_command=for_others, notes=notes)


def _for_failed_jobs(report: Report, command: Command) -> list[str]:
    """No other command takes a failed job's run as a first golden, since it may have crashed."""
    new = [c for c in report.checks if c.status == "no-golden" and not c.why_no_refresh]
    wanted = [check for check in new if not check.refreshable]
    names = [check.name for check in wanted]
    if not wanted:
        return []
    if not _names_just(wanted, [check for check in report.checks if check.name not in names]):
        names = list(_picks(wanted))
    offer = _joined(command.start, _fitting(names))
    return [f"If a job failed only because it has no golden, name it to create one: `{offer}`"]


def _with_command(
    report: Report, finding: Finding, checks: list[Check], command: Command | None
) -> Finding:
    if finding.cause in NEVER_REFRESHED:
        return finding
    if refusal := checks[0].why_no_refresh:
        which = "it" if len(checks) == 1 else "them"
        alike = all(check.why_no_refresh == refusal for check in checks)
        reason = refusal if alike else f"in `{checks[0].name}`, {refusal}"
        return replace(finding, advice=f"No refresh takes {which}: {reason}.")
    overruled = _overruled(checks)
    wanted = [check for check in checks if check.refreshable and check.name not in overruled]
    if not wanted or command is None:
        return finding
    left_out = None
    if overruled:
        left_out = (
            "Checks that share a golden disagree, and it can hold only one run."
            f" The command leaves out {listed(overruled, 3)}."
        )
    whole = _arguments(report, finding, wanted)
    arguments = _fitting(whole)
    if arguments != whole:
        left_out = f"{left_out or ''} {_ONLY_A_PART}".strip()
    needed = command.demands_of_regressions if finding.cause == "regression" else command.demands
    advice = finding.advice, left_out, needed and f"Accepting it takes {needed}."
    return replace(
        finding,
        command=_joined(command.start, arguments),
        advice=" ".join(filter(None, advice)) or None,
        left_out=left_out,
    )


def _overruled(checks: list[Check]) -> list[str]:
    """Name the checks whose numbers are not those that another would write to the same golden."""
    by_golden: dict[str, list[Check]] = {}
    for check in checks:
        if check.golden and check.metrics and not check.why_no_refresh:
            by_golden.setdefault(check.golden, []).append(check)
    names = []
    for sharing in by_golden.values():
        kept: list[Check] = []
        for check in sorted(sharing, key=lambda check: not check.refreshable):
            if any(_disagree(check, other) for other in kept):
                names.append(check.name)
            else:
                kept.append(check)
    return names


def _disagree(one: Check, other: Check) -> bool:
    theirs = {(result.name, result.row): result for result in other.metrics}
    for result in one.metrics:
        rival = theirs.get((result.name, result.row))
        is_written = rival and (result.needs_refresh or rival.needs_refresh)
        if rival and is_written and _numbers(result) != _numbers(rival):
            return True
    return False


def _numbers(result: MetricResult) -> list[float | None]:
    return [result.actual, *(result.curve.actual.tolist() if result.curve else [])]


def _joined(command: str, arguments: list[str]) -> str:
    return f"{command} {shlex.join(arguments)}".strip()


def _arguments(report: Report, finding: Finding, wanted: list[Check]) -> list[str]:
    refreshable = [check for check in report.checks if check.refreshable]
    if report.offers_bare_command and len(report.findings) == 1 and len(refreshable) == len(wanted):
        return []
    names = {check.name for check in wanted}
    # An excuse rests on other runs, which may be gone by the time of the command.
    rivals = (finding.cause, "inherited", "flaky")
    others = [
        check
        for check in report.checks
        if check.cause in rivals and check.golden and check.name not in names
    ]
    cause = ["--cause", finding.cause]
    if not others:
        return cause
    candidates = []
    if _names_just(wanted, others):
        candidates.append([*cause, *(check.name for check in wanted)])
    all_but = [*cause, *_excluding(others)]
    if _length(all_but) <= _ROOM and _names_just(others, wanted):
        candidates.append(all_but)
    return _shortest(candidates or [_picks(wanted)])


def _for_others(report: Report, wanted: list[Check]) -> list[str]:
    """These are the new goldens, and the new and improved metrics of checks that pass."""
    overruled = _overruled(wanted)
    wanted = [check for check in wanted if check.name not in overruled]
    names = {check.name for check in wanted}
    rest = [check for check in report.checks if check.name not in names]
    if all(check.status == "no-golden" for check in wanted) and _names_just(wanted, rest):
        return [check.name for check in wanted]
    candidates = [_picks(wanted)]
    shared_goldens = {check.golden for check in wanted}
    unwanted = [c for c in rest if c.golden and (c.cause or c.golden in shared_goldens)]
    if _length(_excluding(unwanted)) <= _ROOM and _names_just(unwanted, wanted):
        candidates.append(_excluding(unwanted))
    return _shortest(candidates)


def _shortest(candidates: list[list[str]]) -> list[str]:
    return min(candidates, key=_length)


def _length(words: list[str]) -> int:
    return len(shlex.join(words))


def _fitting(words: list[str]) -> list[str]:
    """Drop the last names or picks of a command that would be refused for its length.

    Exclusions are offered only if they fit, since a part of them would take more than was meant.
    """
    lengths = accumulate(len(shlex.quote(word)) + 1 for word in words)
    return [word for word, length in zip(words, lengths, strict=True) if length <= _ROOM + 1]


def _excluding(checks: list[Check]) -> list[str]:
    return [word for check in checks for word in ("--exclude", check.name)]


def _names_just(wanted: list[Check], others: list[Check]) -> bool:
    """A name in a command is a glob over checks and jobs, so it may take more than was meant."""
    theirs = {name for other in others for name in (other.name, other.job or "")}
    for check in wanted:
        name = check.name
        if typable(name) != name or name.startswith(("-", "\u2013", "\u2014")) or name in theirs:
            return False
        if patterns.is_glob(name) and any(patterns.matches(name, other) for other in theirs):
            return False
    return True


def _picks(checks: list[Check]) -> list[str]:
    """Where naming each row would be too long, a metric's passing rows are taken with it."""
    exact = list(_each_pick(checks, by_row=True))
    return exact if _length(exact) <= _ROOM else list(_each_pick(checks, by_row=False))


def _each_pick(checks: list[Check], *, by_row: bool) -> Iterator[str]:
    for check in checks:
        wanted = [result for result in check.metrics if result.needs_refresh]
        left = [result for result in check.metrics if not result.needs_refresh]
        partly = {result.name for result in left if by_row or not result.passed}
        names = (f"{r.name} [{r.row}]" if r.row and r.name in partly else r.name for r in wanted)
        for name in dict.fromkeys(names):
            yield f"--pick={typable(check.name)}={typable(name)}"
