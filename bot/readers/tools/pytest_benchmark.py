"""Read what `pytest --benchmark-json` writes. Each benchmark is a row."""

from collections.abc import Sequence
from typing import Any

from bot.model import RuleKeys
from bot.readers import values
from bot.readers.base import ReadOptions
from bot.readers.document import Document
from bot.readers.tables import columns
from bot.readers.tools import gating
from bot.readers.tools.results import Record, Results, Tool, numbered, objects_in, only

_GATED = "stats/median"
_SHOWN = ("stats/min", "stats/mean")
_TIMES = ("min", "max", "mean", "median", "stddev", "iqr", "q1", "q3", "ld15iqr", "hd15iqr")


class _PytestBenchmark(Tool):
    name = "pytest-benchmark"
    sections = ("stats", "extra_info")

    def detect(self, document: Document) -> bool:
        benchmarks = objects_in(values.at(document.json, "benchmarks"))
        return bool(benchmarks) and all(
            "name" in each and "fullname" in each and isinstance(each.get("stats"), dict)
            for each in benchmarks
        )

    def results(self, content: Any, options: ReadOptions) -> Results:
        benchmarks = objects_in(content["benchmarks"])
        names = {columns.label(each, ["name"]) for each in benchmarks}
        keys: tuple[str, ...] = ("name",)
        if len(names) < len(benchmarks) or "fullname" in (*options.likely_keys, *options.keys):
            keys = ("name", "fullname")  # two files have a test of one name
        labels = numbered(columns.label(each, keys[-1:]) for each in benchmarks)
        return Results(dict(zip(labels, benchmarks, strict=True)), keys)

    def with_records(self, content: Any, records: dict[str, Record]) -> Any:
        return content | {"benchmarks": list(records.values())}

    def is_metric(self, name: str) -> bool:
        if name.startswith("extra_info/"):  # what the test itself measured
            inner = name.removeprefix("extra_info/")
            return not values.is_clock(inner) and not values.is_setting(inner)
        return name in (_GATED, *_SHOWN)

    def rule(self, name: str, row: str, record: Record, content: Any) -> RuleKeys:
        if name == "stats/ops":
            return gating.RATE
        if name.startswith("stats/") and name.removeprefix("stats/") in _TIMES:
            return gating.TIME | {"gate": name == _GATED, "unit": "s"}
        return {}

    def identity(self, record: Record, keys: Sequence[str]) -> Record:
        return only(record, ["name", "fullname"]) | {"stats": {}}


FORMAT = _PytestBenchmark().as_format()
