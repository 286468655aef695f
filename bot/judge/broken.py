"""Why a run must not become a golden."""

import numpy as np

from bot.judge.changes import Scope
from bot.judge.check import Evidence
from bot.judge.metrics import collapse
from bot.judge.metrics.ends import early_stop, steps_past_end
from bot.judge.metrics.pairing import Judged, Pair
from bot.model import Metric, MetricResult, Run
from bot.model.packed import numbers_of
from bot.text import listed


def why_not_compared(evidence: Evidence, judged: Judged) -> str | None:
    if problem := evidence.pending or evidence.error:
        return problem.rstrip(".")
    metrics = evidence.metrics
    compared = evidence.has_numbers and (evidence.no_golden or any(m.compared for m in metrics))
    if judged and (compared or any(metric.failed for metric in metrics)):
        return None
    return evidence.if_nothing_compared.rstrip(".")


def why_broken(judged: Judged, golden: Run, run: Run, scope: Scope, job_failed: bool) -> str | None:
    """A broken run is never committed, whichever of its metrics was asked for."""
    results = [result for _, results in judged for result in results]
    if invalid := next((row.invalid for row in run.rows.values() if row.invalid), None):
        return f"the run is not valid: {invalid}"
    if names := [pair.name for pair, _ in judged if pair.run and not _is_finite(pair.run)]:
        return f"the run has NaN or infinity in {listed(names)}"
    if names := [r.name for r in results if r.status == "out-of-bounds" and (r.gate or r.excused)]:
        return f"the run is out of bounds in {listed(dict.fromkeys(names))}"
    if zeros := _why_zeros(judged, scope):
        return zeros
    if not any(pair.run and pair.run.values for pair, _ in judged):
        return "the run holds no numbers that fit this golden"
    lacking = [r.name for pair, results in judged for r in results if _lacks(pair, r)]
    if run.cut_off and (lacking or not golden.metrics):
        return run.cut_off[0].rstrip(".")
    if lacking and (job_failed or not scope.allow_shrink):
        return _why_short(judged, lacking, job_failed)
    required = [r.name for r in results if r.status == "missing" and r.rule.required]
    if required and not golden.metrics:
        return f"the run lacks the required {listed(required)}"
    return None


def _why_zeros(judged: Judged, scope: Scope) -> str | None:
    for pair, results in judged:
        for result in results:
            if result.status == "invalid":
                return f"`{result.name}` is not valid: {result.note}"
        later = steps_past_end(pair) if scope.extend else []
        if later and collapse.collapses_at(pair, later):
            return f"`{pair.name}` collapses past the golden's end; {collapse.way_out(0)}"
    if names := collapse.only_zeros(pair for pair, _ in judged):
        return f"the run has only zeros in {listed(dict.fromkeys(names))}; {collapse.way_out(0)}"
    return None


def _why_short(judged: Judged, lacking: list[str], job_failed: bool) -> str:
    stop = early_stop(pair for pair, _ in judged)
    what = str(stop or f"lacks steps, rows or all of {listed(dict.fromkeys(lacking))}")
    if job_failed:
        return f"the job failed, and its run {what}: run it again"
    if stop:
        return f"the run {what}: run it again, or if that is on purpose, add `--allow-shrink`"
    return f"the run {what}; if that is on purpose, add `--allow-shrink`"


def _is_finite(metric: Metric) -> bool:
    return bool(np.isfinite(numbers_of(metric.values)).all())


def _lacks(pair: Pair, result: MetricResult) -> bool:
    """Tell whether the golden has numbers that the run has not. A gap may also be the golden's."""
    if result.status not in ("short", "missing"):
        return False
    if result.golden is not None:
        return True
    return bool(pair.golden and pair.run and pair.lacks_points)
