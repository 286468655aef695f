"""A failing check beside the target branch's runs of the same job.

A wrong excuse is the worst error here, so whatever is in doubt excuses nothing.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from bot.judge.causes import cause_of_metric
from bot.judge.metrics.movement import movement
from bot.judge.metrics.series import judge_points
from bot.judge.metrics.signals import MEMORY_STEP, TIME_FLOOR
from bot.judge.metrics.tolerance import Array, judged_steps
from bot.model import Check, MetricResult, Rule

_SLACK = 0.1  # of the range of the target's runs, by which a run may lie outside it


class Likeness(NamedTuple):
    """`runs` are those that the kind rests on, newest first."""

    kind: Literal["inherited", "flaky", "unlike", "unsteady"]
    runs: list[Check]
    failing: int = 0  # how many of `runs` fail in one of the same metrics


def counterpart(result: MetricResult, run: Check) -> MetricResult | None:
    return next((m for m in run.metrics if (m.name, m.row) == (result.name, result.row)), None)


def likeness(check: Check, runs: Sequence[Check]) -> Likeness:
    """`runs` are the target's, newest first."""
    failed = check.at_fault
    # A refresh on the target starts its history anew.
    sound = [runs[0], *(run for run in runs[1:] if _is_sound(run))]
    alike = list(itertools.takewhile(lambda run: _has_same_golden(check, run), sound))
    if not alike or not _is_sound(runs[0]):
        return Likeness("unlike", [])
    fails = [_fails_in_any(failed, run) for run in alike]
    stretches = sum(failing for failing, _ in itertools.groupby(fails))
    if stretches >= 2:
        among = all(_lies_among(result, alike) for result in failed)
        return Likeness("flaky" if among else "unsteady", alike, sum(fails))
    same = list(itertools.takewhile(lambda run: all(fails_alike(r, run) for r in failed), alike))
    return Likeness("inherited", same, len(same)) if same else Likeness("unlike", alike, sum(fails))


def _is_sound(run: Check) -> bool:
    return run.status in ("pass", "fail") and run.cause != "broken"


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


def fails_alike(ours: MetricResult, run: Check) -> bool:
    """The merge request may have loosened its rule, so the two must be close by both rules."""
    theirs = counterpart(ours, run)
    if theirs is None or not theirs.failed or cause_of_metric(theirs) == "broken":
        return False
    if ours.leak and not theirs.leak:
        return False
    if ours.past_factor != theirs.past_factor:
        return False
    if ours.note != theirs.note:  # such as more tokens than the golden's
        return False
    if (ours.status == "out-of-bounds") != (theirs.status == "out-of-bounds"):
        return False
    if (ours.change or 0) * (theirs.change or 0) < 0 and ours.rule.rtol:
        return False  # on either side of the golden, which a wide tolerance could span
    return all(_is_close(ours, theirs, _both_ways(r.rule)) for r in (ours, theirs))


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


def _lies_among(ours: MetricResult, runs: Sequence[Check]) -> bool:
    """Go by the curve's mean, end and extremes: noise leaves the band at some single step."""
    others = [theirs for run in runs if (theirs := counterpart(ours, run))]
    if not any(theirs.failed for theirs in others):
        return False
    if ours.leak and not any(theirs.leak for theirs in others):
        return False
    own, rest = _figures(ours), np.array([_figures(theirs) for theirs in others])
    lowest, highest = rest.min(axis=0), rest.max(axis=0)
    slack = _SLACK * (highest - lowest)
    return bool(((lowest - slack <= own) & (own <= highest + slack)).all())


def _figures(result: MetricResult) -> Array:
    moved = movement(result)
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
    curves = (theirs.curve for run in runs if (theirs := counterpart(result, run)))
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
