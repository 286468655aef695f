"""Say how each metric of a file would be judged, and what in the file is left out."""

from collections.abc import Iterator

from bot.config import Settings
from bot.judge.metrics.pairing import has_extra_tags, picks_default
from bot.model import Metric, Rule, Rules, Run
from bot.model.defaults import EXTRA_TAG, why_default
from bot.model.rules import names_metric
from bot.text import count, listed, one_line

_DIRECTIONS = {
    "lower": "lower is better",
    "higher": "higher is better",
    "none": "no side is better",
}
_FURTHER = (
    "atol",
    "floor",
    "min",
    "max",
    "warmup",
    "rtol_better",
    "two_sided",
    "required",
    "alias",
    "unit",
)


def explanation(run: Run, settings: Settings) -> Iterator[str]:
    """Yield the lines of `mrbot extract --explain`."""
    rules = settings.rules_over_format if run.own_rules else settings.rules
    return map(one_line, _lines(run, rules))


def _lines(run: Run, rules: Rules) -> Iterator[str]:
    yield f"`{run.source}` is read as `{run.format or 'an empty file'}`."
    yield from run.broken
    yield from run.failures.values()
    for metric in run.metrics.values():
        yield ""
        yield f"{metric.label} ({count(len(metric.values), _point(metric))})"
        yield from (f"  {line}" for line in _metric(metric, run, rules))
    unchecked = {entry.name: f"it {entry.reason}" for entry in run.unchecked}
    reasons: dict[str, list[str]] = {}
    for name, reason in (run.left_out | unchecked).items():
        reasons.setdefault(reason, []).append(name)
    if reasons:
        yield ""
        yield "Left out"
    for reason, names in reasons.items():
        yield f"  {listed(sorted(names), len(names))}: {reason}"


def _point(metric: Metric) -> str:
    return {"series": "step", "table": "row", "sequence": "value"}[metric.shape]


def _metric(metric: Metric, run: Run, rules: Rules) -> Iterator[str]:
    rows_by_rule: dict[str, list[str]] = {}
    rows = list(metric.values) if metric.shape == "table" else [metric.row]
    for row in rows:
        from_format = dict(metric.rule)
        if row in run.rows and metric.name in run.rows[row].gated:
            from_format["gate"] = True
        rule = rules.for_metric(metric.name, from_format, row or None)
        rows_by_rule.setdefault(_described(rule, metric), []).append(str(row))
    for text, alike in rows_by_rule.items():
        yield text if len(rows_by_rule) == 1 else f"{listed(alike, 3)}: {text}"
    keys_by_origin: dict[str, list[str]] = {}
    for key, origin in rules.origins(metric.name, metric.rule).items():
        keys_by_origin.setdefault(origin, []).append(key)
    for origin, keys in keys_by_origin.items():
        yield f"{', '.join(keys)}: from {origin}"
    by_row = any(rules.row_matters(metric.name, str(row)) for row in rows if row)
    why = "from its name and its row" if by_row else why_default(metric.name)
    yield f"{'the rest' if keys_by_origin else 'all of it'}: {why}"
    is_named = any(names_metric(pattern, metric.name) for pattern in rules.named())
    if has_extra_tags(run, rules) and not is_named and not picks_default(metric.name):
        yield EXTRA_TAG


def _described(rule: Rule, metric: Metric) -> str:
    if rule.ignore:
        return "ignored"
    parts = ["gates" if rule.gate else "is only shown", _DIRECTIONS[rule.direction]]
    if rule.watches_training:
        parts.append("a change fails either way, and so does a shift")
    parts.append(f"rtol {rule.rtol * 100:g}%")
    if metric.shape != "table":
        parts.append("each step" if rule.reduce == "steps" else f"reduce {rule.reduce}")
    for key in _FURTHER:
        is_moot = key == "warmup" and metric.shape == "table"
        if (value := getattr(rule, key)) != getattr(Rule(), key) and not is_moot:
            parts.append(f"{key} {value}")
    return "; ".join(parts)
