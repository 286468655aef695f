"""Turn records into metrics, and edited metrics into records, for every tabular format."""

from collections.abc import Iterator, Sequence
from typing import Any

from bot.model import SCALAR, Key, Metric, Row, Run
from bot.readers import omissions, settings, units, values
from bot.readers.base import Edit, ReadOptions
from bot.readers.document import Document
from bot.readers.tables import columns
from bot.readers.tables.columns import Columns, Record
from bot.text import shorten

Edited = list[tuple[int | None, dict[str, Any]]]  # each record, with its index if it is old
_Places = dict[tuple[str, Key], int]  # the record that holds a metric's number at a key


class Table:
    def __init__(
        self,
        records: Sequence[Record],
        document: Document,
        options: ReadOptions,
        *,
        lines: Sequence[int] = (),
        may_count: bool = True,
        layout: Columns | None = None,
    ) -> None:
        self.records, self.document, self.lines = records, document, lines
        self.columns = layout or columns.infer(records, document, options, may_count)
        self.is_series = bool(self.columns.step) or self.columns.counted

    def points(self) -> Iterator[tuple[int, str, Metric, Key, float]]:
        """Yield each number's record, its column, an empty metric that names it, and its key."""
        layout = self.columns
        for index, record in enumerate(self.records):
            row, step = columns.label(record, layout.keys), None
            for column in layout.metrics:
                cell = record.get(column)
                if values.not_logged(cell):
                    continue
                if (value := values.number(cell)) is None:
                    problem = f"`{column}` holds `{shorten(str(cell), 40)}`, which is no number"
                    raise self._error(f"{problem}. If it names rows, add it to `table.keys`", index)
                name = settings.as_text(record.get(layout.name)) if layout.name else column
                if self.is_series:
                    step = self._step(index) if step is None else step
                    yield index, column, Metric(name, row=row or None), step, value
                else:
                    metric = Metric(name, shape="table", ranked=layout.ranked)
                    yield index, column, metric, row, value

    def _step(self, index: int) -> int:
        if self.columns.step is None:
            return index + 1
        cell = self.records[index].get(self.columns.step)
        if (step := values.step(cell)) is None:
            shown = "is blank" if cell is None else f"holds `{shorten(str(cell), 40)}`"
            raise self._error(f"`{self.columns.step}` {shown}, and must be a whole number", index)
        return step

    def _error(self, problem: str, index: int) -> Exception:
        if self.lines:
            return self.document.error(problem, self.lines[index])
        return self.document.error(f"in record {index + 1}, {problem}")

    def read(self) -> Run:
        run = Run(keys=self.columns.keys)
        names = dict.fromkeys(name for record in self.records for name in record)
        unit_fields = [name for name in names if units.is_unit_field(name)]
        for index, column, named, key, value in self.points():
            metric = run.add(named)
            metric.values[key] = value
            if unit_fields and (unit := units.stated(column, self.records[index], unit_fields)):
                self._note_unit(metric, key, unit, index)
        if self.is_series:
            self._read_shared_settings(run)
        else:
            for record in self.records:
                texts = {n: settings.as_text(record.get(n)) for n in self.columns.settings}
                run.rows[columns.label(record, self.columns.keys)] = Row(record, texts)
        self._account(run)
        return run

    def _note_unit(self, metric: Metric, key: Key, unit: str, index: int) -> None:
        first = metric.units.setdefault(SCALAR if self.is_series else key, unit)
        if first != unit:
            problem = f"`{metric.label}` is in `{unit}`, and earlier in `{first}`. Use one unit"
            raise self._error(problem, index)

    def _read_shared_settings(self, run: Run) -> None:
        """The settings of a series are the columns that say the same at every step."""
        shared = {}
        for name in self.columns.settings:
            cells = [record[name] for record in self.records if record.get(name) is not None]
            if cells and all(cell == cells[0] for cell in cells):
                shared[name] = cells[0]
        if shared:
            run.rows[SCALAR] = Row(shared, {n: settings.as_text(v) for n, v in shared.items()})

    def _account(self, run: Run) -> None:
        """Say why each other column is no metric."""
        layout = self.columns
        metrics = set(layout.metrics)
        samples: dict[str, Any] = {}
        for record in self.records:
            for name, cell in record.items():
                if values.not_logged(samples.get(name)):
                    samples[name] = cell
        for name, sample in samples.items():
            if name == layout.step:
                omissions.leave_out(run, name, "it is the step")
            elif name in layout.keys or name == layout.name:
                omissions.leave_out(run, name, "it names the rows")
            elif values.number(sample) is not None and name not in metrics:
                reason = omissions.SETTING if name in layout.settings else omissions.CLOCK
                omissions.leave_out(run, name, reason)
            elif name not in metrics:
                omissions.pass_over(run, name, sample)
        if layout.name:
            for record in self.records:
                if values.not_logged(record.get(layout.metrics[0])):
                    omissions.pass_over(run, settings.as_text(record.get(layout.name)), None)

    def edit(self, edit: Edit) -> Edited:
        records: Edited = [(index, dict(record)) for index, record in enumerate(self.records)]
        # Of a repeated step, the later record stands.
        standing = {(metric.label, key): index for index, _, metric, key, _ in self.points()}
        thinned = self._change_numbers(records, edit, standing)
        self._add_numbers(records, edit, standing)
        for _, record in records:
            row = SCALAR if self.is_series else columns.label(record, self.columns.keys)
            settings.copy(edit.run.rows.get(row), record)
        measured = {*self.columns.metrics, *(metric.name for metric in edit.metrics.values())}
        return [
            (index, record)
            for index, record in records
            if index not in thinned or any(record.get(column) is not None for column in measured)
        ]

    def _change_numbers(self, records: Edited, edit: Edit, standing: _Places) -> set[int]:
        """Replace or remove the numbers that are there. Return the records that lost one."""
        thinned = set()
        for index, column, metric, key, _ in self.points():
            if (new := edit.metrics.get(metric.label)) is None:
                continue
            _, record = records[index]
            if key not in new.values:
                del record[column]
                thinned.add(index)
            elif standing[metric.label, key] == index:
                record[column] = values.like(record[column], new.values[key])
        return thinned

    def _add_numbers(self, records: Edited, edit: Edit, standing: _Places) -> None:
        homes = {self._identity(index, record): record for index, record in records}
        samples = {k: v for r in reversed(self.records) for k, v in r.items() if v is not None}
        for label, metric in edit.metrics.items():
            if metric.values and self.is_series == (metric.shape == "table"):
                raise self.document.error(f"steps and rows do not mix, so it cannot hold `{label}`")
            column = self.columns.metrics[0] if self.columns.name else metric.name
            for key, value in metric.values.items():
                if (label, key) in standing:
                    continue
                record = self._new_record(metric, key, edit.run)
                identity = self._identity(key - 1 if self.columns.counted else None, record)
                if identity not in homes:
                    homes[identity] = record
                    records.append((None, record))
                homes[identity][column] = values.like(samples.get(column), value)

    def _identity(self, index: int | None, record: Record) -> Any:
        layout = self.columns
        named_by = [column for column in (layout.step, layout.name, *layout.keys) if column]
        return index if layout.counted else columns.label(record, named_by)

    def _new_record(self, metric: Metric, key: Key, run: Run) -> dict[str, Any]:
        """Make a record with no numbers yet. What is no metric comes from the run's own row."""
        layout = self.columns
        row = (metric.row or "") if self.is_series else str(key)
        given = {values.plain_name(k): v for k, v in run.rows.get(row, Row()).record.items()}
        measured = {*layout.metrics, *run.metrics}
        record = {
            name: given[values.plain_name(name)]
            for name in self.records[-1]
            if name not in measured and values.plain_name(name) in given
        }
        for name, part in zip(layout.keys, row.rsplit("/", len(layout.keys) - 1), strict=False):
            numbered = type(self.records[-1].get(name)) is int and values.step(part) is not None
            record.setdefault(name, values.step(part) if numbered else part)
        if layout.step:
            record = {layout.step: key} | record
        return record | ({layout.name: metric.name} if layout.name else {})
