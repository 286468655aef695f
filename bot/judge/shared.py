"""The setting that failing checks have and passing ones lack, unless chance would explain it."""

import math
import posixpath
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from bot.model import Check

_ODDS = 100  # against chance
_MOST = 3


class Setting(NamedTuple):
    key: str
    value: str | None = None  # None: it is enough that the key is set

    def __str__(self) -> str:
        return self.key if self.value is None else f"{self.key}={self.value}"


def _settings(check: Check) -> set[Setting]:
    return {s for key, value in check.settings.items() for s in (Setting(key), Setting(key, value))}


def _test_of(check: Check) -> str:
    """Name the test that a check belongs to. On disk, its settings lie in its golden's folder."""
    if check.url is None and check.job:
        return posixpath.dirname(check.job) or check.job
    return check.job or check.name


def unlike(passing: Sequence[Check], failing: Sequence[Check]) -> list[Check]:
    """Leave out a failing job's own resume check, which has all of its settings."""
    theirs = {(check.job, frozenset(check.settings.items())) for check in failing}
    return [c for c in passing if (c.job, frozenset(c.settings.items())) not in theirs]


def shared(failing: Sequence[Check], passing: Sequence[Check], tries: int = 1) -> list[Setting]:
    """`tries` is how many sets of checks are examined in all, each of which might be lucky."""
    having, lacking = list(map(_settings, failing)), list(map(_settings, passing))
    if not having or not lacking:
        return []
    fitting = set.intersection(*having) - set().union(*lacking)
    if set(map(_test_of, failing)).isdisjoint(map(_test_of, passing)):
        # The checks of one test fail together, so they are one piece of evidence.
        having, lacking = _by_test(failing), _by_test(passing)
    if _may_be_chance(having, lacking, tries):
        return []
    simplest = (s for s in fitting if s.value is None or Setting(s.key) not in fitting)
    return sorted(simplest, key=str)[:_MOST]


def _by_test(checks: Sequence[Check]) -> list[set[Setting]]:
    settings: dict[str, set[Setting]] = {}
    for check in checks:
        settings.setdefault(_test_of(check), set()).update(_settings(check))
    return list(settings.values())


def _may_be_chance(failing: list[set[Setting]], passing: list[set[Setting]], tries: int) -> bool:
    """Each setting that enough have, but not all, could have picked out these by luck."""
    uses = Counter(setting for settings in (*failing, *passing) for setting in settings)
    total = len(failing) + len(passing)
    rivals = sum(len(failing) <= number < total for number in uses.values())
    return len(failing) < 2 or rivals * tries * _ODDS > math.comb(total, len(failing))
