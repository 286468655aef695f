"""How a metric moved as a whole, which its worst step does not tell."""

from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from bot.judge.metrics.guard import TWICE
from bot.judge.metrics.shift import ROUNDING
from bot.judge.metrics.tolerance import Array, changes_along, median, past_warmup, relative_change
from bot.model import MetricResult

_EQUAL = 1e-5  # float32 and a golden's five decimals explain this much
SPIKE = 0.02
LONE_SPIKE, LONE_TIMES = 0.005, 20  # a smaller one, if it is that many times the usual change
UNGROWN = 0.001  # the most that rounding does before it has grown: at a first step, or at all steps
LEVEL = 0.2  # of a chaotic metric
_SHORT = 50  # steps; the movements of such curves are remembered, in 25 MB at most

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
    equal_steps: int = 0  # how many steps at its start are equal
    begins: int | None = None  # the step after those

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
    if result.past_factor and rule.guard:
        by_one_number = False
    if curve is None or len(curve.steps) < 2 or by_one_number:
        return None if result.change is None else Movement.of_one(result.change)
    kept = past_warmup(curve.steps, rule)
    steps, golden, actual = curve.steps[kept], curve.golden[kept], curve.actual[kept]
    if rule.traits.is_chaotic:
        level = relative_change(*levels(golden, actual))
        return None if level is None else Movement.of_one(level)
    if len(steps) > _SHORT:
        return _along(steps, golden, actual)
    return _along_short(np.array([steps, golden, actual], float).tobytes())


@lru_cache(maxsize=2**14)
def _along_short(curve: bytes) -> Movement | None:
    """A report asks about each failing curve many times, and a file may hold thousands."""
    return _along(*np.frombuffer(curve).reshape(3, -1))


def _along(steps: Array, golden: Array, actual: Array) -> Movement | None:
    changes = changes_along(golden, actual)
    if not np.isfinite(changes).all():
        return None
    last = np.sort(changes[-max(1, len(changes) // 4) :])
    middles = last[(len(last) - 1) // 2], last[len(last) // 2]
    sizes = np.abs(changes)
    equal_steps = int((sizes > _EQUAL).argmax())
    return Movement(
        equal_steps=equal_steps,
        begins=int(steps[equal_steps]),
        mean=float(changes.sum()) / len(changes),
        end=float(last.sum()) / len(last),
        highest=float(changes.max()),
        lowest=float(changes.min()),
        start=float(changes[0]),
        first_step=int(steps[0]),
        usual=median(sizes),
        lasting=float(min(middles, key=abs)),
    )


def levels(golden: Array, actual: Array) -> tuple[float, float]:
    """Return a chaotic curve's two medians, or else those of a quarter, or its two peaks.

    The last two count only where they have doubled or halved.
    """
    whole = float(np.median(golden)), float(np.median(actual))
    quarters = np.array_split(np.arange(len(golden)), min(4, len(golden)))
    others = [(float(np.median(golden[q])), float(np.median(actual[q]))) for q in quarters]
    others.append((float(golden.max()), float(actual.max())))

    def times(sides: tuple[float, float]) -> float:
        return max(map(abs, sides)) / max(min(map(abs, sides)), 1)  # they are counts

    furthest = max(others, key=times)
    keeps_its_median = abs(whole[1] - whole[0]) <= LEVEL * abs(whole[0])
    return furthest if keeps_its_median and times(furthest) >= TWICE else whole


def manner(result: MetricResult) -> Manner:
    moved = movement(result)
    if moved is None:
        return "mixed"
    shifts = _shifts(result, moved)
    if not shifts:
        return "spike" if moved.has_spike or result.past_factor else "rounding"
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
    if result.shift:
        changes.append(result.shift.change)
    if result.past_factor and rule.guard and not result.shift:
        return []  # single steps fail it
    if not rounds(result):
        return [change for change in changes if change] or [moved.furthest]
    if moved.lowest > UNGROWN or moved.highest < -UNGROWN:
        return changes
    return [change for change in changes if abs(change) > ROUNDING]


def rounds(result: MetricResult) -> bool:
    """Time, memory and counts have no rounding errors."""
    traits, curve = result.rule.traits, result.curve
    if traits.is_memory or traits.is_speed:
        return False
    if curve is None:
        return not all(float(side or 0).is_integer() for side in (result.golden, result.actual))
    return bool((curve.golden % 1).any() or (curve.actual % 1).any())
