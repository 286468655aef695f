"""Read aiperf's `profile_export_aiperf.json`. A statistic is a metric, and a quantity is a row."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from bot.model import SCALAR, Row, RuleKeys, Run
from bot.readers import values
from bot.readers.base import ReadOptions
from bot.readers.document import Document
from bot.readers.settings import as_text
from bot.readers.tools import gating
from bot.readers.tools.results import Record, Results, Tool, objects_in, only

_STATISTICS = ("avg", "p50", "p90", "p95", "p99")
_COUNT = "request_count"
_GATED = (
    "request_throughput",
    "output_token_throughput",
    "total_token_throughput",
    "goodput",
    "request_latency",
    "time_to_first_token",
    "inter_token_latency",
    _COUNT,
)
_RATE = re.compile(r"throughput|goodput|^request_count$")
_TIME = re.compile(r"latency|^time_to_|^benchmark_duration$")
_LOAD = ("concurrency", "request_rate", _COUNT)


def _quantities(content: Any) -> dict[str, Record]:
    return {
        name: node
        for name, node in content.items()
        if isinstance(node, dict) and "unit" in node and (_RATE.search(name) or _TIME.search(name))
    }


def _load(content: Any) -> Record:
    """Return what was asked for. Newer versions list phases, of which the last is measured."""
    load = values.at(content, "input_config", "loadgen")
    if not isinstance(load, dict):
        phases = objects_in(values.at(content, "input_config", "phases"))
        load = phases[-1] | {_COUNT: phases[-1].get("requests")} if phases else {}
    return {name: load[name] for name in _LOAD if load.get(name) is not None}


def _why_invalid(content: Any) -> str | None:
    if content.get("was_cancelled") is True:
        return "the benchmark was cancelled"
    completed = values.number(values.at(content, _COUNT, "avg"))
    asked = values.number(_load(content).get(_COUNT))
    summary = objects_in(content.get("error_summary"))
    lost = max(
        values.number(values.at(content, "error_request_count", "avg")) or 0,
        sum(values.number(error.get("count")) or 1 for error in summary),
        asked - completed if asked and completed is not None else 0,
    )
    return f"{lost:,.0f} of its requests were lost" if lost > 0 else None


class _Aiperf(Tool):
    name = "aiperf"
    unit_field = "unit"

    def detect(self, document: Document) -> bool:
        content = document.json
        named = ("request_throughput", "request_latency")
        return any({"unit", "avg"} <= set(_quantity(content, name)) for name in named)

    def results(self, content: Any, options: ReadOptions) -> Results:
        return Results(_quantities(content))

    def with_records(self, content: Any, records: dict[str, Record]) -> Any:
        old = _quantities(content)
        return records | {name: node for name, node in content.items() if name not in old}

    def is_metric(self, name: str) -> bool:
        return name in _STATISTICS

    def rule(self, name: str, row: str, record: Record, content: Any) -> RuleKeys:
        rule = gating.RATE if _RATE.search(row) else gating.TIME
        return rule | {"gate": name == "avg" and row in _GATED, "unit": str(record["unit"])}

    def identity(self, record: Record, keys: Sequence[str]) -> Record:
        return only(record, ["unit"])

    def frame(self, content: Any) -> Any:
        return {"input_config": {"loadgen": _load(content)}} if _load(content) else {}

    def describe(self, run: Run, content: Any, options: ReadOptions) -> None:
        if (reason := _why_invalid(content)) and run.rows:
            row = run.rows.get(_COUNT) or next(iter(run.rows.values()))
            row.invalid = reason
        load = _load(content)
        run.rows[SCALAR] = Row(load, {name: as_text(value) for name, value in load.items()})

    def adopt(self, content: Any, ran: Any, rows: Iterable[str]) -> None:
        if SCALAR in rows:
            old = values.at(content, "input_config", "loadgen")
            load = only(old, old.keys() - set(_LOAD)) if isinstance(old, dict) else {}
            content["input_config"] = content["input_config"] | {"loadgen": load | _load(ran)}


def _quantity(content: Any, name: str) -> Record:
    node = values.at(content, name)
    return node if isinstance(node, dict) else {}


FORMAT = _Aiperf().as_format()
