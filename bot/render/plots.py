"""Which failures get a picture, and the numbers that it shows."""

import hashlib
import math
import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from bot.model import Check, MetricResult, Report
from bot.model.severity import severity
from bot.render import numbers
from bot.render.lines import Line, lines_of, rank_of
from bot.text import one_line, shorten

MOST_PLOTS = 3
_PERCENTILE = re.compile(
    r"(?i)(?<![\d.])(\d\d?(?:\.\d+)?)(?:th)? percentile|(?<![a-z])p(\d\d(?:\.\d+)?)(?!\d)"
)


@dataclass
class Plot:
    kind: Literal["curve", "ranks", "percentiles"]
    title: str
    unit: str
    x: list[float] | list[str]
    golden: list[float]
    actual: list[float]
    band: list[float] = field(default_factory=list)  # the tolerance at each step
    first_step: int | None = None
    bound: float | None = None
    marked: list[bool] = field(default_factory=list)  # the ranks that failed
    gap: str = ""  # why the run has no number at some steps

    @property
    def digest(self) -> str:
        return hashlib.sha256(repr(self).encode()).hexdigest()[:16]

    def png(self) -> bytes:
        from bot.render.drawing import draw

        return draw(self)


def choose(report: Report) -> list[Plot]:
    """The worst failures, but no second picture of one metric."""
    failures = (line for line in lines_of(report.checks) if line.result.failed)
    chosen: dict[str, Plot] = {}
    tries = Counter[str]()  # a table may have any number of failing rows, and no plot
    for line in sorted(failures, key=lambda line: severity(line.result)):
        subject = _PERCENTILE.sub("", line.result.name)
        tries[subject] += 1
        if subject not in chosen and tries[subject] <= 20 and (plot := _plot(line)):
            chosen[subject] = plot
        if len(chosen) == MOST_PLOTS:
            break
    return list(chosen.values())


def _plot(line: Line) -> Plot | None:
    result, curve = line.result, line.result.curve
    title = f"{shorten(one_line(line.check.name), 70)}\n{shorten(one_line(line.metric), 70)}"
    if line.ranks:
        labels = list(map(rank_of, line.ranks))
        plot = _of_rows("ranks", title, labels, list(line.ranks))
    elif curve is None and len(family := _percentiles(line.check, result)) > 1:
        plot = _of_rows("percentiles", title, [f"p{p:g}" for p in family], list(family.values()))
    elif curve is not None and len(curve.steps) > 1 and result.rule.kind != "tokens":
        curve = curve.since(result.rule.warmup)
        rule, golden = result.rule, curve.golden.tolist()
        flat = [rule.atol + rule.rtol * abs(value) for value in golden]
        band = flat if curve.tolerance is None else curve.tolerance.tolist()
        plot = Plot("curve", title, "", curve.steps.tolist(), golden, curve.actual.tolist(), band)
        plot.first_step, plot.bound = result.first_step, result.bound
        if curve.unmatched:
            _add_gaps(plot, *(side.tolist() for side in curve.unmatched))
            plot.gap = "NaN or infinity" if result.status == "non-finite" else "not in the run"
    else:
        return None
    sizes = [abs(value) for value in plot.golden + plot.actual if value == value]
    if not sizes or any(size > 1e300 for size in sizes + plot.band):
        return None
    divisor, unit = numbers.scale(result.rule.unit, max(sizes))
    for values in (plot.golden, plot.actual, plot.band):
        values[:] = [value / divisor for value in values]
    plot.unit, plot.bound = one_line(unit), None if plot.bound is None else plot.bound / divisor
    return plot


def _add_gaps(plot: Plot, steps: list[float], golden: list[float]) -> None:
    """Without the steps that only the golden has, a run that died would look like a match."""
    gaps = ((step, value, math.nan, math.nan) for step, value in zip(steps, golden, strict=True))
    points = sorted([*zip(plot.x, plot.golden, plot.actual, plot.band, strict=True), *gaps])
    plot.x, plot.golden, plot.actual, plot.band = map(list, zip(*points, strict=True))


def _percentiles(check: Check, result: MetricResult) -> dict[float, MetricResult]:
    """Those of the same measurement, in order."""
    subject = _PERCENTILE.sub("", result.name)
    named = ((_PERCENTILE.search(r.name), r) for r in check.metrics if r.row == result.row)
    family = {
        float(found[1] or found[2]): other
        for found, other in named
        if found and _PERCENTILE.sub("", other.name) == subject != result.name
    }
    return dict(sorted(family.items()))


def _of_rows(
    kind: Literal["ranks", "percentiles"], title: str, labels: list[str], rows: list[MetricResult]
) -> Plot:
    golden = [float("nan") if row.golden is None else row.golden for row in rows]
    actual = [float("nan") if row.actual is None else row.actual for row in rows]
    bound = next((row.bound for row in rows if row.bound is not None), None)
    names = [shorten(one_line(label), 12) for label in labels]
    return Plot(
        kind, title, "", names, golden, actual, bound=bound, marked=[r.failed for r in rows]
    )
