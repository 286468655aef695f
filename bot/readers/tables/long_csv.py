"""Read and rewrite a long CSV or TSV whose rows are all as wide as its header."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from bot.model import Run
from bot.model.packed import Array
from bot.readers import values
from bot.readers.base import Edit, ReadOptions
from bot.readers.document import Document
from bot.readers.tables import columnar, spelling
from bot.readers.tables.columnar import BLANK, FILLED, Column, LongTable, Unusual
from bot.readers.tables.grid import LONGEST_NUMBER, is_numberish
from bot.readers.tables.sheet import Sheet
from bot.readers.tables.table import Table

LONG = 20_000  # characters
_CHUNK = 2**18
_LEAST_ROWS = 50  # in a chunk of a wide table, at about ten characters a cell
_DELIMITERS = "\t;,"  # in the order in which `find_grid` prefers them
_HIDDEN = "\0"  # it stands for a delimiter between quotes
_NO_ROW = re.compile(r'\n(?:#(?!\d)[^"\r\n]*)?\r?(?=\n)')
_HEAD = re.compile(r"(?:#[^\n]*\n){0,100}([^\n]*)\n")  # comments, and the header


class LongCsv:
    def __init__(self, document: Document, options: ReadOptions) -> None:
        self._document, self._options, self._text = document, options, document.text
        text = self._text
        if len(text) < LONG or not (head := _HEAD.match(text)):
            raise Unusual
        self._start, self._stop = head.end(), len(text)
        while self._stop > self._start and text[self._stop - 1] in "\r\n":
            self._stop -= 1
        self._newline = "\r\n" if "\r" in text else "\n"
        self._delimiter = next((mark for mark in _DELIMITERS if mark in text), ",")
        self._refuse_odd_lines()
        if head[1].count(self._delimiter) > document.limits.cells:
            raise Unusual
        has_commas = self._delimiter != "," and text.find(",", self._start) >= 0
        self._mark = "," if has_commas else "."
        self._names = [_unquoted(cell) for cell in head[1].split(self._delimiter)]
        if sum(map(bool, self._names)) < 2 or self._start == self._stop:
            raise Unusual
        self._header = f"{head[1]}\n"
        self._table = LongTable(self._columns(), self._sample)

    def _refuse_odd_lines(self) -> None:
        text = self._text
        if "\r" in text and not text.count("\r") == text.count("\n") == text.count("\r\n"):
            raise Unusual
        if _HIDDEN in text:
            raise Unusual
        for mark, opening in (("|", "\n|"), ("=", "\nsep=")):
            if text.find(mark, self._start) >= 0 and text.find(opening, self._start - 1) >= 0:
                raise Unusual

    def _chunks(self) -> Iterator[str]:
        """Yield all the lines below the header, with no line break after a chunk."""
        size = max(_CHUNK, _LEAST_ROWS * 10 * len(self._names))
        for chunk in columnar.chunks(self._text, self._start, self._stop, size):
            yield chunk.removesuffix(self._newline)

    def _rows_of(self, chunk: str) -> str:
        """Leave out empty lines, comments and the header, which a restarted job writes again."""
        rows = f"\n{chunk}{self._newline}".replace(f"\n{self._header}", "\n")
        rows = _NO_ROW.sub("", rows)
        if "#" in rows and "\n#" in rows:
            raise Unusual
        return rows[1:].removesuffix(self._newline)

    def _rows(self) -> Iterator[str]:
        return filter(None, map(self._rows_of, self._chunks()))

    def _cells(self, chunk: str) -> list[str]:
        """Return the cells of all the rows, with a line break as one more cell between two rows."""
        delimiter, width = self._delimiter, len(self._names)
        rows = chunk.count("\n") + 1
        if '"' in chunk:
            pieces = chunk.split('"')
            if quoted := '"'.join(pieces[1::2]):
                pieces[1::2] = quoted.replace(delimiter, _HIDDEN).split('"')
            chunk = '"'.join(pieces)
        if chunk.count(delimiter) != rows * (width - 1):
            raise Unusual
        cells = chunk.replace(self._newline, f"{delimiter}\n{delimiter}").split(delimiter)
        if cells[width :: width + 1].count("\n") != rows - 1:
            raise Unusual
        return cells

    def _columns(self) -> dict[str, Column]:
        parts: list[list[Column]] = [[] for _ in self._names]
        with_none = set()
        for chunk in self._rows():
            cells = self._cells(chunk)
            for index, own in enumerate(parts):
                texts = cells[index :: len(parts) + 1]
                if index and not self._names[index] and any(texts):
                    raise Unusual
                if (column := _plain_column(texts, self._mark)) is None:
                    column = _any_column(texts, self._mark)
                    if not column.is_full and "none" in "".join(texts).lower():
                        with_none.add(index)
                own.append(column)
        if not parts[0]:
            raise Unusual
        by_name = {}
        for index, name in enumerate(self._names):
            column = Column.joined(parts[index])
            parts[index].clear()
            if index in with_none and column.is_text:  # there, `none` may be a word
                raise Unusual
            if name:  # pandas gives its index none
                by_name[name] = column
        return by_name

    def _sample(self, rows: list[int]) -> Table:
        lines, first = [], 0
        for chunk in self._rows():
            length = chunk.count("\n") + 1
            if own := columnar.within(rows, first, length):
                every = chunk.split(self._newline)
                lines += [every[row] + self._newline for row in own]
            first += length
        sheet = Sheet(
            self._document.with_text(self._text[: self._start] + "".join(lines)), self._options
        )
        seen = sheet.names, sheet.grid.delimiter, sheet.mark, len(sheet.grid.rows)
        if seen != (self._names, self._delimiter, self._mark, len(rows)):
            raise Unusual
        if sheet.table.columns.counted:  # a row with no number would be none to count
            raise Unusual
        return sheet.table

    def read(self) -> Run:
        return self._table.read()

    def rewritten(self, edit: Edit) -> str:
        moved, delimiter = self._table.moved(edit), self._delimiter
        places = {name: index for index, name in enumerate(self._names)}
        stride, first, pieces = len(self._names) + 1, 0, []
        for chunk in self._chunks():
            if self._rows_of(chunk) != chunk:
                raise Unusual
            cells = self._cells(chunk)
            stop = first + (len(cells) + 1) // stride
            for name, (rows, numbers) in moved.items():
                own = slice(*rows.searchsorted([first, stop]))
                indexes = (rows[own] - first) * stride + places[name]
                for index, number in zip(indexes.tolist(), numbers[own].tolist(), strict=True):
                    cells[index] = _respelled(cells[index], number, self._mark)
            pieces.append(delimiter.join(cells).replace(f"{delimiter}\n{delimiter}", self._newline))
            first = stop
        body = self._newline.join(pieces).replace(_HIDDEN, delimiter)
        return self._text[: self._start] + body + self._text[self._stop :]


def _unquoted(cell: str) -> str:
    text = cell.strip(" \r")
    if '"' not in text:
        return text.strip()
    if text.count('"') != 2 or not text[0] == text[-1] == '"':
        raise Unusual
    return text[1:-1].strip()


def _plain_column(texts: list[str], mark: str) -> Column | None:
    """Return None unless each cell is empty, or a number that `float` reads as `spelling` does."""
    states = None
    if "" in texts:
        states = np.where(np.fromiter(map(bool, texts), bool, len(texts)), FILLED, BLANK)
        texts = list(filter(None, texts))
    joined = "\n".join(texts)
    if not joined.isascii() or "_" in joined or (mark == "," and "." in joined):
        return None
    if mark == "," and texts:
        texts = joined.replace(",", ".").split("\n")
    try:
        numbers: Array = np.fromiter(map(float, texts), float, len(texts))
    except ValueError:
        return None
    # Whole numbers differ from floats in that `-0` is 0, and the largest are infinite.
    extreme = (np.abs(numbers) >= 1e308) | ((numbers == 0) & np.signbit(numbers))
    if extreme.any() or max(map(len, texts), default=0) >= LONGEST_NUMBER:
        return None
    return Column.of(numbers, states)


def _any_column(texts: list[str], mark: str) -> Column:
    meanings = {text: _meaning(text, mark) for text in set(texts)}
    kinds = {type(cell) for cell in meanings.values() if cell is not None}
    if len(kinds) > 1:
        raise Unusual
    cells = [meanings[text] for text in texts]
    filled = [cell for cell in cells if cell is not None]
    states = [BLANK if cell is None else FILLED for cell in cells]
    return Column.of(columnar.objects(filled) if str in kinds else np.array(filled), states)


def _meaning(cell: str, mark: str) -> Any:
    text = _unquoted(cell)
    value = spelling.cell_value(text, mark)
    if not isinstance(value, str):
        return values.number(value)
    if _HIDDEN in value and is_numberish(value.replace(_HIDDEN, ",")):
        raise Unusual
    in_other_mark = is_numberish(text) and spelling.marks_of(text)
    if in_other_mark or values.number(value) is not None:
        raise Unusual
    return value


def _respelled(cell: str, number: float, mark: str) -> str:
    """Write the number as `Sheet` would. The first two cases only save time."""
    decimals = cell.partition(mark)[2]
    if decimals.isdecimal() and cell[0].isdecimal():
        if decimals[-1] != "0":
            return repr(number).replace(".", mark)
        return spelling.padded(number, len(decimals)).replace(".", mark)
    if cell.isdecimal() and number.is_integer():
        return str(int(number))
    old = _unquoted(cell)
    text = spelling.spell(values.like(spelling.cell_value(old, mark), number), old, mark)
    start, stop = len(cell) - len(cell.lstrip(" \t")), len(cell.rstrip())
    return cell[:start] + (f'"{text}"' if '"' in cell else text) + cell[stop:]
