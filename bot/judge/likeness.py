"""A failing check beside the target branch's runs of the same job.

A wrong excuse is the worst error here, so whatever is in doubt excuses nothing.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from bot.judge import noise
from bot.judge.causes import cause_of_metric
from bot.judge.metrics.movement import Movement, manner, movement
from bot.judge.metrics.series import judge_points
from bot.judge.metrics.shift import ROUNDING
from bot.judge.metrics.signals import MEMORY_STEP, TIME_FLOOR
from bot.judge.metrics.tolerance import Array, judged_steps, past_warmup, relative_change
from bot.model import Check, Curve, MetricResult, Rule

_ROOM_OF_FIGURES = np.array([1, 2, 3, 3])  # a curve's end and extremes scatter more than its mean
_USUAL_MOVES = 3  # by which a run may differ from the one before


class Likeness(NamedTuple):
    """`runs` are those that the kind rests on, newest first."""

    kind: Literal["inherited", "lesser", "flaky", "unlike", "unsteady"]
    runs: list[Check]
    failing: int = 0  # how many of `runs` fail in one of the same metrics


def counterpart(result: MetricResult, run: Check) -> MetricResult | None:
    return next((m for m in run.metrics if (m.name, m.row) == (result.name, result.row)), None)


def counterparts(result: MetricResult, runs: Sequence[Check]) -> list[MetricResult]:
    return [theirs for run in runs if (theirs := counterpart(result, run))]


def likeness(check: Check, runs: Sequence[Check], newest_is_base: bool = False) -> Likeness:
    """`runs` are the target's, newest first."""
    failed = check.at_fault
    # A refresh on the target starts its history anew.
    alike = list(itertools.takewhile(lambda r: _has_same_golden(check, r), filter(is_sound, runs)))
    failing = sum(_fails_in_any(failed, run) for run in alike)
    noisy = [noisy_runs(result, alike) for result in failed]
    if all(map(_lies_among, failed, noisy)):
        return Likeness("flaky", alike, failing)
    if not alike or alike[0] is not runs[0]:
        return Likeness("unlike", [])
    # Where noise alone fails the target, its newest run is no measure of anything.
    scatters = [0 if n else _scatter(r, alike) for r, n in zip(failed, noisy, strict=True)]

    def is_same(run: Check) -> bool:
        return all(fails_alike(r, run, s) for r, s in zip(failed, scatters, strict=True))

    if same := list(itertools.takewhile(is_same, alike)):
        return Likeness("inherited", same, len(same))
    # A resume check has no golden that the two runs could lie on one side of.
    if (
        check.golden
        and newest_is_base
        and all(
            fails_alike(r, alike[0], s) or _lies_between(r, alike[0])
            for r, s in zip(failed, scatters, strict=True)
        )
    ):
        return Likeness("lesser", alike[:1], 1)
    return Likeness("unsteady" if failing and all(noisy) else "unlike", alike, failing)


def is_sound(run: Check) -> bool:
    return run.status in ("pass", "fail") and run.cause != "broken"


def is_steady(result: MetricResult, runs: Sequence[Check]) -> bool:
    """Half of the runs agree within rounding, or half of them repeat the one before."""
    others = counterparts(result, list(filter(is_sound, runs)))
    repeats = sum(itertools.starmap(_agree, itertools.pairwise(others)))
    if repeats and 2 * repeats >= len(others) - 1:
        return True
    enough = max(2, len(others) / 2)
    return any(sum(_agree(one, other) for other in others) >= enough for one in others)


def _against(ours: MetricResult, theirs: MetricResult) -> MetricResult | None:
    """Set one run against another, as if that were its golden."""
    if ours.actual is None or theirs.actual is None:
        return None
    curve = None
    if ours.curve and theirs.curve:
        if not np.array_equal(ours.curve.steps, theirs.curve.steps):
            return None
        curve = Curve(ours.curve.steps, theirs.curve.actual, ours.curve.actual)
    change = relative_change(theirs.actual, ours.actual)
    sides = {"golden": theirs.actual, "actual": ours.actual, "change": change}
    return replace(ours, curve=curve, shift=None, past_factor=None, **sides)  # type: ignore[arg-type]


def _agree(ours: MetricResult, theirs: MetricResult, speeds_within: float = ROUNDING) -> bool:
    both = _against(ours, theirs)
    if both is None:
        return False
    curve, traits, moved = both.curve, both.rule.traits, movement(both)
    if np.array_equal(curve.golden, curve.actual) if curve else both.golden == both.actual:
        return True
    if moved is None:
        return False
    if traits.is_memory or traits.is_speed:
        return abs(moved.furthest) <= (MEMORY_STEP if traits.is_memory else speeds_within)
    return not moved.furthest or manner(both) == "rounding"


def _varying(result: MetricResult, runs: Sequence[Check]) -> list[MetricResult]:
    """List the metric's runs if there are enough, and they go up and down from one to the next."""
    others = [theirs for theirs in counterparts(result, runs) if _against(result, theirs)]
    if len(others) < noise.FEWEST_RUNS or is_steady(result, runs):
        return []
    figures = np.array([_figures(movement(theirs)) for theirs in others])
    means, moves = figures[:, 0], np.diff(figures[:, 0])
    # In a job that repeats its numbers exactly, a failure or two were bugs.
    repeats = len(means) + 1 - len({0.0, *means.tolist()})
    if repeats >= 2 and len({theirs.actual for theirs in others if not theirs.passed}) <= 2:
        return []
    return others if np.isfinite(figures).all() and moves.min() < 0 < moves.max() else []


def noisy_runs(result: MetricResult, runs: Sequence[Check]) -> list[MetricResult]:
    """List the metric's runs if they scatter about the golden. A bug that came and went is none."""
    others = [] if result.fails_by_spread else _varying(result, runs)
    if not others:
        return []
    figures = np.array([_figures(movement(theirs)) for theirs in others])
    odd = {index for column in figures.T for index in noise.outliers(column)}
    means = np.delete(figures[:, 0], sorted(odd))
    if len(means) < noise.FEWEST_RUNS - 1 or noise.change(means[::-1], 1):
        return []
    if abs(means.mean()) > noise.reach(means - means.mean(), 1):  # then a refresh would help
        return []
    return [theirs for index, theirs in enumerate(others) if index not in odd]


def _scatter(result: MetricResult, runs: Sequence[Check]) -> float:
    """Return how far chance takes a run from the one before, as a share of the golden."""
    others = _varying(result, runs)
    if not others:
        return 0
    means = np.array([_figures(movement(theirs))[0] for theirs in others])
    if noise.change(means[::-1], 1) == "creep":
        return 0
    return _USUAL_MOVES * float(np.median(np.abs(np.diff(means))))


def _fails_in_any(failed: Sequence[MetricResult], run: Check) -> bool:
    return any((theirs := counterpart(result, run)) and theirs.failed for result in failed)


def _has_same_golden(check: Check, run: Check) -> bool:
    if check.golden is None:  # a resume check has none
        return True
    for ours in check.at_fault:
        theirs = counterpart(ours, run)
        if theirs is None:
            return False
        if ours.curve and theirs.curve:
            if not np.array_equal(ours.curve.golden, theirs.curve.golden):
                return False
        elif ours.golden != theirs.golden:
            return False
    return True


def _fails_too(ours: MetricResult, run: Check) -> MetricResult | None:
    """Return the run's metric if it has a failure of the same kind, of whatever size."""
    theirs = counterpart(ours, run)
    if theirs is None or theirs.passed or not (theirs.gate or ours.fails_by_spread):
        return None
    if cause_of_metric(theirs) == "broken" or (ours.leak and not theirs.leak):
        return None
    if ours.past_factor and not theirs.past_factor:
        return None
    if ours.note != theirs.note:  # such as more tokens than the golden's
        return None
    if (ours.status == "out-of-bounds") != (theirs.status == "out-of-bounds"):
        return None
    if (ours.change or 0) * (theirs.change or 0) < 0 and ours.rule.rtol:
        return None  # on either side of the golden, which a wide tolerance could span
    return theirs


def fails_alike(ours: MetricResult, run: Check, scatter: float = 0) -> bool:
    """Rounding excuses nothing that the merge request's rule, or the target's, tells apart."""
    theirs = _fails_too(ours, run)
    if theirs is None:
        return False
    is_bound = ours.status == "out-of-bounds"
    if scatter and not is_bound:
        gaps = np.abs(_figures(movement(ours)) - _figures(movement(theirs)))
        if (gaps <= scatter * _ROOM_OF_FIGURES).all():
            return True
    if is_bound and not _agree(replace(ours, curve=None), theirs, TIME_FLOOR):
        return False
    return _agree(ours, theirs, TIME_FLOOR) and all(
        _is_close(ours, theirs, _both_ways(r.rule)) for r in (ours, theirs)
    )


def _lies_between(ours: MetricResult, run: Check) -> bool:
    """Tell whether all that is compared lies between the golden and that run."""
    theirs = _fails_too(ours, run)
    both = _against(ours, theirs) if theirs else None
    if both is None or not ours.rule.traits.has_distance or ours.status == "out-of-bounds":
        return False
    by_steps = ours.rule.reduce == "steps" or ours.rule.traits.tells_of_training or ours.rule.guard
    if ours.curve and both.curve and by_steps:
        kept = past_warmup(ours.curve.steps, ours.rule)
        sides = [ours.curve.golden[kept], both.curve.golden[kept], ours.curve.actual[kept]]
    else:
        sides = [np.array(side, float) for side in (ours.golden, both.golden, ours.actual)]
    golden, there, here = sides
    room = ROUNDING * np.abs(golden) if ours.rule.rtol else 0
    low, high = np.minimum(golden, there) - room, np.maximum(golden, there) + room
    return bool(((low <= here) & (here <= high)).all())


def _both_ways(rule: Rule) -> Rule:
    rtol = rule.rtol
    if rule.gate_signal:  # then a change that the tolerance allows can fail too
        rtol = min(rtol, MEMORY_STEP if rule.traits.is_memory else TIME_FLOOR)
    return replace(rule, rtol=rtol, rtol_better=None, two_sided=True, drift=None)


def _is_close(ours: MetricResult, theirs: MetricResult, rule: Rule) -> bool:
    sides: list[tuple[Array, Array]] = []
    if ours.curve and theirs.curve:
        if not np.array_equal(ours.curve.steps, theirs.curve.steps):
            return False
        kept = judged_steps(ours.curve.steps, rule)
        sides.append((theirs.curve.actual[kept], ours.curve.actual[kept]))
        # In a resume check this side is the job's own first run, so it may differ too.
        sides.append((theirs.curve.golden[kept], ours.curve.golden[kept]))
    if not sides or ours.status == "out-of-bounds":  # the peak may lie between the golden's steps
        sides.append((np.array([theirs.actual], float), np.array([ours.actual], float)))
    for there, here in sides:
        if not (len(there) and np.isfinite([there, here]).all()):
            return False
        judged = MetricResult(ours.name, rule=rule)
        with np.errstate(all="ignore"):
            judge_points(judged, None, there, here)
        if not judged.passed:
            return False
    return True


def _lies_among(ours: MetricResult, others: Sequence[MetricResult]) -> bool:
    """Go by the curve's mean, end and extremes: noise leaves the band at some single step."""
    if not others or (ours.leak and not any(theirs.leak for theirs in others)):
        return False
    if ours.status == "out-of-bounds" and all(each.status != ours.status for each in others):
        return False
    own, rest = _figures(movement(ours)), np.array([_figures(movement(each)) for each in others])
    # A few runs may lie closer together than their single steps give reason to expect.
    steps = np.median([moved.usual or 0 for moved in map(movement, others) if moved])
    least = 2 * steps / math.sqrt(ours.compared or 1)
    room = _ROOM_OF_FIGURES * [max(noise.room(column), least) for column in rest.T]
    return bool(((rest.min(axis=0) - room <= own) & (own <= rest.max(axis=0) + room)).all())


def _figures(moved: Movement | None) -> Array:
    if moved is None:
        return np.full(4, math.nan)
    return np.array([moved.mean, moved.end, moved.highest, moved.lowest])


def with_target(result: MetricResult, runs: Sequence[Check]) -> MetricResult:
    """Add the target's newest value, and the band in which its runs lie."""
    newest, curve = counterpart(result, runs[0]), result.curve
    if newest is None:
        return result
    result = replace(result, on_target=_value_beside(result, newest), fails_on_target=newest.failed)
    if curve is None or result.passed:
        return result
    curves = (theirs.curve for theirs in counterparts(result, runs))
    values = [
        other.actual for other in curves if other and np.array_equal(other.steps, curve.steps)
    ]
    if values:
        result.curve = replace(curve, band=(np.min(values, axis=0), np.max(values, axis=0)))
    return result


def _value_beside(ours: MetricResult, theirs: MetricResult) -> float | None:
    """Where `actual` is the value at one step, take the target's at that very step."""
    if not (ours.curve and theirs.curve) or ours.rule.reduce != "steps":
        return theirs.actual
    if ours.status == "out-of-bounds" or not len(ours.curve.steps):
        return theirs.actual
    step = ours.curve.steps[-1] if ours.worst_step is None else ours.worst_step
    at_step = theirs.curve.actual[theirs.curve.steps == step]
    return float(at_step[0]) if len(at_step) else None
