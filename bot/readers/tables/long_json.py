"""Read and rewrite many JSON records whose fields are numbers, words or objects of those."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from types import NoneType
from typing import Any

import numpy as np
from pydantic_core import from_json

from bot.model import Metric
from bot.model.packed import Array, Packed, arrays, ascends, same_steps
from bot.readers import values
from bot.readers.base import Edit
from bot.readers.document import Document
from bot.readers.tables import columnar
from bot.readers.tables.columnar import ABSENT, BLANK, FILLED, Column, LongTable, Unusual
from bot.readers.tables.table import Table

LONG = 200  # records, or points of a series
_CHUNK = 2**18
_MOST_SPARSE = 100  # cells of the table for each field that is there
_DEEPEST = 4
_MISSING = object()
_NUMBER = r"-?\d[\d.eE+-]*+|NaN|-?Infinity"
TableOf = Callable[[list[Any]], Table]


def of_records(records: Sequence[Any], table_of: TableOf) -> LongTable:
    if len(records) < LONG:
        raise Unusual
    return LongTable(_columns(records), lambda rows: table_of([records[row] for row in rows]))


def of_lines(document: Document, table_of: TableOf) -> LongTable:
    """Only a chunk of the lines is held as objects at a time."""
    if document.text.count("\n") < LONG or document.limits.depth <= _DEEPEST:
        raise Unusual
    parts, fields = [], 0
    for lines in _lines(document):
        by_name = _columns(_parsed(lines))
        fields += sum(int((column.states != ABSENT).sum()) for column in by_name.values())
        parts.append((len(lines), by_name))
    names = dict.fromkeys(name for _, by_name in parts for name in by_name)
    if len(names) * sum(length for length, _ in parts) > _MOST_SPARSE * fields:
        raise Unusual

    def whole(name: str) -> Column:
        return Column.joined([own.pop(name) if name in own else _absent(n) for n, own in parts])

    def sample(rows: list[int]) -> Table:
        chosen, first = [], 0
        for lines in _lines(document):
            chosen += [lines[row] for row in columnar.within(rows, first, len(lines))]
            first += len(lines)
        return table_of(_parsed(chosen))

    return LongTable({name: whole(name) for name in names}, sample)


def _lines(document: Document) -> Iterator[list[str]]:
    for chunk in columnar.chunks(document.text, 0, len(document.text), _CHUNK):
        document.require_few_values(chunk)
        if lines := list(filter(str.strip, chunk.split("\n"))):
            yield lines


def _parsed(lines: list[str]) -> list[Any]:
    try:
        return list(map(from_json, lines))
    except (ValueError, TypeError):
        raise Unusual from None


def _absent(length: int) -> Column:
    return Column(np.full(length, ABSENT, np.int8), np.empty(0))


def _columns(records: Sequence[Any], depth: int = 1) -> dict[str, Column]:
    if set(map(type, records)) != {dict} or depth > _DEEPEST:
        raise Unusual
    keys = dict.fromkeys(chain.from_iterable(records))
    if not keys or (
        depth == 1 and len(keys) * len(records) > _MOST_SPARSE * sum(map(len, records))
    ):
        raise Unusual
    by_name: dict[str, Column] = {}
    for key in keys:
        cells = [record.get(key, _MISSING) for record in records]
        kinds = set(map(type, cells))
        if dict in kinds:
            inner = _columns([{} if cell is _MISSING else cell for cell in cells], depth + 1)
            own = {f"{key}/{name}": column for name, column in inner.items()}
        else:
            own = {key: _column(cells, kinds)}
        if not by_name.keys().isdisjoint(own):
            raise Unusual
        by_name |= own
    return by_name


def _column(cells: list[Any], kinds: set[type]) -> Column:
    states = None
    if not kinds.isdisjoint({object, NoneType}):
        states = [ABSENT if c is _MISSING else BLANK if c is None else FILLED for c in cells]
        cells = [cell for cell in cells if cell is not _MISSING and cell is not None]
        kinds = kinds - {object, NoneType}
    if kinds <= {int, float}:
        return Column.of(_floats(cells), states)
    if not kinds <= {str, bool}:
        raise Unusual
    if any(values.not_logged(cell) or values.number(cell) is not None for cell in set(cells)):
        raise Unusual
    return Column.of(columnar.objects(cells), states)


def _floats(numbers: Sequence[int | float]) -> Array:
    try:
        floats = np.fromiter(numbers, float, len(numbers))
    except OverflowError:
        raise Unusual from None
    if (np.isfinite(floats) & (np.abs(floats) >= 1e308)).any():  # a whole number is then infinite
        raise Unusual
    return floats


def rewritten(text: str, table: LongTable, edit: Edit) -> str:
    """Return the text of the records with the edit's numbers in place of the old ones."""
    for name, moved in table.moved(edit).items():
        rows = table.by_name[name].rows
        text = _with_numbers(
            text, _field(text, name), len(rows), rows.searchsorted(moved.rows), moved.numbers
        )
    return text


def _field(text: str, name: str) -> str:
    """Return the pattern of a column's key and colon. `train/loss` may be the key `loss`."""
    key = json.dumps(name)
    if key not in text:
        key = json.dumps(name.rpartition("/")[2])
    return rf"{re.escape(key)}\s*:\s*"


def _with_numbers(text: str, before: str, count: int, indexes: Array, numbers: Array) -> str:
    """Replace some of the `count` numbers that follow the pattern `before`."""
    pieces = re.split(f"({before})({_NUMBER})", text)
    if len(pieces) != 3 * count + 1:
        raise Unusual  # something else is spelled alike, or a key is spelled in two ways
    for place, number in zip((3 * indexes + 2).tolist(), numbers.tolist(), strict=True):
        pieces[place] = _spelled(pieces[place], number)
    return "".join(pieces)


def _spelled(old: str, number: float) -> str:
    stays_whole = number.is_integer() and old.removeprefix("-").isdecimal()
    return str(int(number)) if stays_whole else repr(number)


def of_object(metric: Metric, points: dict[str, Any]) -> Metric:
    """Fill the metric from a long object that maps steps to numbers."""
    keys = " ".join(points)
    digits = keys.replace(" ", "")
    if len(points) < LONG or not (digits.isascii() and digits.encode().isdigit()):
        raise Unusual
    if "" in points or len(keys) - len(digits) != len(points) - 1 or max(map(len, points)) > 18:
        raise Unusual
    steps = np.fromstring(keys, np.int64, sep=" ")
    if not ascends(steps):
        raise Unusual
    return _filled(metric, steps, list(points.values()))


def of_list(metric: Metric, keys: range, points: list[Any]) -> Metric:
    if len(points) < LONG:
        raise Unusual
    return _filled(metric, keys.start + keys.step * np.arange(len(keys)), points)


def _filled(metric: Metric, steps: Array, cells: list[Any]) -> Metric:
    kinds = set(map(type, cells))
    if str in kinds:
        cells = [None if cell in ("nan", "") else cell for cell in cells]
        kinds = set(map(type, cells))
    if not kinds <= {int, float, NoneType}:
        raise Unusual
    column = _column(cells, kinds)
    logged = column.states == FILLED
    metric.values = Packed(steps[logged], column.cells)
    metric.unlogged = tuple(steps[~logged].tolist())
    return metric


def rewritten_series(text: str, points: dict[str, Any], metric: Metric) -> str:
    """Return the text of an object from steps to numbers, if only its numbers change."""
    old = of_object(Metric(metric.name), points)
    if metric.shape == "table" or metric.unlogged != old.unlogged:
        raise Unusual
    (old_steps, before), (steps, after) = arrays(old.values), arrays(metric.values)
    if not same_steps(steps, old_steps) or not np.isfinite(after).all():
        raise Unusual
    changed = np.flatnonzero(before != after)
    return _with_numbers(text, r":\s*", len(steps), changed, after[changed])
