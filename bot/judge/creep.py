"""How far a number has come over the versions of its golden."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bot.judge.metrics.tolerance import Array, judged_steps, reduced, relative_change
from bot.model import Check, MetricResult, Rule
from bot.model.report import Creep

Number = tuple[str, str | None]  # a metric's name and row
_HAS_NO_SIZE = ("missing", "short", "non-finite", "invalid")


class Points(NamedTuple):
    """Finite values at sorted steps. A number that stands alone is at step 1."""

    steps: Array
    values: Array

    @classmethod
    def of_one(cls, value: float) -> "Points":
        return cls(np.array([1]), np.array([value]))


class Version(NamedTuple):
    """A golden as a commit left it."""

    sha: str
    date: datetime
    numbers: Mapping[Number, Points]


class Sides(NamedTuple):
    old: float
    new: float
    step: int | None  # None where the rule reduces a curve to one number


def side_by_side(old: Points, new: Points, rule: Rule) -> Sides | None:
    """Return the numbers that the rule would compare: reduced, or at the step that moved most."""
    steps, before, after = old.steps, old.values, new.values
    if not np.array_equal(steps, new.steps):
        steps, in_old, in_new = np.intersect1d(steps, new.steps, return_indices=True)
        before, after = before[in_old], after[in_new]
    if not len(steps) or not len(kept := judged_steps(steps, rule)):
        return None
    steps, before, after = steps[kept], before[kept], after[kept]
    if rule.reduce != "steps":
        return Sides(reduced(before, rule.reduce), reduced(after, rule.reduce), None)
    with np.errstate(all="ignore"):
        moved = np.abs(after - before) / np.where(before, np.abs(before), 1)
    worst = len(moved) - 1 - int(moved[::-1].argmax())
    return Sides(float(before[worst]), float(after[worst]), int(steps[worst]))


def points_of(result: MetricResult) -> Points | None:
    """Return the side of a comparison that is not the golden."""
    if result.curve is not None:
        return Points(result.curve.steps, result.curve.actual)
    return Points.of_one(result.actual) if result.compared and result.actual is not None else None


def numbers_to_trace(checks: Sequence[Check], changes: Sequence[Check]) -> dict[str, set[Number]]:
    """List the numbers that fail or that a merge request changes, by the path of their golden."""
    wanted: dict[str, set[Number]] = {}

    def moved() -> Iterator[tuple[Check, MetricResult]]:
        yield from ((check, result) for check in checks for result in check.at_fault)
        for check in changes:
            yield from ((check, m) for m in check.metrics if m.status != "identical")

    for check, result in moved():
        if check.golden and _has_size(result):
            wanted.setdefault(check.golden, set()).add((result.name, result.row))
    return wanted


def _has_size(result: MetricResult) -> bool:
    is_sound = result.compared > 0 and result.status not in _HAS_NO_SIZE
    return is_sound and result.rule.traits.has_distance


def with_creep(checks: Sequence[Check], versions: Mapping[str, Sequence[Version]]) -> list[Check]:
    """`versions` go by a golden's path, newest first, and hold only the numbers to trace."""
    return [
        replace(check, metrics=[_with_creep(result, its) for result in check.metrics])
        if (its := versions.get(check.golden or ""))
        else check
        for check in checks
    ]


def _with_creep(result: MetricResult, versions: Sequence[Version]) -> MetricResult:
    number, rule = (result.name, result.row), result.rule
    if number not in versions[0].numbers or not _has_size(result):
        return result
    now, newest = points_of(result), versions[0].numbers[number]
    assert now is not None
    if result.curve and np.array_equal(result.curve.golden, newest.values):
        now = now._replace(steps=newest.steps)  # a plain list has positions for the run's steps
    track = [
        (version, points, sides)
        for version in versions
        if (points := version.numbers.get(number)) and (sides := side_by_side(points, now, rule))
    ]
    moves = (side_by_side(old, new, rule) for (_, new, _), (_, old, _) in pairwise(track))
    refreshes = sum(move is not None and move.old != move.new for move in moves)
    if not refreshes:
        return result
    oldest, _, whole = track[-1]
    change = relative_change(whole.old, whole.new)
    return replace(result, creep=Creep(refreshes, oldest.sha, change, oldest.date))
