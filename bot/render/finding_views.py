"""How much of each finding is in view, so that a reviewer can read the comment in half a minute."""

from dataclasses import dataclass

from bot.judge.causes import cause_of_metric
from bot.model import Finding, Report
from bot.model.severity import severity
from bot.render.lines import Line, lines_of

FEW_ROWS = 12  # up to this many failing rows, all are shown
LONG_COMMAND = 160  # characters
_ROWS_EACH = 3
_ROOM = 2800  # characters in view, for all findings
_TITLES = {
    "broken": "🛑 Broken",
    "regression": "❌ Regression",
    "flaky": "🎲 Flaky",
    "improvement": "📈 Improvement",
    "inherited": "↩️ Inherited",
    "numerics": "🔢 Numerics",
}


@dataclass
class FindingView:
    finding: Finding
    shown: list[Line]
    folded: list[Line]
    in_view: bool = True  # else even its summary is folded
    shared: str | None = None  # said only the first time
    command: str | None = None  # None too if the footer has the same

    @property
    def title(self) -> str:
        return _TITLES[self.finding.cause]

    @property
    def command_is_long(self) -> bool:
        return len(self.command or "") > LONG_COMMAND


def views_of(report: Report) -> list[FindingView]:
    views, said = [], set()
    by_name = {check.name: check for check in report.checks}
    for finding in report.findings:
        lines = lines_of(by_name[name] for name in finding.checks)
        rows = _in_order(
            [line for line in lines if line.result.failed or line.result.excused], finding
        )
        shared = None if finding.shared_sentence in said else finding.shared_sentence
        said.add(finding.shared_sentence)
        command = None if finding.command == report.command else finding.command
        views.append(FindingView(finding, rows, [], shared=shared, command=command))
    if is_crowded(views):
        _fold(views)
    return views


def is_crowded(views: list[FindingView]) -> bool:
    return sum(len(view.shown) + len(view.folded) for view in views) > FEW_ROWS


def _in_order(lines: list[Line], finding: Finding) -> list[Line]:
    """The finding's own metric leads, in its worst checks. A chaotic one follows a regression."""
    place = {name: index for index, name in enumerate(finding.checks)}
    leader_is_chaotic = any(
        line.result.name == finding.metric and line.result.rule.traits.is_chaotic for line in lines
    )

    def rank(line: Line) -> tuple[object, ...]:
        result = line.result
        other_metric = result.name != finding.metric
        chaotic = result.rule.traits.is_chaotic
        outweighs = not chaotic and cause_of_metric(result) == "regression"
        rest = chaotic, place[line.check.name], severity(result)
        return not (outweighs and leader_is_chaotic), other_metric, *rest

    return sorted(lines, key=rank)


def _fold(views: list[FindingView]) -> None:
    """The summaries get their room first. Then each finding gets one row in turn."""
    room = _ROOM
    for index, view in enumerate(views):
        view.shown, view.folded = [], view.shown
        command = "" if view.command_is_long else view.command
        words = (view.finding.summary, view.shared, view.finding.advice, command)
        room -= 60 + sum(len(text or "") for text in words)
        view.in_view = index == 0 or room > _ROOM // 4
    room = max(room, _ROOM // 4)
    for _ in range(_ROWS_EACH):
        for view in views:
            if view.in_view and view.folded:
                room -= _width(view.folded[0]) + (0 if view.shown else 50)  # for the table's head
                if room < 0:
                    return
                view.shown.append(view.folded.pop(0))


def _width(line: Line) -> int:
    return sum(map(len, (line.check.name, line.metric, line.values, line.detail))) + 40
