"""Small pieces of wording that every layer needs."""

import re
import unicodedata
from collections.abc import Iterable

_HIDDEN = {"Cc", "Cf", "Cs", "Zl", "Zp"}


def one_line(text: str) -> str:
    """Spell out control characters, so that a name cannot end a line or drive a terminal."""
    if text.isprintable():
        return text
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in _HIDDEN else c for c in text)


def shorten(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - most // 3 - 1]}…{text[-(most // 3) :]}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Iterable[object], most: int = 5) -> str:
    """Write such as "`a`, `b` and 3 more"."""
    items = [f"`{shorten(str(name), 120)}`" for name in names]
    if len(items) > most:
        return f"{', '.join(items[:most])} and {len(items) - most:,} more"
    return ", ".join(items)


def typable(name: str) -> str:
    """Spell a name so that it survives a command, whose curly quotes and escapes are undone."""
    text = re.sub(r"\\(?=[\\`*~\[\]<>_])", r"\\x5c", one_line(name))
    return re.sub("[\u2018\u2019\u201c\u201d\u00a0]", lambda mark: ascii(mark[0])[1:-1], text)
