"""Read Megatron-LM's inference goldens: generated tokens and log-probabilities by request."""

import copy
import json
import zlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from bot.model import SCALAR, Metric, Row, RuleKeys, Run
from bot.readers import omissions, values
from bot.readers.base import Edit, Format, ReadOptions
from bot.readers.document import Document
from bot.readers.json import json_edit

TOKENS = "generated_tokens"
_TEXT, _ROUTES, _ROUTED = "generated_text", "routing_indices", "routing_indices_token_indices"
_EACH: RuleKeys = {"gate": True, "direction": "none", "reduce": "steps", "rtol": 0}
_GATED: dict[str, RuleKeys] = {
    TOKENS: {**_EACH, "kind": "tokens"},
    "logprobs": {**_EACH, "atol": 0.001},
    # The first sample is the warm-up.
    "throughput": {"gate": True, "warmup": 2, "two_sided": True, "rtol_better": 0.20},
    "mem-max-allocated-bytes": {"gate": True, "two_sided": True, "floor": 0},
}
# Each is held as a checksum, since it can only be equal or not.
_EQUAL: RuleKeys = {**_EACH, "kind": "tokens", "gate": False}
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
            if name == _TEXT and isinstance(value, str):
                run.add(
                    Metric(name, {1: _checksum(value)}, "sequence", request or None, rule=_EQUAL)
                )
            elif name == _ROUTES and (routes := _routes(fields)):
                sums = {key: _checksum(_in_order(route)) for key, route in routes.items()}
                run.add(Metric(name, sums, row=request or None, rule=_EQUAL))
            elif name == _ROUTED:
                omissions.leave_out(run, name, f"it says which tokens `{_ROUTES}` is of")
            elif isinstance(value, list) and (name in _GATED or _are_numbers(value)):
                metric = Metric(name, shape="sequence", row=request or None, rule=rule)
                if value or name == TOKENS:
                    run.add(values.fill(metric, enumerate(value, 1), document))
            elif type(value) in (int, float) and name not in ("id", "request_id"):
                metric = run.add(Metric(name, shape="table", rule=rule))
                values.fill(metric, [(request, value)], document)
            elif request or not isinstance(value, dict):
                omissions.pass_over(run, name, value)
    return run


def _checksum(value: Any) -> float:
    return float(zlib.crc32(json.dumps(value).encode()))


def _routes(fields: Mapping[str, Any]) -> dict[int, Any]:
    """Return each token's experts, counting from 1. A golden may keep only some of the tokens."""
    routes, tokens = fields.get(_ROUTES), fields.get(_ROUTED)
    if not isinstance(routes, list):
        return {}
    listed = isinstance(tokens, list) and all(type(t) is int and 0 <= t < 2**32 for t in tokens)
    if not (tokens and listed and len(tokens) == len(routes)):
        tokens = range(len(routes))
    return {token + 1: route for token, route in zip(tokens, routes, strict=True)}


def _in_order(route: Any) -> Any:
    """The order of the experts that a layer picked means nothing."""
    if not isinstance(route, list):
        return route
    return sorted(route) if _are_numbers(route) else [_in_order(layer) for layer in route]


def with_companions(metrics: Mapping[str, Metric], golden: Run, run: Run) -> dict[str, Metric]:
    """Add the text and the routing of each request whose tokens are refreshed."""
    requests = {metric.row for metric in metrics.values() if metric.name == TOKENS}
    companions = {}
    for label, old in golden.metrics.items():
        if old.name in (_TEXT, _ROUTES) and old.row in requests and label in run.metrics:
            new = run.metrics[label].values
            kept = {key: new[key] for key in old.values if key in new}
            companions[label] = replace(old, values=kept or dict(new))
    return companions | dict(metrics)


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
        if name in (_TEXT, _ROUTES):
            if name not in record:
                raise document.error(f"the run has only a checksum of `{name}`")
            fields |= {name: record[name]} if name == _TEXT else _routing(metric, fields, record)
            continue
        old = fields.get(name) or record.get(name) or []
        fields[name] = values.relisted(old, metric.values, range(1, max(metric.values) + 1))
        if name == TOKENS and "input_prompt" in fields.keys() & record.keys():
            fields["input_prompt"] = record["input_prompt"]
    return json_edit.rewrite(document.text, content)


def _routing(metric: Metric, old: Mapping[str, Any], ran: Mapping[str, Any]) -> dict[str, Any]:
    routes = _routes(old) | _routes(ran)
    fields: dict[str, Any] = {_ROUTES: [routes[key] for key in metric.values]}
    if _ROUTED in old or _ROUTES not in old or list(metric.values) != list(_routes(fields)):
        fields[_ROUTED] = [key - 1 for key in metric.values]
    return fields


FORMAT = Format("inference", _detect, _read, _write)
