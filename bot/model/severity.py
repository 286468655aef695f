"""What "worst first" means."""

import math
from collections.abc import Iterable

from bot.model import Check, MetricResult

_BROKEN = ("non-finite", "invalid", "missing", "short", "out-of-bounds")


def severity(result: MetricResult) -> tuple[bool, int, float]:
    """A sort key: the smaller, the worse."""
    if result.status in _BROKEN:
        rank = _BROKEN.index(result.status)
    elif result.status in ("regressed", "changed"):
        rank = 6 if result.drifted else 5
    else:
        rank = {"improved": 8, "new": 9, "identical": 10}.get(result.status, 7)
    size = math.inf if result.change is None or result.rule.kind == "tokens" else abs(result.change)
    return not result.failed and result.status not in _BROKEN, rank, -size


def worst_first(checks: Iterable[Check]) -> list[Check]:
    return sorted(
        checks, key=lambda check: min(map(severity, check.metrics), default=(False, 0, 0))
    )
