"""Read and write numbers as spreadsheets spell them. One file has one decimal mark."""

import re
from collections.abc import Iterable
from typing import Any

from bot.readers.document import Document
from bot.readers.tables.grid import is_numberish
from bot.readers.values import NUMBER

_BLANKS = {"", "-", "\u2013", "\u2014", "na", "n/a", "#n/a", "null", "none"}
_PLAIN = re.compile(r"-?[0-9]{1,20}(\.[0-9]{1,20})?")
_GROUPS = re.compile(r"(?<=\d)[' \u00a0\u202f](?=\d{3})")
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def _bare(text: str) -> str:
    return _GROUPS.sub("", text.replace("\u2212", "-").removesuffix("%").strip())


def _parse(text: str, mark: str) -> float | int | None:
    text, group = _bare(text), "," if mark == "." else "."
    if group in text:
        if not re.fullmatch(rf"[-+]?[1-9]\d{{0,2}}(\{group}\d{{3}})+(\{mark}\d*)?", text):
            return None
        text = text.replace(group, "")
    text = text.replace(mark, ".")
    if not NUMBER.fullmatch(text):
        return None
    return int(text) if text.lstrip("+-").isdecimal() else float(text)


def marks_of(text: str) -> list[str]:
    """Return the decimal marks with which the text is a number."""
    return [mark for mark in ".," if _parse(text, mark) is not None]


def decimal_mark(cells: Iterable[tuple[int, str]], delimiter: str, document: Document) -> str:
    """Tell the mark from the cells that can be read in one way only. `cells` are (line, text)."""
    votes: dict[str, tuple[int, str]] = {}
    doubtful = None
    for line, text in cells:
        if ("," in text or ("." in text and "." not in votes)) and is_numberish(text):
            marks = marks_of(text)
            if len(marks) == 1:
                votes.setdefault(marks[0], (line, text))
            elif "," in text and _EITHER.fullmatch(_bare(text)):
                doubtful = doubtful or (line, text)
    if len(votes) == 2:
        (_, point), (line, comma) = votes["."], votes[","]
        raise document.error(f"`{comma}` has a decimal comma but `{point}` a point; use one", line)
    if doubtful and not votes and delimiter != ";":
        problem = f"the comma in `{doubtful[1]}` may mark decimals or thousands"
        raise document.error(f"{problem}. Save the numbers without separators", doubtful[0])
    return next(iter(votes), "," if doubtful else ".")


def cell_value(text: str, mark: str) -> Any:
    """Return a number, None for a blank, or the text."""
    if mark == "." and _PLAIN.fullmatch(text):  # this only saves time
        return float(text) if "." in text else int(text)
    if text.lower() in _BLANKS:
        return None
    number = _parse(text, mark) if is_numberish(text) else None
    return text if number is None else number


def spell(value: Any, old: str, mark: str) -> str:
    """Write a value as the cell `old` was written."""
    if not isinstance(value, int | float):
        return "" if value is None else str(value)
    percent = old[len(old.rstrip("% ")) :] if old.endswith("%") else ""
    decimals = _bare(old).partition(mark)[2]
    keeps_zeros = decimals.isdecimal() and decimals.endswith("0")
    text = padded(value, len(decimals)) if keeps_zeros else repr(value)
    return text.replace(".", mark) + percent


def padded(value: float, decimals: int) -> str:
    """Write that many decimals, unless the value needs more."""
    text = f"{value:.{decimals}f}"
    return text if float(text) == value else repr(value)
