"""The setting that failing checks have and passing ones lack, unless chance would explain it."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from bot.model import Check

_CHANCE = 0.01
_MOST = 3


class Setting(NamedTuple):
    key: str
    value: str | None = None  # None: it is enough that the key is set

    def __str__(self) -> str:
        return self.key if self.value is None else f"{self.key}={self.value}"


def _settings(check: Check) -> set[Setting]:
    return {s for key, value in check.settings.items() for s in (Setting(key), Setting(key, value))}


def shared(failing: Sequence[Check], passing: Sequence[Check], tries: int = 1) -> list[Setting]:
    """`tries` is how many sets of checks are examined in all, each of which might be lucky."""
    if len(failing) < 2 or not passing:
        return []
    in_failing = Counter(setting for check in failing for setting in _settings(check))
    in_passing = Counter(setting for check in passing for setting in _settings(check))
    # Each setting that enough checks have, but not all, could have picked out these by luck.
    total = len(failing) + len(passing)
    rivals = sum(len(failing) <= uses < total for uses in (in_failing + in_passing).values())
    if rivals * tries > math.comb(total, len(failing)) // round(1 / _CHANCE):
        return []
    fitting = {s for s, uses in in_failing.items() if uses == len(failing) and not in_passing[s]}
    simplest = (s for s in fitting if s.value is None or Setting(s.key) not in fitting)
    return sorted(simplest, key=str)[:_MOST]
