"""Read Ultralytics' `results.csv`, which has a row for each epoch."""

import re
from collections.abc import Sequence

from bot.model import RuleKeys, Run
from bot.readers import values
from bot.readers.base import Format, ReadOptions
from bot.readers.columns import Columns
from bot.readers.delimited import Sheet
from bot.readers.document import Document
from bot.readers.tools import gating

_HEADER = re.compile(r'(?im)^[ "|]*epoch\b.*\btrain/\w*loss\b.*\bmetrics/')
# Scores jump about in the first epochs, so the model that training ends with is judged.
_SCORE: RuleKeys = {"kind": "score", "direction": "higher", "reduce": "last"}


def _detect(document: Document) -> bool:
    header = _HEADER.search(document.text[:2048])
    if header is None or document.looks_like_json:
        return False
    names = re.split(r"[,;\t|]", document.text[header.start() : 4096].partition("\n")[0])
    return all("/" in name or values.plain_name(name) in ("epoch", "time", "") for name in names)


def _layout(names: Sequence[str]) -> Columns:
    step = next((name for name in names if values.plain_name(name) == "epoch"), None)
    return Columns(step, (), tuple(name for name in names if name and name != step))


def _read(document: Document, options: ReadOptions) -> Run:
    run = Sheet(document, options, _layout).read()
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
    lambda document, edit, options: Sheet(document, options, _layout).rewritten(edit),
)
