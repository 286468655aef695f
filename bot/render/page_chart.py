"""The numbers of one chart in `report.html`."""

from dataclasses import replace
from typing import Any

import numpy as np

from bot import numbers
from bot.judge.metrics.guard import factors
from bot.judge.metrics.tolerance import Array, judge, judged_steps, past_warmup
from bot.model import Curve, MetricResult
from bot.model.severity import BROKEN
from bot.render.plots import LARGEST_DRAWN
from bot.text import one_line

_STRETCHES = 400


def chart(result: MetricResult) -> dict[str, Any] | None:
    """Return the whole golden and what the run has of it, or None if there is nothing to draw."""
    if result.curve is None:
        return None
    steps, golden, actual = _whole(result.curve)
    if len(steps) < 2 or np.nanmax(np.abs([golden, actual])) > LARGEST_DRAWN:
        return None
    divisor, unit = numbers.scale(result.rule.unit, float(np.abs(golden).max()))
    differs, missed = actual != golden, _missed(result, result.curve, steps)
    marks = _marks(result, steps, differs, np.isnan(actual))
    kept = _thinned(steps, golden, actual, missed, [step for step, _ in marks])
    drawn = {
        "steps": steps[kept].tolist(),
        "golden": golden[kept].tolist(),
        "total": len(steps),
        "warm": int(steps[past_warmup(steps, result.rule)][0]),
        "divisor": divisor,
        "unit": one_line(unit),
        "rawUnit": one_line(result.rule.unit or ""),
        "bound": result.bound,
        "marks": marks,
    }
    if not differs.any():
        return drawn
    if result.rule.rtol or result.rule.atol or result.rule.floor:
        below, above = _limits(result, result.curve, steps)
        drawn |= {"below": _listed(below[kept]), "above": _listed(above[kept])}
    if band := result.curve.band:
        edges = np.full((2, len(steps)), np.nan)
        edges[:, np.isin(steps, result.curve.steps)] = band
        drawn["onTarget"] = [_listed(edge[kept]) for edge in edges]
    return drawn | {
        "actual": _listed(actual[kept]),
        "reduce": _limited(result),
        "missed": np.flatnonzero(missed[kept]).tolist(),
        "gap": "no finite number" if result.status == "non-finite" else "not in the run",
    }


def _limited(result: MetricResult) -> str | None:
    """Name the number that the limit is about, if that is not each step."""
    if result.fails_by_shift:
        return "mean"
    by_step = result.rule.reduce == "steps" or (result.past_factor and result.rule.guard)
    return None if by_step else result.rule.reduce


def _whole(curve: Curve) -> tuple[Array, Array, Array]:
    """Add the steps that only the golden has, or a run that died would look like a match."""
    if curve.unmatched is None:
        return curve.steps, curve.golden, curve.actual
    lone_steps, lone_values = curve.unmatched
    steps = np.concatenate([curve.steps, lone_steps])
    golden = np.concatenate([curve.golden, lone_values])
    actual = np.concatenate([curve.actual, np.full(len(lone_steps), np.nan)])
    order = np.argsort(steps, kind="stable")
    return steps[order], golden[order], actual[order]


def _missed(result: MetricResult, curve: Curve, steps: Array) -> Array:
    """Return a mask of the steps that count against the run."""
    if result.past_factor and _limited(result) is None:
        is_past = factors(curve.golden, curve.actual, result.rule) >= result.past_factor
        return np.isin(steps, curve.steps[is_past]) & past_warmup(steps, result.rule)
    if curve.tolerance is None or not result.misses:
        return np.zeros(len(steps), bool)
    with np.errstate(all="ignore"):
        outside = curve.steps[judge(curve.golden, curve.actual, result.rule).missed]
    return np.isin(steps, np.intersect1d(outside, steps[judged_steps(steps, result.rule)]))


def _limits(result: MetricResult, curve: Curve, steps: Array) -> tuple[Array, Array]:
    """Return the lowest and the highest value that passes, or NaN where any does."""
    rule = result.rule
    below, above = np.full((2, len(steps)), np.nan)
    if curve.tolerance is not None or (result.past_factor and rule.guard):
        golden, actual = curve.golden, curve.actual
    elif rule.reduce != "steps" and result.compared and result.status not in BROKEN:
        golden, actual = (np.full(len(curve.steps), s) for s in (result.golden, result.actual))
    else:
        return below, above
    shared = np.isin(steps, curve.steps)
    if factor := result.past_factor:
        below[shared], above[shared] = np.sort([golden / factor, golden * factor], axis=0)
        return below, above
    lenient = rule if rule.rtol_better is None else replace(rule, rtol=rule.rtol_better)
    with np.errstate(all="ignore"):
        worse = judge(golden, actual, rule).tolerance
        better = judge(golden, actual, lenient).tolerance if rule.two_sided else np.nan
        room = {"lower": (better, worse), "higher": (worse, better), "none": (worse, worse)}
        down, up = room[rule.direction]
        below[shared], above[shared] = golden - down, golden + up
    unjudged = np.ones(len(steps), bool)
    unjudged[judged_steps(steps, rule)] = False
    below[unjudged] = above[unjudged] = np.nan
    return below, above


def _marks(
    result: MetricResult, steps: Array, differs: Array, lacking: Array
) -> list[tuple[int, str]]:
    """Name the steps at which something begins."""
    marks = {}
    if (differs & ~lacking).any():
        marks[int(steps[differs & ~lacking][0])] = "first differs"
    if result.misses and result.first_step is not None and result.rule.reduce == "steps":
        marks[result.first_step] = "first past the tolerance"
    if result.status == "non-finite":
        # The run may have logged it between two of the golden's steps.
        in_run = result.actual is not None and not np.isfinite(result.actual)
        step = result.worst_step if in_run else result.first_step
        if step is not None:
            marks[step] = "first not finite" if in_run else "the golden is not finite"
    elif lacking.any():
        marks[int(steps[lacking][0])] = "first missing"
    return sorted(marks.items())


def _thinned(steps: Array, golden: Array, actual: Array, missed: Array, marked: list[int]) -> Array:
    """Return the indexes to draw. No spike, gap or bad stretch is lost, nor where one begins."""
    everything = np.arange(len(steps))
    if len(steps) <= _STRETCHES:
        return everything
    lacking, distance = np.isnan(actual), np.nan_to_num(np.abs(actual - golden), nan=-1)
    kept: list[Any] = [0, len(steps) - 1, golden.argmin(), golden.argmax()]
    for index in np.searchsorted(steps, marked):
        kept += [max(index - 1, 0), min(index, len(steps) - 1)]
    for stretch in np.array_split(everything, _STRETCHES):
        kept.append(stretch[distance[stretch].argmax()])
        kept += [*stretch[lacking[stretch]][:1], *stretch[missed[stretch]][:1]]
    return np.unique(kept)


def _listed(values: Array) -> list[float | None]:
    return [value if abs(value) <= LARGEST_DRAWN else None for value in values.tolist()]
