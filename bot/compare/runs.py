"""A whole run against a whole golden."""

import math
from dataclasses import replace

import numpy as np

from bot.compare.pairing import Pair, pair_up
from bot.compare.series import compare_series
from bot.compare.table import changed_settings, compare_rows
from bot.model import Check, MetricResult, Rules, Run

UNGATED = "None of its metrics is gated, so it cannot fail. A rule can set `gate: true`."
_UNSOUND = ("non-finite", "out-of-bounds", "invalid")
Judged = list[tuple[Pair, list[MetricResult]]]


def compare_runs(check: Check, golden: Run, run: Run, rules: Rules) -> Judged:
    """Fill in `check`, and return each pair of metrics with its results."""
    judged = [(p, _results(p, golden, run, rules)) for p in pair_up(golden, run, rules)]
    check.metrics = [result for _, results in judged for result in results]
    check.notes += changed_settings(golden, run)
    failed = [result for result in check.metrics if result.failed]
    incomplete = any(result.status in ("short", "missing") for result in check.metrics)
    if damage := golden.damage + run.damage:
        check.status, check.problem = "error", f"{damage[0]} Run the job again."
    elif not any(pair.run and pair.run.values for pair, _ in judged) and not failed:
        check.status, check.problem = "error", _nothing_compared(run, judged)
    elif not golden.metrics and not any(result.status in _UNSOUND for result in failed):
        check.status, check.problem = "no-golden", "There is no golden yet. A refresh creates it."
    elif failed:
        check.status = "fail"
    elif not any(result.compared for result in check.metrics):
        check.status, check.problem = "error", _nothing_compared(run, judged)
    elif not any(result.gate or result.rule.gate_bounds for result in check.metrics):
        check.notes.append(UNGATED)
    if run.cut_off and incomplete and not check.problem:
        check.problem = run.cut_off[0]
    elif run.cut_off:
        check.notes += run.cut_off
    return judged


def _results(pair: Pair, golden: Run, run: Run, rules: Rules) -> list[MetricResult]:
    sides = [side for side in (pair.golden, pair.run) if side and side.values]
    with np.errstate(all="ignore"):
        if any(side.shape == "table" for side in sides[:1]) or any(s.ranked for s in sides):
            return list(compare_rows(pair, golden, run, rules))
        return [compare_series(pair)]


def _nothing_compared(run: Run, judged: Judged) -> str:
    shared = (result for pair, results in judged if pair.golden and pair.run for result in results)
    if result := next((result for result in shared if result.note), None):
        return f"Nothing could be compared: for `{result.name}`, {result.note}."
    if not run.metrics:
        return " ".join([f"`{run.source}` holds no metrics to compare.", *run.cut_off[:1]])
    return (
        f"`{run.source}` has no metric in common with the golden, apart from ignored ones."
        " Check the `alias` and `ignore` rules."
    )


def compare_resumed(check: Check, first: Run, second: Run, rules: Rules) -> None:
    """A job's second run against its first, from the second's first step to the first's last."""
    pairs = [p for p in pair_up(first, second, rules) if p.golden and p.golden.shape == "series"]
    starts = [min(p.run.values) for p in pairs if p.run and p.run.values]
    start = min(starts, default=-math.inf)
    for pair in pairs:
        assert pair.golden
        # Step time is first logged a step late, so a timer may start after the rest.
        late = pair.rule.kind == "time" and pair.run and pair.run.values
        since = min(pair.run.values) if late and pair.run else start
        overlap = {step: value for step, value in pair.golden.values.items() if step >= since}
        if overlap:
            rule = pair.rule
            if rule.kind == "loss":  # a resumed run must repeat the first, not beat it
                rule = replace(rule, two_sided=True)
            pair = replace(pair, golden=replace(pair.golden, values=overlap), rule=rule)
            with np.errstate(all="ignore"):
                check.metrics.append(compare_series(pair))
    if damage := first.damage + second.damage:
        check.status, check.problem = "error", f"{damage[0]} Run the job again."
    elif not any(result.compared for result in check.metrics):
        check.status = "error"
        check.problem = (
            "The second run repeats no step of the first. Resume from a checkpoint"
            " that is older than the first run's last step."
        )
    elif any(result.failed for result in check.metrics):
        check.status = "fail"
        check.problem = "The resumed run does not repeat the first. No refresh can fix that."
