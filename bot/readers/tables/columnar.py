"""Read a long table of steps column by column, as arrays.

`Table` still decides what each column is. It is shown a few rows, among them every row that could
change its mind. A table for which that is in doubt is `Unusual`, and is read row by row.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from bot.errors import ReadError
from bot.model import Run
from bot.model.packed import Array, Packed, arrays, ascends, same_steps
from bot.readers import units, values
from bot.readers.base import Edit
from bot.readers.tables import columns
from bot.readers.tables.table import Table

ABSENT, BLANK, FILLED = range(3)
_EXACT = 2**53  # whole numbers below it are exact as floats
_Fast = TypeVar("_Fast")
_Careful = TypeVar("_Careful")


class Unusual(Exception):
    """The file needs the careful reader."""


def quickly(fast: Callable[[], _Fast], careful: Callable[[], _Careful]) -> _Fast | _Careful:
    """An error is left to the careful way too, which knows its line."""
    try:
        return fast()
    except (Unusual, ReadError):
        pass
    return careful()


class Column(NamedTuple):
    states: Array  # of each row
    cells: Array  # of the filled rows: floats, or objects if none is a number

    @classmethod
    def of(cls, cells: Array, states: Sequence[int] | Array | None = None) -> "Column":
        """Without `states`, every row is filled."""
        if states is None:
            return cls(np.full(len(cells), FILLED, np.int8), cells)
        return cls(np.asarray(states, np.int8), cells)

    @classmethod
    def joined(cls, parts: Sequence["Column"]) -> "Column":
        if len(parts) == 1:
            return parts[0]
        filled = [part.cells for part in parts if len(part.cells)] or [np.empty(0)]
        if len({cells.dtype for cells in filled}) > 1:
            raise Unusual
        return cls(np.concatenate([part.states for part in parts]), np.concatenate(filled))

    @property
    def is_text(self) -> bool:
        return bool(self.cells.dtype == object)

    @property
    def is_full(self) -> bool:
        return len(self.cells) == len(self.states)

    @property
    def is_constant(self) -> bool:
        return not len(self.cells) or (self.is_full and not (self.cells != self.cells[0]).any())

    @property
    def rows(self) -> Array:
        """These are the filled rows."""
        return np.flatnonzero(self.states == FILLED)

    def telling_rows(self, name: str) -> Iterator[int]:
        """Yield the first row in each state, and the first whose cell is unlike the first."""
        if not self.is_full:
            yield from (int((self.states == state).argmax()) for state in (ABSENT, BLANK, FILLED))
        if len(self.cells):
            rows = self.rows
            yield int(rows[(self.cells != self.cells[0]).argmax()])
            if values.plain_name(name) == "time" and not self.is_text:
                yield int(rows[self.cells.argmin()])  # it tells a duration from a Unix time


class _Series(NamedTuple):
    column: str
    rows: Array | None  # the row of each point; None for every row
    steps: Array
    numbers: Array


class Moved(NamedTuple):
    """These are the cells of one column that get new numbers."""

    rows: Array
    numbers: Array


class LongTable:
    is_series = True

    def __init__(self, by_name: Mapping[str, Column], sample: Callable[[list[int]], Table]) -> None:
        """`sample` makes a table of some of the rows."""
        if not by_name:
            raise Unusual
        self.by_name = by_name
        self._length = len(next(iter(by_name.values())).states)
        shown = {0, self._length - 1}
        for name, column in by_name.items():
            shown.update(column.telling_rows(name))
        table = sample(sorted(shown))
        self._layout = layout = table.columns
        if not table.is_series:
            raise Unusual
        self._naming = [*layout.keys, *filter(None, [layout.name])]
        self._restarted = False
        groups = self._groups()
        series = dict(self._split(groups))
        self._refuse_doubt()
        if self._naming:  # the sample needs a row of each series
            shown.update(first for first, _ in series)
            table = sample(sorted(shown))
        self._run, self._series = table.read(), dict[str, _Series]()
        rows = sorted(shown)
        for index, name, metric, _, _ in table.points():
            if begun := series.get((rows[index], name)):
                self._series[metric.label] = begun
        if table.columns != layout or not len(series) == len(self._series) == len(
            self._run.metrics
        ):
            raise Unusual

    def _groups(self) -> Array | None:
        """Number each row by the cells that name its series. Return None if there are none."""
        if not self._naming:
            return None
        groups = np.zeros(self._length, np.int64)
        for name in self._naming:
            column = self.by_name[name]
            if not column.is_full:
                raise Unusual
            cells = column.cells.tolist()
            codes = {cell: code for code, cell in enumerate(dict.fromkeys(cells))}
            own = np.fromiter(map(codes.__getitem__, cells), np.int64, len(cells))
            groups = np.unique(groups * len(codes) + own, return_inverse=True)[1]
        return groups

    def _steps(self) -> Array:
        if self._layout.step is None:
            return np.arange(1, self._length + 1)
        column = self.by_name[self._layout.step]
        if column.is_text or not column.is_full or not _are_exact(column.cells):
            raise Unusual
        steps = column.cells.astype(np.int64)
        if (steps != column.cells).any():
            raise Unusual
        return steps

    def _split(self, groups: Array | None) -> Iterator[tuple[tuple[int, str], _Series]]:
        """Yield each series, under its first row and its column."""
        steps = self._steps()
        in_order = ascends(steps)
        for name in self._layout.metrics:
            column = self.by_name[name]
            if groups is None and column.is_full and in_order:
                yield (0, name), _Series(name, None, steps, column.cells)
                continue
            rows = column.rows
            for part in _parts(len(rows), None if groups is None else groups[rows]):
                if not ascends(steps[rows[part]]):
                    standing = part[self._after_restarts(steps[rows[part]])]
                else:
                    standing = part
                points = _Series(
                    name, rows[standing], steps[rows[standing]], column.cells[standing]
                )
                yield (int(rows[part[0]]), name), points

    def _after_restarts(self, steps: Array) -> Array:
        """Return the index of each step's last row, if training only went back to a checkpoint."""
        _, first = np.unique(steps, return_index=True)
        if self._naming or not ascends(first) or (steps[1:] == steps[0]).any():
            raise Unusual
        self._restarted = True
        last: Array = len(steps) - 1 - np.unique(steps[::-1], return_index=True)[1]
        return last

    def _refuse_doubt(self) -> None:
        layout = self._layout
        steps_repeat = self._restarted or bool(self._naming)
        for name, column in self.by_name.items():
            if units.is_unit_field(name) and not column.is_constant:
                raise Unusual
            if not steps_repeat or name in self._naming or name == layout.step:
                continue
            if columns.may_name_rows(name, not column.is_text) and not column.is_constant:
                raise Unusual
        for name in (*layout.settings, *self._naming):
            if not self.by_name[name].is_text and not _are_exact(self.by_name[name].cells):
                raise Unusual
        if any(map(values.is_clock, layout.keys)):  # an epoch that starts its steps again
            raise Unusual
        if layout.name and not self.by_name[layout.metrics[0]].is_full:
            raise Unusual

    def read(self) -> Run:
        metrics = {}
        for label, metric in self._run.metrics.items():
            series = self._series[label]
            metrics[label] = replace(metric, values=Packed(series.steps, series.numbers))
        return replace(self._run, metrics=metrics)

    def moved(self, edit: Edit) -> dict[str, Moved]:
        """Return what changes in each column, if the edit only changes numbers that are there."""
        if any(row.settings for row in edit.run.rows.values()):
            raise Unusual
        by_column: dict[str, list[Moved]] = {}
        for label, metric in edit.metrics.items():
            if label not in self._series or metric.shape == "table":
                raise Unusual
            old, (steps, numbers) = self._series[label], arrays(metric.values)
            if not same_steps(steps, old.steps) or not np.isfinite(numbers).all():
                raise Unusual
            changed = np.flatnonzero(numbers != old.numbers)
            rows = changed if old.rows is None else old.rows[changed]
            by_column.setdefault(old.column, []).append(Moved(rows, numbers[changed]))
        return {name: _by_row(parts) for name, parts in by_column.items()}


def _are_exact(numbers: Array) -> bool:
    return bool((np.abs(numbers) < _EXACT).all())


def _parts(length: int, groups: Array | None) -> list[Array]:
    """Return the indexes of each group."""
    if groups is None:
        return [np.arange(length)]
    order = groups.argsort(kind="stable")
    return np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)


def _by_row(parts: list[Moved]) -> Moved:
    rows = np.concatenate([part.rows for part in parts])
    order = rows.argsort(kind="stable")
    return Moved(rows[order], np.concatenate([part.numbers for part in parts])[order])


def chunks(text: str, start: int, stop: int, size: int) -> Iterator[str]:
    """Yield that part of the text in whole lines, about `size` characters at a time."""
    while start < stop:
        end = text.find("\n", start + size, stop) + 1 or stop
        yield text[start:end]
        start = end


def within(rows: list[int], first: int, length: int) -> list[int]:
    """Return those of the sorted `rows` that are in a chunk, counted from its first."""
    own = rows[bisect_left(rows, first) : bisect_left(rows, first + length)]
    return [row - first for row in own]


def objects(cells: Sequence[Any]) -> Array:
    return np.fromiter(cells, object, len(cells))
