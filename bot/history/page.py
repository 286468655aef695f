"""Write `history.html`: a chart for each metric over its commits. It has no script."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from bot import numbers
from bot.errors import UsageError
from bot.history.versions import History, Level, Trend, Version
from bot.render.templates import environment
from bot.text import one_line

_MOST_CHARTS = 5_000
# The plot's corners, in the units of the template's `viewBox`.
_LEFT, _RIGHT, _TOP, _BOTTOM = 8, 392, 20, 100


class Dot(NamedTuple):
    x: float
    y: float
    version: Version
    value: str
    change: str  # from the version before; empty if there is none


class Chart(NamedTuple):
    trend: Trend
    dots: list[Dot]
    ends: list[str]  # the first value and the last
    highest: str
    lowest: str


def write(folder: Path, histories: Sequence[History]) -> Path:
    path = folder / "history.html"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        path.write_text(_html(histories), "utf-8", "backslashreplace")
    except OSError as error:
        raise UsageError(f"--output: `{folder}` cannot be written: {error.strerror}.") from None
    return path


def _html(histories: Sequence[History]) -> str:
    """The file and the metric that have come furthest go first."""
    every = [(index, trend) for index, each in enumerate(histories) for trend in each.trends]
    every.sort(key=lambda each: -each[1].size)
    charts: dict[int, list[Chart]] = {}
    for index, trend in every[:_MOST_CHARTS]:
        charts.setdefault(index, []).append(_chart(trend))
    template = environment().get_template("history.html.j2")
    return template.render(
        files=[(histories[index], own) for index, own in charts.items()],
        left_out=max(0, len(every) - _MOST_CHARTS),
        percent=numbers.percent,
        one_line=one_line,
    )


def _chart(trend: Trend) -> Chart:
    levels = trend.levels
    values = [level.value for level in levels]
    low, high = min(values), max(values)
    lowest, highest = numbers.amounts([low, high], trend.rule.unit)

    def dot(index: int, level: Level) -> Dot:
        across = index / (len(levels) - 1) if len(levels) > 1 else 0.5
        up = (level.value / 2 - low / 2) / (high / 2 - low / 2) if high / 2 > low / 2 else 0.5
        x, y = _LEFT + across * (_RIGHT - _LEFT), _BOTTOM - up * (_BOTTOM - _TOP)
        before = values[max(index - 1, 0)]
        value = numbers.amounts([before, level.value], trend.rule.unit)[1]
        moved = (level.value - before) / abs(before) if before else None
        change = "" if level.value == before else numbers.percent(moved) or "from 0"
        return Dot(round(x, 1), round(y, 1), level.version, value, change)

    ends = numbers.amounts([values[0], values[-1]], trend.rule.unit)
    return Chart(trend, [dot(*each) for each in enumerate(levels)], ends, highest, lowest)
