"""A speed for which nobody chose a rule is judged by the spread of the target branch's runs."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bot.judge import noise
from bot.judge.causes import cause_of
from bot.judge.check import JOB_FAILED, UNGATED
from bot.judge.likeness import is_sound
from bot.judge.metrics.guard import has_a_scale
from bot.judge.metrics.signals import TIME_FLOOR
from bot.judge.metrics.tolerance import Array, judged_steps
from bot.model import Check, MetricResult

_TO_OUTLAST_A_REFRESH = 3  # runs
_JUMP = 3 * TIME_FLOOR
_RECURRING = 3  # separate times, as with two kinds of runner


def is_in_doubt(result: MetricResult) -> bool:
    """It is a speed that is past its tolerance, either way, and only defaults judge it."""
    rule = result.rule
    if not rule.traits.is_speed or result.status not in ("regressed", "improved") or result.note:
        return False
    if rule.is_chosen or rule.gate_by or rule.guard or rule.gate_signal:
        return False
    return min(_sides(result)) > 0 and has_a_scale(result, np.ones(1))


def is_slower(result: MetricResult) -> bool:
    return result.status == "regressed" and is_in_doubt(result)


def has_doubts(check: Check) -> bool:
    return bool(check.golden) and is_sound(check) and any(map(is_in_doubt, check.metrics))


def by_spread(
    check: Check, runs: Sequence[Check], job_failed: bool = False, own_branch: bool = False
) -> Check:
    """`runs` are the target's, or the earlier ones of the check's own branch, newest first."""
    if not has_doubts(check):
        return check
    sound = [{(m.name, m.row): m for m in run.metrics} for run in runs if is_sound(run)]
    speeds = sum(result.rule.traits.is_speed for result in check.metrics)
    metrics = [
        _judged(
            m, [run[key] for run in sound if (key := (m.name, m.row)) in run], speeds, own_branch
        )
        if is_in_doubt(m)
        else m
        for m in check.metrics
    ]
    wanted = check.refreshable or any(result.fails_by_spread for result in metrics)
    refreshable = wanted and not check.why_no_refresh and any(m.needs_refresh for m in metrics)
    check = replace(check, metrics=metrics, refreshable=refreshable)
    if check.at_fault:
        notes = [note for note in check.notes if note != UNGATED]
        return replace(check, status="fail", cause=cause_of(check.at_fault), notes=notes)
    if job_failed:
        return replace(check, status="error", cause=None, problem=JOB_FAILED)
    return replace(check, status="pass", cause=None)


def slow_for_long(alone: Sequence[MetricResult], judged: Sequence[MetricResult]) -> set[str]:
    """Name the slower speeds of which no recent run was as fast as the golden."""
    spreads = {(m.name, m.row): m.target_range for m in judged}
    names = set()
    for result in filter(is_slower, alone):
        spread, (golden, _) = spreads.get((result.name, result.row)), _sides(result)
        if spread is None or not spread[0] <= golden <= spread[1]:
            names.add(result.name)
    return names


def _sides(result: MetricResult) -> tuple[float, float]:
    """Return one number for the golden and one for the run."""
    curve = result.curve
    if curve is None or result.rule.reduce != "steps" or not len(curve.steps):
        return result.golden or 0, result.actual or 0
    kept = judged_steps(curve.steps, result.rule)
    return float(curve.golden[kept].mean()), float(curve.actual[kept].mean())


def _judged(
    ours: MetricResult, others: Sequence[MetricResult], speeds: int, own_branch: bool
) -> MetricResult:
    golden, actual = _sides(ours)
    sign = ours.rule.traits.slower_when or 1
    alike = (m for m in others if m.rule.reduce == ours.rule.reduce and m.compared)
    sides = np.array([each for each in map(_sides, alike) if min(each) > 0]).reshape(-1, 2)
    # A busy machine multiplies a time. From here on 0 is the golden, and more is slower.
    slowdowns = _since_the_last_real_change(sign * np.log(sides / golden))
    if len(slowdowns) < noise.FEWEST_RUNS:
        return ours
    usual = _usual(slowdowns, own_branch)
    fastest, slowest = _reach(usual, speeds)
    low, high = sorted(golden * math.exp(sign * edge) for edge in (usual.min(), usual.max()))
    ours, slowdown = replace(ours, target_range=(low, high)), sign * math.log(actual / golden)
    if slowdown > max(slowest, 0) and ours.status == "regressed":
        return replace(ours, gate=True, passed=False, fails_by_spread=True)
    # A branch does not excuse itself by having been slow for long.
    is_lasting = own_branch and fastest > 0 and ours.failed
    if fastest <= slowdown <= slowest and not is_lasting:
        calm = replace(ours, status="within", passed=True, past_factor=None, drifted=False)
        return replace(calm, signal=None, signal_change=None)
    return ours


def _reach(slowdowns: Array, speeds: int = 1) -> tuple[float, float]:
    """The more speeds a check has, the further chance takes one of them."""
    room = max(noise.room(slowdowns) * (1 + math.log10(speeds)), TIME_FLOOR)
    return float(slowdowns.min()) - room, float(slowdowns.max()) + room


def _since_the_last_real_change(sides: Array) -> Array:
    """Runs against another golden count only if the present one could be one of them."""
    kept: list[float] = []
    for golden, rows in itertools.groupby(sides, key=lambda row: row[0]):
        slowdowns = np.array([row[1] for row in rows])
        if golden != 0:
            fastest, slowest = _reach(np.delete(slowdowns, noise.outliers(slowdowns)))
            is_noise = len(slowdowns) >= _TO_OUTLAST_A_REFRESH and fastest <= 0 <= slowest
            if not is_noise and abs(golden) > TIME_FLOOR:
                break
        kept += slowdowns.tolist()
    return np.array(kept)


def _usual(slowdowns: Array, own_branch: bool) -> Array:
    """Leave out the runs that show a change. One that keeps recurring is none."""
    if np.mean(np.abs(np.diff(slowdowns)) <= TIME_FLOOR) >= 0.5:
        return _usual_when_steady(slowdowns, own_branch)
    is_odd = np.isin(np.arange(len(slowdowns)), noise.outliers(slowdowns))
    odd, rest = slowdowns[is_odd], slowdowns[~is_odd]
    if not len(odd) or _recurs(is_odd):
        return slowdowns
    streak: Array = slowdowns[: int(is_odd.argmin())]  # the newest runs, if they are the odd ones
    if own_branch:
        is_the_old_level = is_odd[-1] and np.abs(odd).max() < np.abs(rest).min()
        return odd if is_the_old_level else rest
    return streak if len(streak) > 1 or (len(streak) and streak[0] < rest.min()) else rest


def _usual_when_steady(slowdowns: Array, own_branch: bool) -> Array:
    """Runs that repeat the one before lie on levels, and a jump between two is a change."""
    ordered = np.sort(slowdowns)
    levels = np.searchsorted(ordered[1:][np.diff(ordered) > _JUMP], slowdowns, side="right")
    if own_branch:
        present = levels[np.abs(slowdowns).argmin()]
    else:  # a slower level holds from its second run on
        present = next((new for new, old in itertools.pairwise(levels) if new <= old), levels[-1])
    kept = [level for level in set(levels) if level == present or _recurs(levels == level)]
    usual: Array = slowdowns[np.isin(levels, kept)]
    return usual


def _recurs(is_among: Array) -> bool:
    return sum(bool(each) for each, _ in itertools.groupby(is_among)) >= _RECURRING
