"""Read MLPerf inference results: LoadGen's `mlperf_log_summary.txt`, and JSON records of it."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

from bot.model import SCALAR, Metric, Row, RuleKeys, Run
from bot.readers import values
from bot.readers.base import Edit, Format, ReadOptions
from bot.readers.document import Document
from bot.readers.json import json_edit
from bot.readers.settings import as_text
from bot.readers.tables import columns
from bot.readers.tables.json_records import edited_objects, flat, table_of
from bot.readers.tables.roles import Roles
from bot.readers.tables.table import Table
from bot.text import listed

_IDENTITY = ("ck_system", "informal_model")
_LATENCY = re.compile(r"(?i)(min|max|mean|[\d.]+(th)? percentile) .*\(ns\)")
_THROUGHPUT = re.compile(r"(?i)((completed|scheduled) )?(samples|tokens) per second|qps w/o? .*")
_SETTINGS = (
    "Scenario", "Mode", "target_qps", "samples_per_query", "target_latency (ns)",
    "ttft_latency (ns)", "tpot_latency (ns)", "accelerators_per_node", "number_of_nodes",
    "accelerator_model_name",
)  # fmt: skip
_P99 = "99.00 percentile latency (ns)"
_BOUNDS = {
    "target_latency (ns)": _P99,
    "ttft_latency (ns)": "99.00 percentile first token latency (ns)",
    "tpot_latency (ns)": "99.00 percentile time to output token (ns)",
}
_HEADLINE = {
    "singlestream": {"90.00 percentile latency (ns)", "90th percentile latency (ns)"},
    "multistream": {_P99, "99th percentile latency (ns)"},
}
_SHOWN: RuleKeys = {"rtol": 0.05, "gate": False}  # each row says which of its metrics gate
_SHOWN_LATENCY: RuleKeys = {**_SHOWN, "kind": "time", "direction": "lower", "unit": "ns"}
_LINE = re.compile(r"(?m)^[ \t]*+([^:\r\n*]++):[ \t]*([^\r\n]*)")


def _is_measurement(name: str) -> bool:
    return bool(_LATENCY.fullmatch(name) or _THROUGHPUT.fullmatch(name))


def _run(records: Mapping[str, Mapping[str, Any]], document: Document) -> Run:
    run = Run(own_rules=True)
    for label, record in records.items():
        run.rows[label] = _row(record)
        for name in filter(_is_measurement, record):
            rule = _SHOWN_LATENCY if _LATENCY.fullmatch(name) else _SHOWN
            metric = run.add(Metric(name, shape="table", rule=rule))
            values.fill(metric, [(label, record[name])], document)
    return run


def _row(record: Mapping[str, Any]) -> Row:
    scenario = re.sub(r"[\W_]", "", str(record.get("Scenario", "")).lower())
    bounds = {}
    if scenario in ("server", "interactive"):  # elsewhere LoadGen prints bounds that it ignores
        limits = {metric: values.number(record.get(key)) for key, metric in _BOUNDS.items()}
        bounds = {metric: limit for metric, limit in limits.items() if limit and metric in record}
    gated = {name for name in record if _THROUGHPUT.fullmatch(name)}
    gated |= bounds.keys() | (_HEADLINE.get(scenario, set()) & record.keys())
    settings = {key: as_text(record[key]) for key in _SETTINGS if key in record}
    return Row(record, settings, _why_invalid(record), bounds, frozenset(gated))


def _why_invalid(record: Mapping[str, Any]) -> str | None:
    reasons = []
    result = str(record.get("Result is", "VALID")).strip()
    if result.upper() != "VALID":
        reasons.append(f"the result is `{result}`")
    constraints = [name for name in record if name.endswith("satisfied")]
    if unmet := [name for name in constraints if str(record[name]).lower() in ("no", "false")]:
        reasons.append(f"{listed(unmet)}: no")
    return "; ".join(reasons) or None


def _objects(document: Document) -> list[Any]:
    return document.json if isinstance(document.json, list) else [document.json]


def _are_records(document: Document) -> bool:
    return any(
        isinstance(item, dict)
        and ("Result is" in item or "Scenario" in item)
        and any(map(_is_measurement, item))
        for item in _objects(document)
    )


def _table(document: Document, options: ReadOptions) -> tuple[list[Any], Table]:
    objects = _objects(document)
    if not _are_records(document) or not all(isinstance(item, dict) for item in objects):
        raise document.error("expected a list of MLPerf results")
    names = list(dict.fromkeys(name for item in objects for name in item))
    keys = options.keys or tuple(key for key in _IDENTITY if key in names)
    if missing := [key for key in keys if key not in names]:
        raise document.error(f"`table.keys` names {listed(missing)}, which no result has")
    [(clash, times)] = Counter(columns.label(item, keys) for item in objects).most_common(1)
    if times > 1:
        cause = (
            f"{times} results are named `{clash}` by {listed(keys)}"
            if keys
            else "no field names them"
        )
        raise document.error(f"its results cannot be told apart: {cause}. Set `table.keys`")
    roles = Roles(None, keys, tuple(filter(_is_measurement, names)))
    return objects, table_of(objects, document, options, roles)


def _read_records(document: Document, options: ReadOptions) -> Run:
    objects, table = _table(document, options)
    return _run({columns.label(r, table.roles.keys): r for r in map(flat, objects)}, document)


def _write_records(document: Document, edit: Edit, options: ReadOptions) -> str:
    items = edited_objects(*_table(document, options), edit)
    alone = isinstance(document.json, dict) and len(items) == 1
    return json_edit.rewrite(document.text, items[0] if alone else items)


def _read_summary(document: Document, options: ReadOptions) -> Run:
    record = {name.strip(): value.strip() for name, value in _LINE.findall(document.text)}
    if "Result is" not in record or "Test Parameters Used" not in document.text:
        raise document.error("the MLPerf summary is cut off, or is not of a performance run")
    return _run({SCALAR: record}, document)


def _write_summary(document: Document, edit: Edit, options: ReadOptions) -> str:
    def spelt(name: str, old: Any = 0) -> str:
        value = edit.metrics[name].values[SCALAR]
        decimals = len(str(old).partition(".")[2])
        padded = f"{value:.{decimals}f}"
        return padded if float(padded) == value else repr(value)

    settings = edit.run.rows.get(SCALAR, Row()).settings
    lines, seen, last = [], set(), 0
    for line in document.text.splitlines(keepends=True):
        match = _LINE.match(line)
        name = match[1].strip() if match else ""
        if match and (name in edit.metrics or name in settings):
            seen.add(name)
            if name in edit.metrics and SCALAR not in edit.metrics[name].values:
                continue
            old = match[2].strip()
            text = settings[name] if name in settings else spelt(name, old)
            line = line[: match.start(2)] + text + line[match.start(2) + len(old) :]
        lines.append(line)
        last = len(lines) if _is_measurement(name) else last
    newline = "\r\n" if "\r\n" in document.text else "\n"
    new = [name for name, m in edit.metrics.items() if name not in seen and SCALAR in m.values]
    lines[last:last] = [f"{name} : {spelt(name)}{newline}" for name in new]
    return "".join(lines)


RECORDS = Format("mlperf-records", _are_records, _read_records, _write_records)
SUMMARY = Format(
    "mlperf-summary",
    lambda document: not document.looks_like_json and "MLPerf Results Summary" in document.text,
    _read_summary,
    _write_summary,
)
