"""Read what verl logs: the lines of its `file` logger, or of its `console` logger."""

import json
import math
import re

from bot.model import Metric, RuleKeys, Run, default_rule
from bot.readers import omissions, values
from bot.readers.base import Edit, Format, ReadOptions
from bot.readers.document import Document
from bot.readers.tables import json_records
from bot.readers.tables.roles import Roles
from bot.readers.tables.table import Table
from bot.readers.tools import gating

_DATA = "data/"  # the file logger nests its metrics, so their names start with this
_OWN = ("actor/", "critic/", "val-core/", "timing_s/", "global_seqlen/")
_MARKS = (*_OWN, "train/lr(1e-3)", "train/total_tokens(B)")  # the last two are of fine-tuning
_STATISTICS = (
    *_OWN,
    "val-aux/",
    "perf/",
    "timing_",
    "training/",
    "prompt_length/",
    "response",
    "num_turns/",
    "rollout",
)
_SCORE: RuleKeys = {"kind": "score", "direction": "higher", "gate": True}
# Rollouts are sampled, so a single step's reward says little.
_RULES: list[tuple[str, RuleKeys]] = [
    (r"critic/(rewards|score)/mean", _SCORE | {"reduce": "mean"}),
    (r"val-core/.*/std", gating.SHOWN),
    (r"val-core/.*|val/test_score/.*", _SCORE | {"reduce": "last"}),
    (r"(train|val)/loss|perf/max_memory_allocated_gb|perf/throughput|timing_s/\w+", {}),
    (r"actor/(pg_loss|kl_loss|ppo_kl|entropy(_loss)?|grad_norm)", gating.SHOWN | {"kind": "other"}),
    (r"critic/vf_loss|response_length/mean", gating.SHOWN),
]
_ALWAYS_A_NUMBER = re.compile(r"(actor|critic|train)/(\w*loss|grad_norm|(rewards|score)/mean)")
_CONSOLE_LINE = re.compile(r"\bstep:(\d{1,18})( - [^\n\r\x1b]+)")
# A data set's name may have spaces or colons, and a progress bar may follow the last number.
_FIELD = re.compile(r"(.+?):(np\.\w+\([^()\s]*\)|[-+\w.]+)(?:\s.*)?")
_NUMPY = re.compile(r"np\.\w+\((.*)\)")


def _rule(name: str, options: ReadOptions) -> RuleKeys | None:
    """Return None for the many statistics that are read only if a rule names them."""
    plain = name.removeprefix(_DATA)
    rule = next((keys for pattern, keys in _RULES if re.fullmatch(pattern, plain)), None)
    if rule is None and not gating.is_named(name, options):
        if plain.startswith(_STATISTICS):
            return None
        return gating.SHOWN if default_rule(plain).kind == "other" else {}
    return gating.under_rules(name, rule or {}, options)


def _detect(document: Document) -> bool:
    first = document.first_record or {}
    if first.keys() != {"step", "data"} or not isinstance(first["data"], dict):
        return False
    return any(f'"{prefix}' in document.text for prefix in _MARKS)


def _numeric(document: Document) -> list[str]:
    if not isinstance(values.at(document.first_record, "data"), dict):
        raise document.error("expected lines with `step` and `data`")
    names: dict[str, None] = {}
    for record in document.records:
        data = values.at(record, "data")
        if isinstance(data, dict):
            names |= {_DATA + n: None for n, v in data.items() if values.number(v) is not None}
    return list(names)


def _table(document: Document, options: ReadOptions) -> Table:
    metrics = tuple(name for name in _numeric(document) if _rule(name, options) is not None)
    return json_records.table_of_lines(document, options, Roles("step", (), metrics))


def _restore_nans(run: Run, document: Document) -> None:
    """Newer versions write a NaN as `null`, which in any other file means "not logged"."""
    if "null" not in document.text:
        return
    nans: dict[str, dict[int, float]] = {}
    for record in document.records:
        data, step = values.at(record, "data"), values.step(values.at(record, "step"))
        if not isinstance(data, dict) or step is None:
            continue
        for name, value in data.items():
            if value is None and _ALWAYS_A_NUMBER.fullmatch(name):
                nans.setdefault(_DATA + name, {})[step] = math.nan
    for name, points in nans.items():
        metric = run.add(Metric(name))
        metric.values = dict(sorted((points | dict(metric.values.items())).items()))
        metric.unlogged = tuple(step for step in metric.unlogged if step not in points)


def _read(document: Document, options: ReadOptions) -> Run:
    run = _table(document, options).read()
    run.own_rules = True
    _restore_nans(run, document)
    for name, metric in run.metrics.items():
        metric.rule = _rule(name, options) or {}
    run.left_out |= dict.fromkeys(_numeric(document), gating.ONLY_IF_NAMED)
    run.unchecked = [entry for entry in run.unchecked if _rule(entry.name, options) is not None]
    return run


def _write(document: Document, edit: Edit, options: ReadOptions) -> str:
    def shaped(item: dict[str, object]) -> dict[str, object]:
        """A new line is flat, so its numbers go under `data`."""
        if "data" in item:
            return item
        data = {k.removeprefix(_DATA): v for k, v in item.items() if k != "step"}
        return {"step": item["step"], "data": data}

    return json_records.edited_lines(document, _table(document, options), edit, shaped)


def _trim(document: Document, options: ReadOptions) -> str:
    steps: dict[int, dict[str, float]] = {}
    for name, metric in _read(document, options).metrics.items():
        for step, value in metric.values.items():
            steps.setdefault(step, {})[name.removeprefix(_DATA)] = value
    return "".join(json.dumps({"step": s, "data": steps[s]}) + "\n" for s in sorted(steps))


def _is_console(document: Document) -> bool:
    if document.looks_like_json or not any(f" - {prefix}" in document.text for prefix in _MARKS):
        return False
    return bool(_CONSOLE_LINE.search(document.text))


def _read_console(document: Document, options: ReadOptions) -> Run:
    run = Run(own_rules=True)
    for line in _CONSOLE_LINE.finditer(document.text):
        for field in line[2].split(" - ")[1:]:
            match = _FIELD.fullmatch(field)
            name, text = match.groups() if match else field.partition(":")[::2]
            number = values.number(_NUMPY.sub(r"\1", text).replace("nan", "NaN"))
            if (rule := _rule(name, options)) is None:
                omissions.leave_out(run, name, gating.ONLY_IF_NAMED)
            elif number is None:
                omissions.pass_over(run, name, text)
            else:
                run.add(Metric(name, rule=rule)).values[int(line[1])] = number
    return run


FORMAT = Format("verl", _detect, _read, _write, _trim)
CONSOLE = Format("verl-console", _is_console, _read_console)
