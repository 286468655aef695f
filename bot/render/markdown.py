"""Write the comment and the reply, cut to fit."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

from jinja2.utils import Namespace

from bot.errors import ConfigError
from bot.judge.causes import cause_of_metric
from bot.limits import Limits
from bot.model import Report
from bot.model.outcome import Outcome
from bot.render import account, confined, escape, sections
from bot.render.lines import Line
from bot.render.templates import environment

COMFORTABLE = 63_000  # bytes, as GitLab counts; with the marker, under 64,000
GITLAB_LIMIT = 990_000
ALL = 10**9
_MOST_IN_A_FILE, _MOST_IN_A_COMMENT = 20_000, 2000  # rows of one table
_WARNING_STARTS = "> ⚠️ **Out of date.**"
_WARNING = re.compile(rf"(?m)^{re.escape(_WARNING_STARTS)} The branch has moved on.*\n+")


class Room(NamedTuple):
    """Each field is the most rows that one folded table or list may have."""

    passing: int = ALL
    other: int = ALL
    failures: int = ALL
    groups: int = ALL


def _rooms() -> Iterator[tuple[list[Room], int]]:
    """Yield rooms that get ever smaller, with the length of text that is then accepted.

    Passing rows are cut first. Failures are cut only to stay within GitLab's own limit.
    """
    most = _MOST_IN_A_COMMENT
    fewer_passing = [Room(passing, most, most) for passing in (most, 300, 200, 100, 50, 0)]
    yield fewer_passing + [Room(0, other, most) for other in (200, 100, 50, 20, 5)], COMFORTABLE
    yield [Room(0, 5, failures, 3) for failures in (most, 1000, 300, 100, 20, 0)], GITLAB_LIMIT


def fitted(template: Any, context: dict[str, Any], whole: bool = False, reserved: int = 0) -> str:
    @cache
    def render(room: Room) -> str:
        text = template.render(context, room=room, state=Namespace())
        return escape.in_a_comment(re.sub(r"\n{3,}", "\n\n", text).strip())

    if whole:
        return render(Room(_MOST_IN_A_FILE, _MOST_IN_A_FILE, _MOST_IN_A_FILE))
    for rooms, most in _rooms():
        for room in rooms:
            if _size(text := render(room)) + reserved <= most:
                return text
            if _size(render(rooms[-1])) + reserved > most:
                break  # none of these will do
    text = render(rooms[-1])
    return text.encode(errors="replace")[: GITLAB_LIMIT - reserved].decode(errors="ignore")


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))


def comment(
    report: Report,
    images: Mapping[int, str] | None = None,
    full_report: str | None = None,
    template: tuple[str, str | None] | None = None,
    *,
    whole: bool = False,
    reserved: int = 0,
    limits: Limits | None = None,
) -> str:
    """Return the report as markdown. With `whole`, it is not cut to the size of a comment.

    `images` are the addresses of plots, by their finding's index.
    `template` is the path and the text of a project's own template. `reserved` bytes are
    kept free for the marker.
    """
    context = {
        "report": report,
        "sections": sections.sort_out(report),
        "headline": sections.headline(report),
        "title": account.title(report),
        "account": account.sort_out(report),
        "command": report.command if report.refreshable and report.offers_bare_command else None,
        "image_of": images or {},
        "full_report": full_report,
        "warning": None,
    }
    if template:
        path, source = template
        try:
            if source is not None:
                render = partial(_by_own_template, source, context, reserved)
                return confined.call(render, _for_size_of(report, limits or Limits()))
            reason = "the target branch has no such file"
        except ConfigError as error:
            reason = str(error)
        except Exception as error:  # the report must get out
            reason = f"{type(error).__name__}: {error}"
        context["warning"] = f"The template `{path}` is not used: {reason}."
    return fitted(environment().get_template("comment.md.j2"), context, whole, reserved)


def _for_size_of(report: Report, limits: Limits) -> Limits:
    """A large report takes even the built-in template long, since it is fitted again and again."""
    metrics = sum(len(check.metrics) + 1 for check in (*report.checks, *report.golden_changes))
    more = min((metrics + len(report.unchecked)) // 100, limits.report_seconds)
    return replace(limits, template_seconds=limits.template_seconds + more)


def _by_own_template(source: str, context: dict[str, Any], reserved: int) -> str:
    text = fitted(environment().from_string(source), context, reserved=reserved)
    if _WARNING_STARTS not in text:  # it does not extend the built-in one
        warnings = [f"{_WARNING_STARTS} {escape.text(r)}" for r in context["report"].out_of_date]
        text = "\n\n".join([*warnings, text])
    if _size(text) + reserved > GITLAB_LIMIT - 4:  # it was cut, at the start of a character
        raise ConfigError(f"its output is past the limit of {GITLAB_LIMIT:,} bytes")
    return text


def outdated(comment: str, reason: str) -> str:
    """Put a warning over a comment whose results can no longer be read again."""
    body = _WARNING.sub("", comment)
    body = re.sub(r"\A### ✅ ", "### ", body)
    warning = f"{_WARNING_STARTS} {escape.text(reason)} The report is about an earlier commit."
    return f"{warning}\n\n{body}"


def reply(outcome: Outcome) -> str:
    lines = sections.changed_lines(outcome.changes)
    regressions = [line for line in lines if _is_regression(line)]
    others = [line for line in lines if not _is_regression(line)]
    context = {
        "outcome": outcome,
        "regressions": sections.section(regressions, many=12, examples=5, most=40, noun="golden"),
        "others": sections.section(others, many=6, examples=3, most=15, noun="golden"),
    }
    return fitted(environment().get_template("reply.md.j2"), context)


def _is_regression(line: Line) -> bool:
    result = line.result
    if result.status not in ("regressed", "changed", "short", "missing") and not result.leak:
        return False
    return cause_of_metric(result) in ("regression", "broken")
