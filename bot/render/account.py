"""A report's first lines: how far it can be trusted, and what it left unchecked."""

from collections import Counter
from dataclasses import dataclass

from bot.model import MetricResult, Report, Unchecked
from bot.text import count, listed

_FEW, _MOST_IN_VIEW = 3, 8
_FAR = 3  # times the tolerance


@dataclass
class Account:
    coverage: str | None  # such as "139 of 151 goldens checked"
    summary: str  # of all that is unchecked, such as "12 goldens, 1 rule"
    shown: list[Unchecked]
    folded: list[Unchecked]
    blocks: str | None  # a sentence, if `strict` keeps the report from passing


def title(report: Report) -> str:
    """Say that the metrics match only if that is the whole truth."""
    if report.verdict == "fail":
        return "❌ Metrics differ from their goldens"
    if report.out_of_date:
        return "⚠️ This report is out of date"
    if report.conflicts:
        return "⚠️ Goldens conflict with the target branch"
    if report.verdict == "incomplete":
        return "⚠️ Metrics are not fully checked"
    if reservation := why_no_match(report):
        return f"⚠️ {reservation}"
    return f"✅ {gains(report) or 'Metrics match their goldens'}"


def gains(report: Report) -> str | None:
    names = {result.name for check in report.checks for result in check.metrics if result.is_gain}
    return f"{count(len(names), 'metric')} improved: refresh to lock that in" if names else None


def conflict(report: Report) -> str:
    """Name the goldens that both this merge request and its target have changed."""
    return (
        f"The target branch has changed {listed(report.conflicts, 5)} too, "
        "so this report is no pass."
    )


def is_clean(report: Report) -> bool:
    """Tell whether there is nothing to read in it: so far, if some jobs are still running."""
    results = [result for check in report.checks for result in check.metrics]
    notable = any(not r.passed or r.signal == "worse" or r.needs_refresh for r in results)
    quiet = all(c.status in ("pass", "pending") and not c.notes for c in report.checks)
    remarks = report.unchecked or report.golden_changes or report.notes or report.under_target_rules
    shifted = (report.pipeline_shift or 0) > 0.03
    return bool(report.checks) and quiet and not (notable or remarks or shifted or report.conflicts)


def why_no_match(report: Report) -> str | None:
    """Say why a pass does not mean that the metrics match."""
    results = [result for check in report.checks for result in check.metrics]
    if report.under_target_rules:
        return "Metrics pass only by this merge request's own rules"
    if excused := [c for c in report.checks if any(result.excused for result in c.metrics)]:
        checks = count(len(excused), "check")
        return f"Let through: the target branch fails {checks} in the same way"
    if any(change.replaces and change.status == "fail" for change in report.golden_changes):
        return "A new golden differs from the one that it replaces"
    gated = any(result.compared and (result.gate or result.rule.gate_bounds) for result in results)
    passed_before = any(check.status == "pass" and not check.metrics for check in report.checks)
    if not (gated or passed_before):
        return "Nothing is gated, so nothing could fail"
    if far := {result.name for result in results if _is_far_worse(result)}:
        return f"Gates pass, but {count(len(far), 'ungated metric')} got far worse"
    return None


def _is_far_worse(result: MetricResult) -> bool:
    if result.passed or result.drifted or result.status not in ("regressed", "changed"):
        return False
    return result.change is None or abs(result.change) > min(
        0.25, _FAR * max(result.rule.rtol, 0.05)
    )


def sort_out(report: Report) -> Account:
    entries, goldens = report.unchecked, report.goldens
    coverage = None
    if goldens and goldens.total:
        coverage = f"{goldens.checked:,} of {count(goldens.total, 'golden')} checked"
    kinds = Counter(entry.kind for entry in entries)
    in_view = [e for e in entries if e.strict or e.in_view or kinds[e.kind] <= _FEW]
    shown = sorted(in_view, key=lambda e: (not e.strict, not e.in_view))[:_MOST_IN_VIEW]
    summary = ", ".join(_counted(number, kind) for kind, number in kinds.items())
    folded = [entry for entry in entries if entry not in shown]
    return Account(coverage, summary, shown, folded, _blocks(entries))


def _blocks(entries: list[Unchecked]) -> str | None:
    blocking = sum(entry.strict for entry in entries)
    if not blocking:
        return None
    which = "that" if blocking == len(entries) else f"the first {blocking:,}".removesuffix(" 1")
    return f"The report cannot pass until you mend {which}, or change `strict`."


def _counted(number: int, kind: str) -> str:
    if kind == "new":
        return count(number, "new metric")
    return f"steps of {count(number, 'metric')}" if kind == "steps" else count(number, kind)


def sentence(entry: Unchecked) -> str:
    where = f"In `{entry.check}`, " if entry.check else ""
    return f"{where}`{entry.name}` {entry.reason.rstrip('.')}."
