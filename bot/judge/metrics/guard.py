"""A number that is off by a whole factor needs a look, whichever way it went."""

import numpy as np

from bot.judge.metrics.tolerance import Array, relative_change
from bot.model import MetricResult, Rule
from bot.model.defaults import is_difference, is_spread, is_tail

TWICE = 2
_TAIL = 5  # one slow request moves it
TOO_GOOD = 10
# Steps below these shares of a curve's median do not count. A score starts out by chance.
_NEGLIGIBLE, _BY_CHANCE = 0.05, 0.25
_ENOUGH_FOR_QUARTERS = 8


def has_a_scale(result: MetricResult, golden: Array) -> bool:
    """Tell whether a ratio to its golden means something."""
    return measures_a_level(result) and not hovers(result.name, golden)


def measures_a_level(result: MetricResult) -> bool:
    name = result.name
    return not (result.rule.bookkeeping or is_spread(name, result.row) or is_difference(name))


def hovers(name: str, golden: Array) -> bool:
    if is_difference(name) or not golden.any():
        return True
    return (
        len(golden) > 2
        and golden.min() < 0
        and int(np.count_nonzero(np.diff(np.sign(golden[golden != 0])))) > 1
    )


def factors(golden: Array, actual: Array, rule: Rule) -> Array:
    """Return how many times off each number is: infinity for zero, and for the other sign."""
    sizes = np.abs(golden), np.abs(actual)
    larger, smaller = np.maximum(*sizes), np.minimum(*sizes)
    with np.errstate(all="ignore"):
        times = np.where(np.sign(golden) == np.sign(actual), larger / smaller, np.inf)
        is_close = np.abs(actual - golden) <= max(rule.atol, rule.floor)
    share = _BY_CHANCE if rule.direction == "higher" else _NEGLIGIBLE
    is_tiny = len(golden) > 1 and larger < share * np.median(sizes[0])
    return np.where((golden == 0) | is_close | is_tiny, 1.0, times)


def check_twice_or_half(
    result: MetricResult, steps: Array | None, golden: Array, actual: Array
) -> None:
    """`golden` and `actual` are the numbers that the rule compares."""
    rule = result.rule
    if result.failed or result.status == "within" or not rule.traits.has_distance:
        return
    # A chosen tolerance stands. It does not ask for what is past it to pass.
    if rule.is_switched_off or (rule.tolerance_by and result.passed):
        return
    if not has_a_scale(result, golden):
        return
    if steps is not None and not rule.gate and len(golden) >= _ENOUGH_FOR_QUARTERS:
        # A tool leaves a curve ungated because its single steps are noisy.
        quarters = np.array_split(np.arange(len(golden)), 4)
        steps = steps[[quarter[0] for quarter in quarters]]
        golden, actual = (np.array([np.median(s[q]) for q in quarters]) for s in (golden, actual))
    is_a_tail = rule.kind not in ("memory", "throughput") and is_tail(result.name, result.row)
    limits = np.full(len(golden), _TAIL if is_a_tail else TWICE)
    if rule.traits.slower_when:
        limits[rule.traits.slower_when * (actual - golden) < 0] = TOO_GOOD
    _fail_past(result, limits, steps, golden, actual)


def check_guard(result: MetricResult, steps: Array | None, golden: Array, actual: Array) -> None:
    """Apply the rule's own `guard` to every step."""
    guard = result.rule.guard
    if guard and len(golden) and not result.failed and not hovers(result.name, golden):
        _fail_past(result, np.full(len(golden), guard), steps, golden, actual)


def _fail_past(
    result: MetricResult, limits: Array, steps: Array | None, golden: Array, actual: Array
) -> None:
    rule = result.rule
    times = factors(golden, actual, rule)
    past = times >= limits
    if not past.any():
        return
    worst = int(np.where(past, times, 0).argmax())
    result.golden, result.actual = float(golden[worst]), float(actual[worst])
    result.change = relative_change(result.golden, result.actual)
    result.past_factor = float(limits[worst])
    result.passed, result.drifted = False, False
    result.gate = not rule.is_switched_off
    moved = "higher" if result.actual > result.golden else "lower"
    if rule.direction == "none":
        result.status = "changed"
    else:
        result.status = "improved" if moved == rule.direction else "regressed"
    if steps is not None:
        result.first_step, result.worst_step = int(steps[past.argmax()]), int(steps[worst])
        result.misses = max(result.misses, int(past.sum()))
