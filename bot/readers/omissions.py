"""Record what a reader passes over, so that nothing is dropped in silence.

All of it is in `Run.left_out`, which `extract --explain` prints. What a user would take for
checked is in `Run.unchecked` too, and the report names that.
"""

import re
from typing import Any

from bot.model import Run, Unchecked, default_rule
from bot.model.defaults import words_of
from bot.readers import bookkeeping, values
from bot.text import shorten

CLOCK = "it says when, not how well"
SETTING = "it is a setting"
BOOKKEEPING = "it is bookkeeping"
NAMES_ROWS = "it names the rows"
EMPTY = "it is empty"
NO_METRIC = (SETTING, BOOKKEEPING, NAMES_ROWS)  # a golden may hold such a name all the same
NO_NUMBER = "has no number at all; have the job log one, or give it the rule `ignore: true`"
_WITH_UNIT = re.compile(r"(?i)[-+]?\d[\d.,]{0,30} ?(%|[a-z\u00b5/]{1,12})")
_DESCRIBING = re.compile(
    r"(?i)(gpu|device|total)[ _-]?(mem|memory|vram)|precision"
)  # `80GB`, `16bit`
WRAPPED = re.compile(r"(tensor|array|(np\.)?float\d*)\(.{1,80}\)")


def leave_out(run: Run, name: str, reason: str) -> None:
    run.left_out.setdefault(name, reason)


def leave_unchecked(run: Run, name: str, reason: str) -> None:
    """`reason` ends a sentence that starts with the name."""
    leave_out(run, name, f"it {reason}")
    if not any(entry.name == name for entry in run.unchecked):
        run.unchecked.append(Unchecked("metric", name, reason))


def pass_over(run: Run, name: str, value: Any) -> None:
    """Record a value that gave no metric."""
    is_mapping = words_of(name)[-1:] == ["map"] and "mAP" not in name
    is_metrics_name = default_rule(name).kind != "other" and not is_mapping
    if values.is_clock(name):
        leave_out(run, name, CLOCK)
    elif bookkeeping.is_bookkeeping(name):
        leave_out(run, name, BOOKKEEPING)
    elif values.is_setting(name) or bookkeeping.is_version(name, value):
        leave_out(run, name, SETTING)
    elif is_metrics_name and (reason := _why_unread(name, value)):
        leave_unchecked(run, name, reason)
    elif _is_blank(value):
        leave_out(run, name, EMPTY)
    else:
        leave_out(run, name, "it is no number")


def _why_unread(name: str, value: Any) -> str | None:
    """Return None for plain text, such as the name of a loss function."""
    if _is_blank(value):
        return NO_NUMBER
    if isinstance(value, str):
        dressed = WRAPPED.fullmatch(value) or _WITH_UNIT.fullmatch(value)
        if dressed and not _DESCRIBING.fullmatch(name) and values.number(value) is None:
            return f"holds `{shorten(value, 40)}`, which is no plain number"
    elif isinstance(value, list | dict) and holds_number(value):
        return "holds numbers in a shape that is not read"
    return None


def _is_blank(value: Any) -> bool:
    if isinstance(value, list | dict):
        return all(map(_is_blank, value.values() if isinstance(value, dict) else value))
    return values.not_logged(value)


def holds_number(value: Any) -> bool:
    if isinstance(value, list | dict):
        return any(map(holds_number, value.values() if isinstance(value, dict) else value))
    return type(value) in (int, float)


def settle(run: Run) -> None:
    """Finish the account of a whole file. A name that has numbers somewhere was not left out."""
    measured = {metric.name for metric in run.metrics.values() if metric.values}
    for metric in run.metrics.values():
        if metric.name not in measured and metric.shape != "sequence":
            leave_unchecked(run, metric.name, NO_NUMBER)
    run.unchecked = [e for e in run.unchecked if e.kind != "metric" or e.name not in measured]
    run.left_out = {name: why for name, why in run.left_out.items() if name not in measured}
