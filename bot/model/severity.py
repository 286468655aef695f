"""What "worst first" means."""

import math
from collections.abc import Iterable

from bot.model import Check, MetricResult

BROKEN = ("non-finite", "invalid", "missing", "short", "out-of-bounds")
_WORST_FIRST = (*BROKEN, "differs", "drifted", "within", "improved", "new", "identical")


def severity(result: MetricResult) -> tuple[bool, int, float]:
    """Return a sort key: the smaller, the worse."""
    grade: str = result.status
    if result.status in ("regressed", "changed"):
        grade = "drifted" if result.drifted else "differs"
    if result.change is None or not result.rule.traits.has_distance:
        size = math.inf
    else:
        size = abs(result.change)
    harmless = not result.failed and result.status not in BROKEN
    return harmless, _WORST_FIRST.index(grade), -size


def worst_first(checks: Iterable[Check]) -> list[Check]:
    return sorted(
        checks, key=lambda check: min(map(severity, check.metrics), default=(False, 0, 0))
    )
