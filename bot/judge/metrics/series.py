"""One metric of a run against its golden."""

from dataclasses import replace

import numpy as np

from bot.judge.metrics import collapse, guard
from bot.judge.metrics.ends import peak_step
from bot.judge.metrics.pairing import Pair
from bot.judge.metrics.shift import shift_of
from bot.judge.metrics.tolerance import (
    Array,
    Judgement,
    judge,
    judged_steps,
    past_warmup,
    reduced,
    relative_change,
    tolerance_at,
)
from bot.model import Curve, Metric, MetricResult, Rule
from bot.model.packed import arrays, look_up
from bot.model.report import MetricStatus
from bot.text import count


def compare_series(pair: Pair) -> MetricResult:
    golden, run, rule = pair.golden, pair.run, pair.rule
    result = MetricResult(pair.name, pair.either.row, gate=rule.gate, rule=rule)
    if not rule.traits.has_distance and golden and run and not (golden.values or run.values):
        return result  # both generated nothing
    if run is None or not run.values:
        if golden and golden.values:
            result.golden = _summary(*arrays(golden.values), rule)
        where = "the run" if golden and golden.values else "the golden or the run"
        fail(result, "missing", f"not in {where}")
        return result
    run_steps, run_values = arrays(run.values)
    if golden is None:
        result.status, result.passed = "new", not rule.required
        result.note = "required, but not in the golden" if rule.required else None
    elif not golden.values:
        fail(result, "changed", "the golden has no number for it")
    else:
        _against_golden(result, pair, golden, run)
    if result.actual is None:
        result.actual = _summary(run_steps, run_values, rule)
    warm = past_warmup(run_steps, rule)
    _against_limits(result, run_steps[warm], run_values[warm], pair)
    if (curve := result.curve) and (curve.actual <= 0).any():
        warm = past_warmup(curve.steps, rule)
        check_collapse(result, curve.steps[warm], curve.golden[warm], curve.actual[warm])
    return result


def fail(result: MetricResult, status: MetricStatus, note: str | None = None) -> None:
    result.status = status
    result.note = note
    result.passed = False
    result.drifted = False
    result.past_factor = None


def fail_whatever_the_gate(result: MetricResult, status: MetricStatus, note: str | None) -> None:
    """`gate: false` excuses the tolerance, and not a broken run."""
    fail(result, status, note)
    result.gate = True


def _summary(steps: Array, values: Array, rule: Rule) -> float:
    kept = judged_steps(steps, rule)
    return reduced(values[kept] if len(kept) else values, rule.reduce)


def _against_golden(result: MetricResult, pair: Pair, golden: Metric, run: Metric) -> None:
    rule = pair.rule
    keys, expected = arrays(golden.values)
    logged, actual = look_up(run.values, keys)
    steps = np.array([pair.step(key) for key in keys.tolist()]) if pair.steps else keys
    warm = past_warmup(keys, rule)
    sound = logged & np.isfinite(actual) & np.isfinite(expected)
    if sound.all():  # a long series is then not copied
        result.curve = Curve(steps, expected, actual)
    else:
        result.curve = Curve(steps[sound], expected[sound], actual[sound])
    if (alone := warm & ~sound & np.isfinite(expected)).any():
        result.curve.unmatched = steps[alone], expected[alone]
    kept = judged_steps(keys, rule)
    usable = kept[sound[kept]]
    if len(usable):
        points = [steps[usable], expected[usable], actual[usable]]
        if (peak := peak_step(pair)) is not None and peak not in golden.values:
            at_peak = pair.step(peak), expected[usable].max(), run.values[peak]
            place = points[0].searchsorted(at_peak[0])
            points = [np.insert(old, place, new) for old, new in zip(points, at_peak, strict=True)]
        judge_points(result, *points)
        curve = result.curve
        if result.rule.reduce == "steps":
            curve.tolerance = tolerance_at(curve.golden, curve.actual, result.rule)
        if rule.guard:
            guarded = warm & sound
            guard.check_guard(result, steps[guarded], expected[guarded], actual[guarded])
    if not len(kept):
        fail(result, "short", "the golden has no step in the rule's window")
    if golden.shape == "sequence" and len(run.values) > len(keys):
        _longer_sequence(result, expected[kept], run)
    if len(bad := np.flatnonzero(warm & ~np.isfinite(expected))):
        result.golden, result.first_step = float(expected[bad[0]]), int(steps[bad[0]])
        if logged[bad[0]]:
            result.actual, result.change = float(actual[bad[0]]), None
        fail(result, "non-finite", f"the golden holds {result.golden} at step {result.first_step}")
    if len(lacking := steps[warm & ~logged]):
        result.first_step = result.first_step if result.misses else int(lacking[0])
        share = f"{len(lacking):,} of the golden's {count(int(warm.sum()), 'step')}"
        fail(result, "short", f"the run lacks {share}, from step {lacking[0]}")


def _longer_sequence(result: MetricResult, expected: Array, run: Metric) -> None:
    steps, values = arrays(run.values)
    rule = result.rule
    if rule.reduce != "steps":
        sides = [reduced(expected, rule.reduce)], [_summary(steps, values, rule)]
        if np.isfinite(sides).all():
            before, after = np.array(sides)
            _decide(result, judge(before, after, rule), before, after, 0)
    elif result.passed:
        result.first_step = len(expected) + 1
        fail(result, "changed", f"the run has {len(steps):,} values, the golden {len(expected):,}")


def judge_points(result: MetricResult, steps: Array | None, golden: Array, actual: Array) -> None:
    """Set the status and the figures from finite numbers. A table's row has no `steps`."""
    is_loss = result.rule.traits.tells_of_training and guard.has_a_scale(result, golden)
    if is_loss and result.rule.watches_training:
        result.rule = replace(result.rule, two_sided=True)
    compared = _against_tolerance(result, steps, golden, actual)
    if result.status == "identical":
        return
    if is_loss:
        _against_shift(result, steps, golden, actual)
    guard.check_twice_or_half(result, *compared)
    if (
        result.passed
        and result.status == "improved"
        and not _ends_better(result.rule, *compared[1:])
    ):
        result.status = "within"


def _ends_better(rule: Rule, golden: Array, actual: Array) -> bool:
    """A curve that is better at some step has not improved unless its last quarter has."""
    gain = float((actual - golden)[-max(1, len(golden) // 4) :].mean())
    return gain > 0 if rule.direction == "higher" else gain < 0


def _against_shift(result: MetricResult, steps: Array | None, golden: Array, actual: Array) -> None:
    result.shift = shift = shift_of(steps, golden, actual)
    if shift is None or not result.passed:
        return
    is_better = result.rule.direction == ("higher" if shift.change > 0 else "lower")
    if not result.rule.watches_training:
        result.signal, result.signal_change = "better" if is_better else "worse", shift.change
        return
    # Tables and plots then show the limit that it failed by.
    result.rule = replace(result.rule, rtol=shift.limit, reduce="steps", drift=None)
    _against_tolerance(result, steps, golden, actual)
    result.passed, result.fails_by_shift = False, True
    result.status = "changed" if is_better else "regressed"


def _against_tolerance(
    result: MetricResult, steps: Array | None, golden: Array, actual: Array
) -> tuple[Array | None, Array, Array]:
    """Return the steps and the numbers that were compared, which the rule may have reduced."""
    rule = result.rule
    points = judge(golden, actual, rule)
    worst = _worst_point(points, golden, actual)
    identical = bool((actual == golden).all())
    missed = points.missed
    if rule.reduce != "steps":
        before, after = reduced(golden, rule.reduce), reduced(actual, rule.reduce)
        if before != after:  # a step that went the other way is not where this change begins
            missed = missed & ((actual > golden) == (after > before))
    result.compared, result.misses = len(golden), int(missed.sum())
    if not rule.traits.has_distance and result.misses:
        worst = int(missed.argmax())  # the first
    if steps is not None:
        result.first_step = int(steps[missed.argmax()]) if result.misses else None
        result.worst_step = None if identical else int(steps[worst])
    if rule.reduce != "steps":
        golden, actual = np.array([before]), np.array([after])
        points, worst, steps = judge(golden, actual, rule), 0, None
    _decide(result, points, golden, actual, worst)
    if identical:
        result.status = "identical"
    return steps, golden, actual


def _worst_point(points: Judgement, golden: Array, actual: Array) -> int:
    """Take the furthest that is worse, else that missed, else that differs, else the last."""
    for candidates in (points.worse, points.missed, actual != golden):
        if candidates.any():
            return int(np.where(candidates, points.badness, -1).argmax())
    return len(golden) - 1


def _decide(
    result: MetricResult, points: Judgement, golden: Array, actual: Array, shown: int
) -> None:
    rule = result.rule
    result.golden, result.actual = float(golden[shown]), float(actual[shown])
    result.change = relative_change(result.golden, result.actual)
    result.passed = _holds(points.missed, rule)
    if result.passed:
        result.status = "improved" if points.better.any() and not points.missed.any() else "within"
        return
    looser = replace(rule, **rule.drift) if rule.drift else None
    result.drifted = looser is not None and _holds(judge(golden, actual, looser).missed, looser)
    if result.drifted or rule.direction == "none":
        result.status = "changed"
    elif points.worse.any():
        result.status = "regressed"
    else:
        result.status = "changed" if rule.watches_training else "improved"


def _holds(missed: Array, rule: Rule) -> bool:
    return int(missed.sum()) <= rule.misses.allowed(len(missed))


def _against_limits(result: MetricResult, keys: Array, values: Array, pair: Pair) -> None:
    """Fail on what is wrong with the run itself, at any step and whatever the golden says."""
    if len(bad := np.flatnonzero(~np.isfinite(values))):
        first = pair.step(int(keys[bad[0]]))
        result.actual, result.change, result.worst_step = float(values[bad[0]]), None, first
        result.golden = pair.golden.values.get(int(keys[bad[0]])) if pair.golden else None
        result.first_step = (
            min(first, result.first_step) if result.misses and result.first_step else first
        )
        fail_whatever_the_gate(
            result, "non-finite", f"the run logged {result.actual} at step {first}"
        )
        return
    how = pair.rule.reduce
    if how == "steps":
        check_bounds(result, float(values.min()), float(values.max()))
    elif result.actual is not None:
        value = reduced(values, how) if how in ("max", "min") else result.actual
        check_bounds(result, value, value)


def check_collapse(result: MetricResult, steps: Array | None, golden: Array, actual: Array) -> None:
    """Fail a fall to zero, given finite numbers. A table's row has no `steps`."""
    if result.failed and result.status in ("non-finite", "out-of-bounds"):
        return
    index = collapse.first_collapse(result.name, result.rule, golden, actual)
    if index is None:
        return
    result.golden, result.actual = float(golden[index]), float(actual[index])
    result.change = relative_change(result.golden, result.actual)
    where = ""
    if steps is not None:
        result.worst_step = int(steps[index])
        result.first_step = min(result.worst_step, result.first_step or result.worst_step)
        where = f" at step {result.worst_step}"
    note = f"it collapsed to {result.actual:g}{where}"
    fail_whatever_the_gate(result, "invalid", f"{note}; {collapse.way_out(result.actual)}")


def check_bounds(result: MetricResult, low: float, high: float, own: float | None = None) -> None:
    """`own` is an upper bound that the run states for itself."""
    rule = result.rule
    ceiling = min((bound for bound in (rule.max, own) if bound is not None), default=None)
    result.bound = rule.min if ceiling is None else ceiling
    if ceiling is not None and high > ceiling:
        result.actual = high
    elif rule.min is not None and low < rule.min:
        result.actual, result.bound = low, rule.min
    else:
        return
    result.change = None if result.golden is None else relative_change(result.golden, result.actual)
    if result.status != "short":
        fail(result, "out-of-bounds")
        result.gate = result.gate or rule.gate_bounds
