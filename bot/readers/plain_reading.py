"""Serve a golden that `extract` printed from a tool's file when it was read as plain JSON or CSV.

Such a golden names other rows, and holds numbers that are no metrics, such as a CPU's stepping.
"""

from dataclasses import replace

from bot.errors import ReadError
from bot.model import Row, RuleKeys, Run
from bot.model.packed import has_keys_of
from bot.readers import registry, tools
from bot.readers.base import ReadOptions, Source
from bot.readers.json import step_series
from bot.readers.tools import gating

_NO_METRIC: RuleKeys = {"gate": False, "bookkeeping": True}


def fitting(golden: Run, run: Run, options: ReadOptions) -> Run:
    """Return the plain reading of the run if it has more of what the golden holds, else the run."""
    if golden.format != step_series.FORMAT.name or run.content is None or options.format:
        return run
    if run.format == golden.format or not (lacking := _lacking(golden, run)):
        return run
    try:
        plain = registry.read([Source.of(run.source, run.content)], replace(options, plain=True))
    except ReadError:
        return run
    if _lacking(golden, plain) >= lacking:
        return run
    if run.format in tools.NAMES:
        _take_rules(plain, run, options)
    return plain


def by_ids(golden: Run, run: Run, options: ReadOptions) -> tuple[Run, Run, ReadOptions]:
    """Ids that the golden and the run share are not random, so they name the rows of both."""
    if golden.random_ids.isdisjoint(run.random_ids) or not (golden.content and run.content):
        return golden, run, options
    plain = replace(options, plain=True, likely_keys=())
    old, new = Source.of(golden.source, golden.content), Source.of(run.source, run.content)
    golden = registry.read([old], replace(plain, format=golden.format))
    plain = replace(plain, likely_keys=golden.keys)
    return golden, registry.read([new], replace(plain, format=run.format)), plain


def _lacking(golden: Run, run: Run) -> int:
    count = 0
    for label, metric in golden.metrics.items():
        logged = run.metrics[label].values if label in run.metrics else {}
        if not has_keys_of(logged, metric.values):
            count += len(set(map(str, metric.values)) - set(map(str, logged)))
    return count


def _take_rules(plain: Run, known: Run, options: ReadOptions) -> None:
    """Judge what the tool's reader knows as it does. The rest is only shown."""
    for label, metric in plain.metrics.items():
        if label not in known.metrics:
            metric.rule = gating.under_rules(metric.name, _NO_METRIC, options)
            continue
        rule = dict(known.metrics[label].rule)
        by_row = rule.pop("rows", {})
        if by_row and metric.shape == "table":  # a plain row may have a path before its name
            rows = {row: by_row.get(row.rpartition("/")[2], {}) for row in metric.values}
            rule = {"gate": False, **rule, "rows": rows | by_row}
        metric.rule = rule
    plain.own_rules, plain.broken, plain.unchecked = True, known.broken, known.unchecked
    plain.unfinished, plain.failures = known.unfinished, known.failures
    if invalid := next((row.invalid for row in known.rows.values() if row.invalid), None):
        plain.rows = {label: Row(row.record, invalid=invalid) for label, row in plain.rows.items()}
