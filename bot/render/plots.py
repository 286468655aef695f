"""Choose the failures that get a picture, and the numbers that each picture shows."""

import hashlib
import math
import re
from dataclasses import dataclass, field
from typing import Literal

from bot import numbers
from bot.model import Check, MetricResult, Report
from bot.model.report import Curve
from bot.render.lines import Line, rank_of
from bot.render.sections import views_of
from bot.text import one_line, shorten

LARGEST_DRAWN = 1e300  # an axis beyond it overflows


@dataclass
class PlotData:
    kind: Literal["curve", "ranks", "percentiles"]
    title: str
    unit: str
    x: list[float] | list[str]
    golden: list[float]
    actual: list[float]
    band: list[float] = field(default_factory=list)  # the tolerance at each step
    band_label: str = "tolerance"
    on_target: list[tuple[float, float, float]] = field(default_factory=list)  # step, low, high
    first_step: int | None = None
    bound: float | None = None
    marked: list[bool] = field(default_factory=list)  # the ranks that failed
    gap: str = ""  # why the run has no number at some steps


MOST_PLOTS = 6
_MOST_TRIES = 20  # of one finding: a table may have any number of failing rows, and no plot
_PERCENTILE = re.compile(
    r"(?i)(?<![\d.])(\d\d?(?:\.\d+)?)(?:th)? percentile|(?<![a-z])p(\d\d(?:\.\d+)?)(?!\d)"
)


class Plot(PlotData):
    @property
    def digest(self) -> str:
        """Identify the picture by its numbers, so that an unchanged one is not uploaded again."""
        return hashlib.sha256(repr(self).encode()).hexdigest()[:16]

    def png(self) -> bytes:
        from bot.render.drawing import draw  # matplotlib is slow to load

        return draw(self)


def for_findings(report: Report) -> dict[int, Plot]:
    """Plot the worst row of each of the first findings. The keys are the findings' indexes."""
    chosen: dict[int, Plot] = {}
    for index, view in enumerate(views_of(report)):
        if len(chosen) == MOST_PLOTS or not view.in_view:
            break
        for line in (view.shown + view.folded)[:_MOST_TRIES]:
            plot = _plot(line)
            if plot is not None and _can_be_drawn(plot):
                _convert_unit(plot, line.result.rule.unit)
                chosen[index] = plot
                break
    return chosen


def _plot(line: Line) -> Plot | None:
    result, curve = line.result, line.result.curve
    title = f"{shorten(one_line(line.check.name), 70)}\n{shorten(one_line(line.metric), 70)}"
    if line.ranks:
        labels = [rank_of(rank) for rank in line.ranks]
        return _of_rows("ranks", title, labels, list(line.ranks))
    if curve is None:
        family = _percentiles(line.check, result)
        if len(family) < 2:
            return None
        labels = [f"p{percentile:g}" for percentile in family]
        return _of_rows("percentiles", title, labels, list(family.values()))
    if len(curve.steps) > 1 and result.rule.traits.has_distance:
        return _of_curve(title, result, curve.since(result.rule.warmup))
    return None


def _of_curve(title: str, result: MetricResult, curve: Curve) -> Plot:
    rule, golden = result.rule, curve.golden.tolist()
    if curve.tolerance is None:
        band = [max(rule.atol + rule.rtol * abs(value), rule.floor) for value in golden]
    else:
        band = curve.tolerance.tolist()
    plot = Plot("curve", title, "", curve.steps.tolist(), golden, curve.actual.tolist(), band)
    if result.fails_by_shift:
        plot.band_label = "limit of the mean"
    plot.first_step = result.first_step
    plot.bound = result.bound
    if curve.band:
        lowest, highest = (side.tolist() for side in curve.band)
        plot.on_target = list(zip(curve.steps.tolist(), lowest, highest, strict=True))
    if curve.unmatched:
        steps, values = curve.unmatched
        _add_gaps(plot, steps.tolist(), values.tolist())
        plot.gap = "NaN or infinity" if result.status == "non-finite" else "not in the run"
    return plot


def _sizes(plot: Plot) -> list[float]:
    return [abs(value) for value in plot.golden + plot.actual if not math.isnan(value)]


def _can_be_drawn(plot: Plot) -> bool:
    sizes = _sizes(plot)
    others = [abs(value) for point in plot.on_target for value in point] + plot.band
    return bool(sizes) and not any(size > LARGEST_DRAWN for size in sizes + others)


def _convert_unit(plot: Plot, metric_unit: str | None) -> None:
    """Put the plot's numbers in the unit that suits their size, such as GiB for bytes."""
    divisor, unit = numbers.scale(metric_unit, max(_sizes(plot)))
    plot.unit = one_line(unit)
    plot.golden = [value / divisor for value in plot.golden]
    plot.actual = [value / divisor for value in plot.actual]
    plot.band = [value / divisor for value in plot.band]
    plot.on_target = [(step, low / divisor, high / divisor) for step, low, high in plot.on_target]
    if plot.bound is not None:
        plot.bound /= divisor


def _add_gaps(plot: Plot, steps: list[float], golden: list[float]) -> None:
    """Add the steps that only the golden has, or a run that died would look like a match."""
    gaps = ((step, value, math.nan, math.nan) for step, value in zip(steps, golden, strict=True))
    points = sorted([*zip(plot.x, plot.golden, plot.actual, plot.band, strict=True), *gaps])
    plot.x, plot.golden, plot.actual, plot.band = map(list, zip(*points, strict=True))


def _without_percentile(name: str) -> str:
    return _PERCENTILE.sub("", name)


def _percentiles(check: Check, result: MetricResult) -> dict[float, MetricResult]:
    """Return every percentile of the measurement that `result` is one of, lowest first."""
    subject = _without_percentile(result.name)
    if subject == result.name:
        return {}
    family = {}
    for other in check.metrics:
        if other.row != result.row:
            continue
        match = _PERCENTILE.search(other.name)
        if match and _without_percentile(other.name) == subject:
            family[float(match[1] or match[2])] = other
    return dict(sorted(family.items()))


def _of_rows(
    kind: Literal["ranks", "percentiles"], title: str, labels: list[str], rows: list[MetricResult]
) -> Plot:
    golden = [float("nan") if row.golden is None else row.golden for row in rows]
    actual = [float("nan") if row.actual is None else row.actual for row in rows]
    bound = next((row.bound for row in rows if row.bound is not None), None)
    names = [shorten(one_line(label), 12) for label in labels]
    marked = [row.failed for row in rows]
    return Plot(kind, title, "", names, golden, actual, bound=bound, marked=marked)
