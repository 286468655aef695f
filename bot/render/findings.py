"""Each group of failing checks in words: how many, how much, from where, and what to do."""

from collections.abc import Sequence

from bot.compare import shared
from bot.compare.causes import cause_of_metric
from bot.compare.grouping import Group, groups_of
from bot.compare.movement import Movement, manner, movement
from bot.model import Check, Finding, MetricResult, Report
from bot.render import numbers, offers
from bot.render.lines import Line
from bot.text import count, listed

_ADVICE = {
    "broken": "Fix or retry the job.",
    "inherited": "This merge request did not cause it.",
    "flaky": "A refresh will not help. `mrbot tune` fits the rules to the noise.",
    "improvement": "Refresh, unless it is too good to be true.",
}
_VERBS = {
    "higher": "is higher",
    "lower": "is lower",
    "spike": "is far off at single steps",
    "mixed": "differs",
    "rounding": "differs",
    "leak": "leaks",
    "short": "lacks steps",
    "missing": "is missing from the run",
    "non-finite": "holds NaN or infinity",
    "invalid": "is not valid",
    "out-of-bounds": "is out of bounds",
    "new": "is required, but has no golden value",
}


def add_findings(report: Report, regressions_take: str | None = None) -> None:
    """Their commands build on the report's own. `regressions_take` is such as "a reason"."""
    groups = groups_of(report.checks)
    report.findings = [_finding(group) for group in groups]
    _add_shared(report, groups)
    offers.add_commands(report, regressions_take)


def _finding(group: Group) -> Finding:
    key, checks = group.key, [member.check for member in group.members]
    leads = [member.lead for member in group.members if member.lead]
    where = f"`{checks[0].name}`" if len(checks) == 1 else count(len(checks), "check")
    if not leads:
        sentences = [f"The run is broken in {where}.", checks[0].problem]
    elif key.cause == "numerics":
        sentences = [_rounding(leads, where)]
    else:
        verb = _VERBS.get(key.manner or manner(leads[0]), "differs")
        sentences = [f"`{key.metric}` {verb} in {where}{_how_much(group, leads)}."]
        sentences.append(_beside(checks) if key.cause == "broken" else None)
        sentences.append(
            "That is far beyond the others." if group.is_outlier else _start(group, leads)
        )
    sentences += _most_said([check.why_cause for check in checks])
    summary = " ".join(filter(None, sentences))
    metric = key.metric or (leads[0].name if leads else None)
    return Finding(
        key.cause, [c.name for c in checks], summary, metric, advice=_ADVICE.get(key.cause)
    )


def _beside(checks: list[Check]) -> str | None:
    """A broken metric decides the cause, but must not hide a regression of another."""
    worse = [
        result
        for check in checks
        for result in check.at_fault
        if cause_of_metric(result) == "regression" and not result.rule.traits.is_chaotic
    ]
    moves = [moved.mean for moved in map(movement, worse) if moved]
    if not moves:
        return None
    names = listed(dict.fromkeys(result.name for result in worse), 3)
    return f"There is also a regression of {names}: {_range(moves)} on average."


def _most_said(sentences: list[str | None]) -> list[str]:
    """Give what holds for all checks, or else what holds for the worst, marked as such."""
    if len(set(sentences)) == 1:
        return list(filter(None, sentences[:1]))
    return [f"For the worst: {sentences[0]}"] if sentences[0] else []


def _rounding(leads: list[MetricResult], where: str) -> str:
    names = listed(dict.fromkeys(lead.name for lead in leads), 3)
    steady = (movement(lead) for lead in leads if not lead.rule.traits.is_chaotic)
    moves = [moved for moved in steady if moved]
    if not moves:
        return f"{names} differs at single steps in {where}, and keeps its level."
    worst = _unsigned(max(abs(moved.furthest) for moved in moves))
    names = listed(dict.fromkeys(lead.name for lead in leads if not lead.rule.traits.is_chaotic), 3)
    text = f"Only rounding errors differ in {where}: at most {worst} in {names}"
    curves = [moved for moved in moves if moved.start is not None]
    return f"{text}, {_mean_and_end(curves)}." if curves else f"{text}."


def _unsigned(ratio: float) -> str:
    return numbers.percent(ratio).removeprefix("+")


def _how_much(group: Group, leads: list[MetricResult]) -> str:
    if group.key.cause == "broken" or group.key.manner in ("new", "non-finite"):
        notes = {lead.note for lead in leads}
        return f": {leads[0].note}" if len(notes) == 1 and leads[0].note else ""
    if group.key.manner == "leak":
        rate = numbers.amount(max(lead.leak or 0 for lead in leads), leads[0].rule.unit)
        return f": {'up to ' if len(leads) > 1 else ''}{rate} a step"
    moves = [moved for moved in map(movement, leads) if moved]
    if not moves:
        return ""
    if any(moved.start is None for moved in moves):
        level = "its level is at " if leads[0].rule.traits.is_chaotic else ""
        return f": {level}{_range([moved.mean for moved in moves])}"
    text = f": {_mean_and_end(moves)}"
    if group.key.manner in ("spike", "mixed") or group.is_outlier:
        text += f", and {Line(group.members[0].check, leads[0]).change} at the worst step"
    return text


def _mean_and_end(moves: Sequence[Movement]) -> str:
    mean, end = _range([moved.mean for moved in moves]), _range([moved.end for moved in moves])
    return (
        f"{mean} on average and at the end"
        if mean == end
        else f"{mean} on average, {end} at the end"
    )


def _range(changes: list[float]) -> str:
    lowest, highest = numbers.percent(min(changes)), numbers.percent(max(changes))
    return lowest if lowest == highest else f"{lowest} to {highest}"


def _start(group: Group, leads: list[MetricResult]) -> str | None:
    steps = {moved.first_step for moved in map(movement, leads) if moved}
    step = f"step {steps.pop()}" if len(steps) == 1 else "the first step"
    if group.key.start == "differs":
        return f"It differs from {step}: data, initialisation or the model."
    if group.key.start == "equal":
        return f"{step.capitalize()} is equal: the backward pass or the optimiser."
    if group.key.start == "close":
        return f"{step.capitalize()} is within 0.1%, so the difference grows in training."
    return None


def _add_shared(report: Report, groups: list[Group]) -> None:
    """One change can move its tests in different ways, so all failing checks are tried together."""
    passing = [check for check in report.checks if check.status == "pass" and not check.cause]
    failing = [member.check for group in groups for member in group.members]
    for_all = shared.shared(failing, passing)
    for finding, group in zip(report.findings, groups, strict=True):
        checks = failing if for_all else [member.check for member in group.members]
        settings = for_all or shared.shared(checks, passing, tries=len(groups))
        if settings:
            finding.shared = list(map(str, settings))
            finding.shared_sentence = _shared_sentence(
                finding.shared, checks, passing, len(groups) > 1 and bool(for_all)
            )


def _shared_sentence(
    settings: list[str], failing: list[Check], passing: list[Check], across_findings: bool
) -> str:
    who = f"All {len(failing):,} failing checks" if across_findings else f"All {len(failing):,}"
    return f"{who} have {listed(settings)}; none of the {len(passing):,} that pass does."
