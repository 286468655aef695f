"""The commands that a report offers. Each takes just what it stands beside."""

import shlex
from collections.abc import Iterator
from typing import NamedTuple

from bot import patterns
from bot.judge.grouping import NEVER_REFRESHED
from bot.model import Check, Finding, MetricResult, Report
from bot.text import listed, typable


class Demands(NamedTuple):
    """What a refresh takes beyond the usual, such as "the role Maintainer"."""

    always: str | None = None
    of_regressions: str | None = None


NO_DEMANDS = Demands()


def add_commands(report: Report, demands: Demands) -> None:
    by_name = {check.name: check for check in report.checks}
    causes = {finding.cause for finding in report.findings}
    report.offers_bare_command = (
        len(causes) <= 1 and causes.isdisjoint(NEVER_REFRESHED) and not _overruled(report.checks)
    )
    for finding in report.findings:
        if finding.cause not in NEVER_REFRESHED:
            _offer(report, finding, [by_name[name] for name in finding.checks], demands)
    others = [check for check in report.checks if check.refreshable and not check.cause]
    if others and report.command and not report.offers_bare_command:
        report.other_command = _joined(report.command, _for_others(report, others))


def _offer(report: Report, finding: Finding, checks: list[Check], demands: Demands) -> None:
    if refusal := checks[0].why_no_refresh:
        which = "it" if len(checks) == 1 else "them"
        alike = all(check.why_no_refresh == refusal for check in checks)
        reason = refusal if alike else f"in `{checks[0].name}`, {refusal}"
        finding.advice = f"No refresh takes {which}: {reason}."
        return
    overruled = _overruled(checks)
    wanted = [check for check in checks if check.refreshable and check.name not in overruled]
    if not wanted or not report.command:
        return
    finding.command = _joined(report.command, _arguments(report, finding, wanted))
    advice = [finding.advice]
    if overruled:
        finding.left_out = (
            "Checks that share a golden disagree, and it can hold only one run."
            f" The command leaves out {listed(overruled, 3)}."
        )
        advice.append(finding.left_out)
    if needed := demands.of_regressions if finding.cause == "regression" else demands.always:
        advice.append(f"Accepting it takes {needed}.")
    finding.advice = " ".join(filter(None, advice)) or None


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
    if not _depends_on_peers(wanted):
        if _names_just(wanted, others):
            candidates.append([*cause, *(check.name for check in wanted)])
        if _names_just(others, wanted):
            candidates.append([*cause, *_excluding(others)])
    return _shortest(candidates or [list(_picks(wanted))])


def _for_others(report: Report, wanted: list[Check]) -> list[str]:
    """These are the new goldens, and the new and improved metrics of checks that pass."""
    overruled = _overruled(wanted)
    wanted = [check for check in wanted if check.name not in overruled]
    names = {check.name for check in wanted}
    rest = [check for check in report.checks if check.name not in names]
    if all(check.status == "no-golden" for check in wanted) and _names_just(wanted, rest):
        return [check.name for check in wanted]
    candidates = [list(_picks(wanted))]
    shared_goldens = {check.golden for check in wanted}
    unwanted = [c for c in rest if c.golden and (c.cause or c.golden in shared_goldens)]
    if _names_just(unwanted, wanted) and not _depends_on_peers(rest + wanted):
        candidates.append(_excluding(unwanted))
    return _shortest(candidates)


def _shortest(candidates: list[list[str]]) -> list[str]:
    return min(candidates, key=lambda words: len(" ".join(words)))


def _depends_on_peers(checks: list[Check]) -> bool:
    """A signal of speed is set against the jobs that are read, and names would change those."""
    rules = (result.rule for check in checks for result in check.metrics)
    return any(rule.gate_signal and rule.traits.is_speed for rule in rules)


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


def _picks(checks: list[Check]) -> Iterator[str]:
    for check in checks:
        for result in check.metrics:
            if result.needs_refresh:
                metric = f"{result.name} [{result.row}]" if result.row else result.name
                yield f"--pick={typable(check.name)}={typable(metric)}"
