"""Read Ultralytics' `results.csv`, which has a row for each epoch."""

import re

from bot.model import RuleKeys, Run
from bot.readers import values
from bot.readers.base import Format, ReadOptions
from bot.readers.document import Document
from bot.readers.tables.columns import Columns
from bot.readers.tables.roles import Roles
from bot.readers.tables.sheet import Sheet
from bot.readers.tools import gating

_COLUMNS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (r"\bepoch\b", r"\btrain/\w*loss\b", r"\blr/pg0|\bmetrics/(mAP|accuracy_top)")
]
# Scores jump about in the first epochs, so the model that training ends with is judged.
_SCORE: RuleKeys = {"kind": "score", "direction": "higher", "reduce": "last"}


def _detect(document: Document) -> bool:
    if document.looks_like_json:
        return False
    headers = (line for line in document.text[:4096].splitlines() if "/" in line)
    return any(map(_is_header, headers))


def _is_header(line: str) -> bool:
    """A table with a step is another tool's, whatever its metrics are called."""
    names = {values.plain_name(name) for name in re.split(r"[,;\t|]", line)}
    return all(column.search(line) for column in _COLUMNS) and names.isdisjoint(values.STEP_NAMES)


def _roles(columns: Columns) -> Roles:
    step = next((name for name in columns if values.plain_name(name) == "epoch"), None)
    metrics = (name for name in columns if not values.is_clock(name) and columns[name].is_numeric)
    return Roles(step, (), tuple(metrics))


def _read(document: Document, options: ReadOptions) -> Run:
    run = Sheet(document, options, _roles).read()
    run.own_rules = True
    for name, metric in run.metrics.items():
        if name.lower().startswith("metrics/"):
            is_error = re.search(r"(?i)rmse|abs_rel|silog|mae|err", name)
            metric.rule = _SCORE | {"direction": "lower"} if is_error else _SCORE
        elif name.lower().startswith("lr/"):
            metric.rule = gating.under_rules(name, gating.SHOWN, options)
    return run


FORMAT = Format(
    "ultralytics",
    _detect,
    _read,
    lambda document, edit, options: Sheet(document, options, _roles).rewritten(edit),
)
