"""Sort a report into what a reviewer reads, in order. Templates and the terminal both show it."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from bot import numbers
from bot.judge.causes import CAUSES, cause_of_metric
from bot.model import Check, Finding, MetricResult, Report
from bot.model.severity import severity
from bot.render.lines import Line, lines_of, without_inverses
from bot.text import count, listed

FEW_ROWS = 12  # up to this many failing rows, all are shown
LONG_COMMAND = 160  # characters
_ROWS_EACH = 3
_ROOM = 2800  # characters in view, for all findings
_SENTENCE = re.compile(r"(?s)(?:`[^`]*`|.)+?(?:\. |\Z)")
_TIPS = ("If ", "On ", "Bugs ")  # so start the sentences that hold for any finding of a kind


@dataclass
class FindingView:
    finding: Finding
    shown: list[Line]
    folded: list[Line]
    in_view: bool = True  # else even its summary is folded
    shared: str | None = None  # said only the first time
    command: str | None = None  # None too if the footer has the same
    advice: str | None = None  # without the tips that an earlier finding gave

    @property
    def title(self) -> str:
        return CAUSES[self.finding.cause].title

    @property
    def command_is_long(self) -> bool:
        return len(self.command or "") > LONG_COMMAND

    @property
    def creep(self) -> str | None:
        return _folded_creep(self.shown, self.folded)


def _folded_creep(shown: list[Line], folded: list[Line]) -> str | None:
    """Tell of the number that has come furthest, if its row is not in view."""
    crept = [(abs(c.change or 0), line) for line in shown + folded if (c := line.result.creep)]
    if not crept:
        return None
    _, line = max(crept, key=lambda pair: pair[0])
    if any(line is each for each in shown):
        return None
    return f"`{line.metric}` in `{line.check.name}` has come furthest: {line.creep}."


def views_of(report: Report) -> list[FindingView]:
    views = []
    said: set[str | None] = set()
    by_name = {check.name: check for check in report.checks}
    for finding in report.findings:
        lines = lines_of(by_name[name] for name in finding.checks)
        at_fault = [line for line in lines if line.result.failed or line.result.excused]
        rows = _in_order(without_inverses(at_fault), finding)
        shared = None if finding.shared_sentence in said else finding.shared_sentence
        said.add(finding.shared_sentence)
        command = None if finding.command == report.command else finding.command
        sentences = _SENTENCE.findall(finding.advice or "")
        advice = "".join(each for each in sentences if each.strip() not in said).strip()
        said.update(each.strip() for each in sentences if each.startswith(_TIPS))
        views.append(FindingView(finding, rows, [], shared=shared, command=command, advice=advice))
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
        outweighs = leader_is_chaotic and not chaotic and cause_of_metric(result) == "regression"
        rest = chaotic, place[line.check.name], severity(result)
        return not outweighs, other_metric, *rest

    return sorted(lines, key=rank)


def _fold(views: list[FindingView]) -> None:
    """The summaries get their room first. Then each finding gets one row in turn."""
    room = _ROOM
    for index, view in enumerate(views):
        view.shown, view.folded = [], view.shown
        command = "" if view.command_is_long else view.command
        words = (view.finding.summary, view.shared, view.advice, command)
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


SHIFT_WORTH_SAYING = 0.03
_CHECK_WORDS = {
    "fail": "failed",
    "error": "could not be compared",
    "no-golden": "without a golden",
    "pending": "pending",
    "pass": "passed",
}


@dataclass
class Group:
    """One sentence, with names in backticks, stands for many lines that show the same thing."""

    sentence: str
    lines: list[Line]


@dataclass
class Section:
    shown: list[Line] = field(default_factory=list)
    groups: list[Group] = field(default_factory=list)
    folded: list[Line] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.shown or self.groups or self.folded)

    @property
    def creep(self) -> str | None:
        grouped = [line for group in self.groups for line in group.lines]
        return _folded_creep(self.shown, grouped + self.folded)


@dataclass
class Problem:
    text: str
    checks: list[Check]


@dataclass
class Sections:
    remarks: list[Problem]  # on checks that were compared
    problems: list[Problem]
    signals: Section
    shifts: list[str]
    golden_changes: Section
    golden_problems: list[Problem]
    new: Section
    improved: Section
    ungated: Section
    bounded: list[Line]
    ranks: list[Line]
    passed: list[Check]
    target_rules: Section
    findings: list[FindingView]


def headline(report: Report) -> str:
    tally = Counter(check.status for check in report.checks)
    counts = [f"{tally[status]:,} {word}" for status, word in _CHECK_WORDS.items() if tally[status]]  # type: ignore[index]
    if not counts:
        counts.append("nothing was compared")
    if report.not_run:
        counts.append(f"{len(report.not_run):,} not run")
    return ", ".join(counts)


def _worst_first(lines: Iterable[Line]) -> list[Line]:
    return sorted(lines, key=lambda line: severity(line.result))


def changed_lines(checks: Iterable[Check]) -> list[Line]:
    """Return what differs between two versions of goldens."""
    return _worst_first(line for line in lines_of(checks) if line.result.status != "identical")


def section(lines: list[Line], many: int, examples: int, most: int, noun: str = "job") -> Section:
    """Arrange lines so that at most `most` are in view, and the rest are folded.

    More than `many` lines that are alike become a group, of which `examples` stay in view.
    """
    alike: dict[tuple[str, str], list[Line]] = {}
    for line in lines:
        alike.setdefault((line.result.name, line.verb), []).append(line)
    groups = []
    grouped = set()
    for same in alike.values():
        if len(same) > many:
            keep = 0 if same[0].result.status == "new" else examples
            groups.append(Group(_sentence(same, noun), same[keep:]))
            grouped |= {id(line) for line in same[keep:]}
    rest = [line for line in lines if id(line) not in grouped]
    return Section(shown=rest[:most], groups=groups, folded=rest[most:])


def _sentence(lines: list[Line], noun: str) -> str:
    first, checks = lines[0], len({line.check.name for line in lines})
    where = count(checks, noun)
    if checks != len(lines):
        where = f"{count(len(lines), 'row')} of {where}"
    if first.result.status == "new":
        verb = "report" if noun == "job" else "hold"
        required = "" if first.result.passed else ", which their goldens must hold and do not yet"
        return f"{where} now {verb} `{first.result.name}`{required}."
    verb = first.verb
    if verb == "within":
        verb = "moved within its tolerance"
    elif verb in ("missing", "short", "non-finite", "invalid", "out of bounds"):
        verb = f"is {verb}"
    return f"`{first.result.name}` {verb} in {where}{_changes(lines)}."


def _changes(lines: list[Line]) -> str:
    changes = [line.ratio for line in lines if line.change and line.ratio is not None]
    if not changes:
        return ""
    lowest, highest = numbers.percent(min(changes)), numbers.percent(max(changes))
    return f": {lowest}" if lowest == highest else f": {lowest} to {highest}"


def _in_brief(lines: list[Line]) -> Section:
    """Fold every line, under one sentence that says what they are about."""
    if not lines:
        return Section()
    names = listed(dict.fromkeys(line.result.name for line in lines), 2)
    where = count(len({line.check.name for line in lines}), "check")
    return Section(groups=[Group(f"{names} in {where}{_changes(lines)}.", [])], folded=lines)


def _problems(
    checks: Iterable[Check], texts: Callable[[Check], Iterable[str | None]]
) -> list[Problem]:
    by_text: dict[str, Problem] = {}
    for check in checks:
        for text in filter(None, texts(check)):
            by_text.setdefault(text, Problem(text, [])).checks.append(check)
    return list(by_text.values())


def shifts(report: Report) -> list[str]:
    cause = "That may be the cluster, or it may be this change."
    whole = report.pipeline_shift or 0
    sentences = []
    if abs(whole) >= SHIFT_WORTH_SAYING:
        moved = numbers.percent(whole)
        sentences.append(f"Step time moved by {moved} across the whole pipeline. {cause}")
    for platform, shift in report.platform_shifts.items():
        if abs(shift) >= SHIFT_WORTH_SAYING and abs(shift - whole) >= SHIFT_WORTH_SAYING:
            moved = numbers.percent(shift)
            sentences.append(f"Step time moved by {moved} across the jobs of `{platform}`. {cause}")
    return sentences


def _topic(result: MetricResult) -> str | None:
    """Name the one section that tells of this result, if any does."""
    if result.failed or result.excused:
        return None  # its finding does
    if not result.passed:
        return "ungated"
    if result.signal == "worse":
        return "signals"
    if result.status in ("new", "improved"):
        return result.status
    return None


def sort_out(report: Report) -> Sections:
    lines: dict[str, list[Line]] = {}
    compared = [check for check in report.checks if check.status in ("pass", "fail")]
    for line in lines_of(compared):
        if topic := _topic(line.result):
            lines.setdefault(topic, []).append(line)
        if line.ranks:
            lines.setdefault("ranks", []).append(line)
        elif line.headroom:
            lines.setdefault("bounded", []).append(line)

    findings = views_of(report)
    crowded = is_crowded(findings)  # then the findings get the room

    def minor(name: str) -> Section:
        ordered = _worst_first(without_inverses(lines.get(name, [])))
        return _in_brief(ordered) if crowded else section(ordered, many=4, examples=0, most=10)

    signals = _worst_first(lines.get("signals", []))
    uncompared = [check for check in report.checks if check.status not in ("pass", "fail")]
    uncompared.sort(key=lambda check: list(_CHECK_WORDS).index(check.status))
    first_goldens = [check for check in report.golden_changes if check.status == "no-golden"]
    edited = (check for check in report.golden_changes if check.status != "no-golden")
    golden_changes = section(changed_lines(edited), many=6, examples=3, most=15, noun="golden")
    golden_changes.folded += changed_lines(first_goldens)
    return Sections(
        remarks=_problems(compared, lambda check: [check.problem, *check.notes]),
        problems=_problems(
            uncompared, lambda check: [" ".join([check.problem or "", *check.notes])]
        ),
        signals=minor("signals") if crowded else section(signals, many=6, examples=3, most=15),
        findings=findings,
        shifts=shifts(report),
        golden_changes=golden_changes,
        golden_problems=_problems(
            report.golden_changes, lambda check: [check.problem, *check.notes]
        ),
        new=minor("new"),
        improved=minor("improved"),
        ungated=minor("ungated"),
        bounded=lines.get("bounded", []),
        ranks=lines.get("ranks", []),
        target_rules=section(_worst_first(lines_of(report.under_target_rules)), 12, 5, 30),
        passed=[check for check in report.checks if check.status == "pass" and not check.cause],
    )
