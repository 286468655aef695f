"""Numbers whose file states their unit. A run is converted to its golden's units, or refused."""

import re
from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal
from functools import lru_cache
from typing import Any

from bot.errors import ReadError
from bot.model import SCALAR, Key, Metric, Run, default_rule
from bot.model.defaults import words_of

_TIMES = {
    "ns nsec nanosecond": "1e-9",
    "us usec microsecond \u03bcs": "1e-6",
    "ms msec millisecond": "1e-3",
    "s sec second": "1",
    "min minute": "60",
    "h hr hour": "3600",
}
_SIZES = {"b byte": 1} | {
    name: base**power
    for power, letter in enumerate("kmgt", 1)
    for name, base in ((f"{letter}b", 1000), (f"{letter}ib", 1024))
}
_SCALES = {
    name: (kind, Decimal(size))
    for kind, sizes in (("time", _TIMES), ("memory", _SIZES))
    for names, size in sizes.items()
    for name in names.split()
}
_COUNTS = re.compile(r"(.*_)?(n|count|iterations|iters|rounds|runs|samples|repetitions)|num_.*")


def _plain(name: str) -> str:
    return "_".join(words_of(name))


@lru_cache(maxsize=8192)
def is_unit_field(name: str) -> bool:
    return bool(re.fullmatch(r"(.*_)?unit|units", _plain(name)))


def stated(name: str, record: Mapping[str, Any], fields: list[str]) -> str | None:
    """Return the unit that one of the record's unit `fields` gives to this number."""
    if not fields:
        return None
    plain = _plain(name)
    for field in sorted(fields, key=len, reverse=True):  # `time_unit` beats `unit`
        unit = record.get(field)
        if not isinstance(unit, str) or not unit.strip():
            continue
        subject = _plain(field).rpartition("_")[0]
        if subject and f"_{subject}_" in f"_{plain}_":
            return unit.strip()
        if subject == default_rule(name).kind and _may_be_in(name, unit):  # `latency` is a time
            return unit.strip()
        if not subject and not _COUNTS.fullmatch(plain) and _may_be_in(name, unit):
            return unit.strip()
    return None


def _may_be_in(name: str, unit: str) -> bool:
    """Beside a `unit` of `ms`, a `latency` is in it, and an `accuracy` or a `ttft_s` is not."""
    rule = default_rule(name)
    if rule.unit:
        return False
    measures = _scale(unit.partition("/")[0])[0]
    if rule.kind == "other" or measures not in ("time", "memory"):
        return True
    return rule.kind == measures or (rule.kind == "throughput" and "/" in unit)


def _scale(word: str) -> tuple[str, Decimal]:
    word = word.strip().casefold()
    singular = word.removesuffix("s") if len(word) > 2 else word
    return _SCALES.get(word) or _SCALES.get(singular) or (singular, Decimal(1))


def converted(value: float, unit: str, to: str) -> float | None:
    """Return None if the two measure different things. `GB/s` and `ns/op` go word by word."""
    if unit == to:
        return value
    words, goals = unit.split("/"), to.split("/")
    if len(words) != len(goals):
        return None
    number = Decimal(repr(value))
    for index, (word, goal) in enumerate(zip(words, goals, strict=True)):
        (kind, size), (goal_kind, goal_size) = _scale(word), _scale(goal)
        if kind != goal_kind or _is_bits(word) != _is_bits(goal):
            return None
        number = number * size / goal_size if index == 0 else number * goal_size / size
    return float(number)


def _is_bits(word: str) -> bool:
    return bool(re.fullmatch(r"([KMGT]i?)?b", word.strip()))


def in_units_of(golden: Run, run: Run, prefix: str | None = None) -> Run:
    """Return the run with each number in the unit that the golden has for it."""
    _refuse_unplaced_units(golden, run, prefix)
    metrics = dict(run.metrics)
    for label, metric in run.metrics.items():
        for row, unit in metric.units.items():
            goal = _golden_unit(golden, label, _place(row, prefix), unit)
            if goal and goal != unit:
                metrics[label] = _in_unit(metrics[label], row, goal)
    return replace(run, metrics=metrics)


def _place(row: str, prefix: str | None) -> str:
    return f"{prefix}/{row}".removesuffix("/") if prefix else row


def _refuse_unplaced_units(golden: Run, run: Run, prefix: str | None) -> None:
    """A unit may have changed for numbers that do not stand beside it, and are not converted."""
    for label, row in run.rows.items():
        before = golden.rows.get(_place(label, prefix))
        if before is None:
            continue
        for field in _unit_fields(row.record):
            unit, old = row.record[field], before.record.get(field)
            if not isinstance(old, str) or converted(1.0, unit, old) == 1.0:
                continue
            if _is_measure(unit) and not _is_placed(run, label, field):
                raise ReadError(
                    f"`{field}` is `{unit}`, but `{old}` in the golden, and mrbot cannot tell which"
                    " numbers it is for. Use one unit, or put a `unit` beside each number."
                )


def _unit_fields(record: Mapping[str, Any]) -> list[str]:
    return [name for name in record if is_unit_field(name) and isinstance(record[name], str)]


def _is_measure(unit: str) -> bool:
    return any(_scale(word)[0] in ("time", "memory") for word in unit.split("/"))


def _is_placed(run: Run, label: str, field: str) -> bool:
    """Tell whether some number of this row has a unit, and none further down lacks one."""
    record, has_unit = run.rows[label].record, False
    for metric in run.metrics.values():
        if metric.shape == "table":
            rows = {str(row): row in metric.units for row in metric.values}
        else:
            rows = {metric.label.rpartition("/")[0]: bool(metric.units)}
        has_unit |= rows.get(label, False) or (metric.shape != "table" and bool(metric.units))
        for row, is_stated in rows.items():
            is_below = row != label and (label == SCALAR or row.startswith(f"{label}/"))
            has_own = row in run.rows and _unit_fields(run.rows[row].record)
            if is_below and not is_stated and not has_own and stated(metric.name, record, [field]):
                return False
    return has_unit


def _golden_unit(golden: Run, label: str, row: str, unit: str) -> str | None:
    if label in golden.metrics and row in golden.metrics[label].units:
        return golden.metrics[label].units[row]
    # A new or renamed number joins a row whose one unit is already written.
    others = (metric.units[row] for metric in golden.metrics.values() if row in metric.units)
    return next((other for other in others if converted(1.0, unit, other) is not None), None)


def _in_unit(metric: Metric, row: str, goal: str) -> Metric:
    unit, values = metric.units[row], dict(metric.values.items())
    keys: list[Key] = [row] if metric.shape == "table" else list(values)
    for key in keys:
        if (value := converted(values[key], unit, goal)) is None:
            where = f" of `{row}`" if row != SCALAR else ""
            raise ReadError(
                f"`{metric.label}`{where} is in `{unit}`, but its golden is in `{goal}`, and mrbot"
                " cannot convert them. Use one unit, or take the number out of the golden."
            )
        values[key] = value
    return replace(metric, values=values, units=metric.units | {row: goal})
