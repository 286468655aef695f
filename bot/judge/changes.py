"""What a refresh would change in one golden."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bot import patterns
from bot.judge.metrics.ends import peak_step, steps_past_end
from bot.judge.metrics.pairing import Judged, Pair, Precision
from bot.judge.metrics.thinning import thinned
from bot.model import SCALAR, Key, Metric, MetricResult, Run
from bot.model.packed import Packed, arrays, has_keys_of, look_up
from bot.readers import settings


@dataclass(frozen=True)
class Scope:
    every_difference: bool = False
    metrics: tuple[str, ...] = ()
    allow_shrink: bool = False
    extend: bool = False  # also take the steps past the golden's end
    gains: bool = True  # also take the metrics that pass and are better
    names_jobs: bool = False  # only then may a failed job's run become a first golden
    picked: frozenset[tuple[str, str | None]] | None = None  # exactly these metrics and rows

    def names(self, pair: Pair) -> bool:
        if self.picked is not None:
            return any(name == pair.name for name, _ in self.picked)
        return patterns.chooses(self.metrics, (pair.name, pair.either.label))

    def takes(self, result: MetricResult) -> bool:
        if self.picked is not None:
            return (result.name, result.row) in self.picked
        if self.every_difference or (result.needs_refresh and (self.gains or not result.is_gain)):
            return True
        return bool(self.metrics) and not result.passed


@dataclass
class Change:
    """What changes in one metric. A value of None removes the point."""

    metric: Metric
    values: Mapping[Key, float | None] = field(default_factory=dict)
    resettled: frozenset[str] = frozenset()  # rows that take the run's settings in any case

    def applied_to(self, old: Metric | None) -> Metric:
        metric, new = replace(old or self.metric, resettled=self.resettled), self.values
        gaps = tuple(key for key in metric.unlogged if key not in new)
        packed = old and isinstance(old.values, Packed)
        if packed and isinstance(new, Packed) and has_keys_of(metric.values, new):
            steps, before = arrays(metric.values)
            changed, after = look_up(new, steps)
            numbers = np.where(changed, after, before)
            return replace(metric, values=Packed(steps, numbers), unlogged=gaps)
        merged = dict(old.values.items() if old else ()) | dict(new.items())
        kept = {key: value for key, value in merged.items() if value is not None}
        return replace(metric, values=kept, unlogged=gaps)


class GoldenStyle:
    """It says how a golden keeps its numbers, which a new metric in it follows."""

    def __init__(self, golden: Run, pairs: list[Pair], neighbour: Run | None) -> None:
        """A first golden takes its neighbour's rounding and every-nth step."""
        self._pairs = pairs
        self._runs = runs = [pair.run for pair in pairs if pair.run]
        self._neighbour = None if golden.metrics else neighbour
        model = self._neighbour or golden
        self._series = [metric for metric in model.metrics.values() if metric.shape == "series"]
        # Its steps then count a run's logged points.
        self.positional = not self._neighbour and all(m.positional for m in self._series)
        self.precision = Precision(model, () if self._neighbour else runs)

    @cached_property
    def steps(self) -> list[int]:
        """There are none if it holds no series. A neighbour's go on to the run's last step."""
        if self._neighbour is None:
            return _steps_of(self._series)
        theirs = _steps_of(metric for metric in self._series if not metric.positional)
        ours = sorted({step for run in self._runs if run.shape == "series" for step in run.values})
        interval = max(math.gcd(*theirs[1:]), 1) if len(theirs) > 2 else 1
        kept = [step for step in ours if step % interval == 0 or step == ours[0]]
        return kept if len(kept) > 2 else ours

    @cached_property
    def peaks(self) -> list[int]:
        """Every new curve keeps these steps, so that the lines of a table stay whole."""
        return [step for pair in self._pairs if (step := peak_step(pair)) is not None]

    @cached_property
    def follows_preset(self) -> bool:
        """The project's own scripts read such a golden, and expect it as they would write it."""
        return any(pair.rule.tolerance_by == "preset" for pair in self._pairs)


def _steps_of(series: Iterable[Metric]) -> list[int]:
    return sorted({step for metric in series for step in (*metric.values, *metric.unlogged)})


def changes(
    judged: Judged, golden: Run, scope: Scope, neighbour: Run | None = None, run: Run | None = None
) -> dict[str, Change]:
    """List them by the golden's labels. `neighbour` gives a first golden its steps and rounding."""
    style = GoldenStyle(golden, [pair for pair, _ in judged], neighbour)
    whole_rows = _resettled(judged, golden, run, scope) if run else set()
    by_label = {}
    for pair, results in judged:
        chosen = [r for r in results if scope.takes(r) or (r.row or SCALAR) in whole_rows]
        wanted = chosen or scope.allow_shrink or scope.extend
        if not wanted or not scope.names(pair) or not (pair.golden or pair.run):
            continue
        if chosen and (moved := _moved_in_place(pair, scope)) is not None:
            if moved:
                by_label[pair.either.label] = Change(pair.either, moved)
            continue
        old = dict(pair.golden.values.items()) if pair.golden else {}
        metric, new = _proposed(pair, style, scope)
        # An ungated metric that stayed long would make every later run short.
        lost = old.keys() - new.keys() if scope.allow_shrink else set()
        if not chosen:  # it only moves, as a summary does to the shorter run's last step
            new = {key: value for key, value in new.items() if lost and key not in old}
        if scope.extend:
            new |= _extension(pair, style)
        if metric.shape == "table":
            rows = {result.row or SCALAR for result in chosen}
            old, new = ({k: v for k, v in side.items() if str(k) in rows} for side in (old, new))
        values: dict[Key, float | None] = {k: v for k, v in new.items() if old.get(k) != v}
        values |= dict.fromkeys(lost)
        if scope.allow_shrink and (chosen or lost):
            values = dict.fromkeys(_stale_gaps(pair)) | values
        if values:
            by_label[metric.label] = Change(metric, values)
    if whole_rows and scope.every_difference:  # a setting may be all that changed
        for carrier in [pair.golden for pair, _ in judged if pair.golden and pair.run][:1]:
            by_label.setdefault(carrier.label, Change(carrier)).resettled = frozenset(whole_rows)
    return by_label


def _moved_in_place(pair: Pair, scope: Scope) -> Packed | None:
    """Return the points that differ, if the golden is a long series that keeps its steps."""
    golden, run = pair.golden, pair.run
    if not (golden and run and isinstance(golden.values, Packed)) or run.float32:
        return None
    peak = peak_step(pair)
    if scope.allow_shrink or scope.extend or (peak is not None and peak not in golden.values):
        return None
    steps, old = arrays(golden.values)
    logged, new = look_up(run.values, steps)
    moved = logged & (new != old)
    return Packed(steps[moved], new[moved]) if logged.any() else None


def _resettled(judged: Judged, golden: Run, run: Run, scope: Scope) -> set[str]:
    """Return the rows that are refreshed whole, so as not to mix the numbers of two settings."""
    results = [result for pair, results in judged if scope.names(pair) for result in results]
    rows = {result.row or SCALAR for result in results}
    taken = {result.row or SCALAR for result in results if scope.takes(result)}
    whole: set[str] = set()
    for reach in set(settings.differing(golden, run).values()):
        if any(settings.covers(reach, row) for row in taken):
            whole |= {row for row in rows if settings.covers(reach, row)}
    return whole


def _stale_gaps(pair: Pair) -> list[Key]:
    """Return the steps at which only the golden says "nan". A list cannot do without them."""
    if pair.golden is None or pair.golden.positional:
        return []
    the_runs = set(pair.run.unlogged if pair.run else ())
    return [step for step in pair.golden.unlogged if step not in the_runs]


def _proposed(pair: Pair, style: GoldenStyle, scope: Scope) -> tuple[Metric, dict[Key, float]]:
    """Return the run's numbers, at the steps that the golden keeps."""
    golden, run = pair.golden, pair.run or Metric(pair.name)
    metric = golden or replace(run, name=pair.name, float32=False)
    values = dict(run.values.items())
    if metric.shape == "series" and golden:
        steps = golden.values or golden.unlogged
        last = max(values, default=0)
        reached = [step for step in steps if step <= last]
        kept = {step: values[step] for step in reached if step in values}
        # A run that logs at another interval shares only the odd step with its golden.
        regridded = scope.allow_shrink and 2 * len(kept) <= len(reached)
        if kept and not regridded:
            values = kept
    elif metric.shape == "series":
        metric, values = _on_grid(metric, style)
        by_position = metric.positional or not pair.rule.traits.has_distance
        if not (by_position or pair.rule.window or style.follows_preset):
            steps_kept = thinned(arrays(values)[0], style.peaks).tolist()
            values = {step: values[step] for step in steps_kept}
    if not metric.positional and (peak := peak_step(pair)) is not None:
        values[peak] = run.values[peak]
    if run.float32:
        old = dict(golden.values.items()) if golden else {}
        for key, value in values.items():
            if old.get(key) != value:
                values[key] = style.precision.rounded(value)
    return metric, values


def _extension(pair: Pair, style: GoldenStyle) -> dict[Key, float]:
    run = pair.run or Metric(pair.name)
    values = {step: run.values[step] for step in steps_past_end(pair)}
    if run.float32:
        return {step: style.precision.rounded(value) for step, value in values.items()}
    return values


def _on_grid(metric: Metric, style: GoldenStyle) -> tuple[Metric, dict[Key, float]]:
    """A new series is thinned as the golden's others are, unless it is logged at other steps."""
    grid, values = style.steps, dict(metric.values.items())
    if not grid or metric.positional:
        return metric, values
    if style.positional:
        logged = dict(enumerate((values[step] for step in sorted(values)), 1))
        kept = {position: logged[position] for position in grid if position in logged}
        return (replace(metric, positional=True, unlogged=()), kept) if kept else (metric, values)
    kept = {step: values[step] for step in grid if step in values}
    if 2 * len(kept) < len(grid):
        return metric, values
    return replace(metric, unlogged=tuple(set(metric.unlogged) & set(grid))), kept
