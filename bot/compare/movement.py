"""How a metric moved as a whole, which its worst step does not tell."""

from typing import Literal, NamedTuple

import numpy as np

from bot.compare.tolerance import Array, past_warmup, relative_change
from bot.model import MetricResult

# Container updates nearly always move a loss by under 0.2%, and a change of data by over 1%.
SHIFT = 0.002
SPIKE = 0.02
LONE_SPIKE, LONE_TIMES = 0.005, 20  # a smaller one, if it is that many times the usual change
UNGROWN = 0.001  # the most that rounding does before it has grown: at a first step, or at all steps
LEVEL = 0.2  # of a chaotic metric

Manner = Literal["rounding", "higher", "lower", "spike", "mixed"]


class Movement(NamedTuple):
    """Each figure is a signed change, relative to the golden."""

    mean: float
    end: float  # the mean of the last quarter
    highest: float
    lowest: float
    start: float | None = None  # at the first step; None where one number is compared
    first_step: int | None = None
    usual: float | None = None  # the median of the steps' changes, without their signs
    lasting: float = 0.0  # the least change that most of the last quarter has

    @property
    def furthest(self) -> float:
        return max(self.highest, self.lowest, key=abs)

    @property
    def has_spike(self) -> bool:
        if self.usual is None:
            return False
        return abs(self.furthest) > min(SPIKE, max(LONE_SPIKE, LONE_TIMES * self.usual))

    @classmethod
    def of_one(cls, change: float) -> "Movement":
        return cls(change, change, change, change, lasting=change)


def movement(result: MetricResult) -> Movement | None:
    """Return None where a change has no size: for token ids, or against a golden of zero."""
    curve, rule = result.curve, result.rule
    if not rule.traits.has_distance:
        return None
    by_one_number = rule.reduce != "steps" and not rule.traits.tells_of_training
    if curve is None or len(curve.steps) < 2 or by_one_number:
        return None if result.change is None else Movement.of_one(result.change)
    kept = past_warmup(curve.steps, rule)
    golden, actual = curve.golden[kept], curve.actual[kept]
    if rule.traits.is_chaotic:
        level = relative_change(float(np.median(golden)), float(np.median(actual)))
        return None if level is None else Movement.of_one(level)
    changes = changes_along(golden, actual)
    if not np.isfinite(changes).all():
        return None
    last = np.sort(changes[-max(1, len(changes) // 4) :])
    middles = last[(len(last) - 1) // 2], last[len(last) // 2]
    return Movement(
        mean=float(changes.mean()),
        end=float(last.mean()),
        highest=float(changes.max()),
        lowest=float(changes.min()),
        start=float(changes[0]),
        first_step=int(curve.steps[kept][0]),
        usual=float(np.median(np.abs(changes))),
        lasting=float(min(middles, key=abs)),
    )


def changes_along(golden: Array, actual: Array) -> Array:
    """A step at which the golden passes through zero must not dwarf all the others."""
    sizes = np.abs(golden)
    with np.errstate(all="ignore"):
        changes = (actual - golden) / np.fmax(sizes, 0.001 * sizes.max())
    return np.where(actual == golden, 0.0, changes)


def manner(result: MetricResult) -> Manner:
    moved = movement(result)
    if moved is None:
        return "mixed"
    shifts = _shifts(result, moved)
    if not shifts:
        return "spike" if moved.has_spike else "rounding"
    if min(shifts) < 0 < max(shifts):
        return "mixed"
    return "higher" if shifts[0] > 0 else "lower"


def _shifts(result: MetricResult, moved: Movement) -> list[float]:
    """List the changes of the whole that rounding does not explain."""
    rule = result.rule
    if rule.traits.is_chaotic:
        return [moved.mean] if abs(moved.mean) > LEVEL else []
    changes = [moved.mean, moved.end]
    if rule.reduce != "steps" and result.change:  # the number that its rule judges
        changes.append(result.change)
    if not rounds(result):
        return [change for change in changes if change] or [moved.furthest]
    if moved.lowest > UNGROWN or moved.highest < -UNGROWN:
        return changes
    return [change for change in changes if abs(change) > SHIFT]


def rounds(result: MetricResult) -> bool:
    """Time, memory and counts have no rounding errors."""
    traits, curve = result.rule.traits, result.curve
    if traits.is_memory or traits.is_speed:
        return False
    if curve is None:
        return not all(float(side or 0).is_integer() for side in (result.golden, result.actual))
    return bool((curve.golden % 1).any() or (curve.actual % 1).any())
