"""Do the arithmetic of a rule."""

import math
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bot.model import Rule

Array = NDArray[Any]


def median(values: Sequence[float] | Array) -> float:
    """Do as `np.median` does, which takes ten times as long for a short curve."""
    ordered = np.sort(values)
    if not len(ordered) or math.isnan(ordered[-1]):
        return math.nan
    low, high = float(ordered[(len(ordered) - 1) // 2]), float(ordered[len(ordered) // 2])
    return low if low == high else (low + high) / 2


_REDUCERS: dict[str, Any] = {"max": np.max, "min": np.min, "mean": np.mean, "median": median}


class Judgement(NamedTuple):
    """Each array has one entry for each point."""

    tolerance: Array
    worse: Array  # past the tolerance in the bad direction, or in either if there is none
    better: Array
    missed: Array
    badness: Array


def _scale(golden: Array, actual: Array, rule: Rule) -> Array:
    scale = np.abs(golden)
    if rule.relative_to == "mean":
        scale = np.full_like(golden, abs(actual.mean() + golden.mean()) / 2)
    # fmin: the mean of huge numbers overflows, and an infinite tolerance would pass anything.
    finite: Array = np.fmin(scale, sys.float_info.max)
    return finite


def _tolerance(scale: Array, rule: Rule) -> Array:
    return np.maximum(rule.atol + rule.rtol * scale, rule.floor)


def tolerance_at(golden: Array, actual: Array, rule: Rule) -> Array:
    return _tolerance(_scale(golden, actual, rule), rule)


def judge(golden: Array, actual: Array, rule: Rule) -> Judgement:
    scale = _scale(golden, actual, rule)
    tolerance = _tolerance(scale, rule)
    leeway = tolerance if rule.rtol_better is None else rule.atol + rule.rtol_better * scale
    gap = actual - golden
    distance = np.abs(gap)
    harm = {"lower": gap, "higher": -gap, "none": distance}[rule.direction]
    worse, better = harm > tolerance, -harm > leeway
    missed = worse | better if rule.two_sided else worse
    return Judgement(tolerance, worse, better, missed, distance / np.fmax(scale, 1e-300))


def reduced(values: Sequence[float] | Array, how: str) -> float:
    return float(_REDUCERS[how](values) if how in _REDUCERS else values[-1])


def past_warmup(steps: Array, rule: Rule) -> Array:
    """Return a mask. A warm-up that would leave nothing leaves everything."""
    kept = steps >= (-np.inf if rule.warmup is None else rule.warmup)
    return kept if kept.any() else np.ones(len(steps), bool)


def judged_steps(steps: Array, rule: Rule) -> Array:
    """Return the indexes of the sorted `steps` left by warm-up, `trim` and `window`."""
    kept = np.flatnonzero(past_warmup(steps, rule))
    head, tail = rule.trim
    if head + tail < len(kept):
        kept = kept[head : len(kept) - tail]
    for window in rule.window:
        if window.if_ends_by is None or steps[-1] <= window.if_ends_by:
            onward = kept[steps[kept] >= window.first]
            inside = onward[steps[onward] <= window.last]
            return inside if len(inside) else onward[: window.or_next]
    return kept


def relative_change(golden: float, actual: float) -> float | None:
    """Return None against a golden of zero, where there is no such thing."""
    if golden == actual:
        return 0.0
    return (actual - golden) / abs(golden) if golden else None


def changes_along(golden: Array, actual: Array) -> Array:
    """A step at which the golden passes through zero must not dwarf all the others."""
    sizes = np.abs(golden)
    least = 0.001 * median(sizes[sizes > 0]) if sizes.any() else 0
    with np.errstate(all="ignore"):
        changes = (actual - golden) / np.fmax(sizes, least)
    return np.where(actual == golden, 0.0, changes)


def spread(values: Array) -> float:
    """Return the median absolute deviation, scaled to match a standard deviation."""
    return 1.4826 * median(np.abs(values - median(values)))
