"""Text from jobs and files stays text wherever GitLab shows it.

`code`, `breakable`, `text` and `url` are for one value in markdown. Each `in_a_...` function is the
last step for one destination.
"""

import re
from collections.abc import Iterable
from urllib.parse import quote

from bot.text import one_line, shorten

_LONGEST_NAME, _LONGEST_TEXT = 200, 2000
_SPECIAL = re.compile(r"[\\`*_{}\[\]<>#!|~@$%&^=]|:(?=\S)|(?<=www)\.|^[-+/]")
# Beside `#1`, an issue goes by its address, by `GL-1` and by `[issue:1]`.
_IN_AN_ISSUES_NAME = (
    r"(?:(?<=/issues)|(?<=/work_items))/(?=\d|incident/)|(?<=\bGL)-(?=\d)|(?<=\[issue):"
)


def code(name: object, *, cell: bool = False, most: int = _LONGEST_NAME) -> str:
    """Return a code span, in which GitLab finds no mention, reference, emoji or markup."""
    text = shorten(one_line(str(name)), most) or " "
    if cell and "\\|" in text:  # no spelling of that survives inside a span in a table
        spans = (code(piece, cell=True, most=most) if piece else "" for piece in text.split("|"))
        return "\\|".join(spans)
    most_backticks = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * (most_backticks + 1)
    pad = " " if text.strip() and (text[0] in "` " or text[-1] in "` ") else ""
    if cell:
        text = text.replace("|", r"\|")
    return f"{fence}{pad}{text}{pad}{fence}"


def fenced(commands: Iterable[str]) -> str:
    """Return shell lines as a code block, which none of them can end."""
    block = "\n".join(map(one_line, commands))
    fence = "`" * max([2, *map(len, re.findall("`+", block))]) + "`"
    return f"{fence}shell\n{block}\n{fence}"


def breakable(name: object) -> str:
    """Return a name for a table cell, as several code spans if it is long.

    GitLab never wraps a code span, so a long one would push the numbers out of view.
    """
    whole = shorten(one_line(str(name)), _LONGEST_NAME)
    # A piece ends at a `_` or `/` after 26 characters or more, if at least 8 are left.
    pieces = re.findall(r".{26,}?[_/](?=.{8})|.+", whole) if len(whole) > 44 else [whole]
    return "<wbr>".join(code(piece, cell=True) for piece in pieces)


def text(sentence: object, *, cell: bool = False) -> str:
    """Escape a sentence. What stands in backticks is a name, and becomes a code span."""
    pieces = re.split(r"`([^`]+)`", shorten(one_line(str(sentence)), _LONGEST_TEXT))
    escaped = []
    for index, piece in enumerate(pieces):
        is_name = index % 2 == 1
        between_names = 0 < index < len(pieces) - 1
        if is_name:
            escaped.append(code(piece, cell=cell, most=_LONGEST_TEXT))
        elif not piece and between_names:
            escaped.append(" ")  # two spans that touch would fuse their fences
        else:
            escaped.append(_plain(piece))
    return "".join(escaped)


def _plain(piece: str) -> str:
    escaped = _SPECIAL.sub(r"\\\g<0>", piece)
    # A percent sign is a milestone reference only before a name or a number.
    return re.sub(r"\\%(?![\w\"])", "%", escaped)


def url(address: str) -> str:
    return quote(address, safe=":/?#=&%@+,;~")


def in_a_comment(markdown: str) -> str:
    """Escape a slash that starts a line, which older GitLabs run wherever it stands."""
    return re.sub(r"(?m)^([ \t]*)/", r"\1\\/", markdown.replace("\r", ""))


def in_a_description(markdown: str) -> str:
    """GitLab looks for "fixes #1" in a merge request's raw text, so no code span shields it."""
    return _disarmed(rf"(?<![\\&])#(?=\d)|{_IN_AN_ISSUES_NAME}", markdown)


def in_a_title(name: str) -> str:
    """A title is no markdown, but GitLab finds mentions and references in it."""
    return _disarmed(f"[@#!&$~%]|{_IN_AN_ISSUES_NAME}", shorten(one_line(name), 150))


def in_a_commit_message(line: str) -> str:
    line = re.sub(r"(?i)\[(ci[ _-]skip|skip[ _-]ci)\]", r"(\1)", one_line(line))
    return _disarmed(rf'#|(?<!\w)@|(?<=:)//|[!&$](?=\d)|[~%](?=[\w"])|{_IN_AN_ISSUES_NAME}', line)


def _disarmed(marks: str, line: str) -> str:
    """Swap marks for their full-width twins, which mention, refer to and close nothing."""
    return re.sub(marks, lambda found: "".join(chr(ord(c) + 0xFEE0) for c in found[0]), line)
