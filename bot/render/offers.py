"""The commands that a report offers. Each takes just what it stands beside."""

import shlex
from collections.abc import Iterator

from bot import patterns
from bot.model import Check, Finding, Report
from bot.text import count, typable

_NEVER_REFRESHED = ("broken", "inherited", "flaky")


def add_commands(report: Report, regressions_take: str | None) -> None:
    by_name = {check.name: check for check in report.checks}
    causes = {finding.cause for finding in report.findings}
    report.offers_bare_command = len(causes) <= 1 and causes.isdisjoint(_NEVER_REFRESHED)
    for finding in report.findings:
        checks = [by_name[name] for name in finding.checks]
        wanted = [check for check in checks if check.refreshable]
        if finding.cause in _NEVER_REFRESHED:
            continue
        if refused := [check for check in checks if check.why_no_refresh]:
            which = "it" if len(checks) == 1 else f"{count(len(refused), 'check')} of these"
            finding.advice = f"No refresh takes {which}: {refused[0].why_no_refresh}."
        if wanted and report.command:
            finding.command = _joined(report.command, _arguments(report, finding, wanted))
            if finding.cause == "regression" and regressions_take:
                finding.advice = (
                    f"{finding.advice or ''} Accepting it takes {regressions_take}.".strip()
                )
    others = [check for check in report.checks if check.refreshable and not check.cause]
    if others and report.command and not report.offers_bare_command:
        report.other_command = _joined(report.command, _for_others(report, others))


def _joined(command: str, arguments: list[str]) -> str:
    return f"{command} {shlex.join(arguments)}".strip()


def _arguments(report: Report, finding: Finding, wanted: list[Check]) -> list[str]:
    refreshable = [check for check in report.checks if check.refreshable]
    if len(report.findings) == 1 and len(refreshable) == len(wanted):
        return []
    names = {check.name for check in wanted}
    same_cause = [check for check in report.checks if check.cause == finding.cause]
    others = [check for check in same_cause if check.name not in names]
    cause = ["--cause", finding.cause]
    if not others:
        return cause
    candidates = [list(_picks(wanted))]
    if _names_just(wanted, others):
        candidates.append([*cause, *(check.name for check in wanted)])
    if _names_just(others, wanted):
        candidates.append([*cause, *_excluding(others)])
    exact = candidates[1:] or candidates
    return min(exact, key=lambda words: len(" ".join(words)))


def _for_others(report: Report, wanted: list[Check]) -> list[str]:
    """These are the new goldens, and the new metrics of checks that pass."""
    failing = [check for check in report.checks if check.cause]
    rest = [check for check in report.checks if not check.refreshable or check.cause]
    if all(check.status == "no-golden" for check in wanted) and _names_just(wanted, rest):
        return [check.name for check in wanted]
    candidates = [list(_picks(wanted))]
    if _names_just(failing, wanted):
        candidates.append(_excluding(failing))
    return min(candidates, key=lambda words: len(" ".join(words)))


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
            if result.failed or result.status == "new":
                metric = f"{result.name} [{result.row}]" if result.row else result.name
                yield f"--pick={typable(check.name)}={typable(metric)}"
