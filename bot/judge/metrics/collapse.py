"""A loss or a peak of memory that falls to zero is a broken run, and no improvement."""

from collections.abc import Iterable

import numpy as np

from bot.judge.metrics.pairing import Pair
from bot.judge.metrics.tolerance import Array
from bot.model import Rule
from bot.model.defaults import is_difference, is_spread, words_of
from bot.model.packed import numbers_of

# A number is well above zero from this share of the golden's highest, but within these limits.
_SHARE, _AT_LEAST, _AT_MOST = 0.02, 0.01, 0.1
_FAINT = 0.001  # enough, when the run holds nothing but exact zeros
_COUNTS = frozenset({"num", "count", "retries", "ooms", "swap", "fragmentation"})
_PEAK = frozenset({"peak", "max"})
_MAIN_LOSS = frozenset(
    {"loss", "ppl", "perplexity", "nll", "lm", "total", "train", "training"}
    | {"eval", "val", "valid", "validation", "test"}
)


def way_out(lowest: float) -> str:
    bound = "the rule `min: 0`" if lowest == 0 else "a `min` below zero"
    return f"if that is right, give it {bound}"


def stays_positive(name: str, rule: Rule) -> bool:
    if not rule.traits.stays_positive or (rule.min is not None and rule.min <= 0):
        return False
    return _COUNTS.isdisjoint(words_of(name)) and not (is_difference(name) or is_spread(name))


def first_collapse(name: str, rule: Rule, golden: Array, actual: Array) -> int | None:
    """Return the index of the first point that collapsed. Both sides are finite and aligned."""
    fallen = actual <= 0
    if not fallen.any() or not stays_positive(name, rule):
        return None
    if (golden < 0).any() or (golden == 0).mean() > 0.25:  # it hovers about zero
        return None
    if rule.traits.is_memory and _PEAK.isdisjoint(words_of(name)) and not fallen.all():
        return None  # memory in use may be freed; its peak still stands
    if len(actual) >= 3 and not actual.any():
        floor = _FAINT
    else:
        floor = float(np.clip(_SHARE * golden.max(), _AT_LEAST, _AT_MOST))
    collapsed = fallen & (golden > max(floor, rule.atol, rule.floor))
    return int(collapsed.argmax()) if collapsed.any() else None


def collapses_at(pair: Pair, steps: list[int]) -> bool:
    """Tell whether the run drops to zero at steps past its golden's end, each against the last."""
    assert pair.golden and pair.run
    known = [pair.golden.values[step] for step in sorted(pair.golden.values)]
    curve = np.array(known + [pair.run.values[step] for step in steps])
    if min(known) < 0:
        return False
    drops = np.flatnonzero(curve[len(known) :] <= 0) + len(known)
    if not len(drops):
        return False
    first = drops[0]
    before, after = curve[first - 1 : first], curve[first : first + 1]
    return first_collapse(pair.name, pair.rule, before, after) is not None


def only_zeros(pairs: Iterable[Pair]) -> list[str]:
    """Name the losses and peaks that have no golden to fall from, and hold nothing but zeros.

    A side loss that is switched off logs zeros too, so it counts only if all of its kind do.
    """
    zeros, sound_kinds = [], set()
    for pair in pairs:
        if pair.run and pair.run.values and stays_positive(pair.name, pair.rule):
            if numbers_of(pair.run.values).any():
                sound_kinds.add(pair.rule.kind)
            elif not (pair.golden and pair.golden.values):
                zeros.append(pair)
    return [pair.name for pair in zeros if _is_main(pair) or pair.rule.kind not in sound_kinds]


def _is_main(pair: Pair) -> bool:
    words = words_of(pair.name)
    if pair.rule.traits.is_memory:
        return not _PEAK.isdisjoint(words)
    return _MAIN_LOSS.issuperset(words)
