"""A whole run against a whole golden."""

import math
from dataclasses import replace

import numpy as np

from bot.judge.check import Evidence, Subject
from bot.judge.metrics import circumstances, unchecked
from bot.judge.metrics.ends import early_stop
from bot.judge.metrics.pairing import Judged, Pair, pair_up
from bot.judge.metrics.series import compare_series
from bot.judge.metrics.table import compare_rows
from bot.model import MetricResult, Rules, Run
from bot.model.defaults import is_spread


def compare_runs(subject: Subject, golden: Run, run: Run, rules: Rules) -> tuple[Evidence, Judged]:
    """Return the evidence, and each pair of metrics with its results."""
    golden = circumstances.without_bookkeeping(golden, run)
    run = circumstances.with_infinities(run, golden)
    judged = [(pair, _results(pair, golden, run, rules)) for pair in pair_up(golden, run, rules)]
    _gate_speeds_if_nothing_does(judged)
    stop_notes = _fail_early_stop(judged)
    evidence = Evidence(
        subject,
        metrics=[result for _, results in judged for result in results],
        notes=circumstances.notes_on_settings(golden, run)
        + circumstances.notes_on_failures(golden, run)
        + stop_notes,
        unchecked=unchecked.against_golden(judged, golden, run, rules),
        failure=_broken_beyond(golden, run)
        or circumstances.new_failure(golden, run, judged)
        or circumstances.less_work(golden, run),
        rules=rules,
        names=_names(judged, golden, run),
        error=_damage(golden, run),
        no_golden=None if golden.metrics else "There is no golden yet. A refresh creates it.",
        if_nothing_compared=_nothing_compared(run, judged),
        cut_off=run.cut_off,
        has_numbers=any(pair.run and pair.run.values for pair, _ in judged),
    )
    return evidence, judged


def _gate_speeds_if_nothing_does(judged: Judged) -> None:
    every = [result for _, results in judged for result in results]
    with_golden = [result for result in every if result.status != "new"] or every
    if any(map(_gates_a_measurement, with_golden)):
        return
    for result in every:
        rule = result.rule
        is_exempt = rule.is_switched_off or rule.bookkeeping or is_spread(result.name, result.row)
        if rule.traits.is_speed and not is_exempt:
            result.gate = True
            if result.status == "regressed" and not rule.guard:
                result.past_factor = None  # its tolerance is the nearer limit now


def _gates_a_measurement(result: MetricResult) -> bool:
    """A count that happens to stand beside the speeds, such as that of the requests, is none."""
    rule = result.rule
    is_count = rule.kind == "other" and result.curve is None and not (result.golden or 0) % 1
    return rule.gate_bounds or (rule.gate and (rule.gate_by is not None or not is_count))


def _fail_early_stop(judged: Judged) -> list[str]:
    """Gate the short metrics of a run that stopped, if none fails yet. Return a note on why."""
    every = [result for _, results in judged for result in results]
    short = [result for result in every if result.status == "short"]
    if not short or any(result.gate for result in short):
        return []
    if not any(result.compared for result in every):
        return []  # that is an error already
    stop = early_stop(pair for pair, _ in judged)
    if stop is None:
        return []
    for result in short:
        result.gate = True
    return [f"The run {stop}, which fails whether or not its metrics are gated."]


def _names(judged: Judged, *runs: Run) -> set[str]:
    names = {pair.name for pair, _ in judged if pair.golden or pair.run}
    for run in runs:
        names.update(metric.name for metric in run.metrics.values())
        names.update(entry.name for entry in run.unchecked if entry.kind == "metric")
    return names


def _broken_beyond(golden: Run, run: Run) -> str | None:
    """A golden that is itself the start of a log asks for no more than that start."""
    excused = run.unfinished if run.unfinished == golden.unfinished else None
    return next((sentence for sentence in run.broken if sentence != excused), None)


def _broken(*runs: Run) -> str | None:
    return next((sentence for run in runs for sentence in run.broken), None)


def _damage(*runs: Run) -> str | None:
    damage = [sentence for run in runs for sentence in run.damage]
    return f"{damage[0]} Run the job again." if damage else None


def _results(pair: Pair, golden: Run, run: Run, rules: Rules) -> list[MetricResult]:
    sides = [side for side in (pair.golden, pair.run) if side and side.values]
    is_table = bool(sides) and sides[0].shape == "table"
    with np.errstate(all="ignore"):
        if is_table or any(side.ranked for side in sides):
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


def compare_resumed(subject: Subject, first: Run, second: Run, rules: Rules) -> Evidence:
    """Compare a job's second run with its first, over the steps that both should have."""
    pairs = [p for p in pair_up(first, second, rules) if p.golden and p.golden.shape == "series"]
    starts = [min(pair.run.values) for pair in pairs if pair.run and pair.run.values]
    start = min(starts, default=-math.inf)
    judged = [(pair, [result]) for pair in pairs if (result := _resumed(pair, start))]
    results = [result for _, results in judged for result in results]
    stop_notes = _fail_early_stop(judged)
    error = _damage(first, second)
    if error is None and not any(result.compared for result in results):
        error = (
            "The second run repeats no step of the first. Resume from a checkpoint"
            " that is older than the first run's last step."
        )
    if_failed = "The resumed run does not repeat the first. No refresh can fix that."
    return Evidence(
        subject,
        results,
        notes=stop_notes,
        unchecked=unchecked.against_first_run(judged, second, rules),
        error=error,
        failure=_broken(first, second) or next(circumstances.said(first, second), None),
        if_failed=if_failed,
        rules=rules,
        names=_names(judged, first, second),
        has_numbers=True,
    )


def _resumed(pair: Pair, start: float) -> MetricResult | None:
    assert pair.golden
    rule = pair.rule
    if rule.traits.starts_late and pair.run and pair.run.values:
        start = min(pair.run.values)
    overlap = {step: value for step, value in pair.golden.values.items() if step >= start}
    if not overlap:
        return None
    if rule.traits.repeats_on_resume:
        rule = replace(rule, two_sided=True)
    with np.errstate(all="ignore"):
        return compare_series(replace(pair, golden=replace(pair.golden, values=overlap), rule=rule))
