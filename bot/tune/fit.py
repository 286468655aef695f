"""Choose what to compare of one noisy metric, and how closely. Pure."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bot.compare.tolerance import Array, judge, judged_steps, reduced
from bot.model import Rule
from bot.tune import noise
from bot.tune.samples import Track

_WORTH_EACH_STEP = 1.5  # it sees a spike too, so its tolerance may be this much wider
_WORTH_THE_MEDIAN = 2  # it misses a few bad steps, so it must be this much keener than the mean
_FAR = 1e6  # tolerances; it stands for any miss of an exact rule
_REDUCED = {"max": "the peak", "min": "the lowest value", "last": "the last value"}


class Level(NamedTuple):
    """The one number that a rule makes of the golden, and of each run."""

    rule: Rule
    golden: float
    runs: Array


class Fit(NamedTuple):
    keys: dict[str, Any]  # as they are written in the config
    reason: str
    width: float  # the tolerance, as a share of the golden


def is_steady(tracks: Sequence[Track]) -> bool:
    """Tell whether the present rule has room for these runs, and for the next."""
    used = np.array([_share_used(track) for track in tracks])
    if not np.isfinite(used).all():
        return False
    return noise.reach(used, 0, 1) <= 1


def lone_failures(tracks: Sequence[Track]) -> list[int]:
    """Find a few runs that leave a rule by far, while it has room for all the others."""
    used = np.array([_share_used(track) for track in tracks])
    odd = noise.outliers(np.fmin(used, _FAR))
    others = [track for index, track in enumerate(tracks) if index not in odd]
    return odd if is_steady(others) else []


def _share_used(track: Track) -> float:
    """Return how much of its tolerance a run takes, on either side, beyond the allowed misses."""
    rule = track.rule
    kept = judged_steps(track.steps, rule)
    golden, actual = track.golden[kept], track.actual[kept]
    if rule.reduce != "steps":
        golden, actual = (np.array([reduced(side, rule.reduce)]) for side in (golden, actual))
    gaps = np.abs(actual - golden)
    with np.errstate(all="ignore"):
        shares = np.where(gaps == 0, 0, gaps / judge(golden, actual, rule).tolerance)
    return float(np.sort(shares)[-1 - rule.misses.allowed(len(shares))])


def level_of(tracks: Sequence[Track]) -> Level:
    """Single steps of a curve are noisy, and most bugs show late. So take its second half."""
    rule = tracks[0].rule
    points = len(judged_steps(tracks[0].steps, rule))
    if rule.reduce != "steps" or points == 1:
        return _level(tracks, rule)
    if not rule.window:
        rule = replace(rule, trim=(rule.trim[0] + points // 2, rule.trim[1]))
    mean, median = (_level(tracks, replace(rule, reduce=how)) for how in ("mean", "median"))
    # A spike that comes and goes is noise. One that moves the mean of a single run is not.
    has_spikes = median.runs.std() * _WORTH_THE_MEDIAN < mean.runs.std()
    is_coarse = len(set(median.runs)) < len(tracks)  # as of a count, whose median only seems steady
    return median if has_spikes and not (is_coarse or noise.outliers(mean.runs)) else mean


def _level(tracks: Sequence[Track], rule: Rule) -> Level:
    def number(track: Track, side: Array) -> float:
        return reduced(side[judged_steps(track.steps, rule)], rule.reduce)

    runs = np.array([number(track, track.actual) for track in tracks])
    return Level(rule, number(tracks[0], tracks[0].golden), runs)


def fit(tracks: Sequence[Track], metrics: int) -> Fit:
    """`metrics` counts the check's noisy metrics, each of which may raise a false alarm."""
    present, level = tracks[0].rule, level_of(tracks)
    reach = noise.reach(level.runs, level.golden, metrics)
    width = reach / abs(level.golden) if level.golden else math.inf
    where = ""
    keys: dict[str, Any] = {}
    if level.rule != present:
        at_each_step = _width_at_each_step(tracks, metrics)
        if at_each_step <= min(width * _WORTH_EACH_STEP, 1):
            width, where = max(width, at_each_step), " at any step"
        else:
            keys["reduce"] = level.rule.reduce
            if level.rule.trim != present.trim:
                keys["trim"] = list(level.rule.trim)
    if width < 1:
        percent = _rounded_up(width * 100)
        keys["rtol"] = f"{percent:g}%"
        smallest = f"{percent:g}%" + (f" plus {present.atol:g}" if present.atol else "")
        if present.rtol_better is not None and present.rtol_better < width:
            keys["rtol_better"] = keys["rtol"]
        if present.relative_to != "golden":
            keys["relative_to"] = "golden"
    else:  # a share of a golden this near zero would not outlast a refresh
        keys |= {"rtol": 0, "atol": _rounded_up(max(reach, present.atol))}
        smallest = f"{keys['atol']:g}"
    # A curve that is far better than all sound runs is a bug too, such as a leak of the labels.
    if level.rule != present and present.direction != "none" and not present.two_sided:
        keys["two_sided"] = True
    both_ways = keys.get("two_sided") or present.two_sided or present.direction == "none"
    reason = (
        f"Over {len(tracks)} runs, {_what(tracks[0], level.rule)} is {level.runs.min():.4g} to"
        f" {level.runs.max():.4g}, and the golden's is {level.golden:.4g}. The smallest change"
        f" that this sees{where} is {smallest}, {'either way' if both_ways else 'for the worse'}."
    )
    return Fit(keys, reason, width)


def _width_at_each_step(tracks: Sequence[Track], metrics: int) -> float:
    exact = replace(tracks[0].rule, rtol=1.0, atol=0.0, relative_to="golden")
    worst = np.array([_share_used(track._replace(rule=exact)) for track in tracks])
    return noise.reach(worst, 0, metrics) if np.isfinite(worst).all() else math.inf


def _what(track: Track, rule: Rule) -> str:
    steps = track.steps[judged_steps(track.steps, rule)]
    if len(steps) == 1:
        return "the value"
    return f"{_REDUCED.get(rule.reduce, f'the {rule.reduce}')} of steps {steps[0]} to {steps[-1]}"


def _rounded_up(number: float) -> float:
    """Keep two digits."""
    if number == 0:
        return 0.0
    unit = 10.0 ** (math.floor(math.log10(number)) - 1)
    return float(f"{math.ceil(number / unit) * unit:.2g}")
