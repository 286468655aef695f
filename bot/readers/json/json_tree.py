"""Read any other JSON: flat, nested, step-first, lists of numbers, lists of records."""

import copy
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bot.errors import NoMetrics
from bot.model import SCALAR, Metric, Row, Run, default_rule
from bot.model.packed import Array
from bot.readers import omissions, settings, units, values
from bot.readers.base import Edit, Format, ReadOptions
from bot.readers.document import Document
from bot.readers.json import json_edit
from bot.readers.tables.json_records import edited_objects, table_of

Path = tuple[str, ...]
Writer = Callable[[Edit], None]


def _is_point(value: Any) -> bool:
    return values.number(value) is not None or values.not_logged(value)


def _mostly_points(items: Any, name: str) -> bool:
    """A stray word among numbers is an error to report, but words with a stray number are text."""
    if {int, float}.issuperset(map(type, items)):
        return len(items) > 0
    words = sum(not _is_point(item) for item in items)
    if words and default_rule(name).kind == "other":
        return sum(type(item) in (int, float) for item in items) > words
    numbers = sum(values.number(item) is not None for item in items)
    return len(items) > 0 and numbers >= words


def _is_step_and_value(item: Any) -> bool:
    return isinstance(item, list) and len(item) == 2 and values.step(item[0]) is not None


def _describes_the_run(key: str, value: Any) -> bool:
    if key.endswith(" margin") or settings.is_incidental(key):
        return False
    is_word = isinstance(value, str) and len(value) <= 80 and not values.not_logged(value)
    return values.is_setting(key) or is_word or isinstance(value, bool)


def _is_text(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(_is_text, value))
    return isinstance(value, str) and not _is_point(value)


def _relisted(old: list[Any], metric: Metric) -> list[Any]:
    return values.relisted(old, metric.values, range(1, max(len(old), *metric.values) + 1))


class _Tree:
    """A tree finds the metrics, and for each the function that writes it back."""

    def __init__(self, content: Any, document: Document, options: ReadOptions) -> None:
        self.root = {"": content}
        self.document, self.options = document, options
        self.run = Run()
        self.writers: dict[str, Writer] = {}
        self.tables: list[tuple[bool, set[str], Writer]] = []  # is it a series; its rows
        self.objects: dict[str, dict[str, Any]] = {}  # by row
        self.remarks: list[tuple[dict[str, Any], str]] = []  # text that no report shows
        self._visit(self.root, "", ())

    def _visit(self, parent: dict[str, Any], key: str, path: Path) -> None:
        node = parent[key]
        if isinstance(node, list):
            self._visit_list(parent, key, path)
        elif isinstance(node, dict):
            steps = values.steps(node)
            if steps is not None and _mostly_points(node.values(), key or "loss"):
                self._series(parent, key, path, steps, node.values(), partial(values.rekeyed, node))
                return
            stepped = {k: v for k, v in node.items() if values.step(k) is not None}
            if not all(isinstance(value, dict) for value in stepped.values()):
                stepped = {}
            if stepped:
                self._step_first(node, stepped, path)
            self._visit_object(node, [k for k in node if k not in stepped], path)

    def _visit_object(self, node: dict[str, Any], keys: list[str], path: Path) -> None:
        row = "/".join(path)
        self.objects[row] = node
        described = self.run.rows.setdefault(row, Row(node)).settings
        unit_fields = [key for key in keys if units.is_unit_field(key)]
        for key in keys:
            value = node[key]
            if isinstance(value, dict | list) and value:
                self._visit(node, key, (*path, key))
            elif values.is_clock(key) or key == "step":
                omissions.leave_out(self.run, key, omissions.CLOCK)
            elif not values.is_setting(key) and (number := values.number(value)) is not None:
                metric = self._claim(Metric(key, shape="table"), self._write_numbers)
                metric.values[row] = number
                if unit := units.stated(key, node, unit_fields):
                    metric.units[row] = unit
            else:
                omissions.pass_over(self.run, key, value)
                if _describes_the_run(key, value):
                    described[key] = settings.as_text(value)
                elif _is_text(value) and key not in unit_fields:
                    self.remarks.append((node, key))

    def _visit_list(self, parent: dict[str, Any], key: str, path: Path) -> None:
        node = parent[key]
        if node and all(isinstance(item, dict) for item in node):
            self._records(node, path, lambda items: parent.__setitem__(key, items))
        elif node and all(map(_is_step_and_value, node)):
            steps, cells = np.array([values.step(step) for step, _ in node]), [v for _, v in node]
            self._series(parent, key, path, steps, cells, lambda m: [*map(list, m.values.items())])
        elif _mostly_points(node, key or "loss") and not values.is_setting(key):
            steps = np.arange(1, len(node) + 1)
            self._series(parent, key, path, steps, node, partial(_relisted, node))
        else:
            omissions.pass_over(self.run, "/".join(path), node)
            if path and _is_text(node):
                self.remarks.append((parent, key))

    def _series(
        self,
        parent: dict[str, Any],
        key: str,
        path: Path,
        steps: Array,
        cells: Collection[Any],
        encode: Callable[[Metric], Any],
    ) -> None:
        def write(edit: Edit) -> None:
            [metric] = edit.metrics.values()
            if metric.values:
                parent[key] = encode(metric)
            else:
                del parent[key]

        metric = self._claim(Metric("/".join(path) or "loss"), write)
        values.fill_series(metric, steps, cells, self.document)
        if unit := units.stated(key, parent, [k for k in parent if units.is_unit_field(k)]):
            metric.units[SCALAR] = unit

    def _step_first(self, node: dict[str, Any], stepped: dict[str, Any], path: Path) -> None:
        def store(items: list[dict[str, Any]]) -> None:
            steps = {str(item.pop("step")): item for item in items}
            new = {k: steps.pop(k, v) for k, v in node.items() if k in steps or k not in stepped}
            node.clear()
            node.update(new | steps)

        self._records([fields | {"step": k} for k, fields in stepped.items()], path, store)

    def _records(self, items: list[Any], path: Path, store: Callable[[list[Any]], None]) -> None:
        try:
            table = table_of(items, self.document, self.options)
        except NoMetrics:
            for item in items:
                for name, value in item.items():
                    omissions.pass_over(self.run, name, value)
            return
        listed = table.read()
        # Two lists may hold the same names, such as a loss under `train` and under `eval`.
        above = "/".join(path) + "/" if listed.metrics.keys() & self.run.metrics.keys() else ""

        def write(edit: Edit) -> None:
            own = (replace(m, name=m.name.removeprefix(above)) for m in edit.metrics.values())
            store(edited_objects(items, table, Edit({m.label: m for m in own}, edit.run)))

        for metric in listed.metrics.values():
            self._claim(replace(metric, name=above + metric.name), write)
        if not (table.is_series and SCALAR in self.run.rows):  # the object's own settings stand
            self.run.rows |= listed.rows
        self.run.unchecked += [e for e in listed.unchecked if e not in self.run.unchecked]
        self.run.left_out |= listed.left_out
        self.run.keys = self.run.keys or listed.keys
        self.tables.append((table.is_series, set(listed.rows), write))

    def _claim(self, metric: Metric, writer: Writer) -> Metric:
        if self.writers.setdefault(metric.label, writer) != writer:
            raise self.document.error(f"`{metric.label}` stands in two places, in two shapes")
        return self.run.add(metric)

    def _write_numbers(self, edit: Edit) -> None:
        for name, metric in edit.metrics.items():
            old = self.run.metrics.get(name, Metric(name)).values
            for row in old.keys() - metric.values.keys():
                del self.objects[row][name]
            for row, value in metric.values.items():
                home = self._object(row, edit.run)
                sample = home.get(name, edit.run.rows.get(row, Row()).record.get(name))
                home[name] = values.like(sample, value)

    def _object(self, row: str, run: Run) -> dict[str, Any]:
        if row not in self.objects:
            above, _, key = row.rpartition("/")
            if not row or key in self._object(above, run):
                raise self.document.error(f"there is no place in it for the row `{row}`")
            record = run.rows.get(row, Row()).record
            fields = {k: v for k, v in record.items() if isinstance(v, str) or values.is_setting(k)}
            self.objects[row] = self.objects[above][key] = fields
        return self.objects[row]

    def _write_new_series(self, edit: Edit) -> None:
        for label, metric in edit.metrics.items():
            counted = list(metric.values) == list(range(1, len(metric.values) + 1))
            by_step = {str(step): value for step, value in metric.values.items()}
            above, _, key = label.rpartition("/")
            above, key = (above, key) if above and above in self.objects else ("", label)
            self._object(above, edit.run)[key] = (
                list(metric.values.values()) if counted else by_step
            )

    def _writer_for_new(self, metric: Metric) -> Writer:
        for is_series, rows, writer in self.tables:
            if is_series if metric.shape != "table" else rows & metric.values.keys():
                return writer
        return self._write_numbers if metric.shape == "table" else self._write_new_series

    def apply(self, edit: Edit) -> Any:
        batches: dict[Writer, dict[str, Metric]] = {}
        for label, metric in edit.metrics.items():
            writer = self.writers.get(label) or self._writer_for_new(metric)
            batches.setdefault(writer, {})[label] = metric
        for writer, metrics in batches.items():
            writer(Edit(metrics, edit.run))
        for row, node in self.objects.items():
            settings.copy(edit.run.rows.get(row), node)
        return self.root.get("", {})


def _read(document: Document, options: ReadOptions) -> Run:
    if document.json is None:
        raise document.error("not one JSON document")
    run = _Tree(document.json, document, options).run
    if document.json and not run.metrics:
        raise NoMetrics(f"`{document.name}` is JSON, but holds no metrics.")
    return run


def _write(document: Document, edit: Edit, options: ReadOptions) -> str:
    tree = _Tree(copy.deepcopy(document.json), document, options)
    return json_edit.rewrite(document.text, tree.apply(edit))


def _trim(document: Document, options: ReadOptions) -> str:
    tree = _Tree(copy.deepcopy(document.json), document, options)
    for home, key in tree.remarks:
        del home[key]
    return json_edit.rewrite(document.text, tree.root[""]) if tree.remarks else document.text


FORMAT = Format("json", lambda document: document.json is not None, _read, _write, _trim)
