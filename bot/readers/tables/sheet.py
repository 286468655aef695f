"""Read and rewrite a table of text cell by cell, however it was typed or saved."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from bot.model import Run
from bot.readers import omissions
from bot.readers.base import Edit, ReadOptions
from bot.readers.document import Document
from bot.readers.tables import spelling
from bot.readers.tables.columns import Columns, Record
from bot.readers.tables.grid import Line, find_grid
from bot.readers.tables.table import Table


class Sheet:
    def __init__(
        self,
        document: Document,
        options: ReadOptions,
        layout: Callable[[Sequence[Record]], Columns] | None = None,
    ) -> None:
        """A tool that knows the roles of its columns gives `layout`."""
        self.document, self.text = document, document.text
        self.newline = "\r\n" if "\r\n" in self.text else "\n"
        self.grid = grid = find_grid(document)
        self.names = [cell.text for cell in grid.header.cells] if grid.header else ["step", "loss"]
        repeats = Counter(name.casefold() for name in self.names if name)
        if repeats and max(repeats.values()) > 1:
            line = grid.header.number if grid.header else None
            raise document.error(f"two columns are named `{repeats.most_common(1)[0][0]}`", line)
        cells = ((row.number, cell.text) for row in grid.rows for cell in row.cells)
        self.mark = spelling.decimal_mark(cells, grid.delimiter, document)
        records = [self._record(row) for row in grid.rows]
        lines = [row.number for row in grid.rows]
        self._keep_words(records)
        known = layout(records) if layout else None
        self.table = Table(records, document, options, lines=lines, may_count=False, layout=known)

    def read(self) -> Run:
        run = self.table.read()
        if self.table.columns.name:  # in `metric, value` rows, a lone word lacks its value
            for word in self.grid.lone_words:
                omissions.pass_over(run, word, None)
        return run

    def _record(self, row: Line) -> dict[str, Any]:
        names, width = self.names, len(self.names)
        # The first column may go without a name, as pandas writes its index.
        unnamed = (c for i, c in enumerate(row.cells) if i >= width or (i > 0 and not names[i]))
        if any(cell.text for cell in unnamed):
            problem = f"it has {len(row.cells)} cells, more than the header names"
            advice = "Put quotes around a cell that holds the delimiter, such as a decimal comma"
            raise self.document.error(f"{problem}. {advice}", row.number)
        if len(row.cells) < width and row.end == len(self.text) and self.text[-1] not in "\r\n":
            raise self.document.error("the last row is cut off", row.number)
        pairs = zip(names, row.cells, strict=False)
        return {name: spelling.cell_value(cell.text, self.mark) for name, cell in pairs if name}

    def _keep_words(self, records: list[dict[str, Any]]) -> None:
        """Among other words, `none` names a row and is no blank."""
        for column, name in enumerate(self.names):
            if {type(record.get(name)) for record in records} == {str, type(None)}:
                for record, row in zip(records, self.grid.rows, strict=True):
                    if record.get(name, "") is None and row.cells[column].text.lower() == "none":
                        record[name] = row.cells[column].text

    def rewritten(self, edit: Edit) -> str:
        grid, edited = self.grid, self.table.edit(edit)
        known = set(self.names)
        added = list(dict.fromkeys(n for _, record in edited for n in record if n not in known))
        if added and grid.header is None:
            raise self.document.error("two bare columns cannot hold a second metric")
        changes = {row.start: (row.end, "") for row in grid.rows}
        for line, cells in ((grid.header, added), (grid.ruler, ["---"] * len(added))):
            if line and added:
                changes[line.start] = line.end, self._line(line, {}, cells)
        tail = ""
        for index, record in edited:
            model = grid.rows[-1 if index is None else index]
            old = {} if index is None else self.table.records[index]
            cells_by_column = {
                column: record.get(name)
                for column, name in enumerate(self.names)
                if index is None or not _same(old.get(name), record.get(name))
            }
            text = self._line(model, cells_by_column, [record.get(name) for name in added])
            if index is None:
                tail += self._ended(text)
            else:
                changes[model.start] = model.end, text
        return self._spliced(changes, tail)

    def _spliced(self, changes: dict[int, tuple[int, str]], tail: str) -> str:
        """Replace each span of the text, given as `start: (end, new)`, and add the new rows."""
        pieces, at = [], 0
        for start, (end, text) in sorted(changes.items()):
            pieces += [self.text[at:start], text]
            at = end
        body = "".join(pieces)
        if tail:
            body = self._ended(body) + tail
        if at == len(self.text) and not self.text.endswith(("\r", "\n")):
            body = body.rstrip("\r\n")
        return body + self.text[at:]

    def _ended(self, text: str) -> str:
        return text if text.endswith(("\r", "\n")) else text + self.newline

    def _line(self, line: Line, changed: dict[int, Any], added: list[Any]) -> str:
        pieces, at = [], line.start
        for column, cell in enumerate(line.cells):
            if column in changed:
                quoted = self.text.startswith('"', cell.start)
                pieces += [
                    self.text[at : cell.start],
                    self._cell(changed[column], cell.text, quoted),
                ]
                at = cell.end
        absent = [changed.get(column) for column in range(len(line.cells), len(self.names))]
        must_grow = bool(added) or any(value is not None for value in absent)
        more = absent + added if must_grow else []
        gap = " | " if self.grid.delimiter == "|" else self.grid.delimiter
        last = line.cells[-1].end
        pieces += [self.text[at:last], *(gap + self._cell(value, "", False) for value in more)]
        return "".join(pieces) + self.text[last : line.end]

    def _cell(self, value: Any, old: str, quoted: bool) -> str:
        text = spelling.spell(value, old, self.mark)
        markdown = self.grid.ruler is not None
        if isinstance(value, str) and text.startswith(("=", "+", "-", "@")) and not markdown:
            raise self.document.error(f"a spreadsheet would run the name `{text}` as a formula")
        needs_quotes = any(mark in text for mark in (self.grid.delimiter, '"', "\n", "\r"))
        return '"{}"'.format(text.replace('"', '""')) if quoted or needs_quotes else text


def _same(old: Any, new: Any) -> bool:
    return old is new or old == new
