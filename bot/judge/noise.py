"""The statistics of one number that each run gives, oldest run first. Pure."""

import math
from functools import cache
from typing import Literal

import numpy as np

from bot.judge.metrics.tolerance import Array

FEWEST_RUNS = 5
_ROOM = 3  # divided by the number of runs, it is a share of their range
_FALSE_ALARMS = 0.03  # of a check's sound runs, shared between its noisy metrics
_FEWEST_DEVIATIONS = 3
_BY_CHANCE = 0.001  # how often mere noise may be taken for a change
_PLAIN_GAP = 8  # standard deviations; noise makes no such gap, however few the runs
_ROUNDING = 1e-9


@cache
def student(freedom: int, chance: float) -> float:
    """Return the size that Student's t exceeds, on either side, with that chance."""
    # With t = sqrt(freedom) * tan(angle), the angle's density is a power of its cosine.
    edges = np.linspace(math.pi / 2, 0, 20_001)
    beyond = np.cumsum(np.cos((edges[:-1] + edges[1:]) / 2) ** (freedom - 1))
    return math.sqrt(freedom) * math.tan(np.interp(chance, beyond / beyond[-1], edges[1:]))


def _deviation(values: Array) -> float:
    return float(values.std(ddof=1))


def _next_run_within(runs: int, chance: float) -> float:
    """Return a prediction interval in standard deviations. Few runs make it wide."""
    return student(runs - 1, chance) * math.sqrt(1 + 1 / runs)


def reach(offsets: Array, metrics: int) -> float:
    """Return how far from the golden the next sound run may be, if `metrics` are this noisy."""
    deviations = max(_next_run_within(len(offsets), _FALSE_ALARMS / metrics), _FEWEST_DEVIATIONS)
    expected = abs(float(offsets.mean())) + deviations * _deviation(offsets)
    return max(expected, float(np.abs(offsets).max()))


def room(values: Array) -> float:
    """Return how far outside the range of these runs the next may lie. Few runs span less."""
    return float(np.ptp(values)) * _ROOM / max(len(values), FEWEST_RUNS)


def is_apart(value: float, others: Array, metrics: int) -> bool:
    """Tell whether the noise of the others cannot explain the value."""
    deviations = min(_next_run_within(len(others), _BY_CHANCE / metrics), _PLAIN_GAP)
    return _exceeds(value - others.mean(), deviations * _deviation(others), others)


def _exceeds(gap: float, limit: float, values: Array) -> bool:
    return abs(gap) > limit + _ROUNDING * float(np.abs(values).max())


def change(values: Array, metrics: int) -> range | Literal["creep"] | None:
    """Find what explains the runs better than chance: a steady creep, or a step change.

    That is two or more runs in a row that lie clear of all the others, and start after the first.
    """
    runs = len(values)
    order = np.arange(runs)
    stretches = [
        range(start, stop)
        for start in range(1, runs - 1)
        for stop in range(start + 2, runs + 1)
        if stop - start <= runs - 2
    ]
    found: dict[range | Literal["creep"], float] = {}
    if (strength := _strength(values, order)) > min(
        student(runs - 2, _BY_CHANCE / metrics), _PLAIN_GAP
    ):
        found["creep"] = strength
    for stretch in stretches:
        inside, outside = values[stretch], np.delete(values, stretch)
        if inside.min() <= outside.max() and outside.min() <= inside.max():
            continue
        by_chance = student(runs - 2, _BY_CHANCE / (len(stretches) * metrics))
        plain = _PLAIN_GAP / math.sqrt(1 / len(inside) + 1 / len(outside))
        if (strength := _strength(values, np.isin(order, stretch))) > min(by_chance, plain):
            found[stretch] = strength
    return max(found, key=found.__getitem__, default=None)


def _strength(values: Array, shape: Array) -> float:
    """Return Student's t for how closely the values follow the shape."""
    if not _exceeds(float(np.ptp(values)), 0, values):
        return 0
    explained = float(np.corrcoef(values, shape)[0, 1]) ** 2
    return math.sqrt((len(values) - 2) * explained / max(1 - explained, _ROUNDING))


def outliers(values: Array) -> list[int]:
    """Find up to half of the runs that lie far from all the rest."""
    farthest_first = np.argsort(-np.abs(values - np.median(values)), kind="stable")
    for number in range(len(values) // 2, 0, -1):
        rest = values[farthest_first[number:]]
        if len(rest) < 2:
            continue
        deviations = max(_next_run_within(len(rest), _BY_CHANCE), _PLAIN_GAP)
        gap = values[farthest_first[number - 1]] - rest.mean()
        if _exceeds(gap, deviations * _deviation(rest), rest):
            return sorted(farthest_first[:number].tolist())
    return []
