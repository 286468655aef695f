"""Read JSON objects as the records of a table, as in JSON Lines."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby, islice
from typing import Any

import numpy as np

from bot.model import default_rule
from bot.readers import values
from bot.readers.base import Edit, Format, ReadOptions
from bot.readers.document import Document
from bot.readers.json import json_edit
from bot.readers.tables.columns import Column, Columns
from bot.readers.tables.roles import Roles, infer
from bot.readers.tables.table import GONE, Table

_BATCH = 2**12  # records that are held as objects at a time
_NESTED = frozenset({dict, list})
_NO_RECORDS = "expected a list of records, each a JSON object"


def _is_per_device(name: str, value: Any) -> bool:
    """A short list holds a number for each device, such as its memory. A long one has samples."""
    if not isinstance(value, list) or len(value) > 16 or default_rule(name).kind == "other":
        return False
    return all(values.not_logged(item) or values.number(item) is not None for item in value)


def _leaves(record: dict[str, Any], above: str = "") -> Iterator[tuple[str, Any, str | int]]:
    """Yield each field's column, the object or list that holds it, and its key there."""
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{above}{key}/")
        elif _is_per_device(key, value):
            yield from ((f"{above}{key}/{index}", value, index) for index in range(len(value)))
        else:
            yield above + key, record, key


def _nest(item: dict[str, Any], column: str, value: Any) -> None:
    """`train/acc` goes into the object `train`, if there is one."""
    outer, slash, inner = column.partition("/")
    if slash and isinstance(item.get(outer), dict):
        _nest(item[outer], inner, value)
    elif _is_per_device(outer, items := item.get(outer, [])) and inner == str(len(items)):
        item[outer] = [*items, value]
    else:
        item[column] = value


def flat(item: dict[str, Any]) -> dict[str, Any]:
    """Objects inside a record give columns such as `train/loss`."""
    if _NESTED.isdisjoint(map(type, item.values())):
        return item
    return {name: home[key] for name, home, key in _leaves(item)}


def _batches(items: Iterable[Any], document: Document) -> Iterator[tuple[int, dict[str, Column]]]:
    rest, row = iter(items), 0
    while batch := list(islice(rest, _BATCH)):
        if not all(isinstance(item, dict) for item in batch):
            raise document.error(_NO_RECORDS)
        fields: dict[str, tuple[list[int], list[Any]]] = defaultdict(lambda: ([], []))
        for names, group in groupby(map(flat, batch), tuple):  # neighbours with the same fields
            records = list(map(dict.values, group))
            rows, row = list(range(row, row + len(records))), row + len(records)
            for name, cells in zip(names, zip(*records, strict=True), strict=True):
                fields[name][0].extend(rows)
                fields[name][1].extend(cells)
        columns = {n: Column.of(np.array(rows), cells) for n, (rows, cells) in fields.items()}
        yield len(batch), columns


def table_of(
    items: Iterable[Any],
    document: Document,
    options: ReadOptions,
    roles: Roles | None = None,
    line_of: Callable[[int], int] | None = None,
) -> Table:
    columns = Columns(_batches(items, document), document)
    if not columns.length:
        raise document.error(_NO_RECORDS)
    return Table(columns, roles or infer(columns, document, options, True), document, line_of)


def table_of_lines(document: Document, options: ReadOptions, roles: Roles | None = None) -> Table:
    def line_of(row: int) -> int:
        return _filled(document.lines)[row] + 1

    return table_of(document.each_record(), document, options, roles, line_of)


def _filled(lines: list[str]) -> list[int]:
    return [index for index, line in enumerate(lines) if line.strip()]


def _changed(item: dict[str, Any], cells: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy of the object that has these cells."""
    if flat(item) is item:
        return {name: cell for name, cell in {**item, **cells}.items() if cell is not GONE}
    item, left = copy.deepcopy(item), dict(cells)
    for name, home, key in reversed(list(_leaves(item))):
        if (cell := left.pop(name, home[key])) is not GONE:
            home[key] = cell
        elif isinstance(home, list) and key != len(home) - 1:
            home[key] = None
        else:
            del home[key]
    for name, cell in left.items():
        _nest(item, name, cell)
    return item


def edited_objects(items: Sequence[Any], table: Table, edit: Edit) -> list[dict[str, Any]]:
    changes = table.edit(edit)
    kept = (row for row in range(len(items)) if row not in changes.removed)
    return [_changed(items[row], changes.cells.get(row, {})) for row in kept] + changes.added


def edited_lines(
    document: Document,
    table: Table,
    edit: Edit,
    shaped: Callable[[dict[str, Any]], dict[str, Any]] = dict,
) -> str:
    """`shaped` gives a new line the shape of the others."""
    lines, changes = list(document.lines), table.edit(edit)
    places = _filled(lines)
    style = json_edit.Style.of(lines[places[0]])
    if not lines[-1].endswith("\n") and lines[-1].strip():
        lines[-1] += style.newline
    for row, cells in changes.cells.items():
        old = document.parse(line := lines[places[row]])
        lines[places[row]] = json_edit.patched(line, old, _changed(old, cells))
    for row in changes.removed:
        lines[places[row]] = ""
    lines += [style.dump(shaped(item), None) + style.newline for item in changes.added]
    text = "".join(lines)
    return text if document.text.endswith("\n") else text.removesuffix(style.newline)


JSON_LINES = Format(
    "jsonl",
    lambda document: document.looks_like_json and document.is_json_lines,
    lambda document, options: table_of_lines(document, options).read(),
    lambda document, edit, options: edited_lines(document, table_of_lines(document, options), edit),
)
