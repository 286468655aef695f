"""Why a check fails, as far as its own numbers tell."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bot.judge.metrics import guard
from bot.judge.metrics.movement import SPIKE, manner, movement, rounds
from bot.judge.metrics.shift import ROUNDING
from bot.judge.metrics.tolerance import past_warmup
from bot.model import MetricResult
from bot.model.report import Cause


class Words(NamedTuple):
    title: str
    advice: str | None = None
    gets_a_command: bool = True


# The gravest comes first.
CAUSES: dict[Cause, Words] = {
    "broken": Words("🛑 Broken", "Fix or retry the job.", gets_a_command=False),
    "regression": Words("❌ Regression"),
    "flaky": Words(
        "🎲 Flaky",
        "A refresh will not help. `mrbot tune` fits the rules to the noise.",
        gets_a_command=False,
    ),
    "improvement": Words("📈 Improvement", "Refresh, unless it is too good to be true."),
    "inherited": Words("↩️ Inherited", "This merge request did not cause it.", gets_a_command=False),
    "numerics": Words("🔢 Numerics"),
}
NEVER_REFRESHED = tuple(cause for cause, words in CAUSES.items() if not words.gets_a_command)


def cause_of_metric(result: MetricResult) -> Cause:
    if result.status in ("short", "missing", "invalid"):
        return "broken"
    if result.status == "non-finite":
        in_the_run = result.actual is None or not math.isfinite(result.actual)
        return "broken" if in_the_run else "regression"
    if result.status in ("new", "out-of-bounds") or result.note or result.leak:
        return "regression"
    if result.rule.watches_training:
        return "regression"  # a third of real bugs lower the loss
    if manner(result) == "rounding":
        return "numerics"
    return "improvement" if _is_better(result) and not is_too_good(result) else "regression"


def _is_better(result: MetricResult) -> bool:
    """It is better on the whole and lastingly at the end, and no step is much worse."""
    moved, rule = movement(result), result.rule
    if moved is None or manner(result) != rule.direction:
        return False
    if not (rule.two_sided or result.past_factor):  # then it failed where it is worse
        return False
    gain = 1 if rule.direction == "higher" else -1
    worst = min(gain * moved.highest, gain * moved.lowest)
    least = ROUNDING if rounds(result) else 0
    return gain * moved.mean > 0 and gain * moved.lasting > least and worst >= -SPIKE


def is_too_good(result: MetricResult) -> bool:
    """Tell whether it is ten times better, is zero, or has changed its sign."""
    curve, rule = result.curve, result.rule
    if curve is not None and rule.reduce == "steps":
        kept = past_warmup(curve.steps, rule)
        golden, actual = curve.golden[kept], curve.actual[kept]
    else:
        golden, actual = np.array([[result.golden], [result.actual]], float)
    is_better = actual > golden if rule.direction == "higher" else actual < golden
    return bool((is_better & (guard.factors(golden, actual, rule) >= guard.TOO_GOOD)).any())


def cause_of(failed: Sequence[MetricResult]) -> Cause:
    """Rounding in one metric does not spoil an improvement in another."""
    causes = {cause_of_metric(result) for result in failed}
    return next((cause for cause in CAUSES if cause in causes), "broken")


def lead(failed: Sequence[MetricResult]) -> MetricResult:
    """Choose the metric that tells most. A chaotic one gives way to a real change."""
    cause = cause_of(failed)

    def rank(result: MetricResult) -> tuple[bool, bool, float]:
        return (
            result.rule.traits.is_chaotic,
            not result.rule.traits.tells_of_training,
            -size(result),
        )

    chosen = min((result for result in failed if cause_of_metric(result) == cause), key=rank)
    better = [result for result in failed if cause_of_metric(result) == "improvement"]
    if cause == "regression" and chosen.rule.traits.is_chaotic and better:
        return min(better, key=rank)
    return chosen


def regressions_beside(failed: Sequence[MetricResult], chosen: MetricResult) -> list[MetricResult]:
    """List what regressed apart from the lead. A chaotic metric counts only as the sole reason."""
    is_sole_reason = cause_of_metric(chosen) == "improvement"
    return [
        result
        for result in failed
        if result.name != chosen.name
        and not is_its_inverse(result, chosen)
        and cause_of_metric(result) == "regression"
        and (is_sole_reason or not result.rule.traits.is_chaotic)
    ]


def is_its_inverse(one: MetricResult, other: MetricResult) -> bool:
    """A time and its throughput tell of one slowdown."""
    if {one.rule.kind, other.rule.kind} != {"time", "throughput"} or one.row != other.row:
        return False
    if one.status != other.status or not (one.change and other.change):
        return False
    return math.isclose((1 + one.change) * (1 + other.change), 1, rel_tol=0.05)


def size(result: MetricResult) -> float:
    moved = movement(result)
    if moved is None:
        return math.inf
    return (
        abs(moved.furthest) if manner(result) == "spike" else max(abs(moved.mean), abs(moved.end))
    )
