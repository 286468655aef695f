"""Read Megatron-LM's inference goldens: generated tokens and log-probabilities by request."""

import copy
from typing import Any

from bot.model import SCALAR, Metric, Row, RuleKeys, Run
from bot.readers import json_edit, values
from bot.readers.base import Edit, Format, ReadOptions
from bot.readers.document import Document

TOKENS = "generated_tokens"
_EACH: RuleKeys = {"gate": True, "direction": "none", "reduce": "steps", "rtol": 0}
_GATED: dict[str, RuleKeys] = {
    TOKENS: {**_EACH, "kind": "tokens"},
    "logprobs": {**_EACH, "atol": 0.001},
    # The first sample is the warm-up.
    "throughput": {"gate": True, "warmup": 2, "two_sided": True, "rtol_better": 0.20},
    "mem-max-allocated-bytes": {"gate": True, "two_sided": True},
}
_TOTALS = {"throughput", "mem-max-allocated-bytes", "latency", "ttft", "tpot"}


def _is_request(node: Any) -> bool:
    return isinstance(node, dict) and any(
        isinstance(node.get(k), list) for k in (TOKENS, "logprobs")
    )


def _detect(document: Document) -> bool:
    content = document.json
    if not isinstance(content, dict):
        return False
    only_totals = isinstance(content.get("throughput"), list) and content.keys() <= _TOTALS
    return only_totals or _is_request(content) or any(map(_is_request, content.values()))


def _requests(content: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Return the fields of each request, and under no name those of the whole run."""
    if _is_request(content):
        return {str(content.get("id", 0)): content}
    requests = {key: node for key, node in content.items() if isinstance(node, dict)}
    return requests | {SCALAR: content}


def _read(document: Document, options: ReadOptions) -> Run:
    if not isinstance(document.json, dict):
        raise document.error("expected requests with `generated_tokens` or `logprobs`")
    run = Run(own_rules=True)
    for request, fields in _requests(document.json).items():
        run.rows[request] = Row(fields)
        for name, value in fields.items():
            rule = _GATED.get(name, {"gate": False})
            if isinstance(value, list) and (name in _GATED or _are_numbers(value)):
                metric = Metric(name, shape="sequence", row=request or None, rule=rule)
                if value or name == TOKENS:
                    run.add(values.fill(metric, enumerate(value, 1), document))
            elif type(value) in (int, float) and name not in ("id", "request_id"):
                metric = run.add(Metric(name, shape="table", rule=rule))
                values.fill(metric, [(request, value)], document)
    return run


def _are_numbers(items: list[Any]) -> bool:
    return all(type(item) in (int, float) for item in items)


def _write(document: Document, edit: Edit, options: ReadOptions) -> str:
    content = copy.deepcopy(document.json)
    requests = _requests(content)

    def fields_of(request: str) -> dict[str, Any]:
        if request not in requests:
            record = edit.run.rows.get(request, Row()).record
            texts = {name: value for name, value in record.items() if isinstance(value, str)}
            requests[request] = content.setdefault(request, texts) if request else content
        return requests[request]

    for metric in edit.metrics.values():
        name = metric.name
        if metric.shape == "table":
            for request, fields in requests.items():
                if request not in metric.values and type(fields.get(name)) in (int, float):
                    del fields[name]
            for request, value in metric.values.items():
                fields_of(request)[name] = values.like(fields_of(request).get(name), value)
            continue
        fields = fields_of(metric.row or SCALAR)
        if not metric.values:
            del fields[name]
            continue
        record = edit.run.rows.get(metric.row or SCALAR, Row()).record
        old = fields.get(name) or record.get(name) or []
        fields[name] = values.relisted(old, metric.values, range(1, max(metric.values) + 1))
        if name == TOKENS and "generated_text" in fields.keys() & record.keys():
            fields["generated_text"] = record["generated_text"]  # the same tokens, spelt out
    return json_edit.rewrite(document.text, content)


FORMAT = Format("inference", _detect, _read, _write)
