"""Failing checks, grouped by their cause and by the manner of their change."""

import math
from collections.abc import Sequence
from statistics import median
from typing import Literal, NamedTuple

from bot.judge import causes
from bot.judge.metrics.movement import UNGROWN, manner, movement
from bot.model import Check, MetricResult
from bot.model.report import Cause

# An outlier changed by over 20%, and by ten times as much as is usual among four or more.
_OUTLIER_SIZE, _OUTLIER_TIMES, _OUTLIER_AMONG = 0.2, 10, 4
_MOST_OUTLIERS = 3  # more than that are a finding together
Start = Literal["differs", "equal", "close", "late"]
_EARLY = 3  # a warm-up from a rate of zero keeps the first steps equal


class Key(NamedTuple):
    cause: Cause
    metric: str | None = None
    manner: str | None = None  # a manner of moving, or the status of a metric that has none
    start: Start | None = None  # how the first step compares, for a curve of training
    refused: bool = False  # no refresh may take its runs
    resumed: bool = False


class Member(NamedTuple):
    check: Check
    lead: MetricResult | None  # None if the run is broken as a whole
    size: float


class Group(NamedTuple):
    key: Key
    members: list[Member]  # worst first
    is_outlier: bool = False


def groups_of(checks: Sequence[Check]) -> list[Group]:
    members = [_member(check) for check in checks if check.cause]
    members.sort(key=lambda member: -member.size)
    outliers = _outliers(members)
    groups = [Group(_key(member), [member], is_outlier=True) for member in outliers]
    alone = {id(member) for member in outliers}
    by_key: dict[Key, list[Member]] = {}
    for member in members:
        if id(member) not in alone:
            by_key.setdefault(_key(member), []).append(member)
    groups += [Group(key, alike) for key, alike in by_key.items()]
    return sorted(groups, key=_gravity)


def _member(check: Check) -> Member:
    lead = causes.lead(check.at_fault) if check.at_fault else None
    return Member(check, lead, causes.size(lead) if lead else math.inf)


def _key(member: Member) -> Key:
    """Checks that no refresh takes stand apart, so that a command takes its whole finding."""
    check = member.check
    key = _key_of_change(check.cause or "broken", member.lead)
    if key.cause in causes.NEVER_REFRESHED:
        return key
    refused = check.why_no_refresh is not None
    return key._replace(refused=refused, resumed=refused and check.golden is None)


def _key_of_change(cause: Cause, lead: MetricResult | None) -> Key:
    if lead is None or cause == "numerics":
        return Key(cause)
    if cause in ("inherited", "flaky"):
        return Key(cause, lead.name)
    if lead.status not in ("regressed", "changed", "improved"):
        return Key(cause, lead.name, lead.status)
    return Key(cause, lead.name, "leak" if lead.leak else manner(lead), start_of(lead))


def start_of(result: MetricResult) -> Start | None:
    moved = movement(result)
    if moved is None or moved.start is None or not result.rule.traits.tells_of_training:
        return None
    if abs(moved.start) > UNGROWN:
        return "differs"
    if moved.equal_steps > _EARLY:
        return "late"
    return "close" if moved.start and not moved.equal_steps else "equal"


def _outliers(members: list[Member]) -> list[Member]:
    """Set each regression against the others of its metric, by their furthest steps."""
    by_metric: dict[str, list[tuple[Member, float]]] = {}
    for member in members:
        moved = movement(member.lead) if member.lead else None
        if member.lead and moved and member.check.cause in ("regression", "improvement"):
            by_metric.setdefault(member.lead.name, []).append((member, abs(moved.furthest)))
    outliers = []
    for alike in by_metric.values():
        if len(alike) >= _OUTLIER_AMONG:
            least = max(_OUTLIER_SIZE, _OUTLIER_TIMES * median(far for _, far in alike))
            beyond = [member for member, far in alike if far > least]
            outliers += beyond if len(beyond) <= _MOST_OUTLIERS else []
    return outliers


def _gravity(group: Group) -> tuple[bool, int, bool, bool, float]:
    """What is about a chaotic metric alone follows everything else."""
    leads = [member.lead for member in group.members if member.lead]
    chaotic = bool(leads) and all(lead.rule.traits.is_chaotic for lead in leads)
    of_training = any(lead.rule.traits.tells_of_training for lead in leads)
    gravity = list(causes.CAUSES).index(group.key.cause)
    if chaotic and any(_has_other_regressions(member) for member in group.members):
        return (
            False,
            list(causes.CAUSES).index("regression"),
            True,
            True,
            math.inf,
        )  # the last of those
    return chaotic, gravity, not of_training, not group.is_outlier, -group.members[0].size


def _has_other_regressions(member: Member) -> bool:
    return bool(member.lead and causes.regressions_beside(member.check.at_fault, member.lead))
