"""Choose what to compare of one noisy metric, and how closely. Pure."""

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bot.judge import noise
from bot.judge.metrics import guard
from bot.judge.metrics.tolerance import Array, changes_along, judged_steps, past_warmup, reduced
from bot.model import Curve, MetricResult, Rule

_WORTH_EACH_STEP = 1.5  # it sees a spike too, so its tolerance may be this much wider
_WORTH_THE_MEDIAN = 2  # it misses a few bad steps, so it must be this much keener than the mean
_FAR = 1e6  # it stands for any change of a golden of zero
_GUARD_ROOM = 2  # times the farthest step of any sound run
_BLOW_UP = 4  # times the farthest step of a typical run
_REDUCED = {"max": "the peak", "min": "the lowest value", "last": "the last value"}


class Track(NamedTuple):
    """A metric of one run, at its golden's steps. A table's row has one step."""

    name: str
    rule: Rule
    steps: Array
    golden: Array
    actual: Array
    is_steady: bool  # the present rule finds it neither worse nor better


class Level(NamedTuple):
    """The one number that a rule makes of the golden, and of each run."""

    rule: Rule
    golden: float
    runs: Array

    @property
    def is_ratio(self) -> bool:
        """A busy machine multiplies a time, so the noise of a speed is that of its logarithm."""
        return self.rule.traits.is_speed and min(self.golden, self.runs.min()) > 0

    @property
    def offsets(self) -> Array:
        """How far each run lies from the golden."""
        return np.log(self.runs / self.golden) if self.is_ratio else self.runs - self.golden


class Fit(NamedTuple):
    keys: dict[str, Any]  # as they are written in the config
    reason: str
    width: float  # the tolerance, as a share of the golden


def odd_runs(tracks: Sequence[Track]) -> list[int]:
    """Find a few runs that lie far from the others, as a whole or at some steps."""
    if odd := noise.outliers(level_of(tracks).offsets):
        return odd
    if tracks[0].rule.traits.is_speed:  # a single slow step says nothing
        return []
    failing = [index for index, track in enumerate(tracks) if not track.is_steady]
    if set(failing) <= set(noise.outliers(np.array([_widest_gap(track) for track in tracks]))):
        return failing
    factors = np.array([_farthest_step(track) for track in tracks])
    blown_up = np.isfinite(factors) & (factors > _BLOW_UP * np.median(factors))
    return [int(index) for index in np.flatnonzero(blown_up)]


def _widest_gap(track: Track) -> float:
    """Return the largest change of a step, as a share of the golden, beyond the allowed misses."""
    kept = judged_steps(track.steps, track.rule)
    shares = np.abs(changes_along(track.golden[kept], track.actual[kept]))
    return min(float(np.sort(shares)[-1 - track.rule.misses.allowed(len(shares))]), _FAR)


def _farthest_step(track: Track) -> float:
    """Return by what factor a step is off at most, as a guard measures it."""
    warm = past_warmup(track.steps, track.rule)
    if guard.hovers(track.name, track.golden[warm]):
        return math.inf
    return float(guard.factors(track.golden[warm], track.actual[warm], track.rule).max())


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
    reach = noise.reach(level.offsets, metrics)
    width = reach / abs(level.golden) if level.golden else math.inf
    where = ""
    keys: dict[str, Any] = {}
    if level.rule != present:
        at_each_step = noise.reach(np.array([_widest_gap(track) for track in tracks]), metrics)
        if not level.is_ratio and at_each_step <= min(width * _WORTH_EACH_STEP, 1):
            width, where = max(width, at_each_step), " at any step"
        else:
            keys["reduce"] = level.rule.reduce
            if level.rule.trim != present.trim:
                keys["trim"] = list(level.rule.trim)
    if level.is_ratio:
        width = _as_share(reach, present.direction != "higher")
        keys["rtol"] = _percent(width)
        if present.direction != "none" and (present.rtol_better or not present.two_sided):
            # A tolerance would switch off the default that fails a speed too good to be true.
            better = _as_share(max(reach, math.log(guard.TOO_GOOD)), present.direction == "higher")
            keys |= {"rtol_better": _percent(better), "two_sided": True}
    elif width < 1:
        keys["rtol"] = _percent(width)
        if present.rtol_better is not None and present.rtol_better < width:
            keys["rtol_better"] = keys["rtol"]
    else:  # a share of a golden this near zero would not outlast a refresh
        keys |= {"rtol": 0, "atol": _rounded_up(max(reach, present.atol))}
    if present.relative_to != "golden":
        keys["relative_to"] = "golden"
    atol = keys.get("atol", present.atol)
    smallest = " plus ".join(str(term) for term in (keys["rtol"], atol) if term) or "0"
    # A loss or a curve that is far better than all sound runs is a bug too, such as leaked labels.
    is_suspect = present.kind == "loss" or (level.rule != present and not present.traits.is_speed)
    if is_suspect and present.direction != "none":
        keys["two_sided"] = True
    both_ways = (
        is_suspect or (present.two_sided and not level.is_ratio) or present.direction == "none"
    )
    reason = (
        f"Over {len(tracks)} runs, {_what(tracks[0], level.rule)} is {level.runs.min():.4g} to"
        f" {level.runs.max():.4g}, and the golden's is {level.golden:.4g}. The smallest change"
        f" that this sees{where} is {smallest}, {'either way' if both_ways else 'for the worse'}."
    )
    if factor := _guard(tracks):
        keys["guard"] = factor
        reason += f" No step may be off by a factor of {factor:g}."
    return Fit(keys, reason, width)


def as_written(name: str, runs: Sequence[MetricResult], metrics: int) -> str:
    """Return the line of the config that fits a metric to those runs of it."""

    def track(run: MetricResult) -> Track:
        curve = run.curve or Curve(np.zeros(1, int), np.array([run.golden]), np.array([run.actual]))
        return Track(name, runs[0].rule, curve.steps, curve.golden, curve.actual, run.passed)

    keys = fit([track(run) for run in runs], metrics).keys
    pairs = (f"{k}: {v if isinstance(v, str) else json.dumps(v)}" for k, v in keys.items())
    return f"{json.dumps(name, ensure_ascii=False)}: {{{', '.join(pairs)}}}"


def _guard(tracks: Sequence[Track]) -> float | None:
    rule, farthest = tracks[0].rule, max(map(_farthest_step, tracks))
    if rule.guard and farthest < rule.guard:
        return rule.guard
    # One step of a speed, or of a score that starts by chance, may be off by any factor.
    is_wild = rule.traits.is_speed or (rule.direction == "higher" and farthest > guard.TWICE)
    if math.isinf(farthest) or (is_wild and not rule.guard):
        return None
    return _rounded_up(farthest * _GUARD_ROOM)


def _what(track: Track, rule: Rule) -> str:
    steps = track.steps[judged_steps(track.steps, rule)]
    if len(steps) == 1:
        return "the value"
    return f"{_REDUCED.get(rule.reduce, f'the {rule.reduce}')} of steps {steps[0]} to {steps[-1]}"


def _as_share(log_factor: float, upward: bool) -> float:
    return abs(math.expm1(log_factor if upward else -log_factor))


def _percent(share: float) -> str:
    return f"{_rounded_up(share * 100):g}%"


def _rounded_up(number: float) -> float:
    """Keep two digits."""
    if number == 0:
        return 0.0
    unit = 10.0 ** (math.floor(math.log10(number)) - 1)
    return float(f"{math.ceil(number / unit) * unit:.2g}")
