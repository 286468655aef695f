"""Write `report.html`, one file with its data, styles and scripts inside."""

import math
from typing import Any

import numpy as np
from markupsafe import Markup

from bot.model import Check, MetricResult, Report
from bot.model.severity import severity
from bot.render import numbers, sections
from bot.render.lines import Line
from bot.render.templates import FOLDER, environment
from bot.text import one_line

_MOST_POINTS = 400
_PROBLEM_SEVERITY = 5.5  # where a check's own problem sorts among the `severity` of metrics


def html(report: Report) -> str:
    """Return the page. It adds the ticked rows to the report's command."""
    rows: list[tuple[Any, dict[str, Any]]] = []
    checks = [*report.checks, *report.golden_changes]
    for index, check in enumerate(checks):
        of_golden = index >= len(report.checks)
        shown = [r for r in check.metrics if not of_golden or r.status != "identical"]
        rows += [((of_golden, *severity(r)), _row(index, check, r)) for r in shown]
        if check.problem or not check.metrics:
            note = {"check": index, "status": check.status, "detail": check.problem or ""}
            rows.append(((of_golden, check.status == "pass", _PROBLEM_SEVERITY, 0), note))
    data = {
        "command": report.command,
        "checks": [
            {
                "name": check.name,
                "label": one_line(check.name),
                "url": check.url if (check.url or "").startswith(("https://", "http://")) else None,
                "status": "golden changed" if index >= len(report.checks) else check.status,
                "tickable": index < len(report.checks) and bool(check.golden and check.metrics),
            }
            for index, check in enumerate(checks)
        ],
        "rows": [row for _, row in sorted(rows, key=lambda pair: pair[0])],
    }
    return (
        environment()
        .get_template("report.html.j2")
        .render(
            report=report,
            headline=sections.headline(report),
            notes=report.notes + sections.shifts(report),
            data=data,
            inline=lambda name: Markup((FOLDER / name).read_text("utf-8")),
        )
    )


def _row(index: int, check: Check, result: MetricResult) -> dict[str, Any]:
    line = Line(check, result)
    return {
        "check": index,
        "name": result.name,
        "metric": one_line(line.metric),
        "status": result.status,
        "failed": result.failed,
        "signal": result.signal,
        "values": line.values,
        "change": line.change,
        "limit": line.limit + ("" if result.gate else ", not gated"),
        "detail": one_line(line.detail),
        "ratio": _finite(result.change),
        "actual": _finite(result.actual),
        "curve": _curve(result),
    }


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None


def _curve(result: MetricResult) -> dict[str, Any] | None:
    curve = result.curve
    if curve is None or len(curve.steps) < 2:
        return None
    with np.errstate(all="ignore"):
        gaps = np.abs(curve.actual - curve.golden)
    kept = np.arange(len(gaps))
    if len(kept) > _MOST_POINTS:
        # Keep the step of each stretch that differs most, so that no spike is lost.
        kept = np.array([part[gaps[part].argmax()] for part in np.array_split(kept, _MOST_POINTS)])
    divisor, unit = numbers.scale(result.rule.unit, float(np.abs(curve.golden).max()))
    return {
        "steps": curve.steps[kept].tolist(),
        "golden": curve.golden[kept].tolist(),
        "actual": curve.actual[kept].tolist() if gaps.any() else None,
        "divisor": divisor,
        "unit": unit,
    }
