"""Why a check fails, as far as its own numbers tell."""

import math
from collections.abc import Sequence

from bot.compare.movement import SPIKE, manner, movement
from bot.model import MetricResult
from bot.model.report import Cause

_GRAVEST_FIRST: tuple[Cause, ...] = ("broken", "regression", "improvement", "numerics")


def cause_of_metric(result: MetricResult) -> Cause:
    if result.status in ("short", "missing", "invalid"):
        return "broken"
    if result.status == "non-finite":
        in_the_run = result.actual is None or not math.isfinite(result.actual)
        return "broken" if in_the_run else "regression"
    if result.status in ("new", "out-of-bounds") or result.note or result.leak:
        return "regression"
    if manner(result) == "rounding":
        return "numerics"
    return "improvement" if _is_better(result) else "regression"


def _is_better(result: MetricResult) -> bool:
    """It is better on the whole and at the end, and no step is much worse."""
    moved, direction = movement(result), result.rule.direction
    if moved is None or manner(result) != direction:
        return False
    worst = moved.highest if direction == "lower" else -moved.lowest
    return worst <= SPIKE


def cause_of(failed: Sequence[MetricResult]) -> Cause:
    """Rounding in one metric does not spoil an improvement in another."""
    causes = {cause_of_metric(result) for result in failed}
    return next((cause for cause in _GRAVEST_FIRST if cause in causes), "broken")


def lead(failed: Sequence[MetricResult]) -> MetricResult:
    """Choose the metric that tells most of the check. A chaotic one must be the only cause."""
    cause = cause_of(failed)

    def rank(result: MetricResult) -> tuple[bool, bool, float]:
        return (
            result.rule.traits.is_chaotic,
            not result.rule.traits.tells_of_training,
            -size(result),
        )

    return min((result for result in failed if cause_of_metric(result) == cause), key=rank)


def size(result: MetricResult) -> float:
    moved = movement(result)
    if moved is None:
        return math.inf
    return (
        abs(moved.furthest) if manner(result) == "spike" else max(abs(moved.mean), abs(moved.end))
    )
