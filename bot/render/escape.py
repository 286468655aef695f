"""Text from jobs and files stays text in GitLab's markdown."""

import re
from urllib.parse import quote

from bot.text import one_line, shorten

_LONGEST_NAME, _LONGEST_TEXT = 200, 2000
_SPECIAL = re.compile(r"[\\`*_{}\[\]<>#!|~@$%&^=]|:(?=\S)|(?<=www)\.|^[-+/]")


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
    parts = []
    for index, piece in enumerate(pieces):
        is_name = index % 2 == 1
        between_names = 0 < index < len(pieces) - 1
        if is_name:
            parts.append(code(piece, cell=cell, most=_LONGEST_TEXT))
        elif not piece and between_names:
            parts.append(" ")  # two spans that touch would fuse their fences
        else:
            parts.append(_plain(piece))
    return "".join(parts)


def _plain(piece: str) -> str:
    escaped = _SPECIAL.sub(r"\\\g<0>", piece)
    # A percent sign is a milestone reference only before a name or a number.
    return re.sub(r"\\%(?![\w\"])", "%", escaped)


def url(address: str) -> str:
    return quote(address, safe=":/?#=&%@+,;~")


def no_quick_actions(markdown: str) -> str:
    """Escape a slash that starts a line, which older GitLabs run wherever it stands."""
    return re.sub(r"(?m)^([ \t]*)/", r"\1\\/", markdown.replace("\r", ""))
