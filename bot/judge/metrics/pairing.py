"""Which metric of the run goes with which of the golden, and on which keys."""

import math
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property

import numpy as np

from bot import patterns
from bot.judge.metrics.overflows import without_skipped_steps
from bot.judge.metrics.tolerance import reduced
from bot.model import SCALAR, Key, Metric, MetricResult, Rule, Rules, Run, default_rule
from bot.model.defaults import OTHER_AXIS, is_megatrons
from bot.model.packed import Packed, arrays, has_keys_of, look_up
from bot.model.rules import loosely, names_in_row

LEAST_DECIMALS = 5
_TINY = 0.5 * 10**-LEAST_DECIMALS
_LARGEST = float(np.finfo(np.float32).max)


class Precision:
    """How finely one golden file writes its numbers."""

    def __init__(self, golden: Run, runs: Iterable[Metric] = ()) -> None:
        """A first golden is not rounded at all, if that would cost `runs` a percent anywhere."""
        self._golden = golden
        numbers = (abs(value) for run in runs for value in run.values.values())
        self._whole = not golden.metrics and any(_TINY <= size < 100 * _TINY for size in numbers)

    @cached_property
    def _decimals(self) -> tuple[int, int]:
        """The most decimals among the ordinary numbers, and among all.

        A learning rate of 5e-9 has to be written in full. It says nothing of how the losses
        beside it were rounded.
        """
        of_ordinary = of_all = LEAST_DECIMALS
        for metric in self._golden.metrics.values():
            for value in set(metric.values.values()):
                if math.isfinite(value):
                    decimals = -int(Decimal(repr(value)).as_tuple().exponent)
                    of_all = max(of_all, decimals)
                    if abs(value) >= _TINY:
                        of_ordinary = max(of_ordinary, decimals)
        return of_ordinary, of_all

    def equal(self, value: float, golden: float) -> bool:
        if value == golden or (abs(golden) < _LARGEST and float(np.float32(golden)) == value != 0):
            return True
        rounded = math.isfinite(value) and golden != 0
        return rounded and any(round(value, decimals) == golden for decimals in self._decimals)

    def rounded(self, value: float) -> float:
        """A float32 as this file would write it. What is not zero never becomes zero."""
        if abs(value) < _TINY or self._whole:
            return float(str(np.float32(value)))
        return round(value, self._decimals[0])


@dataclass(slots=True)
class Pair:
    """`run` is keyed as `golden` is, and holds the golden's number wherever the two are equal."""

    name: str
    rule: Rule
    golden: Metric | None
    run: Metric | None
    steps: dict[Key, int] | None = None  # the run's own steps, where the keys are positions
    logged: Metric | None = None  # the run's series, where `run` is one number made from it

    @property
    def either(self) -> Metric:
        return self.golden or self.run or Metric(self.name)

    @property
    def lacks_points(self) -> bool:
        """Tell whether the golden has numbers that the run has not."""
        expected = self.golden.values if self.golden else {}
        return not has_keys_of(self.run.values if self.run else {}, expected)

    def step(self, key: int) -> int:
        return (self.steps or {}).get(key, key)


Judged = list[tuple[Pair, list[MetricResult]]]


def picks_default(name: str) -> bool:
    """Whether a tag is worth showing though nothing names it. Megatron logs most of them twice."""
    return default_rule(name).kind != "other" and not name.endswith(OTHER_AXIS)


def pair_up(golden: Run, run: Run, rules: Rules) -> list[Pair]:
    renamed = {loosely(alias): name for name, alias in rules.aliases().items()}
    precision = Precision(golden)
    left = dict(run.metrics)
    by_name = {(loosely(m.name), m.row): label for label, m in left.items()}
    in_golden = {loosely(metric.name) for metric in golden.metrics.values()}
    pairs = []
    for metric in shown(golden, golden.metrics.values(), rules, have_some=False):
        name = renamed.get(loosely(metric.name), metric.name)
        name = metric.name if loosely(name) in in_golden else name
        rule = rules.for_metric(name, metric.rule, metric.row)
        labels = [
            by_name.get((loosely(rule.alias), metric.row)) if rule.alias else None,
            metric.label,
            by_name.get((loosely(metric.name), metric.row)),
            by_name.get((loosely(name), metric.row)),
        ]
        label = next((label for label in labels if label in run.metrics), None)
        left.pop(label or "", None)
        partner = None if label is None else run.metrics[label]
        if partner and partner.rule and not metric.rule:  # the golden's format may say less
            rule = rules.for_metric(name, partner.rule, metric.row)
        pairs.append(_aligned(Pair(name, rule, metric, partner), precision))
    for metric in shown(run, left.values(), rules, have_some=bool(pairs)):
        name = renamed.get(loosely(metric.name), metric.name)
        if metric.values:
            pairs.append(Pair(name, rules.for_metric(name, metric.rule, metric.row), None, metric))
    present = {loosely(pair.name) for pair in pairs}
    for name in rules.named():
        rule = rules.for_metric(name)
        is_absent = rule.required and not patterns.is_glob(name) and loosely(name) not in present
        if is_absent and loosely(name) not in map(loosely, _names_in_rows(pairs)):
            pairs.append(Pair(name, rule, None, None))
    for pair in pairs:
        pair.golden, pair.run = without_skipped_steps(pair.name, pair.golden, pair.run)
    return [kept for pair in pairs if (kept := _unless_ignored(pair, rules))]


def _names_in_rows(pairs: list[Pair]) -> Iterator[str]:
    for pair in pairs:
        for row in pair.either.values if pair.either.shape == "table" else ():
            yield from names_in_row(pair.name, str(row))


def _unless_ignored(pair: Pair, rules: Rules) -> Pair | None:
    rows = (row for side in (pair.golden, pair.run) if side for row in side.values)
    if pair.either.shape != "table" or not (
        pair.rule.rows
        or (rules.ignores and any(rules.row_matters(pair.name, str(r)) for r in rows))
    ):
        return None if pair.rule.ignore else pair

    def wanted_rows(metric: Metric | None) -> Metric | None:
        if metric is None:
            return None
        values = {
            row: value
            for row, value in metric.values.items()
            if not rules.for_metric(pair.name, metric.rule, str(row) or None).ignore
        }
        return replace(metric, values=values)

    golden, run = wanted_rows(pair.golden), wanted_rows(pair.run)
    if any(side and side.values for side in (golden, run)):
        return replace(pair, golden=golden, run=run)
    return None


def has_extra_tags(run: Run, rules: Rules) -> bool:
    """Tell whether the run is Megatron-LM's, which logs far more than anyone wants to see."""
    return run.selective and (bool(rules.of_preset) or any(map(is_megatrons, run.metrics)))


def shown(run: Run, metrics: Iterable[Metric], rules: Rules, *, have_some: bool) -> list[Metric]:
    """Of Megatron-LM's many tags, keep the usual ones and those that a rule names.

    The usual ones are those of a golden, else those that the preset names, else the well-known.
    """
    if not has_extra_tags(run, rules):
        return list(metrics)
    metrics = list(metrics)
    asked = [loosely(name) for name in (*rules.named(), *rules.aliases().values())]
    by_preset = [loosely(name) for name in rules.of_preset]
    have_some = have_some or any(patterns.matches_any(by_preset, loosely(m.name)) for m in metrics)
    return [
        metric
        for metric in metrics
        if patterns.matches_any(asked, loosely(metric.name))
        or (not have_some and picks_default(metric.name))
    ]


def _aligned(pair: Pair, precision: Precision) -> Pair:
    golden, run = pair.golden, pair.run
    if golden is None or run is None:
        return pair
    values = run.values
    if golden.shape == "table" and run.shape != "table":
        if list(golden.values) == [SCALAR] and values:
            values = {SCALAR: _one_number(values, pair.rule)}
            pair.logged = run
        else:
            values = {str(step): value for step, value in values.items()}
    elif golden.shape != "table" and run.shape == "table":
        # Ranks look like steps in a golden that does not say which they are.
        numbered = {int(k): v for k, v in values.items() if k.isdecimal() and len(k) < 19}
        values = {1: values[SCALAR]} if list(values) == [SCALAR] else numbered
    elif golden.positional and not run.positional and not _extracted(golden, run):
        steps, numbers = arrays(values)
        pair.steps = dict(enumerate(steps.tolist(), 1))
        values = Packed(np.arange(1, len(steps) + 1), numbers)
    if run.float32:
        values = _snapped(values, golden, precision)
    pair.run = replace(run, values=values)
    return pair


def _snapped(
    values: Mapping[Key, float], golden: Metric, precision: Precision
) -> MutableMapping[Key, float]:
    """Take the golden's number wherever the run's float32 is that number."""
    if golden.shape == "table" or not isinstance(values, Packed):
        return dict(values.items()) | {
            key: old
            for key, old in golden.values.items()
            if key in values and precision.equal(values[key], old)
        }
    steps, numbers = arrays(values)
    shared, old = look_up(golden.values, steps)
    equal = shared.copy()
    equal[shared] = list(map(precision.equal, numbers[shared].tolist(), old[shared].tolist()))
    return Packed(steps, np.where(equal, old, numbers))


def _extracted(golden: Metric, run: Metric) -> bool:
    """`extract` prints a list series with its positions as steps."""
    return {*golden.values, *golden.unlogged} == {*run.values, *run.unlogged}


def _one_number(values: Mapping[Key, float], rule: Rule) -> float:
    """A series against a golden that is one number."""
    steps = sorted(values)
    steps = [step for step in steps if rule.warmup is None or step >= rule.warmup] or steps
    numbers = [values[step] for step in steps]
    broken = [number for number in numbers if not math.isfinite(number)]
    return broken[0] if broken else reduced(numbers, rule.reduce)
