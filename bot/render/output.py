"""Write the files of `--output`. GitLab's widgets read `junit.xml` and `metrics.txt`."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path
from urllib.parse import quote
from xml.etree import ElementTree

from bot.errors import UsageError
from bot.model import Check, MetricResult, Report
from bot.model.report import JSON_KEYS, json_data
from bot.render import account, markdown, page
from bot.render.lines import lines_of
from bot.text import one_line

_MOST_REASONS = 100  # of one check, in `junit.xml`
_FINITE = json.JSONEncoder(  # several times as fast as `json_data`
    allow_nan=False, default=lambda value: {k: getattr(value, k) for k in JSON_KEYS[type(value)]}
)


def _xml(text: str) -> str:
    return one_line(text).replace("\ufffe", "").replace("\uffff", "")


def junit(report: Report) -> str:
    """Write a case for each check. What could not be compared is an error, and never green."""
    tally = Counter(check.status for check in report.checks)
    blocking = [_xml(account.sentence(entry)) for entry in report.unchecked if entry.strict]
    let_through = [check for check in report.checks if check.status == "pass" and check.cause]
    conflict = [_xml(account.conflict(report))] if report.conflicts else []
    # Without these cases, the widget would be green for a report that is not.
    obstacles = [("strict", "unchecked", blocking), ("conflicts", "conflict", conflict)]
    obstacles = [obstacle for obstacle in obstacles if obstacle[2]]
    counts = {
        "tests": len(report.checks) + len(report.not_run) + len(obstacles),
        "failures": tally["fail"],
        "errors": len(report.checks) - tally["fail"] - tally["pass"] + len(obstacles),
        "skipped": len(report.not_run) + len(let_through),
    }
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(
        root, "testsuite", {k: str(v) for k, v in counts.items()}, name="mrbot"
    )
    for check in report.checks:
        where = {"file": _xml(check.golden)} if check.golden else {}
        case = ElementTree.SubElement(
            suite, "testcase", where, classname="mrbot", name=_xml(check.name)
        )
        if check.status != "pass":
            reasons = _reasons(check)
            tag = "failure" if check.status == "fail" else "error"
            element = ElementTree.SubElement(case, tag, type=check.status, message=reasons[0])
            element.text = "\n".join(reasons)
        elif check.cause:
            message = "It fails, but is let through, since the target branch fails in the same way."
            ElementTree.SubElement(case, "skipped", message=message)
    for name in report.not_run:
        case = ElementTree.SubElement(suite, "testcase", classname="mrbot", name=_xml(name))
        ElementTree.SubElement(case, "skipped")
    for name, kind, reasons in obstacles:
        case = ElementTree.SubElement(suite, "testcase", classname="mrbot", name=name)
        error = ElementTree.SubElement(case, "error", type=kind, message=reasons[0])
        error.text = "\n".join(reasons)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _reasons(check: Check) -> list[str]:
    """Say why a check did not pass, in one line or more."""
    failed = (line for line in lines_of([check]) if line.result.failed)
    reasons = [
        f"{line.metric}: {line.values} {line.change} (limit {line.limit}), {line.detail}"
        for line in islice(failed, _MOST_REASONS)
    ]
    if more := sum(1 for _ in failed):
        reasons.append(f"and {more:,} more; report.json has them all")
    if check.problem:
        reasons.append(check.problem)
    return [_xml(reason) for reason in reasons] or [check.status]


def metrics(report: Report) -> str:
    """Write the run's numbers in the OpenMetrics format."""
    return "".join(_metric_lines(report))


def _metric_lines(report: Report) -> Iterator[str]:
    yield "# TYPE mrbot_value gauge\n"
    for check in report.checks:
        for result in check.metrics:
            value = _value(result)
            if value is not None and math.isfinite(value):
                row = f',row="{_label(result.row)}"' if result.row else ""
                labels = f'check="{_label(check.name)}",metric="{_label(result.name)}"{row}'
                yield f"mrbot_value{{{labels}}} {value!r}\n"
    yield "# EOF\n"


@lru_cache(maxsize=4096)
def _label(text: str) -> str:
    """Percent-encode a label, since GitLab splits each line at white space."""
    return quote(one_line(text), safe="/:@()[],+")


def _value(result: MetricResult) -> float | None:
    if result.status in ("non-finite", "short", "invalid"):  # no number would be honest
        return None
    curve = result.curve
    if curve is not None and len(curve.actual) and result.rule.reduce == "steps":
        return float(curve.actual[-1])  # the last step means the same in every pipeline
    return result.actual


def as_json(report: Report) -> str:
    return "".join(_json_file(report))


def _json_file(report: Report) -> Iterator[str]:
    yield from _json(report, "\n")
    yield "\n"


def _json(value: object, newline: str) -> Iterator[str]:
    """Yield `to_dict()` in pieces, with a metric to a line. A million would not fit in memory."""
    inner = f"{newline} "
    if isinstance(value, Report | Check):
        for index, key in enumerate(JSON_KEYS[type(value)]):
            yield f'{"," if index else "{"}{inner}"{key}": '
            yield from _json(getattr(value, key), inner)
        yield f"{newline}}}"
    elif isinstance(value, list) and value:
        for index, item in enumerate(value):
            yield f"{',' if index else '['}{inner}"
            yield from _json(item, inner)
        yield f"{newline}]"
    else:
        try:
            yield _FINITE.encode(value)
        except ValueError:  # a number is not finite
            yield json.dumps(json_data(value))


def write_folder(folder: Path, report: Report) -> None:
    """Write one file after another, so that only one is ever in memory."""

    def write(name: str, pieces: Iterable[str]) -> None:
        with (folder / name).open("w", encoding="utf-8", errors="backslashreplace") as file:
            file.writelines(pieces)

    try:
        folder.mkdir(parents=True, exist_ok=True)
        write("report.json", _json_file(report))
        write("junit.xml", [junit(report)])
        write("metrics.txt", _metric_lines(report))
        write("report.md", [markdown.comment(report, whole=True), "\n"])
        write("report.html", [page.html(report)])
    except OSError as error:
        raise UsageError(f"--output: `{folder}` cannot be written: {error.strerror}.") from None
