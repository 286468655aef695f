"""Read Google Benchmark's JSON. Each benchmark is a row, and of repetitions the median stands."""

import re
from collections.abc import Sequence
from typing import Any

from bot.model import Metric, RuleKeys, Run
from bot.readers import values
from bot.readers.base import ReadOptions
from bot.readers.document import Document
from bot.readers.tools import gating
from bot.readers.tools.results import Record, Results, Tool, objects_in, only

_TIMES = ("cpu_time", "real_time")
_IDENTITY = ("name", "run_name", "run_type", "aggregate_name", "time_unit")
_BOOKKEEPING = re.compile(r".*_index|repetitions|threads|iterations|aggregate_unit|label|error_.*")
_AGGREGATE = re.compile(r"(.*)_(mean|median|stddev|cv|BigO|RMS)")  # before there was `run_name`
_BY_THE_CLOCK = re.compile(r"/(real|manual)_time\b")


def _benchmark_and_aggregate(record: Record) -> tuple[str, str | None]:
    if "run_name" in record:
        aggregate = record.get("aggregate_name")
        return str(record["run_name"]), str(aggregate) if aggregate else None
    suffixed = _AGGREGATE.fullmatch(name := str(record.get("name")))
    return (suffixed[1], suffixed[2]) if suffixed else (name, None)


def _standing(records: dict[str | None, list[Record]]) -> Record | None:
    """Pick one of a benchmark's records, which are given by aggregate. An error beats them all."""
    repetitions = records.get(None, [])
    if failed := [record for record in repetitions if record.get("error_occurred")]:
        return failed[0]
    if "median" in records:
        return records["median"][-1]
    if ran := [record for record in repetitions if not record.get("skipped")]:
        ran.sort(key=lambda record: values.number(record.get("cpu_time")) or 0)
        return ran[len(ran) // 2]
    return records["mean"][-1] if "mean" in records else None


class _GoogleBenchmark(Tool):
    name = "google-benchmark"
    unit_field = "time_unit"

    def detect(self, document: Document) -> bool:
        benchmarks = objects_in(values.at(document.json, "benchmarks"))
        return any({"name", "time_unit"} <= b.keys() and b.keys() & _TIMES for b in benchmarks)

    def results(self, content: Any, options: ReadOptions) -> Results:
        grouped: dict[str, dict[str | None, list[Record]]] = {}
        for record in objects_in(content["benchmarks"]):
            benchmark, aggregate = _benchmark_and_aggregate(record)
            grouped.setdefault(benchmark, {}).setdefault(aggregate, []).append(record)
        standing = {benchmark: _standing(records) for benchmark, records in grouped.items()}
        return Results({benchmark: record for benchmark, record in standing.items() if record})

    def with_records(self, content: Any, records: dict[str, Record]) -> Any:
        return content | {"benchmarks": list(records.values())}

    def is_metric(self, name: str) -> bool:
        return name not in _IDENTITY and not _BOOKKEEPING.fullmatch(name)

    def rule(self, name: str, row: str, record: Record, content: Any) -> RuleKeys:
        if name not in _TIMES:  # a rate, or a counter of the benchmark's own
            return gating.SHOWN
        gated = "real_time" if _BY_THE_CLOCK.search(row) else "cpu_time"
        return gating.TIME | {"gate": name == gated, "unit": str(record.get("time_unit", "ns"))}

    def identity(self, record: Record, keys: Sequence[str]) -> Record:
        return only(record, _IDENTITY)

    def note_unit(self, metric: Metric, row: str, unit: str) -> None:
        if metric.name in _TIMES:
            super().note_unit(metric, row, unit)

    def describe(self, run: Run, content: Any, options: ReadOptions) -> None:
        for benchmark, row in run.rows.items():
            if row.record.get("error_occurred"):
                run.broken.append(f"The benchmark `{benchmark}` ended in an error.")
        # Their records would be taken for repetitions, and the median could hide one's slowdown.
        places: dict[str, set[str]] = {}
        for record in objects_in(content["benchmarks"]):
            place = f"{record.get('family_index')} {record.get('per_family_instance_index')}"
            places.setdefault(_benchmark_and_aggregate(record)[0], set()).add(place)
        for benchmark, distinct in places.items():
            if len(distinct) > 1:
                run.broken.append(f"Several benchmarks are named `{benchmark}`. Rename one.")


FORMAT = _GoogleBenchmark().as_format()
