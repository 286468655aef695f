"""Read JSON objects as the records of a table, as in JSON Lines."""

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from bot.model import Run, default_rule
from bot.readers import values
from bot.readers.base import Edit, Format, ReadOptions
from bot.readers.document import Document
from bot.readers.json import json_edit
from bot.readers.tables import long_json
from bot.readers.tables.columnar import LongTable, quickly
from bot.readers.tables.columns import Columns
from bot.readers.tables.table import Edited, Table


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


class JsonTable(Table):
    """Objects inside a record give columns such as `train/loss`."""

    def __init__(
        self, objects: Sequence[Any], document: Document, options: ReadOptions, **more: Any
    ) -> None:
        if not objects or not all(isinstance(item, dict) for item in objects):
            raise document.error("expected a list of records, each a JSON object")
        self.objects = objects
        flat = [{name: home[key] for name, home, key in _leaves(item)} for item in objects]
        super().__init__(flat, document, options, **more)

    def edit(self, edit: Edit) -> Edited:
        edited: Edited = []
        for index, record in super().edit(edit):
            item = {} if index is None else copy.deepcopy(self.objects[index])
            for name, home, key in reversed(list(_leaves(item))):
                if name in record:
                    home[key] = record.pop(name)
                elif isinstance(home, list) and key != len(home) - 1:
                    home[key] = None
                else:
                    del home[key]
            for name, value in record.items():
                _nest(item, name, value)
            edited.append((index, item))
        return edited

    def edited_objects(self, edit: Edit) -> list[dict[str, Any]]:
        return [item for _, item in self.edit(edit)]


def table_of_lines(
    document: Document, options: ReadOptions, layout: Columns | None = None
) -> JsonTable:
    numbers = [number for number, line in enumerate(document.lines, 1) if line.strip()]
    return JsonTable(document.records, document, options, lines=numbers, layout=layout)


def edited_lines(
    document: Document,
    table: JsonTable,
    edit: Edit,
    shaped: Callable[[dict[str, Any]], dict[str, Any]] = dict,
) -> str:
    """`shaped` gives a new line the shape of the others."""
    lines = document.lines
    style = json_edit.Style.of(lines[table.lines[0] - 1])
    new = ["" if line.strip() else line for line in lines]
    for index, item in table.edit(edit):
        if index is None:
            new.append(style.dump(shaped(item), None) + style.newline)
        else:
            at = table.lines[index] - 1
            line = json_edit.rewrite(lines[at], item)
            new[at] = line if line.endswith("\n") else line + style.newline
    text = "".join(new)
    return text if document.text.endswith("\n") else text.removesuffix(style.newline)


def read_records(records: Sequence[Any], document: Document, options: ReadOptions) -> Run:
    return quickly(
        lambda: long_table(records, document, options).read(),
        lambda: JsonTable(records, document, options).read(),
    )


def long_table(records: Sequence[Any], document: Document, options: ReadOptions) -> LongTable:
    return long_json.of_records(records, lambda sample: JsonTable(sample, document, options))


def _long_lines(document: Document, options: ReadOptions) -> LongTable:
    return long_json.of_lines(document, lambda sample: JsonTable(sample, document, options))


def _read_lines(document: Document, options: ReadOptions) -> Run:
    return quickly(
        lambda: _long_lines(document, options).read(),
        lambda: table_of_lines(document, options).read(),
    )


def _write_lines(document: Document, edit: Edit, options: ReadOptions) -> str:
    return quickly(
        lambda: long_json.rewritten(document.text, _long_lines(document, options), edit),
        lambda: edited_lines(document, table_of_lines(document, options), edit),
    )


JSON_LINES = Format(
    "jsonl",
    lambda document: document.looks_like_json and document.is_json_lines,
    _read_lines,
    _write_lines,
)
