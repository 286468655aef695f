"""Read LlamaFactory's `trainer_log.jsonl`."""

from bot.model import Run, default_rule
from bot.readers import omissions, values
from bot.readers.base import Edit, Format, ReadOptions
from bot.readers.document import Document
from bot.readers.tables import json_records
from bot.readers.tables.roles import Roles
from bot.readers.tables.table import Table
from bot.readers.tools import gating

_STEP, _LAST = "current_steps", "total_steps"
_PROGRESS = (_STEP, _LAST, "epoch", "percentage", "elapsed_time", "remaining_time", "total_tokens")


def _detect(document: Document) -> bool:
    return {_STEP, _LAST} <= (document.first_record or {}).keys()


def _table(document: Document, options: ReadOptions) -> Table:
    if not _detect(document):
        raise document.error(f"expected lines with `{_STEP}` and `{_LAST}`")
    numeric = dict.fromkeys(
        name
        for record in document.records
        for name, value in (record.items() if isinstance(record, dict) else ())
        if values.number(value) is not None
    )
    metrics = tuple(n for n in numeric if n not in _PROGRESS or gating.is_named(n, options))
    return json_records.table_of_lines(document, options, Roles(_STEP, (), metrics))


def _read(document: Document, options: ReadOptions) -> Run:
    table = _table(document, options)
    run = table.read()
    run.own_rules = True
    for name, metric in run.metrics.items():
        if default_rule(name).kind == "other":  # such as the learning rate
            metric.rule = gating.under_rules(name, gating.SHOWN, options)
    # Older versions write `null` for each metric that the job does not have.
    run.unchecked = [entry for entry in run.unchecked if entry.name == "loss"]
    run.left_out |= {name: omissions.CLOCK for name in _PROGRESS[1:] if name in run.left_out}
    if "loss" in run.metrics and not values.not_logged(table.last_record.get("loss")):
        # The line that ends training has no loss, even after an early stop.
        *earlier, step = sorted(run.metrics["loss"].values)
        last = values.step(table.last_record.get(_LAST)) or 0
        if last - step > step - max(earlier, default=0):
            run.broken.append(f"The log stopped at step {step} of {last}. Run it again.")
            run.unfinished = run.broken[-1]
    return run


def _write(document: Document, edit: Edit, options: ReadOptions) -> str:
    return json_records.edited_lines(document, _table(document, options), edit)


FORMAT = Format("llamafactory", _detect, _read, _write)
