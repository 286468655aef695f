"""Each group of failing checks in words: how many, how much, from where, and what to do."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from bot import numbers
from bot.judge import shared
from bot.judge.causes import CAUSES, cause_of_metric, is_too_good, regressions_beside
from bot.judge.grouping import Group, groups_of
from bot.judge.metrics.movement import UNGROWN, Movement, manner, movement
from bot.model import Check, Finding, MetricResult
from bot.text import count, listed

_STANDS_OUT = 5  # a step that is this many times as far off as the whole is worth a word
_NO_SHIFT = 0.0001  # the digits of a smaller one tell nothing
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


def findings_of(checks: Sequence[Check]) -> list[Finding]:
    groups = groups_of(checks)
    return list(_with_shared(checks, groups))


def _finding(group: Group) -> Finding:
    key, checks = group.key, [member.check for member in group.members]
    leads = [member.lead for member in group.members if member.lead]
    where = f"`{checks[0].name}`" if len(checks) == 1 else count(len(checks), "check")
    sentences: list[str | None]
    if not leads:
        sentences = [f"The run is broken in {where}.", *_most_said([c.problem for c in checks])]
    elif key.cause == "numerics":
        sentences = [_rounding(leads, where)]
    else:
        rows = _rows_like_the_leads(group)
        if len(rows) > len(checks):
            where = f"{count(len(rows), 'rank' if rows[0].ranked else 'row')} of {where}"
        verb = _VERBS.get(key.manner or manner(leads[0]), "differs")
        if len(rows) == 1 and not checks[0].url and verb in ("is higher", "is lower"):
            verb += " than"  # on disk, a check has its golden's name
        sentences = [
            "Training changed." if _is_training(group) else None,
            f"`{key.metric}` {verb} in {where}{_how_much(group, rows)}.",
            "That is far beyond the others." if group.is_outlier else None,
            _start(group, leads),
            _beside(group),
        ]
        if key.cause == "broken" and cause_of_metric(leads[0]) != "broken":
            sentences += _most_said([check.problem for check in checks])
    sentences += _most_said([check.why_cause for check in checks])
    summary = " ".join(filter(None, sentences))
    metric = key.metric or (leads[0].name if leads else None)
    advice = " ".join(filter(None, [CAUSES[key.cause].advice, *_way_out(group, leads)])) or None
    if key.cause == "flaky" and checks[0].tuned_rules:
        rules = ", ".join(f"`{rule}`" for rule in checks[0].tuned_rules)
        advice = f"{advice} For `{checks[0].name}`, the rule under `metrics` would be {rules}."
    if key.manner in ("short", "missing") and all(check.golden for check in checks):
        advice = f"{advice} If it logs less on purpose, name it with `--allow-shrink` in a refresh."
    return Finding(key.cause, [check.name for check in checks], summary, metric, advice=advice)


def _is_training(group: Group) -> bool:
    lead = group.members[0].lead
    if lead is None or group.key.cause != "regression" or group.key.resumed:
        return False
    has_moved = lead.status in ("regressed", "changed")
    return has_moved and lead.rule.watches_training and lead.rule.two_sided


def _way_out(group: Group, leads: list[MetricResult]) -> Iterator[str]:
    """Say why a default fails it, and how to choose otherwise."""
    if not leads or group.key.cause not in ("regression", "improvement"):
        return
    lead = leads[0]
    failed = [result for member in group.members for result in member.check.at_fault]
    if _is_training(group):
        if group.key.manner == "lower":
            yield "Bugs lower a loss too, as leaked labels do."
        yield "If the job is meant to vary, give the loss an `rtol`, or let `mrbot tune` fit one."
    elif group.key.manner == lead.rule.direction and is_too_good(lead):
        yield "That is too good to be true: check its unit, and that the job did all its work."
        return
    elif lead.past_factor and not (lead.rule.guard or lead.fails_by_spread):
        yield "A change this large needs a look, whichever way it goes."
    if all(m.rule.traits.is_speed and not (m.rule.gate_by or m.fails_by_spread) for m in failed):
        names = listed(dict.fromkeys(result.name for result in failed), 3)
        yield f"On a noisy machine, the rule `gate: false` for {names} stops this."


def _rows_like_the_leads(group: Group) -> list[MetricResult]:
    """List each lead, and after it the other rows of its table that moved in the same way."""

    def change(result: MetricResult) -> tuple[str, str, str]:
        return result.name, result.status, manner(result)

    rows = []
    for check, lead, _ in group.members:
        if lead:
            wanted = change(lead)
            others = (result for result in check.at_fault if result is not lead)
            rows += [lead, *(result for result in others if change(result) == wanted)]
    return rows


def _beside(group: Group) -> str | None:
    """One metric leads, but must not hide a regression of another, which its command takes too."""
    worse = [
        result
        for check, lead, _ in group.members
        if lead
        for result in regressions_beside(check.at_fault, lead)
    ]
    if not worse or group.key.cause in ("inherited", "flaky"):
        return None
    names = dict.fromkeys(result.name for result in worse)
    moves = [moved for moved in map(movement, worse) if moved]
    text = f"There is also a regression of {listed(names, 3)}"
    if len(names) > 1 or not moves:
        return f"{text}."
    average = "" if moves[0].start is None else " on average"
    return f"{text}: {_range([moved.mean for moved in moves])}{average}."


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
    if not curves:
        return f"{text}."
    shift = max(max(abs(moved.mean), abs(moved.end)) for moved in curves)
    if shift < _NO_SHIFT:
        return f"{text}, and under {numbers.share(_NO_SHIFT)} on average and at the end."
    return f"{text}, {_mean_and_end(curves)}."


def _unsigned(ratio: float) -> str:
    return numbers.percent(ratio).removeprefix("+")


def _how_much(group: Group, leads: list[MetricResult]) -> str:
    if group.key.manner == "missing":
        return ""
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
    return f": {_mean_and_end(moves)}{_worst_step(group, leads[0], moves)}"


def _worst_step(group: Group, lead: MetricResult, moves: list[Movement]) -> str:
    """Tell of a single step where the mean and the end do not explain the cause."""
    direction = lead.rule.direction
    whole = max(max(abs(moved.mean), abs(moved.end)) for moved in moves)
    if lead.fails_by_shift and lead.shift and whole <= lead.shift.limit:
        return f", but {numbers.shift(lead.shift)}"
    if group.key.manner == direction and group.key.cause == "regression":
        worse = [moved.highest if direction == "lower" else -moved.lowest for moved in moves]
        if max(worse) > UNGROWN:
            return f", but {_unsigned(max(worse))} worse at one step"
    furthest = max((moved.furthest for moved in moves), key=abs)
    stands_out = group.is_outlier or abs(furthest) > _STANDS_OUT * whole
    if stands_out or group.key.manner in ("spike", "mixed"):
        return f", and {numbers.percent(furthest)} at the worst step"
    return ""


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
    """Only the step before any update of the weights tells the forward pass from the rest."""
    firsts = {moved.first_step for moved in map(movement, leads) if moved}
    if group.key.start == "late":
        begins = {moved.begins for moved in map(movement, leads) if moved and moved.begins}
        later = " or later" if len(begins) > 1 else ""
        return f"It is equal at first, and differs from step {min(begins, default=0)}{later}."
    if not group.key.start or group.key.resumed or not firsts <= {0, 1}:
        return _first_miss(group, leads)
    step = f"step {firsts.pop()}" if len(firsts) == 1 else "the first step"
    if group.key.start == "differs":
        return f"It differs from {step}: data, initialisation or the model."
    if group.key.start == "equal":
        return f"{step.capitalize()} is equal: the backward pass or the optimiser."
    within = numbers.share(UNGROWN)
    return f"{step.capitalize()} is within {within}, so the difference grows in training."


def _first_miss(group: Group, leads: list[MetricResult]) -> str | None:
    steps = {lead.first_step for lead in leads if lead.first_step is not None}
    rule = leads[0].rule
    is_shift = group.key.manner in ("higher", "lower", "spike", "mixed")
    if not steps or not is_shift or rule.reduce != "steps" or rule.traits.is_chaotic:
        return None
    unit = "step" if rule.traits.has_distance else "token"
    return f"It fails from {unit} {min(steps)}{' or later' if len(steps) > 1 else ''}."


def _with_shared(checks: Sequence[Check], groups: list[Group]) -> Iterator[Finding]:
    """One change can move its tests in different ways, so all failing checks are tried together."""
    passing = [check for check in checks if check.status == "pass" and not check.cause]
    failing = [member.check for group in groups for member in group.members]
    passing = shared.unlike(passing, failing)
    for_all = shared.shared(failing, passing)
    for group in groups:
        own = failing if for_all else [member.check for member in group.members]
        settings = list(map(str, for_all or shared.shared(own, passing, tries=len(groups))))
        finding = _finding(group)
        if settings:
            sentence = _shared_sentence(settings, own, passing, len(groups) > 1 and bool(for_all))
            finding = replace(finding, shared=settings, shared_sentence=sentence)
        yield finding


def _shared_sentence(
    settings: list[str], failing: list[Check], passing: list[Check], across_findings: bool
) -> str:
    who = f"All {len(failing):,} failing checks" if across_findings else f"All {len(failing):,}"
    return f"{who} have {listed(settings)}; none of the {len(passing):,} that pass does."
