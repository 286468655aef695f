"""Hold a table's cells column by column, as arrays. Only a cell that is no number is an object."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import repeat
from types import NoneType
from typing import Any, NamedTuple

import numpy as np

from bot.model.packed import Array
from bot.readers import values
from bot.readers.document import Document
from bot.readers.settings import as_text

Record = Mapping[str, Any]
# What a cell is. A spelled number is one that a float cannot give back, such as `"1.5"`.
FLOAT, WHOLE, SPELLED, BLANK, WORD = range(5)
EXACT = 2**53  # whole numbers below it are exact as floats
_KINDS = {float: FLOAT, int: WHOLE, NoneType: BLANK}
_CELLS_A_COLUMN = 10  # its arrays take about the room of so many cells as objects


class Column(NamedTuple):
    """Each array has an item for each row that has this column."""

    rows: Array
    kinds: Array
    numbers: Array  # NaN where there is none
    objects: Array | None = None  # the cells that are neither floats nor whole numbers

    @classmethod
    def of(cls, rows: Array, cells: Sequence[Any]) -> "Column":
        if set(map(type, cells)) == {float}:
            return cls(rows, np.full(len(cells), FLOAT, np.int8), np.array(cells))
        kinds = np.fromiter(map(_KINDS.get, map(type, cells), repeat(WORD)), np.int8, len(cells))
        objects = np.fromiter(cells, object, len(cells))
        whole = np.flatnonzero(kinds == WHOLE)
        kinds[whole[np.abs(objects[whole]) >= EXACT]] = WORD
        numbers, plain = np.full(len(cells), np.nan), kinds <= WHOLE
        numbers[plain], objects[plain] = objects[plain], None
        others = np.flatnonzero(kinds == WORD).tolist()
        for index in others:
            if (number := values.number(cells[index])) is not None:
                kinds[index], numbers[index] = SPELLED, number
            elif values.not_logged(cells[index]):
                kinds[index] = BLANK
        return cls(rows, kinds, numbers, objects if others else None)

    @classmethod
    def joined(cls, pieces: Sequence["Column"], every_row: Array) -> "Column":
        if len(pieces) == 1:
            return pieces[0]
        rows, kinds, numbers, objects = zip(*pieces, strict=True)
        is_full = sum(map(len, rows)) == len(every_row)
        whole = cls(
            every_row if is_full else np.concatenate(rows),
            np.concatenate(kinds),
            np.concatenate(numbers),
        )
        if all(own is None for own in objects):
            return whole
        return whole._replace(objects=np.concatenate([piece._objects() for piece in pieces]))

    def _objects(self) -> Array:
        return np.full(len(self.rows), None) if self.objects is None else self.objects

    @property
    def logged(self) -> Array:
        """These rows hold a number or a word."""
        rows: Array = self.rows[self.kinds != BLANK]
        return rows

    @property
    def is_numeric(self) -> bool:
        numbers = np.count_nonzero(self.kinds <= SPELLED)
        return bool(numbers > 0 and numbers >= np.count_nonzero(self.kinds == WORD))

    def cells(self, places: Array | slice = slice(None)) -> list[Any]:
        kinds, numbers = self.kinds[places], self.numbers[places]
        cells = np.full(len(kinds), None) if self.objects is None else self.objects[places].copy()
        cells[kinds == FLOAT] = numbers[kinds == FLOAT]
        cells[kinds == WHOLE] = numbers[kinds == WHOLE].astype(np.int64)
        return list(cells)

    def words(self) -> set[Any]:
        """Return the texts and flags that it holds."""
        cells = [] if self.objects is None else self.objects[self.kinds == WORD].tolist()
        if {str, bool}.issuperset(map(type, cells)):  # this only saves time
            return set(cells)
        return {cell for cell in cells if isinstance(cell, str | bool)}

    def cell(self, place: int) -> Any:
        if (kind := self.kinds.item(place)) <= WHOLE:
            return int(self.numbers.item(place)) if kind == WHOLE else self.numbers.item(place)
        return None if self.objects is None else self.objects[place]

    def place_of(self, row: int) -> int | None:
        if row < len(self.rows) and self.rows.item(row) == row:  # no row above lacks the column
            return row
        place = int(self.rows.searchsorted(row))
        return place if place < len(self.rows) and self.rows.item(place) == row else None


class Columns(dict[str, Column]):
    """These are a table's columns by name, in the file's order."""

    def __init__(self, batches: Iterable[tuple[int, dict[str, Column]]], document: Document):
        """Each batch has the number of its rows and their columns, so few objects live at once."""
        pieces: dict[str, list[Column]] = {}
        self.length = held = 0
        for length, batch in batches:
            self.length, held = self.length + length, held + len(batch)
            if held * _CELLS_A_COLUMN > document.limits.cells:
                raise document.past_limit("cells")
            for name, column in batch.items():
                pieces.setdefault(name, []).append(column)
        every_row = np.arange(self.length)
        for name in list(pieces):
            self[name] = Column.joined(pieces.pop(name), every_row)

    def texts(self, name: str) -> list[str]:
        """Return each row's cell as text."""
        texts = np.full(self.length, "", object)
        if column := self.get(name):
            texts[column.rows] = np.fromiter(map(as_text, column.cells()), object)
        return list(texts)

    def labels(self, keys: Sequence[str]) -> list[str]:
        if not keys:
            return [""] * self.length
        return list(map("/".join, zip(*map(self.texts, keys), strict=True)))

    def groups(self, keys: Sequence[str]) -> Array:
        """Give each row a number, which is the same for rows with the same label."""
        column = self.get(keys[0]) if len(keys) == 1 else None
        if column and np.count_nonzero(column.kinds <= WHOLE) == self.length:
            return np.unique(column.numbers, return_inverse=True)[1]
        return numbered(self.labels(keys))

    def record(self, row: int) -> Record:
        return _Record(self, row)


class _Record(Record):
    """This is a view of one row."""

    __slots__ = ("_columns", "_row")

    def __init__(self, columns: Columns, row: int) -> None:
        self._columns, self._row = columns, row

    def __getitem__(self, name: str) -> Any:
        column = self._columns[name]
        if (place := column.place_of(self._row)) is None:
            raise KeyError(name)
        return column.cell(place)

    def __iter__(self) -> Iterator[str]:
        return (n for n, column in self._columns.items() if column.place_of(self._row) is not None)

    def __len__(self) -> int:
        return sum(1 for _ in self)


def numbered(items: Sequence[Hashable]) -> Array:
    """Give equal items the same number."""
    codes = {item: code for code, item in enumerate(dict.fromkeys(items))}
    return np.fromiter(map(codes.__getitem__, items), np.int64, len(items))


def distinct(groups: Array) -> int:
    return int(np.count_nonzero(np.diff(np.sort(groups)))) + bool(len(groups))


def label(record: Record, keys: Sequence[str]) -> str:
    return "/".join(as_text(record.get(key)) for key in keys)
