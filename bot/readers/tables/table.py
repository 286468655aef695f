"""Turn columns into metrics, and edited metrics into changed cells, for every tabular format."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bot.model import SCALAR, Key, Metric, Row, Run, default_rule
from bot.model.packed import Array, ascends, look_up, series_of
from bot.readers import bookkeeping, omissions, repeats, settings, units, values, verdicts
from bot.readers.base import Edit
from bot.readers.document import Document
from bot.readers.tables.columns import (
    BLANK,
    EXACT,
    SPELLED,
    WHOLE,
    WORD,
    Column,
    Columns,
    Record,
    label,
    numbered,
)
from bot.readers.tables.roles import Roles
from bot.text import shorten

GONE: Any = object()  # in place of a cell that an edit removes
_CELLS_A_SERIES = 4  # it counts as so many against the limit


@dataclass
class Changes:
    cells: dict[int, dict[str, Any]] = field(default_factory=lambda: defaultdict(dict))  # by row
    removed: set[int] = field(default_factory=set)
    added: list[dict[str, Any]] = field(default_factory=list)


class _Found(NamedTuple):
    """This is where a metric's numbers stand."""

    metric: Metric  # an empty one, which names it
    column: str
    places: Array | slice  # in the column


class Table:
    def __init__(
        self,
        columns: Columns,
        roles: Roles,
        document: Document,
        line_of: Callable[[int], int] | None = None,
    ) -> None:
        self.columns, self.roles, self.document, self._line_of = columns, roles, document, line_of
        self.is_series = bool(roles.step) or roles.counted
        self._measured = set(roles.metrics)

    @cached_property
    def last_record(self) -> Record:
        return dict(self.columns.record(self.columns.length - 1))

    @cached_property
    def _labels(self) -> Array:
        return np.fromiter(self.columns.labels(self.roles.keys), object)

    @cached_property
    def _steps(self) -> tuple[Array, Array]:
        """These are each row's step, and whether it has one."""
        length = self.columns.length
        if self.roles.step is None:
            return np.arange(1, length + 1), np.ones(length, bool)
        steps, known = np.zeros(length, np.int64), np.zeros(length, bool)
        if column := self.columns.get(self.roles.step):
            numbers = column.numbers
            whole = (
                (column.kinds <= WHOLE) & (np.abs(numbers) < EXACT) & (numbers == numbers.round())
            )
            steps[column.rows[whole]], known[column.rows[whole]] = numbers[whole], True
            for row, cell in zip(column.rows[~whole], column.cells(~whole), strict=True):
                if (step := values.step(cell)) is not None:
                    steps[row], known[row] = step, True
        return steps, known

    @cached_property
    def _repeats_steps(self) -> bool:
        return bool(self.roles.step) and not self.roles.restarts and not ascends(self._steps[0])

    @cached_property
    def _described(self) -> dict[int, str]:
        """In a table of `name, value` rows, these rows hold no metric. Each has its name."""
        if not self.roles.name or self.is_series:
            return {}
        column, names = self.columns[self.roles.metrics[0]], self.columns.texts(self.roles.name)
        cells = zip(column.rows.tolist(), column.cells(), strict=True)
        has_metric = any(default_rule(name).kind != "other" for name in names)
        return {
            row: names[row]
            for row, cell in cells
            if _describes(names[row], cell)
            or (has_metric and bookkeeping.is_version(names[row], cell))
        }

    def _points(self, found: _Found) -> tuple[Array, Array, Array]:
        """Return the metric's rows, its steps or labels, and its numbers."""
        column = self.columns[found.column]
        rows, keys = column.rows[found.places], self._steps[0] if self.is_series else self._labels
        return rows, keys if len(rows) == len(keys) else keys[rows], column.numbers[found.places]

    def _metrics(self) -> list[_Found]:
        """Return them in the order in which the file first has a number of each."""
        roles = self.roles
        measured = [name for name in roles.metrics if name in self.columns]
        self._refuse_bad_cells(measured)
        names = self.columns.texts(roles.name) if roles.name else None
        by_row = self.is_series and bool(roles.keys)
        naming = [*([names] if names else []), *([list(self._labels)] if by_row else [])]
        groups = numbered(list(zip(*naming, strict=True))) if naming else None
        found: list[tuple[int, _Found]] = []
        for name in measured:
            column = self.columns[name]
            chosen = column.kinds <= SPELLED
            if self._described:
                chosen &= ~np.isin(column.rows, list(self._described))
            for index, places in self._series(column, _split(chosen, column.rows, groups)):
                first = int(column.rows[places][0])
                metric = Metric(names[first] if names else name)
                if not self.is_series:
                    metric.shape, metric.ranked = "table", roles.ranked
                else:
                    row = self._labels[first] if by_row else None
                    metric.row = repeats.row_of(row or None, index)
                if roles.unordered:
                    metric.rule = {"reduce": "steps", "warmup": None}
                found.append((first, _Found(metric, name, places)))
                if len(found) * _CELLS_A_SERIES > self.document.limits.cells:
                    raise self.document.past_limit("cells")
        return [each for _, each in sorted(found, key=lambda pair: pair[0])]

    def _series(
        self, column: Column, groups: Iterator[Array | slice]
    ) -> Iterator[tuple[int, Array | slice]]:
        """Yield each group's places, as several series if it has several numbers at each step."""
        for places in groups:
            several = None
            if self._repeats_steps:
                steps = self._steps[0][column.rows[places]]
                several = repeats.series_in(steps, column.numbers[places])
            if several:
                every = np.arange(len(column.rows))[places]
                yield from enumerate(every[own] for own in several)
            else:
                yield 0, places

    def _refuse_bad_cells(self, measured: Sequence[str]) -> None:
        """Name the first word among numbers, or the first number that has no step."""
        stepless = ~self._steps[1] if self.is_series else np.zeros(self.columns.length, bool)
        faults = []
        for name in measured:
            column = self.columns[name]
            bad = (column.kinds == WORD) | (stepless[column.rows] & (column.kinds != BLANK))
            for place in np.flatnonzero(bad).tolist() if bad.any() else ():
                row = column.rows.item(place)
                if row not in self._described and not _is_failure(column.cell(place)):
                    faults.append((row, name))
                    break
        if not faults:
            return
        row, name = min(faults, key=lambda fault: fault[0])
        record = self.columns.record(row)
        if values.number(record[name]) is None:
            problem = f"`{name}` holds `{shorten(str(record[name]), 40)}`, which is no number"
            raise self._error(f"{problem}. If it names rows, add it to `table.keys`", row)
        cell = record.get(self.roles.step or "")
        shown = "is blank" if cell is None else f"holds `{shorten(str(cell), 40)}`"
        raise self._error(f"`{self.roles.step}` {shown}, and must be a whole number", row)

    def _error(self, problem: str, row: int) -> Exception:
        if self._line_of:
            return self.document.error(problem, self._line_of(row))
        return self.document.error(f"in record {row + 1}, {problem}")

    def read(self) -> Run:
        run = Run(keys=self.roles.keys)
        unit_fields = [name for name in self.columns if units.is_unit_field(name)]
        unit_groups = self.columns.groups(unit_fields) if unit_fields else None
        for found in self._metrics():
            rows, keys, numbers = self._points(found)
            metric = run.add(found.metric)
            if self.is_series and not metric.values:
                metric.values = series_of(keys, numbers)
            else:
                metric.values.update(zip(keys.tolist(), numbers.tolist(), strict=True))
            if unit_groups is not None:
                self._read_units(metric, found, unit_fields, unit_groups[rows])
        self._read_settings(run)
        self._read_described(run)
        self._read_failures(run)
        self._account(run)
        return run

    def _read_described(self, run: Run) -> None:
        for row, name in self._described.items():
            cell, own = self.columns.record(row)[self.roles.metrics[0]], self._labels[row]
            verdicts.note(run, name, cell, own)
            omissions.pass_over(run, name, cell)
            if settings.describes_the_run(name, cell):
                home = run.rows[own]
                texts = home.settings | {name: settings.as_text(cell)}
                run.rows[own] = Row({**home.record, name: cell}, texts)

    def _read_failures(self, run: Run) -> None:
        for name, column in self.columns.items():
            is_measured = name in self._measured
            if name in self.roles.keys or verdicts.is_outcome_of_episode(name, self.columns):
                continue
            if values.is_exit_code(name):
                places = np.flatnonzero(column.numbers != 0)
            elif any(_is_failure(w) or verdicts.says_failed(name, w) for w in _words(name, column)):
                places = np.flatnonzero(column.kinds == WORD)
            else:
                continue
            for row, cell in zip(column.rows[places].tolist(), column.cells(places), strict=True):
                if row in self._described:
                    continue
                if _is_failure(cell) if is_measured else verdicts.says_failed(name, cell):
                    own = str(row + 1) if self.roles.unordered else self._labels[row]
                    if (own, name) not in run.failures:
                        run.failures[own, name] = verdicts.sentence(name, cell, own)

    def _read_units(self, metric: Metric, found: _Found, fields: list[str], groups: Array) -> None:
        """Rows of one group have the same cells in the unit `fields`."""
        rows, keys, _ = self._points(found)
        _, firsts, groups = np.unique(groups, return_index=True, return_inverse=True)
        records = map(self.columns.record, rows[firsts].tolist())
        stated = [units.stated(found.column, record, fields) for record in records]
        for index in sorted(firsts) if self.is_series else range(len(rows)):
            if unit := stated[groups[index]]:
                first = metric.units.setdefault(SCALAR if self.is_series else keys[index], unit)
                if first != unit:
                    problem = f"`{metric.label}` is in `{unit}`, and earlier in `{first}`"
                    raise self._error(f"{problem}. Use one unit", int(rows[index]))

    def _read_settings(self, run: Run) -> None:
        """The settings of a series are the columns that say the same at every step."""
        if not self.is_series:
            texts = {name: self.columns.texts(name) for name in self.roles.settings}
            for row, name in enumerate(self._labels):
                own = {setting: cells[row] for setting, cells in texts.items()}
                run.rows[name] = Row(self.columns.record(row), own)
            return
        shared = {}
        for name in self.roles.settings:
            cells = [cell for cell in self.columns[name].cells() if cell is not None]
            if cells and all(cell == cells[0] for cell in cells):
                shared[name] = cells[0]
        if shared:
            run.rows[SCALAR] = Row(shared, {n: settings.as_text(v) for n, v in shared.items()})

    def _account(self, run: Run) -> None:
        """Say why each other column is no metric."""
        roles = self.roles
        for name, column in self.columns.items():
            if name == roles.step:
                omissions.leave_out(run, name, "it is the step")
            elif name in roles.keys or name == roles.name:
                omissions.leave_out(run, name, omissions.NAMES_ROWS)
            elif name in roles.bookkeeping:
                omissions.leave_out(run, name, omissions.BOOKKEEPING)
                if len(words := column.words()) > 1:
                    ids = words if roles.unordered else filter(bookkeeping.is_random_id, words)
                    run.random_ids.update(ids)
            elif name not in self._measured:
                sample = column.cell(int((column.kinds != BLANK).argmax()))
                if values.number(sample) is None:
                    omissions.pass_over(run, name, sample)
                else:
                    reason = omissions.SETTING if name in roles.settings else omissions.CLOCK
                    omissions.leave_out(run, name, reason)
        if roles.name:
            names = np.fromiter(self.columns.texts(roles.name), object)
            for name in dict.fromkeys(np.delete(names, self.columns[roles.metrics[0]].logged)):
                omissions.pass_over(run, name, None)

    def edit(self, edit: Edit) -> Changes:
        changes, found = Changes(), self._metrics()
        for name, metric in edit.metrics.items():
            if metric.values and self.is_series == (metric.shape == "table"):
                raise self.document.error(f"steps and rows do not mix, so it cannot hold `{name}`")
        lacking, thinned = dict(edit.metrics), set[int]()
        for each in found:
            if new := edit.metrics.get(name := each.metric.label):
                thinned.update(self._change_numbers(changes, each, new))
                lacking[name] = self._not_yet_there(each, lacking[name])
        self._add_numbers(changes, [m for m in lacking.values() if m.values], edit.run)
        self._copy_settings(changes, edit.run)
        measured = {*self.roles.metrics, *(metric.name for metric in edit.metrics.values())}
        for row in thinned:
            left = {**self.columns.record(row), **changes.cells[row]}
            if all(left.get(name) in (None, GONE) for name in measured):
                changes.removed.add(row)
                del changes.cells[row]
        return changes

    def _change_numbers(self, changes: Changes, found: _Found, new: Metric) -> list[int]:
        """Replace or remove the numbers that are there. Return the rows that lost one."""
        column, (rows, keys, old) = self.columns[found.column], self._points(found)
        if self.is_series:
            kept, numbers = look_up(new.values, keys)
        else:
            kept = np.array([key in new.values for key in keys])
            numbers = np.array([new.values.get(key, np.nan) for key in keys], float)
        moved = kept & (numbers != old) & ~(np.isnan(numbers) & np.isnan(old))
        if not (self.is_series and ascends(keys)):  # of a repeated step, the later row stands
            last = {key: index for index, key in enumerate(keys.tolist())}
            moved &= np.isin(np.arange(len(keys)), list(last.values()))
        cells = column.cells(column.rows.searchsorted(rows[moved]))
        written = map(values.like, cells, numbers[moved].tolist())
        for row, cell in zip(rows[moved].tolist(), written, strict=True):
            changes.cells[row][found.column] = cell
        thinned: list[int] = rows[~kept].tolist()
        for row in thinned:
            changes.cells[row][found.column] = GONE
        return thinned

    def _not_yet_there(self, found: _Found, new: Metric) -> Metric:
        there = set(self._points(found)[1].tolist())
        return replace(new, values={k: new.values[k] for k in new.values if k not in there})

    def _add_numbers(self, changes: Changes, metrics: list[Metric], run: Run) -> None:
        if not metrics:
            return
        roles = self.roles
        named_by = [column for column in (roles.step, roles.name, *roles.keys) if column]
        old = range(1, self.columns.length + 1) if roles.counted else self.columns.labels(named_by)
        rows: dict[Key, list[int]] = defaultdict(list)
        for row, identity in enumerate(old):
            rows[identity].append(row)
        added: dict[tuple[Key, int], dict[str, Any]] = {}
        for metric in metrics:
            name = roles.metrics[0] if roles.name else metric.name
            cells = self.columns[name].cells() if name in self.columns else []
            sample = next((cell for cell in cells if cell is not None), None)
            earlier = repeats.split_row(metric.row or "")[1]
            for key, value in metric.values.items():
                record = self._new_record(metric, key, run)
                identity = key if roles.counted else label(record, named_by)
                if len(there := rows.get(identity, [])) > earlier:
                    record = changes.cells[there[-1 - earlier]]
                else:
                    record = added.setdefault((identity, earlier), record)
                record[name] = values.like(sample, value)
        changes.added = [added[key] for key in sorted(added, key=lambda key: -key[1])]

    def _copy_settings(self, changes: Changes, run: Run) -> None:
        if not any(row.settings for row in run.rows.values()):
            return
        for record in changes.added:
            name = SCALAR if self.is_series else label(record, self.roles.keys)
            settings.copy(run.rows.get(name), record)
        for row in range(self.columns.length):
            if ran := run.rows.get(SCALAR if self.is_series else self._labels[row]):
                cells = self.columns.record(row)
                old = {name: cells[name] for name in ran.settings if name in cells}
                settings.copy(ran, new := dict(old))
                if moved := {name: cell for name, cell in new.items() if cell is not old[name]}:
                    changes.cells[row] |= moved
                name = self._described.get(row, "")
                if name in ran.settings:
                    column = self.roles.metrics[0]
                    if settings.as_text(cells[column]) != ran.settings[name]:
                        changes.cells[row][column] = ran.record.get(name, ran.settings[name])

    def _new_record(self, metric: Metric, key: Key, run: Run) -> dict[str, Any]:
        """Make a record with no numbers yet. What is no metric comes from the run's own row."""
        roles, last = self.roles, self.last_record
        row = repeats.split_row(metric.row or "")[0] if self.is_series else str(key)
        given = {values.plain_name(k): v for k, v in run.rows.get(row, Row()).record.items()}
        record = {
            name: given[values.plain_name(name)]
            for name in last
            if name not in self._measured
            and name not in run.metrics
            and values.plain_name(name) in given
        }
        for name, cell in zip(roles.keys, row.rsplit("/", len(roles.keys) - 1), strict=False):
            numbered = type(last.get(name)) is int and values.step(cell) is not None
            record.setdefault(name, values.step(cell) if numbered else cell)
        if roles.step:
            record = {roles.step: key} | record
        return record | ({roles.name: metric.name} if roles.name else {})


def _words(name: str, column: Column) -> set[Any]:
    """Return the texts in a column that could tell of a failure."""
    may_tell = column.objects is not None and (
        verdicts.may_be_judged(name) or (column.kinds <= SPELLED).any()
    )
    return column.words() if may_tell else set()


def _is_failure(cell: Any) -> bool:
    return isinstance(cell, str) and verdicts.is_failure_word(cell)


def _describes(name: str, cell: Any) -> bool:
    """A word under a metric's name is a fault to report, unless it is a verdict."""
    if values.is_setting(name) or bookkeeping.is_bookkeeping(name) or values.is_clock(name, [cell]):
        return True
    if values.number(cell) is not None or values.not_logged(cell):
        return False
    return default_rule(name).kind == "other" or verdicts.is_verdict(name, cell)


def _split(chosen: Array, rows: Array, groups: Array | None) -> Iterator[Array | slice]:
    """Yield the chosen places of a column, for one group of rows at a time."""
    if not chosen.any():
        return
    if groups is None:
        yield slice(None) if chosen.all() else np.flatnonzero(chosen)
        return
    places = np.flatnonzero(chosen)
    places = places[groups[rows[places]].argsort(kind="stable")]
    yield from np.split(places, np.flatnonzero(np.diff(groups[rows[places]])) + 1)
