"""Find the deleted golden that a new one replaces. Git sees no rename once the numbers differ."""

import heapq
import math
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from bot import cpu_budget
from bot.config import Config
from bot.config.suites import may_be_golden
from bot.errors import OverLimit, ReadError
from bot.gitlab import Project
from bot.judge.comparison import read_golden
from bot.readers import Source

_MOST_RIVALS = 20  # for one new golden, the likeliest by name


class _Sketch(NamedTuple):
    path: str
    oid: str
    words: frozenset[str]
    numbers: Mapping[str, float]  # the last of each metric


def is_golden(path: str, configs: Sequence[Config]) -> bool:
    return may_be_golden(path) and any(config.suites_of(path) for config in configs)


def replacements(
    project: Project,
    base: str,
    deleted: Collection[str],
    head: str,
    added: Collection[str],
    configs: Sequence[Config],
) -> dict[str, str]:
    """Give the new path of each. An equal file goes first, then a like name, then like numbers."""
    pairs: dict[str, str] = {}
    if not (deleted and added):
        return pairs
    candidates = []
    with suppress(OverLimit), cpu_budget.CpuBudget(project.connection.limits).spending():
        olds = _sketches(project, base, deleted, configs)
        for new in _sketches(project, head, added, configs):
            cpu_budget.check()
            alike = ((_likeness(old, new), old) for old in olds if _share_metrics(old, new))
            for likeness, old in heapq.nlargest(_MOST_RIVALS, alike, key=lambda each: each[0]):
                candidates.append((-likeness, _distance(old, new), old.path, new.path))
    taken = set()
    for *_, old_path, new_path in sorted(candidates):
        if old_path not in pairs and new_path not in taken:
            pairs[old_path] = new_path
            taken.add(new_path)
    return pairs


def _sketches(
    project: Project, sha: str, paths: Collection[str], configs: Sequence[Config]
) -> list[_Sketch]:
    files, sketches = project.repository.files(sha, sorted(paths)), []
    for path in sorted(paths):
        cpu_budget.check()
        config = next(config for config in configs if config.suites_of(path))
        if (file := files.get(path)) is None or file.problem:
            continue
        with suppress(ReadError):
            settings = config.settings(config.suite_of_golden(path))
            golden = read_golden([Source.of(path, file.data)], settings, config.limits)
            numbers = {m.name: m.values[max(m.values)] for m in golden.metrics.values() if m.values}
            words = frozenset(re.findall(r"[^\W_]+", path.lower()))
            sketches.append(_Sketch(path, file.oid, words, numbers))
    return sketches


def _share_metrics(old: _Sketch, new: _Sketch) -> bool:
    shared = len(old.numbers.keys() & new.numbers.keys())
    return shared > 0 and 2 * shared >= min(len(old.numbers), len(new.numbers))


def _likeness(old: _Sketch, new: _Sketch) -> float:
    by_name = len(old.words & new.words) / (len(old.words | new.words) or 1)
    return by_name + (old.oid == new.oid)


def _distance(old: _Sketch, new: _Sketch) -> float:
    """Each metric adds from 0, if it is equal, to 1, if only one of the two has it."""
    names, distance = sorted(old.numbers.keys() | new.numbers.keys()), 0.0
    for name in names:
        one, other = old.numbers.get(name, math.nan), new.numbers.get(name, math.nan)
        apart = abs(one - other) / (abs(one) + abs(other) or 1)
        distance += apart if math.isfinite(apart) else 1
    return distance / len(names)
