"""Read Megatron-LM's goldens and the output of `extract`: `{metric: {"values": ...}}`."""

import json
import operator
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import islice, tee
from typing import Any

import numpy as np

from bot.model import SCALAR, Key, Metric, Run, default_rule
from bot.readers import bookkeeping, omissions, values, verdicts
from bot.readers.base import Edit, Format, ReadOptions
from bot.readers.document import Document
from bot.readers.json import json_edit


def _is_entry(entry: Any) -> bool:
    return isinstance(entry, dict) and ("values" in entry or "start_step" in entry)


def _detect(document: Document) -> bool:
    return isinstance(document.json, dict) and any(map(_is_entry, document.json.values()))


def _read(document: Document, options: ReadOptions) -> Run:
    if not _detect(document):
        raise document.error('expected `{"metric": {"values": ...}}`')
    run = Run()
    # Megatron's files have numbers beside their metrics, but in others `accuracy` is one.
    megatrons = any(_is_entry(entry) and "start_step" in entry for entry in document.json.values())
    for name, entry in document.json.items():
        verdicts.note(run, name, entry)
        if _is_entry(entry):
            metric = run.add(_metric(name, entry, document))
            if isinstance(stated := entry.get("units"), dict):
                metric.units = {row: unit for row, unit in stated.items() if isinstance(unit, str)}
            elif isinstance(unit := entry.get("unit"), str):
                metric.units = dict.fromkeys(_unit_rows(metric), unit)
        elif bookkeeping.is_bookkeeping(name):
            omissions.leave_out(run, name, omissions.BOOKKEEPING)
        elif type(entry) in (int, float) and not megatrons and default_rule(name).kind != "other":
            run.add(values.fill(Metric(name, shape="table"), [(SCALAR, entry)], document))
        elif type(entry) in (int, float):
            omissions.leave_out(run, name, "it stands beside the series")
        elif isinstance(entry, dict) and omissions.holds_number(entry):
            for inner in entry:
                omissions.pass_over(run, f"{name}/{inner}", [entry[inner]])
        else:
            omissions.pass_over(run, name, entry)
    return run


def _unit_rows(metric: Metric) -> list[str]:
    return list(metric.values) if metric.shape == "table" else [SCALAR]


def _units(metric: Metric) -> dict[str, Any]:
    """Return `unit` if all the numbers have the same one, else `units` by row."""
    rows = _unit_rows(metric)
    stated = {row: metric.units[row] for row in rows if row in metric.units}
    if len(stated) == len(rows) and len(set(stated.values())) == 1:
        return {"unit": stated[rows[0]]}
    return {"units": stated} if stated else {}


def _metric(name: str, entry: dict[str, Any], document: Document) -> Metric:
    points = entry.get("values")
    if isinstance(points, list):
        points = _flat(points)
        keys = _positions(name, entry, len(points), document)
        metric = Metric(name, positional="start_step" in entry)
        steps = keys.start + keys.step * np.arange(len(keys))
        return values.fill_series(metric, steps, points, document)
    if not isinstance(points, dict):
        raise document.error(f"`values` of `{name}` must be a list, or map steps to numbers")
    has_rows = entry.get("ranks") or entry.get("rows") is True
    if not has_rows and (stepped := values.steps(points)) is not None:
        return values.fill_series(Metric(name), stepped, points.values(), document)
    if "start_step" in entry:
        bad = next(key for key in points if values.step(key) is None)
        raise document.error(f"`{name}` has the step `{bad}`, which is no whole number")
    metric = Metric(name, shape="table", ranked=bool(entry.get("ranks")))
    return values.fill(metric, points.items(), document)


def _flat(points: list[Any]) -> list[Any]:
    return points[0] if len(points) == 1 and isinstance(points[0], list) else points


def _positions(name: str, entry: dict[str, Any], length: int, document: Document) -> range:
    """In a list series, `start_step` is an index into the run's logged points."""
    start, gap = values.step(entry.get("start_step", 0)), values.step(entry.get("step_interval", 1))
    if start is None or gap is None or not (0 <= start < 2**32 and 0 < gap < 2**32):
        raise document.error(f"`start_step` and `step_interval` of `{name}` must be whole numbers")
    return range(start + 1, start + 1 + gap * length, gap)


def _header_and_points(metric: Metric) -> tuple[dict[str, Any], Iterable[tuple[Key, Any]]]:
    """Return the header and the points in order. A long series is not copied."""
    points: Mapping[Key, Any] = metric.values
    if metric.unlogged:
        points = {**dict.fromkeys(metric.unlogged, "nan"), **points}
    if metric.shape == "table":
        return _table_mark(metric) | _units(metric), points.items()
    gaps = _gaps(points)
    if min(gaps, default=0) < 0:
        points = dict(sorted(points.items()))
        gaps = _gaps(points)
    first = next(iter(points), None)
    header = {
        "start_step": first,
        "end_step": None if first is None else first + sum(gap * n for gap, n in gaps.items()),
        # Megatron logs 1, 5, 10: of equally common gaps, the wider is the grid.
        "step_interval": max(gaps, key=lambda gap: (gaps[gap], gap), default=1),
    }
    return header | _units(metric), points.items()


def _table_mark(metric: Metric) -> dict[str, Any]:
    """Rows that are named by numbers, such as sizes, would otherwise be read back as steps."""
    if metric.ranked:
        return {"ranks": True}
    numbered = metric.values and all(values.step(row) is not None for row in metric.values)
    return {"rows": True} if numbered else {}


def _gaps(steps: Iterable[int]) -> Counter[int]:
    before, after = tee(steps)
    return Counter(map(operator.sub, islice(after, 1, None), before))


def entry_for(metric: Metric) -> dict[str, Any]:
    header, points = _header_and_points(metric)
    return header | {"values": {str(key): value for key, value in points}}


def printed(run: Run) -> Iterator[str]:
    """Yield the output of `extract` in pieces. A metric to a line is easy to page through."""
    yield "{"
    for index, (label, metric) in enumerate(run.metrics.items()):
        header, points = _header_and_points(metric)
        opening = json.dumps(header | {"values": {}}).removesuffix("}}")
        if index > 0:
            yield ","
        yield f"\n {json.dumps(label)}: {opening}"
        dumps = json.dumps if metric.shape == "table" else _dumps_steps
        rest, comma = iter(points), ""
        while some := dict(islice(rest, 10_000)):
            yield comma + dumps(some)[1:-1]
            comma = ", "
        yield "}}"
    yield "\n}\n" if run.metrics else "}\n"


def _dumps_steps(points: dict[int, Any]) -> str:
    """Do as `json.dumps` does, which takes three times as long to spell a float."""
    from pydantic_core import to_json

    return to_json(points, inf_nan_mode="constants").decode().replace(":", ": ").replace(",", ", ")


def _write(document: Document, edit: Edit, options: ReadOptions) -> str:
    content = dict(document.json or {})
    for label, metric in edit.metrics.items():
        if not metric.values:
            content.pop(label, None)
        elif _is_entry(content.get(label)):
            content[label] = _updated(content[label], metric, document)
            if metric.units and label in edit.run.metrics:
                content[label] = _with_units(content[label], metric, edit.run.metrics[label])
        elif type(content.get(label)) in (int, float) and list(metric.values) == [SCALAR]:
            content[label] = values.like(content[label], metric.values[SCALAR])
        else:
            content = _inserted(content, label, _new_entry(content, metric), list(edit.run.metrics))
    return json_edit.rewrite(document.text, content)


def _updated(entry: dict[str, Any], metric: Metric, document: Document) -> dict[str, Any]:
    old, new = entry["values"], dict(entry)
    if isinstance(old, list):
        flat = _flat(old)
        keys = _positions(metric.name, entry, len(flat) or len(metric.values), document)
        keys = range(keys.start, max(keys.stop, max(metric.values) + 1), keys.step)
        listed = values.relisted(flat, metric.values, keys)
        new["values"] = listed if flat is old else [listed]
        if flat and len(listed) != len(flat) and "end_step" in entry:
            new["end_step"] = max(metric.values)
        return new
    new["values"] = values.rekeyed(old, metric)
    if metric.shape != "table" and new["values"].keys() != old.keys():
        steps = [values.step(key) or 0 for key in new["values"]]
        ends = {"start_step": min(steps), "end_step": max(steps)}
        if new["values"].keys() - old.keys():  # it is on another grid
            new["values"] = dict(
                sorted(new["values"].items(), key=lambda p: values.step(p[0]) or 0)
            )
            ends["step_interval"] = _header_and_points(metric)[0]["step_interval"]
        new |= {key: step for key, step in ends.items() if key in entry}
    return new


def _with_units(entry: dict[str, Any], metric: Metric, ran: Metric) -> dict[str, Any]:
    """A new row keeps the unit that it has in the run."""
    stated = _units(replace(metric, units=ran.units | metric.units))
    return {k: v for k, v in entry.items() if k in stated or k not in ("unit", "units")} | stated


def _new_entry(content: dict[str, Any], metric: Metric) -> dict[str, Any]:
    """A new entry takes the header of a neighbour that has the same steps."""
    entry = entry_for(metric)
    if metric.positional:
        entry |= {"start_step": entry["start_step"] - 1, "values": list(entry["values"].values())}
    for other in filter(_is_entry, content.values()):
        if (
            metric.shape != "table"
            and isinstance(other["values"], dict)
            and list(other["values"]) == list(entry["values"])
        ):
            header = {key: other[key] for key in other if key in entry}
            return header | _units(metric) | {"values": entry["values"]}
    return entry


def _inserted(content: dict[str, Any], label: str, entry: Any, order: list[str]) -> dict[str, Any]:
    """Put it after the metric that it follows in the run, so a copy of the run moves nothing."""
    earlier = order[: order.index(label)] if label in order else []
    before = [name for name in earlier if name in content]
    items = [item for item in content.items() if item[0] != label]
    names = [name for name, _ in items]
    items.insert(names.index(before[-1]) + 1 if before else len(items), (label, entry))
    return dict(items)


FORMAT = Format("step-series", _detect, _read, _write)
