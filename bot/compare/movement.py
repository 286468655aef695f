"""How a metric moved as a whole, which its worst step does not tell."""

from typing import Literal, NamedTuple

import numpy as np

from bot.compare.tolerance import Array, past_warmup, relative_change
from bot.model import MetricResult

# Container updates nearly always move a loss by under 0.2%, and a change of data by over 1%.
SHIFT = 0.002
SPIKE = 0.02
FIRST_STEP = 0.001  # more than this at the first step is no rounding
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

    @property
    def furthest(self) -> float:
        return max(self.highest, self.lowest, key=abs)

    @classmethod
    def of_one(cls, change: float) -> "Movement":
        return cls(change, change, change, change)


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
    return Movement(
        mean=float(changes.mean()),
        end=float(changes[-max(1, len(changes) // 4) :].mean()),
        highest=float(changes.max()),
        lowest=float(changes.min()),
        start=float(changes[0]),
        first_step=int(curve.steps[kept][0]),
    )


def changes_along(golden: Array, actual: Array) -> Array:
    """A step at which the golden passes through zero must not dwarf all the others."""
    sizes = np.abs(golden)
    with np.errstate(all="ignore"):
        changes = (actual - golden) / np.fmax(sizes, 0.001 * sizes.max())
    return np.where(actual == golden, 0.0, changes)


def manner(result: MetricResult) -> Manner:
    moved, traits = movement(result), result.rule.traits
    if moved is None:
        return "mixed"
    if traits.is_chaotic and abs(moved.mean) <= LEVEL:
        return "rounding"
    shifts = [change for change in (moved.mean, moved.end) if abs(change) > SHIFT]
    if traits.is_memory or traits.is_speed:  # these do not round
        shifts = [change for change in (moved.mean, moved.end) if change] or [moved.furthest]
    if not shifts:
        return "spike" if abs(moved.furthest) > SPIKE else "rounding"
    if min(shifts) < 0 < max(shifts):
        return "mixed"
    return "higher" if shifts[0] > 0 else "lower"
