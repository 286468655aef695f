"""A metric whose keys are rows: each row is judged on its own."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bot.judge.metrics.guard import TWICE, check_guard, check_twice_or_half, measures_a_level
from bot.judge.metrics.pairing import Pair
from bot.judge.metrics.series import (
    check_bounds,
    check_collapse,
    fail,
    fail_whatever_the_gate,
    judge_points,
)
from bot.judge.metrics.tolerance import relative_change
from bot.model import MetricResult, Row, Rules, Run

_NO_ROW = Row()


def compare_rows(pair: Pair, golden: Run, run: Run, rules: Rules) -> Iterator[MetricResult]:
    expected = pair.golden.values if pair.golden else {}
    actual = {str(key): v for key, v in pair.run.values.items()} if pair.run else {}
    expected = {str(key): value for key, value in expected.items()}
    ranked = any(side and side.ranked for side in (pair.golden, pair.run))
    from_format = pair.either.rule or (pair.run.rule if pair.run else {})
    name = pair.either.name
    for label in expected | actual:
        row, rule = run.rows.get(label, _NO_ROW), pair.rule
        if name in row.gated or name in golden.rows.get(label, _NO_ROW).gated:
            rule = rules.for_metric(pair.name, {**from_format, "gate": True}, label or None)
        elif rule.rows or (label and not ranked and rules.row_matters(pair.name, label)):
            rule = rules.for_metric(pair.name, from_format, label or None)
        old, new = expected.get(label), actual.get(label)
        result = MetricResult(pair.name, label or None, gate=rule.gate, rule=rule, ranked=ranked)
        result.golden, result.actual = old, new
        if new is None:
            fail(result, "missing", "not in the run")
        elif not math.isfinite(new):
            fail_whatever_the_gate(result, "non-finite", f"the run logged {new}")
        else:
            if old is None:
                result.status, result.passed = "new", not rule.required
            elif not math.isfinite(old):
                fail(result, "non-finite", f"the golden holds {old}")
            else:
                judge_cell(result, old, new)
                if rule.guard:
                    check_guard(result, None, np.array([old]), np.array([new]))
            own = row.bounds.get(name)
            check_bounds(result, new, new, own)
            if own is not None and new > own:
                result.gate = True
            if new <= 0 and old is not None and result.compared:
                check_collapse(result, None, np.array([old]), np.array([new]))
        if row.invalid and (name in row.gated or not row.gated):
            fail_whatever_the_gate(result, "invalid", row.invalid)
        yield result


def judge_cell(result: MetricResult, old: float, new: float) -> None:
    """Do as `judge_points` does. Arrays of one number are slow, so only the rare cases use them."""
    rule = result.rule
    is_near = old == new or (old != 0 and 1 / TWICE < new / old < TWICE)
    if rule.drift or rule.relative_to != "golden":
        judge_points(result, None, np.array([old]), np.array([new]))
        return
    if rule.watches_training and old and measures_a_level(result):
        result.rule = rule = replace(rule, two_sided=True)
    tolerance = max(rule.atol + rule.rtol * abs(old), rule.floor)
    leeway = tolerance if rule.rtol_better is None else rule.atol + rule.rtol_better * abs(old)
    harm = {"lower": new - old, "higher": old - new, "none": abs(new - old)}[rule.direction]
    is_worse, is_better = harm > tolerance, -harm > leeway
    result.passed = not (is_worse or (is_better and rule.two_sided))
    result.compared, result.misses = 1, int(not result.passed)
    result.change = relative_change(old, new)
    if is_worse:
        result.status = "changed" if rule.direction == "none" else "regressed"
    elif is_better:
        result.status = "changed" if not result.passed and rule.watches_training else "improved"
    else:
        result.status = "identical" if old == new else "within"
    if not is_near and not result.failed:
        check_twice_or_half(result, None, np.array([old]), np.array([new]))
