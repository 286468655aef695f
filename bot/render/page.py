"""Write `report.html`, one file with its data, styles and scripts inside."""

import heapq
import math
import re
import shlex
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import replace
from itertools import takewhile
from typing import Any

import numpy as np
from markupsafe import Markup

from bot import numbers
from bot.judge.causes import cause_of_metric
from bot.judge.metrics.guard import factors
from bot.judge.metrics.tolerance import Array, judge, judged_steps, past_warmup
from bot.model import Check, Curve, MetricResult, Report
from bot.model.severity import BROKEN, severity
from bot.render import account, sections
from bot.render.lines import Line
from bot.render.plots import LARGEST_DRAWN
from bot.render.templates import FOLDER, environment
from bot.text import count, one_line, typable

_STRETCHES = 400
_ROUNDING, _DECIMALS = 1e-5, 5  # of float32, and of a golden as Megatron-LM writes it


def chart(result: MetricResult) -> dict[str, Any] | None:
    """Return the whole golden and what the run has of it, or None if there is nothing to draw."""
    if result.curve is None:
        return None
    steps, golden, actual = _whole(result.curve)
    if len(steps) < 2 or np.nanmax(np.abs([golden, actual])) > LARGEST_DRAWN:
        return None
    divisor, unit = numbers.scale(result.rule.unit, float(np.abs(golden).max()))
    differs, missed = actual != golden, _missed(result, result.curve, steps)
    is_rounding = np.isclose(actual, golden, rtol=_ROUNDING, atol=0)
    is_rounding |= actual.round(_DECIMALS) == golden
    marks = _marks(result, steps, ~is_rounding | missed, np.isnan(actual))
    kept = _thinned(steps, golden, actual, missed, [step for step, _ in marks])
    drawn = {
        "steps": steps[kept].tolist(),
        "golden": golden[kept].tolist(),
        "total": len(steps),
        "warm": int(steps[past_warmup(steps, result.rule)][0]),
        "divisor": divisor,
        "unit": one_line(unit),
        "rawUnit": one_line(result.rule.unit or ""),
        "bound": result.bound,
        "marks": marks,
    }
    if not differs.any():
        return drawn
    if result.rule.rtol or result.rule.atol or result.rule.floor:
        below, above = _limits(result, result.curve, steps)
        drawn |= {"below": _listed(below[kept]), "above": _listed(above[kept])}
    if band := result.curve.band:
        edges = np.full((2, len(steps)), np.nan)
        edges[:, np.isin(steps, result.curve.steps)] = band
        drawn["onTarget"] = [_listed(edge[kept]) for edge in edges]
    return drawn | {
        "actual": _listed(actual[kept]),
        "reduce": _limited(result),
        "missed": np.flatnonzero(missed[kept]).tolist(),
        "gap": "no finite number" if result.status == "non-finite" else "not in the run",
    }


def _limited(result: MetricResult) -> str | None:
    """Name the number that the limit is about, if that is not each step."""
    if result.fails_by_shift:
        return "mean"
    by_step = result.rule.reduce == "steps" or (result.past_factor and result.rule.guard)
    return None if by_step else result.rule.reduce


def _whole(curve: Curve) -> tuple[Array, Array, Array]:
    """Add the steps that only the golden has, or a run that died would look like a match."""
    if curve.unmatched is None:
        return curve.steps, curve.golden, curve.actual
    lone_steps, lone_values = curve.unmatched
    steps = np.concatenate([curve.steps, lone_steps])
    golden = np.concatenate([curve.golden, lone_values])
    actual = np.concatenate([curve.actual, np.full(len(lone_steps), np.nan)])
    order = np.argsort(steps, kind="stable")
    return steps[order], golden[order], actual[order]


def _missed(result: MetricResult, curve: Curve, steps: Array) -> Array:
    """Return a mask of the steps that count against the run."""
    if result.past_factor and _limited(result) is None:
        is_past = factors(curve.golden, curve.actual, result.rule) >= result.past_factor
        return np.isin(steps, curve.steps[is_past]) & past_warmup(steps, result.rule)
    if curve.tolerance is None or not result.misses:
        return np.zeros(len(steps), bool)
    with np.errstate(all="ignore"):
        outside = curve.steps[judge(curve.golden, curve.actual, result.rule).missed]
    return np.isin(steps, np.intersect1d(outside, steps[judged_steps(steps, result.rule)]))


def _limits(result: MetricResult, curve: Curve, steps: Array) -> tuple[Array, Array]:
    """Return the lowest and the highest value that passes, or NaN where any does."""
    rule = result.rule
    below, above = np.full((2, len(steps)), np.nan)
    if curve.tolerance is not None or (result.past_factor and rule.guard):
        golden, actual = curve.golden, curve.actual
    elif rule.reduce != "steps" and result.compared and result.status not in BROKEN:
        golden, actual = (np.full(len(curve.steps), s) for s in (result.golden, result.actual))
    else:
        return below, above
    shared = np.isin(steps, curve.steps)
    if factor := result.past_factor:
        below[shared], above[shared] = np.sort([golden / factor, golden * factor], axis=0)
        return below, above
    lenient = rule if rule.rtol_better is None else replace(rule, rtol=rule.rtol_better)
    with np.errstate(all="ignore"):
        worse = judge(golden, actual, rule).tolerance
        better = judge(golden, actual, lenient).tolerance if rule.two_sided else np.nan
        room = {"lower": (better, worse), "higher": (worse, better), "none": (worse, worse)}
        down, up = room[rule.direction]
        below[shared], above[shared] = golden - down, golden + up
    unjudged = np.ones(len(steps), bool)
    unjudged[judged_steps(steps, rule)] = False
    below[unjudged] = above[unjudged] = np.nan
    return below, above


def _marks(
    result: MetricResult, steps: Array, differs: Array, lacking: Array
) -> list[tuple[int, str]]:
    """Name the steps at which something begins."""
    marks = {}
    if (differs & ~lacking).any():
        marks[int(steps[differs & ~lacking][0])] = "first differs"
    if result.misses and result.first_step is not None and result.rule.reduce == "steps":
        marks[result.first_step] = "first past the tolerance"
    if result.status == "non-finite":
        # The run may have logged it between two of the golden's steps.
        in_run = result.actual is not None and not np.isfinite(result.actual)
        step = result.worst_step if in_run else result.first_step
        if step is not None:
            marks[step] = "first not finite" if in_run else "the golden is not finite"
    elif lacking.any():
        marks[int(steps[lacking][0])] = "first missing"
    return sorted(marks.items())


def _thinned(steps: Array, golden: Array, actual: Array, missed: Array, marked: list[int]) -> Array:
    """Return the indexes to draw. No spike, gap or bad stretch is lost, nor where one begins."""
    everything = np.arange(len(steps))
    if len(steps) <= _STRETCHES:
        return everything
    lacking, distance = np.isnan(actual), np.nan_to_num(np.abs(actual - golden), nan=-1)
    kept: list[Any] = [0, len(steps) - 1, golden.argmin(), golden.argmax()]
    for index in np.searchsorted(steps, marked):
        kept += [max(index - 1, 0), min(index, len(steps) - 1)]
    for stretch in np.array_split(everything, _STRETCHES):
        kept.append(stretch[distance[stretch].argmax()])
        kept += [*stretch[lacking[stretch]][:1], *stretch[missed[stretch]][:1]]
    return np.unique(kept)


def _listed(values: Array) -> list[float | None]:
    return [value if abs(value) <= LARGEST_DRAWN else None for value in values.tolist()]


# Rows come in this order. The page opens on all but the last group.
_GROUPS = ("failed", "problem", "target rules", "golden changed", "notable", "other")

# The most rows of each group. Every check may have a few all the same.
_MOST_PASSING, _MOST_FAILING, _LEAST_OF_A_CHECK = 3000, 20_000, 10
_LONG_START = 12  # characters; if all names share this many, the table says them once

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
            sections.changed_lines(report.golden_changes),
            key=lambda line: (not line.result.leak, not line.result.creep),
        ),
        data=_data(report),
        prose=_prose,
        link=_link,
        start=_shared_start(report.checks),
        views=sections.views_of(report),
        inline=lambda name: Markup((FOLDER / name).read_text("utf-8")),
    )


def _prose(text: str) -> Markup:
    """Show the names that stand in backticks as code."""
    pieces = one_line(text).split("`")
    if len(pieces) % 2 == 0:  # a name holds a backtick, so it is not known where names end
        pieces = [one_line(text)]
    forms = Markup("{}"), Markup("<code>{}</code>")
    return Markup().join(forms[index % 2].format(piece) for index, piece in enumerate(pieces))


def _link(url: str | None) -> str | None:
    return url if url and url.startswith(("https://", "http://")) else None


def _plain(text: str) -> str:
    return one_line(text).replace("`", "")


def _data(report: Report) -> dict[str, Any]:
    numbered = enumerate(report.findings, 1)
    findings = {name: number for number, finding in numbered for name in finding.checks}
    checks: list[dict[str, Any]] = []
    rows: list[Row] = []
    results: dict[str, dict[int, list[MetricResult]]] = {group: {} for group in _GROUPS}
    every = [*report.checks, *report.under_target_rules, *report.golden_changes]
    for kind, of_kind in (
        (None, report.checks),
        ("target rules", report.under_target_rules),
        ("golden changed", report.golden_changes),
    ):
        start = _shared_start(report.golden_changes if kind == "golden changed" else report.checks)
        for check in of_kind:
            index, finding = len(checks), None if kind else findings.get(check.name)
            checks.append(_check(check, kind or check.status, finding, start))
            group = kind or ("notable" if check.status == "pass" else "problem")
            rows += _remarks(index, check, group)
            for result in check.metrics:
                if not kind or result.status != "identical":
                    results[kind or _group(result)].setdefault(index, []).append(result)
    for group, by_check in results.items():
        most = _MOST_PASSING if group in ("notable", "other") else _MOST_FAILING
        share = _share([len(each) for each in by_check.values()], most)
        for index, of_check in by_check.items():
            may_pick = bool(report.command) and index < len(report.checks)
            rows += _rows(index, every[index], of_check, group, share, may_pick)

    def place(row: Row) -> tuple[int, int, bool]:
        """Failures follow their findings, each of which starts with the metric it is about."""
        group, number = _GROUPS.index(row["group"]), checks[row["check"]]["finding"]
        if row["group"] != "failed" or number is None:
            return group, len(report.findings) + 1, not row.get("leak")
        return group, number, row.get("name") != report.findings[number - 1].metric

    rows.sort(key=lambda row: (place(row), row["severity"]))
    for row in rows:
        del row["severity"]
    advice = [_plain(finding.advice_on_any_command or "") for finding in report.findings]
    return {"command": report.command, "advice": advice, "checks": checks, "rows": rows}


def _share(sizes: list[int], most: int) -> int:
    """Return how many rows each check may have, so that all together have at most `most`."""
    fitting = bisect_right(range(1, most + 1), most, key=lambda n: sum(min(n, s) for s in sizes))
    return max(fitting, _LEAST_OF_A_CHECK)


def _shared_start(checks: Iterable[Check]) -> str:
    """Return the whole words that all names start with, if they are long enough to be a bother."""
    names = {one_line(check.name) for check in checks}
    if len(names) < 2:
        return ""
    alike = takewhile(
        lambda pair: pair[0] == pair[1], zip(min(names)[:-1], max(names), strict=False)
    )
    words = re.match(r".*/|.*[-_ :]", "".join(letter for letter, _ in alike))
    return words[0] if words and len(words[0]) >= _LONG_START else ""


def _check(check: Check, status: str, finding: int | None, start: str) -> dict[str, Any]:
    return {
        "label": one_line(check.name),
        "start": start if one_line(check.name).startswith(start) else "",
        "url": _link(check.url),
        "golden": check.golden,
        "status": status,
        "cause": check.cause,
        "finding": finding,
    }


def _rows(
    index: int, check: Check, results: list[MetricResult], group: str, most: int, may_pick: bool
) -> list[Row]:
    """Return the worst `most` rows, and one that tells of the rest."""
    rows = []
    if len(results) > most:
        left_out = count(len(results) - most, "more row")
        text = f"{left_out} left out; report.json has them all."
        rows.append(_remark(index, check, group, text))
        results = heapq.nsmallest(most, results, key=lambda each: (each.ranked, severity(each)))
    for result in results:
        row = _row(index, check, result, group)
        if result.status != "identical" and may_pick:
            if reason := _why_no_refresh(check, result):
                row["refusal"] = _plain(reason)
            else:
                row["pick"] = _pick(check, result)
        rows.append(row)
    return rows


def _remarks(index: int, check: Check, group: str) -> list[Row]:
    """Return a row for what is said of the check as a whole, if anything is."""
    text = " ".join(filter(None, [check.problem, *check.notes]))
    return [] if check.metrics and not text else [_remark(index, check, group, text)]


def _remark(index: int, check: Check, group: str, text: str) -> Row:
    row = {"check": index, "group": group, "status": check.status, "badge": check.status}
    return row | {"severity": (True, math.inf), "detail": _plain(text)}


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
        "basis": line.basis,
        "trend": line.trend,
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
