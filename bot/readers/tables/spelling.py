"""Read and write numbers as spreadsheets spell them. One file has one decimal mark."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from bot.model.packed import Array
from bot.readers.tables.columns import EXACT, FLOAT, WHOLE, Column
from bot.readers.tables.grid import LONGEST_NUMBER, Grid, is_numberish
from bot.readers.values import NUMBER

_BLANKS = {"", "-", "\u2013", "\u2014", "na", "n/a", "#n/a", "null", "none"}
_PLAIN = re.compile(r"-?[0-9]{1,20}(\.[0-9]{1,20})?")
_WITH_COMMA = re.compile(r"-?[0-9]+,[0-9]+")
_NOT_ZERO = frozenset("123456789")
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


def decimal_mark(grid: Grid) -> str:
    """Tell the mark from the cells that can be read in one way only."""
    splitter, error = grid.splitter, grid.splitter.document.error
    if splitter.text.find('"' if splitter.delimiter == "," else ",", grid.starts[0]) < 0:
        return "."  # no cell holds a comma
    votes: dict[str, tuple[int, str]] = {}
    doubtful = None
    for row, cells in enumerate(grid.rows()):
        for cell in cells:
            if "," not in cell and ("." not in cell or "." in votes):
                continue
            if "," in votes and _WITH_COMMA.fullmatch(cell):
                continue
            if is_numberish(text := splitter.content(cell)):
                marks = [mark for mark in ".," if _parse(text, mark) is not None]
                if len(marks) == 1:
                    votes.setdefault(marks[0], (row, text))
                elif "," in text and _EITHER.fullmatch(_bare(text)):
                    doubtful = doubtful or (row, text)
    if len(votes) == 2:
        (_, point), (row, comma) = votes["."], votes[","]
        problem = f"`{comma}` has a decimal comma but `{point}` a point; use one"
        raise error(problem, grid.line_of(row))
    if doubtful and not votes and splitter.delimiter != ";":
        problem = f"the comma in `{doubtful[1]}` may mark decimals or thousands"
        raise error(f"{problem}. Save the numbers without separators", grid.line_of(doubtful[0]))
    return next(iter(votes), "," if doubtful else ".")


def plain_numbers(rows: Array, cells: Sequence[str], mark: str) -> Column | None:
    """Convert all the cells at once, if each is a number with nothing but padding around it."""
    joined = "\n".join(cells)
    if not joined.isascii() or "_" in joined or max(map(len, cells)) >= LONGEST_NUMBER:
        return None
    if mark == "," and "." in joined:
        return None
    try:
        numbers = np.array([c.replace(",", ".") for c in cells] if mark == "," else cells, float)
    except ValueError:
        return None
    if ((np.abs(numbers) >= EXACT) | ((numbers == 0) & np.signbit(numbers))).any():
        return None  # here a whole number differs from its float
    kinds = np.full(len(cells), WHOLE, np.int8)
    if any(sign in joined for sign in ".,eEnN"):
        kinds[:] = FLOAT
        whole = np.flatnonzero(numbers == numbers.round()).tolist()
        kinds[[index for index in whole if cells[index].strip(" \t+-").isdecimal()]] = WHOLE
    return Column(rows, kinds, numbers)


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
    if old[-1:] in _NOT_ZERO:  # it has no percent sign and no zeros to keep
        return repr(value).replace(".", mark)
    percent = old[len(old.rstrip("% ")) :] if old.endswith("%") else ""
    decimals = _bare(old).partition(mark)[2]
    keeps_zeros = decimals.isdecimal() and decimals.endswith("0")
    text = _padded(value, len(decimals)) if keeps_zeros else repr(value)
    return text.replace(".", mark) + percent


def _padded(value: float, decimals: int) -> str:
    """Write that many decimals, unless the value needs more."""
    text = f"{value:.{decimals}f}"
    return text if float(text) == value else repr(value)
