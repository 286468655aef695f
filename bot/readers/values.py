"""Read numbers and steps as JSON holds them, and know the names that are not metrics."""

import math
import re
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from bot.errors import ReadError
from bot.model import Key, Metric
from bot.model.packed import Array, series_of
from bot.readers.document import Document
from bot.text import shorten

NUMBER = re.compile(
    r"[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)", re.I | re.A
)
STEP_NAMES = (
    "step",
    "global_step",
    "trainer_global_step",
    "iteration",
    "iter",
    "train_step",
    "steps",
)
_STEP = re.compile(r"-?\d{1,19}(\.0*)?", re.A)
_SETTING = re.compile(r"(.*_)?(seed|batch_size|version)|num_(iters|(in|out)put_tokens.*)")
_EXIT_CODE = re.compile(r"(.*_)?((exit|return|ret)_?codes?|exit_status)")
_MAYBE_A_SCORE = re.compile(r"(.*_)?date|.*_at|ts")
_CLOCK = re.compile(r"(.*_)?(timestamp|date|datetime)|wall_?time|.*_at|epoch|ts|unnamed_0|")


@lru_cache(maxsize=2**16)
def plain_name(name: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", name.lower()))


def is_setting(name: str) -> bool:
    is_known = _SETTING.fullmatch(plain_name(name)) or is_exit_code(name)
    return bool(is_known) or name.endswith(" margin")


@lru_cache(maxsize=2**16)
def is_exit_code(name: str) -> bool:
    return bool(_EXIT_CODE.fullmatch(plain_name(name)))


def is_clock(name: str, cells: Collection[Any] | Array = ()) -> bool:
    """A clock says when, not how well. Its `cells` tell it from a score that is named `DATE`."""
    if not _CLOCK.fullmatch(plain_name(name)):
        return False
    if not _MAYBE_A_SCORE.fullmatch(plain_name(name)):
        return True
    numbers = np.array(cells if isinstance(cells, np.ndarray) else [*map(number, cells)], float)
    numbers = numbers[~np.isnan(numbers)]
    if not len(numbers) or numbers.max() > 1000:
        return True
    return bool(len(numbers) > 2 and numbers.max() > 1 and (np.diff(numbers) >= 0).all())


def not_logged(value: Any) -> bool:
    return value is None or value == "nan" or value == ""


def number(value: Any) -> float | None:
    """Return None for anything that is not a number, "nan" included."""
    if type(value) is float:
        return value
    if type(value) is int:
        if abs(value) < 10**308:
            return float(value)
        return math.inf if value > 0 else -math.inf
    if type(value) is str and value != "nan" and NUMBER.fullmatch(value.strip()):
        return float(value)
    return None


def step(value: Any) -> int | None:
    text = str(value).strip()
    if len(text) < 19 and text.isascii() and text.isdecimal():  # this only saves time
        return int(text)
    if not _STEP.fullmatch(text):
        return None
    whole = int(text.partition(".")[0])
    return whole if abs(whole) < 2**63 else None


def steps(keys: Collection[str]) -> Array | None:
    """Return an object's keys as steps, or None if one is no step."""
    digits = "".join(keys)
    if (
        digits.isascii()
        and digits.encode().isdigit()
        and "" not in keys
        and max(map(len, keys)) < 19
    ):
        return np.fromstring(" ".join(keys), np.int64, sep=" ")
    try:
        return np.fromiter(map(step, keys), np.int64)
    except TypeError:
        return None


def at(node: Any, *path: str) -> Any:
    """Return what nested objects hold at the path, or None."""
    for key in path:
        node = node.get(key) if isinstance(node, dict) else None
    return node


def fill(metric: Metric, points: Iterable[tuple[Key, Any]], document: Document) -> Metric:
    unlogged = []
    for key, value in points:
        if (parsed := number(value)) is not None:
            metric.values[key] = parsed
        elif not_logged(value):
            unlogged.append(key)
        else:
            shown = shorten(str(value), 40)
            raise document.error(f"`{metric.name}` holds `{shown}` at `{key}`, which is no number")
    metric.unlogged = tuple(unlogged)
    return metric


def fill_series(metric: Metric, keys: Array, cells: Collection[Any], document: Document) -> Metric:
    """Do as `fill` does, and hold the numbers as arrays."""
    if not {float}.issuperset(map(type, cells)):
        numbers = list(map(number, cells))
        gaps = [index for index, parsed in enumerate(numbers) if parsed is None]
        listed = list(cells)
        fill(metric, ((keys.item(index), listed[index]) for index in gaps), document)
        keys, cells = np.delete(keys, gaps), [parsed for parsed in numbers if parsed is not None]
    metric.values = series_of(keys, np.fromiter(cells, float, len(cells)))
    return metric


def like(old: Any, new: float) -> Any:
    """Return `new`, written the way that the file wrote `old`."""
    if number(old) == new:
        return old
    if isinstance(old, str) and not not_logged(old):
        was_whole = "." not in old and step(old) is not None
        return str(int(new) if was_whole and new.is_integer() else new)
    return int(new) if type(old) is int and new.is_integer() else new


def relisted(old: list[Any], values: Mapping[Key, float], keys: range) -> list[Any]:
    """Put `values` in a list whose items stand for `keys`. Gaps stay as they were."""
    if len(keys) > len(old) + 100 * len(values):
        raise ReadError("The golden is a list with no step numbers, and the run's are far apart.")
    last = max(values)
    sample = old[-1] if old else None
    items = []
    for index, key in enumerate(keys):
        before = old[index] if index < len(old) else sample
        if key in values:
            items.append(like(before, values[key]))
        elif index < len(old) and not_logged(before):
            items.append(before)
        elif key < last:
            items.append("nan")
    return items


def rekeyed(old: dict[str, Any], metric: Metric) -> dict[str, Any]:
    """Put the metric's values in a mapping from steps or labels. Its gaps stay as they were."""
    left, gaps, new = dict(metric.values.items()), set(metric.unlogged), {}
    stepped = None if metric.shape == "table" else steps(old)
    keys = list(old) if stepped is None else stepped.tolist()
    for key, (text, before) in zip(keys, old.items(), strict=True):
        if key in left:
            new[text] = like(before, left.pop(key))
        elif not_logged(before) and key in gaps:
            new[text] = before
    sample = next(iter(old.values()), None)
    return new | {str(key): like(sample, value) for key, value in left.items()}
