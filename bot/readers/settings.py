"""Keep a golden's settings with the numbers that were measured under them."""

import math
import re
from collections.abc import Iterable, MutableMapping
from typing import Any

from bot.model import SCALAR, Key, Metric, Row, Run
from bot.readers import bookkeeping, units, values, verdicts

# These differ between any two runs, or tell of the machine, and explain no number.
_INCIDENTAL = re.compile(
    r"(.*_)?(notes?|comments?|status|host|hostname|node|user|time|commit|sha|hash|branch|url"
    r"|path|dir|file|checkpoint|uu?id|(run|job|pipeline|experiment)_(id|name))|run|id|name"
)
# These say how much work was done. They are counted, so they vary a little between sound runs.
TOKEN_TOTALS = ("total_input_tokens", "total_output_tokens")


def is_incidental(name: str) -> bool:
    """A unit is no setting either, since a run is converted to its golden's units."""
    if units.is_unit_field(name) or bookkeeping.is_bookkeeping(name):
        return True
    return values.is_clock(name) or bool(_INCIDENTAL.fullmatch(values.plain_name(name)))


def describes_the_run(key: str, value: Any) -> bool:
    if verdicts.is_verdict(key, value):
        return True
    if key.endswith(" margin") or is_incidental(key) or bookkeeping.is_random_id(value):
        return False
    is_word = isinstance(value, str) and len(value) <= 80 and not values.not_logged(value)
    return values.is_setting(key) or is_word or isinstance(value, bool)


def as_text(value: Any) -> str:
    if value is None:
        return ""
    if type(value) is float and value.is_integer():
        return str(int(value))
    return str(value).strip()


def differing(golden: Run, run: Run) -> dict[str, str]:
    """Map each row whose settings differ to the row whose numbers those settings explain.

    That is the row itself, or for an object with no numbers, such as `config`, the one around it.
    """
    rows = [label for label, row in run.rows.items() if _differ(golden.rows.get(label), row)]
    if not rows:
        return {}
    measured = {row for metric in run.metrics.values() for row in rows_of(metric, metric.values)}
    reaches = {}
    for label in rows:
        reach = label
        while reach and not any(covers(reach, row) for row in measured):
            reach = reach.rpartition("/")[0]
        reaches[label] = reach
    return reaches


def _differ(old: Row | None, new: Row) -> bool:
    before = old.settings if old else {}
    return any(is_change(name, before.get(name, text), text) for name, text in new.settings.items())


def is_change(name: str, old: str, new: str) -> bool:
    if old == new or name not in TOKEN_TOTALS:
        return old != new
    return not math.isclose(values.number(old) or 0, values.number(new) or 0, rel_tol=0.1)


def rows_of(metric: Metric, keys: Iterable[Key]) -> set[str]:
    return {str(key) for key in keys} if metric.shape == "table" else {metric.row or SCALAR}


def covers(reach: str, row: str) -> bool:
    return reach in (SCALAR, row) or row.startswith(f"{reach}/")


def copy(row: Row | None, record: MutableMapping[str, Any]) -> None:
    """Give a golden's record the settings of a run's row, where it has a place for them."""
    if row is None:
        return
    for name, text in row.settings.items():
        if name in record and as_text(record[name]) != text:
            record[name] = row.record.get(name, text)
