"""Show the report as text, for a terminal, a CI log or a failed assertion."""

import io
import textwrap
from collections.abc import Iterable, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from bot.model import Check, Report
from bot.model.outcome import Outcome
from bot.render import account, sections
from bot.render.lines import Line, lines_of
from bot.render.sections import FindingView
from bot.text import listed, one_line

_LOG_WIDTH = 120  # where no terminal sets one
_LEAST_ROOM = 24  # for a table's last column
_COLOURS = {"pass": "green", "fail": "red", "incomplete": "yellow"}
_MOST_FAILURES, _MOST_ROWS, _MOST_LISTED, _FEW_CHECKS = 500, 50, 20, 3


def console(file: io.TextIOBase | None = None) -> Console:
    out = Console(file=file, markup=False, emoji=False, highlight=False)  # type: ignore[arg-type]
    if not out.is_terminal:
        out.width = _LOG_WIDTH
    return out


def say(out: Console, text: str, style: str = "") -> None:
    out.print(Text(one_line(text), style), soft_wrap=True)


def table(out: Console, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Fit a table to the width without breaking a name or a number, so that a search finds it.

    The first two columns hold names. If there is no room for them, they stand above their rows.
    """
    grid = [list(header), *([one_line(cell) for cell in row] for row in rows)]
    widths = [max(map(cell_len, column)) + 2 for column in zip(*grid, strict=True)]
    room = out.width - min(widths[-1], _LEAST_ROOM)
    above = next((n for n in (0, 1) if sum(widths[n:-1]) + 2 * n <= room), 2)
    lines, names = [], grid[0][:above]
    for row in grid:
        if row[:above] != names:
            names = row[:above]
            joined = "  ".join(names)
            lines += [joined] if cell_len(joined) <= out.width else names
        cells = zip(row[above:-1], widths[above:-1], strict=True)
        start = "  " * bool(above) + "".join(c + " " * (w - cell_len(c)) for c, w in cells)
        if cell_len(start + row[-1]) <= out.width:
            lines.append(start + row[-1])
        else:
            rest = textwrap.wrap(
                row[-1], max(out.width - 4, 1), break_long_words=False, break_on_hyphens=False
            )
            lines += [start, *(f"    {part}" for part in rest)]
    say(out, lines[0].rstrip(), "bold")
    lines[0] = "─" * min(max(cell_len(line.rstrip()) for line in lines), out.width)
    out.out("\n".join(line.rstrip() for line in lines))


def _lines(out: Console, title: str, lines: list[Line], style: str, most: int = _MOST_ROWS) -> None:
    if not lines:
        return
    out.print()
    say(out, title, f"bold {style}")
    header = ["Check", "Metric", "Golden → new", "Change", "Limit", "What happened"]
    rows = [
        (line.check.name, line.metric, line.values, line.change_with_basis, line.limit, line.detail)
        for line in lines[:most]
    ]
    if len(rows) > 1 and len({row[0] for row in rows}) == 1:  # the name needs no column
        say(out, lines[0].check.name)
        table(out, header[1:], [row[1:] for row in rows])
    else:
        table(out, header, rows)
    _more(out, len(lines) - len(rows))


def _more(out: Console, number: int) -> None:
    if number > 0:
        say(out, f"and {number:,} more; --format json has them all")


def _section(out: Console, title: str, section: sections.Section, style: str = "") -> None:
    if section.groups and not section.shown:
        out.print()
        say(out, title, f"bold {style}")
    _lines(out, title, section.shown + section.folded, style)
    for group in section.groups:
        say(out, group.sentence)
    if section.groups and section.creep:
        say(out, section.creep)


def _problems(out: Console, title: str, problems: list[sections.Problem]) -> None:
    if problems:
        out.print()
        say(out, title, "bold yellow")
    for problem in problems:
        say(out, f"{listed(check.name for check in problem.checks)}: {problem.text}")


def _finding(out: Console, view: FindingView) -> None:
    finding, lines = view.finding, view.shown + view.folded
    title = " ".join(filter(None, [f"{finding.cause.title()}:", finding.summary, view.shared]))
    if lines:
        _lines(out, title, lines, "red", most=_MOST_FAILURES)
    else:
        out.print()
        say(out, title, "bold red")
    if finding.differences:
        say(out, "What else differs from the target branch's run:")
    for each in finding.differences[:_MOST_LISTED]:
        sides = ("not set" if side is None else side for side in (each.on_target, each.actual))
        say(out, f"  {each.name}: {' → '.join(sides)}")
    _more(out, len(finding.differences) - _MOST_LISTED)
    if view.advice:
        say(out, view.advice)
    if view.command:
        say(out, f"To accept it: {view.command}")


def _unchecked(out: Console, report: Report) -> None:
    if not report.unchecked:
        return
    sorted_out = account.sort_out(report)
    strict = f" {sorted_out.blocks}" if sorted_out.blocks else ""
    out.print()
    say(out, f"Not checked: {sorted_out.summary}.{strict}", "bold yellow")
    entries = [*sorted_out.shown, *sorted_out.folded]
    for entry in entries[:_MOST_LISTED]:
        say(out, account.sentence(entry))
    _more(out, len(entries) - _MOST_LISTED)


def show_report(out: Console, report: Report) -> None:
    sorted_out, pipeline = sections.sort_out(report), report.pipeline
    verdict = f"{report.verdict.upper()}: {sections.headline(report)}"
    if coverage := account.sort_out(report).coverage:
        verdict += f"; {coverage}"
    if pipeline:
        verdict += f" (pipeline {pipeline.id} of commit {pipeline.sha[:8]})"
    say(out, verdict, f"bold {_COLOURS[report.verdict]}")
    if report.verdict == "pass" and (reservation := account.why_no_match(report)):
        say(out, f"{reservation}.", "yellow")
    if gains := account.gains(report):
        say(out, f"{gains}.", "green")
    if report.conflicts:
        resolve = " To resolve that, run:" if report.conflict_commands else ""
        say(out, account.conflict(report) + resolve, "yellow")
        for command in report.conflict_commands:
            say(out, f"  {command}")
    for note in report.notes + sorted_out.shifts:
        say(out, note)
    for view in sorted_out.findings:
        _finding(out, view)
    _section(out, "The target branch's rules would fail these", sorted_out.target_rules, "red")
    _unchecked(out, report)
    _section(out, "Within tolerance, but real", sorted_out.signals, "yellow")
    _problems(out, "Not compared", sorted_out.problems)
    _problems(out, "Remarks", sorted_out.remarks)
    _section(out, "Golden values changed by this merge request", sorted_out.golden_changes)
    _problems(out, "Golden files changed by this merge request", sorted_out.golden_problems)
    _section(out, "New metrics", sorted_out.new)
    _section(out, "Improved", sorted_out.improved, "green")
    _section(out, "Past their tolerance, but not gated", sorted_out.ungated, "yellow")
    _lines(out, "Headroom", sorted_out.bounded, "")
    _lines(out, "By rank", sorted_out.ranks, "")
    if len(report.checks) <= _FEW_CHECKS:
        _lines(out, "Within tolerance", _unremarkable(report.checks), "green")
    if report.other_command:
        out.print()
        say(out, f"To accept only what is new or improved: {report.other_command}")
    elif report.command and report.refreshable and report.offers_bare_command:
        out.print()
        say(out, f"To accept the new numbers as golden: {report.command}")
    if report.patch_url and report.patch_command and report.refreshable:
        say(out, f"With no token, download {report.patch_url} and run: {report.patch_command}")
    if report.answer_url and report.offers_a_comment_command:
        say(out, f"To get the answer, then run the manual job `mrbot-answer`: {report.answer_url}")


def _unremarkable(checks: list[Check]) -> list[Line]:
    lines = lines_of(check for check in checks if check.status in ("pass", "fail"))
    return [
        line
        for line in lines
        if line.result.status in ("identical", "within")
        and line.result.passed
        and line.result.signal != "worse"
        and not line.ranks
        and not line.headroom
    ]


def show_outcome(out: Console, outcome: Outcome) -> None:
    commit = f" in {outcome.commit[:8]}: {outcome.commit_url}" if outcome.commit else "."
    say(out, outcome.headline + commit, "bold")
    if outcome.merge_request_url:
        say(out, f"The merge request is {outcome.merge_request_url}")
    for sentence in filter(
        None, [outcome.advice, outcome.reason and f"Reason: {outcome.reason}", *outcome.remarks]
    ):
        say(out, sentence)
    lines = sections.changed_lines(outcome.changes)
    changes = sections.section(lines, many=20, examples=5, most=_MOST_ROWS, noun="golden")
    _section(out, "Changes", changes)
    for reason, names in outcome.skipped_by_reason().items():
        say(out, f"Not refreshed: {listed(names, len(names))}: {reason}.", "yellow")
    if outcome.stale:
        say(out, f"Now stale, since no job ran them: {listed(outcome.stale, 50)}.")


def as_text(report: Report) -> str:
    buffer = io.StringIO()
    show_report(console(buffer), report)
    return buffer.getvalue()
