"""Read the serving benchmarks of vLLM and SGLang, which share a shape. Each load is a row."""

import math
import re
from collections.abc import Sequence
from typing import Any

from bot.model import SCALAR, RuleKeys, Run, default_rule
from bot.readers import omissions, values
from bot.readers.base import ReadOptions
from bot.readers.document import Document
from bot.readers.json import json_edit
from bot.readers.settings import TOKEN_TOTALS, as_text
from bot.readers.tables import columns
from bot.readers.tools import gating
from bot.readers.tools.results import Record, Results, Tool, is_lines, numbered, objects_in, only

_THROUGHPUT = re.compile(r"\w+_(through|good)put:?")
_LATENCY = re.compile(r"(mean|median|std|p[\d.]+)_\w+_ms")
_PATH = re.compile(r"[/.~]|[A-Za-z]:\\")
_COMPLETED = "completed"


def _is_load(record: Record) -> bool:
    numbers = [name for name, value in record.items() if values.number(value) is not None]
    if not record.keys() & {_COMPLETED, "request_rate", "max_concurrency"}:
        return False
    return any(map(_THROUGHPUT.fullmatch, numbers)) and any(map(_LATENCY.fullmatch, numbers))


class _Serving(Tool):
    asked: tuple[str, ...]  # the fields that say what was asked for; the first name rows first

    def first_load(self, document: Document) -> Record | None:
        content = document.first_record or document.json
        first = content[0] if isinstance(content, list) and content else content
        return first if isinstance(first, dict) and _is_load(first) else None

    def load(self, document: Document) -> Any:
        content = document.records if is_lines(document) else document.json
        if isinstance(content, list) and not all(isinstance(item, dict) for item in content):
            raise document.error("expected one JSON object for each load")
        return content

    def dump(self, content: Any, document: Document) -> str:
        if not is_lines(document):
            return super().dump(content, document)
        old = [line for line in document.text.split("\n") if line.strip()]
        style = json_edit.Style.of(old[0])
        lines = [json_edit.rewrite(line, new) for line, new in zip(old, content, strict=False)]
        lines += [style.dump(new, None) for new in content[len(old) :]]
        newline = json_edit.Style.of(document.text).newline
        return "".join(line.rstrip("\r") + newline for line in lines)

    def results(self, content: Any, options: ReadOptions) -> Results:
        loads = objects_in(content) if isinstance(content, list) else [content]
        if options.keys and all(key in loads[0] for key in options.keys):
            keys = options.keys
            labels = [columns.label(load, keys) for load in loads]
        else:
            keys = self._keys(loads, options.likely_keys)
            labels = [",".join(f"{k}={as_text(load.get(k))}" for k in keys) for load in loads]
        return Results(dict(zip(numbered(labels), loads, strict=True)), keys)

    def _keys(self, loads: list[Record], likely: Sequence[str]) -> tuple[str, ...]:
        """Return the golden's keys, and each further field that tells more loads apart."""
        keys = [key for key in self.asked if key in likely]

        def distinct(fields: Sequence[str]) -> int:
            return len({columns.label(load, fields) for load in loads})

        for field in self.asked:
            if distinct([*keys, field]) > distinct(keys):
                keys.append(field)
        return tuple(key for key in self.asked if key in keys)

    def with_records(self, content: Any, records: dict[str, Record]) -> Any:
        if isinstance(content, dict) and list(records) == [SCALAR]:
            return records[SCALAR]
        return list(records.values())

    def frame(self, content: Any) -> Any:
        return [] if isinstance(content, list) else {}

    def is_metric(self, name: str) -> bool:
        if name.startswith("std_") or name == "duration" or name in self.asked:
            return False
        known = name == _COMPLETED or _THROUGHPUT.fullmatch(name) or _LATENCY.fullmatch(name)
        return bool(known) or default_rule(name).kind != "other"

    def rule(self, name: str, row: str, record: Record, content: Any) -> RuleKeys:
        if name == _COMPLETED:
            return {"direction": "higher", "rtol": 0}
        if _THROUGHPUT.fullmatch(name):
            return gating.RATE
        if _LATENCY.fullmatch(name):
            return gating.TIME | {"gate": name.startswith("mean_")}
        return {}

    def identity(self, record: Record, keys: Sequence[str]) -> Record:
        kept = only(record, (*keys, *self._settings(record)))
        return {name: "inf" if value == math.inf else value for name, value in kept.items()}

    def _settings(self, record: Record) -> dict[str, str]:
        texts = {
            name: as_text(record[name]) for name in (*self.asked, *TOKEN_TOTALS) if name in record
        }
        return {name: text for name, text in texts.items() if not _PATH.match(text)}

    def describe(self, run: Run, content: Any, options: ReadOptions) -> None:
        for row in run.rows.values():
            row.settings = self._settings(dict(row.record))
            asked = values.step(row.record.get("num_prompts")) or 0
            completed = values.step(row.record.get(_COMPLETED)) or 0
            failed = values.step(row.record.get("failed")) or 0
            errors = row.record.get("errors")  # one text for each request, in a detailed result
            with_error = sum(map(bool, errors)) if isinstance(errors, list) else 0
            lost = max(asked - completed, failed, with_error)
            if lost > 0 and not gating.is_named(_COMPLETED, options):
                row.invalid = f"{lost:,} of {completed + lost:,} requests were lost"
                row.gated = frozenset([_COMPLETED])
        run.left_out |= {name: omissions.SETTING for name in self.asked if name in run.left_out}


class _Vllm(_Serving):
    """It reads what `vllm bench serve --save-result` writes."""

    name = "vllm"
    asked = (
        "max_concurrency",
        "request_rate",
        "label",
        "model_id",
        "num_prompts",
        "burstiness",
        "backend",
    )

    def detect(self, document: Document) -> bool:
        return self.first_load(document) is not None


VLLM = _Vllm().as_format()


class _Sglang(_Serving):
    """It reads what `python -m sglang.bench_serving` writes: a line for each load."""

    name = "sglang"
    # `concurrency` is not here, since it is measured.
    asked = (
        "max_concurrency",
        "request_rate",
        "random_input_len",
        "random_output_len",
        "dataset_name",
        "sharegpt_output_len",
        "random_range_ratio",
        "tag",
        "backend",
    )

    def detect(self, document: Document) -> bool:
        load = self.first_load(document)
        return load is not None and "dataset_name" in load and "model_id" not in load


SGLANG = _Sglang().as_format()
