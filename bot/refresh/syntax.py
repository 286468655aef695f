"""What counts as a command in a comment, and what its arguments mean."""

import difflib
import re
import secrets
import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from html.parser import HTMLParser
from typing import Any

from bot import patterns
from bot.errors import Refusal
from bot.judge.causes import CAUSES
from bot.judge.changes import Scope
from bot.judge.commands import LONGEST_COMMAND
from bot.text import listed, one_line, typable

USAGE = (
    "/refresh-golden [JOB-GLOB...] [--all] [--metric GLOB] [--bridge GLOB] [--pipeline N]"
    " [--cause CAUSE] [--exclude GLOB] [--pick 'CHECK=METRIC'] [--reason TEXT]"
    " [--name NAME] [--dry-run] [--allow-shrink] [--extend]"
)
# A line of options below the command is taken too, so that `parse` can refuse it.
_LINE = re.compile(
    r"(?m)^/refresh-golden(?![^ \t\u00a0\n])(.*(?:\n\s*(?:--|[\u2013\u2014])[a-z].*)?)"
)
_ANY_SLASH_LINE = re.compile(r"(?m)^ {0,3}(?=/)(.*)")
_ONLY_CODE = re.compile(r"(?:```+\w*\n|(?:\\?`)+)\s*(/[^`\n]*)\s*(?:\\?`)+")
# GitLab's editor puts a backslash before these, inside quotes too, and so does pasting.
_ESCAPED = re.compile(r"\\([\\`*~\[\]<>_])")
_NAME = "/refresh-golden"
_MOST_CELLS = 100_000
_CURLY = str.maketrans("\u201c\u201d\u2018\u2019\u00a0", "\"\"'' ")
_SHIELDS = {
    "pre", "code", "kbd", "samp", "tt", "blockquote", "q", "del", "s", "details", "span",
    "script", "style", "textarea",
}  # fmt: skip


@dataclass(frozen=True)
class Request:
    jobs: tuple[str, ...] = ()
    all: bool = False
    metrics: tuple[str, ...] = ()
    bridges: tuple[str, ...] = ()
    pipelines: tuple[int, ...] = ()
    dry_run: bool = False
    allow_shrink: bool = False
    extend: bool = False
    name: str | None = None
    causes: tuple[str, ...] = ()
    excluded: tuple[str, ...] = ()
    picks: tuple[str, ...] = ()
    reason: str | None = None

    def __post_init__(self) -> None:
        for cause in self.causes:
            if cause not in CAUSES:
                raise Refusal(f"`{cause}` is no cause. There are {listed(CAUSES, len(CAUSES))}.")
        if self.reason is not None and not self.reason.strip():
            raise Refusal("`--reason` needs a value.")
        if self.picks and (self.jobs or self.all or self.metrics or self.bridges or self.causes):
            raise Refusal("`--pick` names all that is taken, so it goes with no other choice.")

    @property
    def scope(self) -> Scope:
        every_difference = self.all or (bool(self.jobs or self.bridges) and not self.causes)
        gains = not self.causes or "improvement" in self.causes
        named = bool(self.jobs)
        return Scope(every_difference, self.metrics, self.allow_shrink, self.extend, gains, named)

    def takes(self, names: Sequence[str], triggers: Sequence[str] = ()) -> bool:
        """`names` are a job's own and its check's."""
        if any(patterns.matches_any(self.excluded, name) for name in names):
            return False
        return patterns.chooses(self.jobs, names) and self.takes_under(triggers)

    def picks_in(self, check: str) -> dict[str, str]:
        """Give the metric of each pick that starts with that check's name, which may hold a `=`."""
        starts = {f"{spelling}=" for spelling in (check, one_line(check), typable(check))}
        return {
            p: p.removeprefix(start) for p in self.picks for start in starts if p.startswith(start)
        }

    def takes_under(self, triggers: Sequence[str]) -> bool:
        return patterns.chooses(self.bridges, triggers)

    def arguments(self) -> list[str]:
        """Spell the request out again, without its pipelines."""
        words = list(self.jobs)
        for option, field in _LISTS.items():
            for value in getattr(self, field):
                words += [option, value]
        for option, field in _SINGLE.items():
            if value := getattr(self, field):
                words += [option, value]
        return words + [flag for flag, field in _FLAGS.items() if getattr(self, field)]


# Each option, and its field of `Request`.
_LISTS = {
    "--metric": "metrics",
    "--bridge": "bridges",
    "--cause": "causes",
    "--exclude": "excluded",
    "--pick": "picks",
}
_SINGLE = {"--name": "name", "--reason": "reason"}
_FLAGS = {
    "--all": "all",
    "--allow-shrink": "allow_shrink",
    "--extend": "extend",
    "--dry-run": "dry_run",
}


def commands_in(body: str) -> list[str]:
    """List the arguments of each command that GitLab would show as the author's plain words."""
    return _in_plain_words(_LINE, body) if _NAME in body else []


def mistake_in(body: str) -> str | None:
    """Explain a comment that has no command, but was surely meant as one."""
    if (code := _ONLY_CODE.fullmatch(body.replace("\r", "").strip())) and _is_near(code[1]):
        return "The command is formatted as code, so it does not count. Post it as plain text."
    may_have_one = any(map(_is_near, _ANY_SLASH_LINE.findall(body)))
    if may_have_one and any(map(_is_near, _in_plain_words(_ANY_SLASH_LINE, body))):
        return f"That is not quite the command. Start the line with exactly `{_NAME}`."
    return None


def is_for_the_bot(body: str) -> bool:
    """A comment that starts with other words may be a reviewer's objection."""
    return _is_near(body.lstrip().lstrip("\\`").lstrip())


def _is_near(line: str) -> bool:
    words = line[:60].lower().split()
    if not words or not words[0].startswith("/"):
        return False
    spellings = [words[0], "-".join(words[:2])]
    return words[0].startswith(_NAME) or bool(difflib.get_close_matches(_NAME, spellings, 1, 0.85))


def _in_plain_words(lines_like: re.Pattern[str], body: str) -> list[str]:
    import comrak

    word, candidates = f"w{secrets.token_hex(8)}x", []

    def mark(line: re.Match[str]) -> str:
        candidates.append(line[1])
        return f"{word}{len(candidates) - 1}x{line[1]}"

    text = lines_like.sub(mark, body.replace("\r\n", "\n").replace("\r", "\n"))
    extensions, options = comrak.ExtensionOptions(), comrak.RenderOptions()
    # Each row of a table is padded to its header's width, so a short text can make very many cells.
    lines = text.split("\n")
    extensions.table = len(lines) * max(line.count("|") for line in lines) < _MOST_CELLS
    extensions.multiline_block_quotes = extensions.strikethrough = True
    extensions.math_dollars = options.unsafe_ = True
    page = _PlainWords()
    html = comrak.render_markdown(text, extensions, render_options=options)
    page.feed(re.sub(r"<!\[(?!CDATA\[)", "<! ", html))  # on which Python's parser would raise
    return [candidates[int(index)] for index in re.findall(rf"{word}(\d+)x", "".join(page.text))]


class _PlainWords(HTMLParser):
    """It collects the text that is not code, quoted, struck out or folded away."""

    def __init__(self) -> None:
        super().__init__()
        self.text: list[str] = []
        self._open: list[str] = []
        self._times_open = Counter[str]()

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if tag in _SHIELDS:
            self._open.append(tag)
            self._times_open[tag] += 1

    def handle_endtag(self, tag: str) -> None:
        while self._times_open[tag]:  # it also closes whatever was left open inside it
            innermost = self._open.pop()
            self._times_open[innermost] -= 1
            if innermost == tag:
                break

    def handle_data(self, data: str) -> None:
        if not self._open:
            self.text.append(data)


def parse(arguments: str) -> Request:
    arguments = _ESCAPED.sub(r"\1", arguments)
    if len(arguments) > LONGEST_COMMAND:
        raise Refusal(
            f"The command is past the limit of {LONGEST_COMMAND:,} characters. Use globs."
        )
    if "\n" in arguments:
        below = arguments.partition("\n")[2].strip()
        raise Refusal(f"`{below}` is on the next line. Write the whole command on one line.")
    try:
        words = iter(shlex.split(arguments.translate(_CURLY)))
    except ValueError:
        raise Refusal("A quote in the command is not closed.") from None
    jobs = []
    values: dict[str, list[str]] = {option: [] for option in (*_LISTS, *_SINGLE, "--pipeline")}
    fields: dict[str, Any] = {}
    for word in words:
        option, equals, value = word.partition("=")
        if word in _FLAGS:
            fields[_FLAGS[word]] = True
        elif option in values:
            value = value if equals else next(words, "")
            if not value.strip() or (value.startswith("--") and not equals):
                raise Refusal(f"`{option}` needs a value.")
            values[option].append(value)
        elif not word:
            raise Refusal("A job's name in the command is empty.")
        elif word.startswith(("-", "\u2013", "\u2014")):
            raise Refusal(f"`{word}` is no option of this command.")
        else:
            jobs.append(word)
    for option, field in _LISTS.items():
        fields[field] = tuple(values[option])
    for option, field in _SINGLE.items():
        if len(values[option]) > 1:
            raise Refusal(f"`{option}` is given twice.")
        fields[field] = next(iter(values[option]), None)
    return Request(tuple(jobs), pipelines=_pipeline_ids(values["--pipeline"]), **fields)


def _pipeline_ids(texts: list[str]) -> tuple[int, ...]:
    if not all(re.fullmatch(r"#?[1-9][0-9]{0,17}", text) for text in texts):
        raise Refusal("`--pipeline` takes a pipeline's id.")
    return tuple(dict.fromkeys(int(text.removeprefix("#")) for text in texts))
