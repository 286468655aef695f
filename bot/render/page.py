"""Write `report.html`, one file with its data, styles and scripts inside."""

import math
import re
import shlex
from typing import Any

from markupsafe import Markup

from bot.judge.causes import cause_of_metric
from bot.model import Check, MetricResult, Report
from bot.model.severity import BROKEN, severity
from bot.render import account, sections
from bot.render.lines import Line
from bot.render.page_chart import chart
from bot.render.templates import FOLDER, environment
from bot.text import one_line, typable

# Rows come in this order. The page opens on all but the last group.
_GROUPS = ("failed", "problem", "target rules", "golden changed", "notable", "other")

Row = dict[str, Any]


def html(report: Report) -> str:
    """Return the page. It adds the ticked rows to the report's command."""
    template = environment().get_template("report.html.j2")
    return template.render(
        report=report,
        title=account.title(report),
        headline=sections.headline(report),
        account=account.sort_out(report),
        notes=report.notes + sections.shifts(report),
        accepted=sorted(
            sections.changed_lines(report.golden_changes), key=lambda line: not line.result.leak
        ),
        data=_data(report),
        prose=_prose,
        inline=lambda name: Markup((FOLDER / name).read_text("utf-8")),
    )


def _prose(text: str) -> Markup:
    """Show the names that stand in backticks as code."""
    pieces = one_line(text).split("`")
    if len(pieces) % 2 == 0:  # a name holds a backtick, so it is not known where names end
        pieces = [one_line(text)]
    forms = Markup("{}"), Markup("<code>{}</code>")
    return Markup().join(forms[index % 2].format(piece) for index, piece in enumerate(pieces))


def _plain(text: str) -> str:
    return one_line(text).replace("`", "")


def _data(report: Report) -> dict[str, Any]:
    numbered = enumerate(report.findings, 1)
    findings = {name: number for number, finding in numbered for name in finding.checks}
    checks: list[dict[str, Any]] = []
    rows: list[Row] = []
    for check in report.checks:
        rows += _rows_of_run(len(checks), check, report)
        checks.append(_check(check, check.status, findings.get(check.name)))
    for group, others in (
        ("target rules", report.under_target_rules),
        ("golden changed", report.golden_changes),
    ):
        for check in others:
            rows += _rows_of_other(len(checks), check, group)
            checks.append(_check(check, group, None))

    def place(row: Row) -> tuple[int, int, bool]:
        """Failures follow their findings, each of which starts with the metric it is about."""
        group, number = _GROUPS.index(row["group"]), checks[row["check"]]["finding"]
        if row["group"] != "failed" or number is None:
            return group, len(report.findings) + 1, not row.get("leak")
        return group, number, row["name"] != report.findings[number - 1].metric

    rows.sort(key=lambda row: (place(row), row["severity"]))
    for row in rows:
        del row["severity"]
    advice = [_plain(finding.advice_on_any_command or "") for finding in report.findings]
    return {"command": report.command, "advice": advice, "checks": checks, "rows": rows}


def _check(check: Check, status: str, finding: int | None) -> dict[str, Any]:
    return {
        "label": one_line(check.name),
        "url": check.url if (check.url or "").startswith(("https://", "http://")) else None,
        "golden": check.golden,
        "status": status,
        "cause": check.cause,
        "finding": finding,
    }


def _rows_of_run(index: int, check: Check, report: Report) -> list[Row]:
    rows = _remarks(index, check, "notable" if check.status == "pass" else "problem")
    for result in check.metrics:
        row = _row(index, check, result, _group(result))
        if result.status != "identical" and report.command:
            if reason := _why_no_refresh(check, result):
                row["refusal"] = _plain(reason)
            else:
                row["pick"] = _pick(check, result)
        rows.append(row)
    return rows


def _rows_of_other(index: int, check: Check, group: str) -> list[Row]:
    changed = (result for result in check.metrics if result.status != "identical")
    return _remarks(index, check, group) + [_row(index, check, result, group) for result in changed]


def _remarks(index: int, check: Check, group: str) -> list[Row]:
    """Return a row for what is said of the check as a whole, if anything is."""
    text = " ".join(filter(None, [check.problem, *check.notes]))
    if check.metrics and not text:
        return []
    row = {"check": index, "group": group, "status": check.status, "badge": check.status}
    return [row | {"severity": (True, math.inf), "detail": _plain(text)}]


def _group(result: MetricResult) -> str:
    if result.failed:
        return "failed"
    if not result.passed or result.signal == "worse" or result.status in ("new", "improved"):
        return "notable"
    return "other"


def _why_no_refresh(check: Check, result: MetricResult) -> str | None:
    if not check.golden:
        return "it has no golden file"
    if check.why_no_refresh:
        return check.why_no_refresh
    if result.status == "missing":
        return "the run has no number for it"
    return None


def _pick(check: Check, result: MetricResult) -> str:
    """Return the option that refreshes this row and no other."""
    name = typable(f"{check.name}={Line(check, result).metric}")
    return f"--pick{'=' if name.startswith('-') else ' '}{shlex.quote(name)}"


def _row(index: int, check: Check, result: MetricResult, group: str) -> Row:
    line = Line(check, result)
    return {
        "check": index,
        "group": group,
        "severity": severity(result),
        "name": result.name,
        "metric": one_line(line.metric),
        "status": result.status,
        "badge": _badge(check, result),
        "broken": result.status in BROKEN,
        "signal": result.signal,
        "leak": bool(result.leak),
        "values": line.values,
        "change": line.change,
        "limit": line.limit + ("" if result.gate else ", not gated"),
        "detail": one_line(line.detail),
        "ratio": _ratio_shown(line),
        "actual": _finite(result.actual),
        "chart": chart(result),
    }


def _badge(check: Check, result: MetricResult) -> str:
    """A status alone would call a change in the sixth digit "regressed"."""
    if result.status in BROKEN:
        return result.status
    if result.leak:
        return "leak"
    if result.passed or result.status == "new":
        return result.status
    if check.cause in ("inherited", "flaky") and (result.failed or result.excused):
        return check.cause
    return cause_of_metric(result) or result.status


def _ratio_shown(line: Line) -> float | None:
    """Sorting and filters go by the change that the row shows, which may be of the medians."""
    if percent := re.fullmatch(r"([-+]?\d[\d,]*(?:\.\d+)?)%", line.change):
        return float(percent[1].replace(",", "")) / 100
    return _finite(line.result.change) if line.change else None


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None
