"""Read any other JSON: flat, nested, step-first, lists of numbers, lists of records."""

import copy
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bot.errors import NoMetrics
from bot.model import SCALAR, Metric, Row, Run, Unchecked, default_rule
from bot.model.packed import Array
from bot.readers import bookkeeping, omissions, repeats, settings, sweeps, units, values, verdicts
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


def _may_be_metric(key: str) -> bool:
    return not (values.is_setting(key) or bookkeeping.is_bookkeeping(key))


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
        if bookkeeping.is_media(values.at(node, "_type")) or bookkeeping.is_bookkeeping(key):
            omissions.leave_out(self.run, "/".join(path), omissions.BOOKKEEPING)
        elif isinstance(node, list):
            self._visit_list(parent, key, path)
        elif isinstance(node, dict):
            steps = values.steps(node)
            if steps is not None and _mostly_points(node.values(), key or "loss"):
                keys = None if self._is_sweep(node, key, [key or "loss"]) else steps
                self._series(parent, key, path, keys, node.values(), partial(values.rekeyed, node))
                return
            stepped = {k: v for k, v in node.items() if values.step(k) is not None}
            names = (name for fields in stepped.values() for name in fields)
            are_objects = all(isinstance(value, dict) for value in stepped.values())
            if not are_objects or self._is_sweep(stepped, key, names):
                stepped = {}
            if stepped:
                self._step_first(node, stepped, path)
            self._visit_object(node, [k for k in node if k not in stepped], path)

    def _is_sweep(self, keys: Collection[str], above: str, names: Iterable[str]) -> bool:
        sizes = None if self.options.plain else values.steps(keys)
        return sizes is not None and sweeps.is_sweep(sizes, above, names)

    def _visit_object(self, node: dict[str, Any], keys: list[str], path: Path) -> None:
        row = "/".join(path)
        self.objects[row] = node
        described = self.run.rows.setdefault(row, Row(node)).settings
        unit_fields = [key for key in keys if units.is_unit_field(key)]
        ids = [] if self.options.plain else [key for key in keys if bookkeeping.is_random_id(key)]
        numbered = {key: f"#{number}" for number, key in enumerate(ids, 1)}
        self.run.random_ids.update(ids)
        for key in keys:
            value = node[key]
            verdicts.note(self.run, key, value, row)
            if isinstance(value, dict | list) and value:
                self._visit(node, key, (*path, numbered.get(key, key)))
            elif values.is_clock(key, [value]) or key == "step":
                omissions.leave_out(self.run, key, omissions.CLOCK)
            elif bookkeeping.is_version(key, value, path[-1] if path else ""):
                omissions.leave_out(self.run, key, omissions.SETTING)
                described[key] = settings.as_text(value)
            elif _may_be_metric(key) and (number := values.number(value)) is not None:
                metric = self._claim(Metric(key, shape="table"), self._write_numbers)
                metric.values[row] = number
                if unit := units.stated(key, node, unit_fields):
                    metric.units[row] = unit
            else:
                omissions.pass_over(self.run, key, value)
                if settings.describes_the_run(key, value):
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
            if repeats.series_in(steps, np.array([*map(values.number, cells)], float)):
                reason = "has several numbers at a step, and only the last is compared; name each"
                self.run.unchecked.append(Unchecked("steps", "/".join(path) or "loss", reason))
        elif path and all(item is None for item in node):
            omissions.pass_over(self.run, "/".join(path), node)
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
        steps: Array | None,
        cells: Collection[Any],
        encode: Callable[[Metric], Any],
    ) -> None:
        """With no `steps`, it is a sweep, whose keys name rows."""

        def write(edit: Edit) -> None:
            [metric] = edit.metrics.values()
            if metric.values:
                parent[key] = encode(metric)
            else:
                del parent[key]

        metric = self._claim(Metric("/".join(path) or "loss"), write)
        if steps is None:
            metric.shape = "table"
            values.fill(metric, parent[key].items(), self.document)
        else:
            values.fill_series(metric, steps, cells, self.document)
        if unit := units.stated(key, parent, [k for k in parent if units.is_unit_field(k)]):
            metric.units = dict.fromkeys(metric.values if steps is None else [SCALAR], unit)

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
            for index, item in enumerate(items, 1):
                row = "/".join([*path, str(item.get("name", index))])
                for name, value in item.items():
                    verdicts.note(self.run, name, value, row)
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
        self.run.failures |= listed.failures
        self.run.random_ids |= listed.random_ids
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
