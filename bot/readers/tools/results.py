"""Read and rewrite a tool's JSON file that has one record for each result."""

import copy
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from bot.model import Metric, Row, RuleKeys, Run, default_rule
from bot.readers import omissions, settings, values, verdicts
from bot.readers.base import Edit, Format, ReadOptions, open_document
from bot.readers.document import Document
from bot.readers.json import json_edit
from bot.readers.tools import gating

Record = dict[str, Any]


class Results(NamedTuple):
    records: dict[str, Record]  # by row
    keys: tuple[str, ...] = ()  # the fields that name a row


class Tool(ABC):
    """`content` is a whole file, as `load` gives it."""

    name: str
    sections: tuple[str, ...] = ()  # objects in a record whose numbers count, as `stats/median`
    unit_field: str | None = None

    @abstractmethod
    def detect(self, document: Document) -> bool: ...

    @abstractmethod
    def results(self, content: Any, options: ReadOptions) -> Results: ...

    @abstractmethod
    def with_records(self, content: Any, records: dict[str, Record]) -> Any:
        """Return the content with these records in place of its own."""

    @abstractmethod
    def rule(self, name: str, row: str, record: Record, content: Any) -> RuleKeys:
        """Say how this number is judged, if it is a metric or a rule names it."""

    @abstractmethod
    def is_metric(self, name: str) -> bool: ...

    @abstractmethod
    def identity(self, record: Record, keys: Sequence[str]) -> Record:
        """Return what a golden keeps of a record, beside its metrics."""

    def frame(self, content: Any) -> Any:
        """Return what a golden keeps of the file, beside its records."""
        return {}

    def describe(self, run: Run, content: Any, options: ReadOptions) -> None:
        """Add the settings of the rows, and whether they are valid."""
        return

    def adopt(self, content: Any, ran: Any, rows: Iterable[str]) -> None:
        """Copy from the run's file what it says of these rows outside their records."""
        return

    def load(self, document: Document) -> Any:
        return document.json

    def dump(self, content: Any, document: Document) -> str:
        return json_edit.rewrite(document.text, content)

    def as_format(self) -> Format:
        return Format(self.name, self.detect, self._read, self._write, self._trim)

    def _fields(self, record: Record) -> Iterator[tuple[str, Any]]:
        for name, value in record.items():
            if name in self.sections and isinstance(value, dict):
                yield from ((f"{name}/{inner}", number) for inner, number in value.items())
            else:
                yield name, value

    def _place(self, record: Record, name: str) -> tuple[Record, str]:
        section, _, inner = name.partition("/")
        if section in self.sections and inner:
            return record.setdefault(section, {}), inner
        return record, name

    def _read(self, document: Document, options: ReadOptions) -> Run:
        if not self.detect(document):
            raise document.error(f"it is not what {self.name} writes")
        content = self.load(document)
        records, keys = self.results(content, options)
        run = Run(keys=keys, own_rules=True)
        rules: dict[str, dict[str, RuleKeys]] = {}  # by metric, then by row
        for row, record in records.items():
            run.rows[row] = Row(record)
            for name, value in self._fields(record):
                if not isinstance(value, list):  # lost requests are for the tool's own rules
                    verdicts.note(run, name, value, row)
                number = values.number(value)
                if number is not None and (self.is_metric(name) or gating.is_named(name, options)):
                    metric = run.add(Metric(name, shape="table"))
                    metric.values[row] = number
                    if isinstance(unit := record.get(self.unit_field or ""), str):
                        self.note_unit(metric, row, unit)
                    rule = gating.under_rules(name, self.rule(name, row, record, content), options)
                    rules.setdefault(name, {})[row] = rule
                elif number is not None:
                    omissions.leave_out(run, name, gating.ONLY_IF_NAMED)
                elif self._is_due(name, row, record, content):
                    label = f"{name}/{row}" if row else name
                    omissions.leave_unchecked(run, label, omissions.NO_NUMBER)
                else:
                    omissions.leave_out(run, name, "it is no number")
        for name, by_row in rules.items():
            run.metrics[name].rule = _one_rule(by_row)
        self.describe(run, content, options)
        if isinstance(content, dict) and isinstance(held := self.with_records({}, records), dict):
            for name in sorted(content.keys() - held.keys()):
                self._leave_out_beside(run, name, content[name])
        return run

    def _is_due(self, name: str, row: str, record: Record, content: Any) -> bool:
        """Tell whether a number that would gate belongs here. Goodput is null unless asked for."""
        if not self.is_metric(name) or "goodput" in name:
            return False
        return self.rule(name, row, record, content).get("gate", False)

    def _leave_out_beside(self, run: Run, name: str, value: Any) -> None:
        """A job may add a measurement of its own to the tool's file."""
        if values.number(value) is not None and default_rule(name).kind not in ("other", "time"):
            reason = f"is not among the results of {self.name}; save it in a file of its own"
            omissions.leave_unchecked(run, name, reason)
        else:
            omissions.leave_out(run, name, "it is not among the results")

    def note_unit(self, metric: Metric, row: str, unit: str) -> None:
        metric.units[row] = unit

    def _slim(self, record: Record, keys: Sequence[str], names: Iterable[str]) -> Record:
        slim, fields = self.identity(record, keys), dict(self._fields(record))
        for name in names:
            if values.number(fields.get(name)) is not None:
                home, field = self._place(slim, name)
                home[field] = fields[name]
        return slim

    def _trim(self, document: Document, options: ReadOptions) -> str:
        content, names = self.load(document), self._read(document, options).metrics
        records, keys = self.results(content, options)
        slim = {row: self._slim(record, keys, names) for row, record in records.items()}
        trimmed = self.with_records(self.frame(content), slim)
        style = json_edit.Style(indent="  ", ending="\n")
        if is_lines(document) and isinstance(trimmed, list):
            return "".join(style.dump(record, None) + "\n" for record in trimmed)
        return style.dump(trimmed) + style.ending

    def _write(self, document: Document, edit: Edit, options: ReadOptions) -> str:
        content = copy.deepcopy(self.load(document))
        records, keys = self.results(content, options)
        before, golden = set(records), self._read(document, options)
        for name, metric in edit.metrics.items():
            old = golden.metrics.get(name, Metric(name)).values
            for row in old.keys() - metric.values.keys():
                home, field = self._place(records[row], name)
                del home[field]
            for row, value in metric.values.items():
                ran = edit.run.rows.get(row, Row()).record
                if row not in records:
                    if edit.run.format != self.name:
                        raise document.error(f"there is no place in it for the row `{row}`")
                    records[row] = self.identity(dict(ran), keys)
                home, field = self._place(records[row], name)
                home[field] = values.like(home.get(field, ran.get(field)), value)
        for row, record in records.items():
            settings.copy(edit.run.rows.get(row), record)
        metrics = (golden.metrics | edit.metrics).values()
        measured = {row for metric in metrics for row in metric.values}
        lost = {row for metric in golden.metrics.values() for row in metric.values} - measured
        if lost or records.keys() != before:
            kept = {row: record for row, record in records.items() if row not in lost}
            content = self.with_records(content, kept)
        if edit.run.format == self.name and edit.run.content:
            moved = {label for label, row in edit.run.rows.items() if row.settings}
            ran_file = open_document(edit.run.source, edit.run.content, options)
            self.adopt(content, self.load(ran_file), sorted(moved | (records.keys() - before)))
        return self.dump(content, document)


def is_lines(document: Document) -> bool:
    """One line in a `.jsonl` file may be joined by more."""
    is_one_line = document.first_record is not None and "\n" not in document.text.strip()
    return document.is_json_lines or (is_one_line and document.name.endswith(".jsonl"))


def _one_rule(by_row: dict[str, RuleKeys]) -> RuleKeys:
    """Return the keys that all rows share, and under `rows` the rest."""
    first, *others = (dict(rule) for rule in by_row.values())
    shared: Any = {k: v for k, v in first.items() if all(other.get(k) == v for other in others)}
    rows = {row: rule for row, rule in by_row.items() if rule != shared}
    rule: RuleKeys = shared | {"rows": rows} if rows else shared
    return rule


def numbered(labels: Iterable[str]) -> list[str]:
    """Tell the repeats of a label apart, as `label #2`."""
    seen: Counter[str] = Counter()
    unique = []
    for label in labels:
        seen[label] += 1
        unique.append(label if seen[label] == 1 else f"{label} #{seen[label]}".strip())
    return unique


def objects_in(node: Any) -> list[Record]:
    return [item for item in node if isinstance(item, dict)] if isinstance(node, list) else []


def only(record: Record, fields: Iterable[str]) -> Record:
    wanted = set(fields)
    return {name: value for name, value in record.items() if name in wanted}
