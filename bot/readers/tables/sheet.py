"""Read and rewrite CSV, TSV, markdown tables and two bare columns, however they were saved."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from bot.model import Run
from bot.model.packed import Array
from bot.readers import bookkeeping, omissions, values
from bot.readers.base import Edit, Format, ReadOptions
from bot.readers.document import Document, spliced
from bot.readers.tables import spelling
from bot.readers.tables.columns import Column, Columns
from bot.readers.tables.grid import FORMULA, Grid, Span
from bot.readers.tables.roles import Roles, infer
from bot.readers.tables.table import GONE, Table

_BATCH = 2**12  # cells that are held as text at a time
_LEAST_ROWS = 200  # in a batch of a wide table


class Sheet:
    def __init__(
        self,
        document: Document,
        options: ReadOptions,
        roles_of: Callable[[Columns], Roles] | None = None,
    ) -> None:
        """A tool that knows the roles of its columns gives `roles_of`."""
        self.document, self.text = document, document.text
        self.grid = grid = Grid(document)
        self.splitter = grid.splitter
        self.names = grid.names
        repeats = Counter(name.casefold() for name in self.names if name)
        if grid.header and repeats and max(repeats.values()) > 1:
            line = self.splitter.line_number(grid.header.span[0])
            raise document.error(f"two columns are named `{repeats.most_common(1)[0][0]}`", line)
        self.mark = spelling.decimal_mark(grid)
        columns = Columns(self._batches(), document)
        columns.update({name: _without_none(column) for name, column in columns.items()})
        roles = roles_of(columns) if roles_of else infer(columns, document, options, False)
        self.table = Table(columns, roles, document, grid.line_of)
        if not self.table.is_series and len(grid) * len(columns) > document.limits.cells:
            raise document.past_limit("cells")

    def read(self) -> Run:
        run = self.table.read()
        if self.table.roles.name:  # in `metric, value` rows, a lone word lacks its value
            for word in self.grid.lone_words:
                omissions.pass_over(run, word, None)
        return run

    def _batches(self) -> Iterator[tuple[int, dict[str, Column]]]:
        width = len(self.names)
        size = max(_LEAST_ROWS, _BATCH // width)
        # The first column may go without a name, as pandas writes its index.
        unnamed = [index for index, name in enumerate(self.names) if index and not name]
        for first in range(0, len(self.grid), size):
            rows = list(self.grid.rows(first, first + size))
            widths = np.fromiter(map(len, rows), int)
            if unnamed or (widths != width).any():
                for row, cells in enumerate(rows, first):
                    self._check_width(row, cells, unnamed)
            numbers, narrowest, batch = np.arange(first, first + len(rows)), widths.min(), {}
            for index, (name, own) in enumerate(zip(self.names, zip_longest(*rows), strict=False)):
                if name and index < narrowest:
                    named = [row[0] for row in rows] if self._is_value(index) else None
                    batch[name] = self._column(name, numbers, own, named)
                elif name:
                    present = [cell for cell in own if cell is not None]
                    batch[name] = self._column(name, numbers[widths > index], present)
            yield len(rows), batch

    def _check_width(self, row: int, cells: list[str], unnamed: list[int]) -> None:
        width = len(self.names)
        stray = cells[width:] + [cells[index] for index in unnamed if index < len(cells)]
        if any(map(self.splitter.content, stray)):
            problem = f"it has {len(cells)} cells, more than the header names"
            advice = "Put quotes around a cell that holds the delimiter, such as a decimal comma"
            raise self.document.error(f"{problem}. {advice}", self.grid.line_of(row))
        if len(cells) < width and self._lacks_ending(row):
            raise self.document.error("the last row is cut off", self.grid.line_of(row))

    def _lacks_ending(self, row: int) -> bool:
        end = self.splitter.whole_line(self.grid.span(row))[1]
        return self.text[end - 1] not in "\r\n"

    def _is_value(self, index: int) -> bool:
        return index == 1 and len(self.names) == 2 and values.plain_name(self.names[1]) == "value"

    def _column(
        self, name: str, rows: Array, cells: Sequence[str], named: list[str] | None = None
    ) -> Column:
        """In `name, value` rows, each cell is `named`. A version stays text: 2.10 is not 2.1."""
        if _holds_versions(name, cells):
            return Column.of(rows, [cell.strip() for cell in cells])
        versions = [i for i, own in enumerate(named or ()) if _holds_versions(own, [cells[i]])]
        if not versions and (column := spelling.plain_numbers(rows, cells, self.mark)):
            return column
        meanings = {}
        for cell in set(cells):
            text = self.splitter.content(cell)
            meanings[cell] = text if _is_none(text) else spelling.cell_value(text, self.mark)
        read = [meanings[cell] for cell in cells]
        for index in versions:
            read[index] = cells[index].strip()
        return Column.of(rows, read)

    def rewritten(self, edit: Edit) -> str:
        grid, changes = self.grid, self.table.edit(edit)
        records = [*(changes.cells[row] for row in sorted(changes.cells)), *changes.added]
        names = dict.fromkeys([*self.names, *(name for record in records for name in record)])
        added = list(names)[len(set(self.names)) :]
        if added and grid.header is None:
            raise self.document.error("bare columns cannot hold a second metric; add a header")
        header = [*self.names, *added]
        places = {name: index for index, name in enumerate(header)}
        least = len(header) if added else 0

        def line(span: Span, cells: Mapping[str, Any]) -> tuple[int, int, str]:
            return *span, self._line(span, {places[n]: cell for n, cell in cells.items()}, least)

        rows = range(len(grid)) if added else changes.cells
        new = [
            line(grid.span(r), changes.cells.get(r, {})) for r in rows if r not in changes.removed
        ]
        new += [(*self.splitter.whole_line(grid.span(row)), "") for row in changes.removed]
        if added and grid.header:
            new.append(line(grid.header.span, {name: name for name in added}))
        if added and grid.ruler:
            new.append(line(grid.ruler.span, dict.fromkeys(added, "---")))

        last = grid.span(-1)  # a new row takes its looks from this one
        start, end = self.splitter.whole_line(last)
        is_open = self._lacks_ending(-1)
        ending = ("\r\n" if "\r\n" in self.text else "\n") if is_open else ""
        tail = ending if len(grid) - 1 not in changes.removed else ""
        for record in changes.added:
            cells = self._line(last, dict(enumerate(map(record.get, header))), least)
            tail += self.text[start : last[0]] + cells + self.text[last[1] : end] + ending
        text = spliced(self.text, [*sorted(new), (end, end, tail)])
        return text.rstrip("\r\n") if is_open else text

    def _line(self, span: Span, new: Mapping[int, Any], least: int) -> str:
        """Put the new cells in a line, and give it at least `least` cells."""
        cells = self.splitter.split(self.text[span[0] : span[1]])
        beyond = {}
        for place, value in new.items():
            if place < len(cells):
                cells[place] = self._cell(value, cells[place])
            elif value is not None and value is not GONE:
                beyond[place] = value
        line = self.splitter.glue.join(cells)
        if not beyond and not least:
            return line
        gap = " | " if self.splitter.delimiter == "|" else self.splitter.delimiter
        more = range(len(cells), max(least, len(self.names)))
        padding = len(cells[-1]) - len(cells[-1].rstrip()) if cells[-1].strip() else 0
        end = len(line) - padding
        return line[:end] + "".join(gap + self._cell(beyond.get(p), "") for p in more) + line[end:]

    def _cell(self, value: Any, old: str) -> str:
        """Write a value with the padding and the quotes of the cell `old`."""
        bare = old.strip()
        text = spelling.spell(
            None if value is GONE else value, self.splitter.content(bare), self.mark
        )
        needs_quotes = bare.startswith('"') or self.splitter.delimiter in text
        if isinstance(value, str):
            if text.startswith(FORMULA) and self.grid.ruler is None:
                text = f"'{text}"
            needs_quotes |= any(mark in text for mark in '"\n\r')
        if needs_quotes:
            text = '"{}"'.format(text.replace('"', '""'))
        return old.replace(bare, text, 1) if bare else old + text


def _holds_versions(name: str, cells: Sequence[str]) -> bool:
    if values.plain_name(name).endswith("version"):
        return all(bookkeeping.VERSION.fullmatch(cell.strip()) for cell in cells)
    return bookkeeping.is_version(name, cells[0].strip()) and len(set(cells)) == 1


def _is_none(cell: Any) -> bool:
    return isinstance(cell, str) and cell.lower() == "none"


def _without_none(column: Column) -> Column:
    """Among other words `none` names a row. Anywhere else it is a blank."""
    if column.objects is None or not any(map(_is_none, column.objects)):
        return column
    cells = [None if _is_none(cell) else cell for cell in column.cells()]
    is_words = set(map(type, cells)) == {str, type(None)}
    return column if is_words else Column.of(column.rows, cells)


FORMAT = Format(
    "table",
    lambda document: not document.looks_like_json,
    lambda document, options: Sheet(document, options).read(),
    lambda document, edit, options: Sheet(document, options).rewritten(edit),
)
