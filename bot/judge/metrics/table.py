"""A metric whose keys are rows: each row is judged on its own."""

import math
from collections.abc import Iterator

import numpy as np

from bot.judge.metrics.guard import check_guard
from bot.judge.metrics.pairing import Pair
from bot.judge.metrics.series import (
    check_bounds,
    check_collapse,
    fail,
    fail_whatever_the_gate,
    judge_points,
)
from bot.model import MetricResult, Row, Rules, Run
from bot.text import listed


def compare_rows(pair: Pair, golden: Run, run: Run, rules: Rules) -> Iterator[MetricResult]:
    expected = pair.golden.values if pair.golden else {}
    actual = {str(key): v for key, v in pair.run.values.items()} if pair.run else {}
    expected = {str(key): value for key, value in expected.items()}
    ranked = any(side and side.ranked for side in (pair.golden, pair.run))
    from_format = pair.either.rule or (pair.run.rule if pair.run else {})
    for label in expected | actual:
        row, rule = run.rows.get(label, Row()), pair.rule
        if pair.either.name in row.gated | golden.rows.get(label, Row()).gated:
            rule = rules.for_metric(pair.name, {**from_format, "gate": True}, label or None)
        elif rule.rows:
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
                judge_points(result, None, np.array([old]), np.array([new]))
                if rule.guard:
                    check_guard(result, None, np.array([old]), np.array([new]))
            own = row.bounds.get(pair.either.name)
            check_bounds(result, new, new, own)
            if own is not None and new > own:
                result.gate = True
            if old is not None and result.compared:
                check_collapse(result, None, np.array([old]), np.array([new]))
        if row.invalid and (pair.either.name in row.gated or not row.gated):
            fail_whatever_the_gate(result, "invalid", row.invalid)
        yield result


def changed_settings(golden: Run, run: Run) -> list[str]:
    """A changed setting explains a changed number."""
    rows: dict[str, list[str]] = {}
    for label, row in run.rows.items():
        before = golden.rows.get(label, Row()).settings
        for name, value in row.settings.items():
            if before.get(name, value) != value:
                change = f"The setting `{name}` changed from `{before[name]}` to `{value}`"
                rows.setdefault(change, []).append(label)
    return [
        f"{change} in {listed(labels, 3)}." if any(labels) else f"{change}."
        for change, labels in rows.items()
    ]
