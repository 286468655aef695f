"""What counts as a command in a comment, and what its arguments mean."""

import re
import secrets
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from html.parser import HTMLParser

from bot import patterns
from bot.checks.changes import Scope
from bot.errors import Refusal

USAGE = (
    "/refresh-golden [JOB-GLOB...] [--all] [--metric GLOB] [--bridge GLOB] [--pipeline N]"
    " [--dry-run] [--allow-shrink]"
)
_LINE = re.compile(r"(?m)^/refresh-golden(?![^ \t\u00a0\n])(.*)")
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
    pipeline: int | None = None
    dry_run: bool = False
    allow_shrink: bool = False

    @property
    def scope(self) -> Scope:
        return Scope(self.all or bool(self.jobs or self.bridges), self.metrics, self.allow_shrink)

    def takes(self, names: Sequence[str], triggers: Sequence[str] = ()) -> bool:
        """`names` are a job's own and its check's."""
        return patterns.chooses(self.jobs, names) and self.takes_under(triggers)

    def takes_under(self, triggers: Sequence[str]) -> bool:
        return patterns.chooses(self.bridges, triggers)

    def arguments(self) -> list[str]:
        """Without the pipeline."""
        options = [
            w
            for f, gs in (("--metric", self.metrics), ("--bridge", self.bridges))
            for g in gs
            for w in (f, g)
        ]
        return [
            *self.jobs,
            *["--all"] * self.all,
            *options,
            *["--allow-shrink"] * self.allow_shrink,
            *["--dry-run"] * self.dry_run,
        ]


def commands_in(body: str) -> list[str]:
    """The arguments of each command that GitLab would show as the author's plain words."""
    if "/refresh-golden" not in body:
        return []
    import comrak

    word, found = f"w{secrets.token_hex(8)}x", []

    def mark(line: re.Match[str]) -> str:
        found.append(line[1])
        return f"{word}{len(found) - 1}x{line[1]}"

    text = _LINE.sub(mark, body.replace("\r\n", "\n").replace("\r", "\n"))
    extensions, options = comrak.ExtensionOptions(), comrak.RenderOptions()
    extensions.table = extensions.multiline_block_quotes = extensions.strikethrough = True
    extensions.math_dollars = options.unsafe_ = True
    page = _PlainWords()
    page.feed(comrak.render_markdown(text, extensions, render_options=options))
    return [found[int(index)] for index in re.findall(rf"{word}(\d+)x", "".join(page.text))]


class _PlainWords(HTMLParser):
    """The text that is not code, quoted, struck out or folded away."""

    def __init__(self) -> None:
        super().__init__()
        self.text: list[str] = []
        self._open: list[str] = []

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self._open += [tag] * (tag in _SHIELDS)

    def handle_endtag(self, tag: str) -> None:
        while tag in self._open and self._open.pop() != tag:
            pass

    def handle_data(self, data: str) -> None:
        self.text += [data] * (not self._open)


def parse(arguments: str) -> Request:
    try:
        words = iter(shlex.split(arguments.translate(_CURLY)))
    except ValueError:
        raise Refusal("A quote in the command is not closed.") from None
    values: dict[str, list[str]] = {"": [], "--metric": [], "--bridge": [], "--pipeline": []}
    flags = dict.fromkeys(("--all", "--dry-run", "--allow-shrink"), False)
    for word in words:
        option, equals, value = word.partition("=")
        if word in flags:
            flags[word] = True
        elif option and option in values:
            value = value if equals else next(words, "")
            if not value or value.startswith("--"):
                raise Refusal(f"`{option}` needs a value.")
            values[option].append(value)
        elif not word:
            raise Refusal("A job's name in the command is empty.")
        elif word.startswith(("-", "\u2013", "\u2014")):
            raise Refusal(f"`{word}` is no option of this command.")
        else:
            values[""].append(word)
    ids = [text.removeprefix("#") for text in values["--pipeline"]]
    if len(ids) > 1 or not all(re.fullmatch(r"[1-9][0-9]{0,17}", text) for text in ids):
        raise Refusal("`--pipeline` takes one pipeline's id.")
    return Request(
        tuple(values[""]),
        flags["--all"],
        tuple(values["--metric"]),
        tuple(values["--bridge"]),
        int(ids[0]) if ids else None,
        flags["--dry-run"],
        flags["--allow-shrink"],
    )
