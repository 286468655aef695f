"""Changes that stand out from noise, whatever the tolerance."""

import posixpath
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bot.judge.metrics.tolerance import Array, relative_change, spread
from bot.model import MetricResult
from bot.model.defaults import FIRST_STEADY_STEP

MEMORY_STEP = 0.005  # the allocator repeats itself, so half a percent is already real
TIME_FLOOR = 0.04
LEAST_PEERS = 5
_LEAST_FOR_A_PLATFORM = 3


class _Timing(NamedTuple):
    result: MetricResult
    platform: str
    slowdown: float  # the log of a ratio; above 0 is slower
    noise: float


class Shifts(NamedTuple):
    """The change of step time that all jobs share, and that those of one platform share."""

    pipeline: float | None
    platforms: dict[str, float]


def add_signals(checks: Sequence[tuple[str | None, Sequence[MetricResult]]]) -> Shifts:
    """Given each check's golden and metrics, set their signals, and fail those that gate on one."""
    timings: dict[str, list[_Timing]] = defaultdict(list)
    with np.errstate(all="ignore"):
        for golden, results in checks:
            for result in results:
                if result.status == "invalid":
                    continue  # a peak that collapsed is not better
                if result.rule.traits.is_memory:
                    _memory_signal(result)
                elif timing := _timing(golden, result):
                    timings[result.name].append(timing)
    for group in timings.values():
        _time_signals(group)
    for _, results in checks:
        for result in results:
            _gate_on_signal(result)
    times = [group for group in timings.values() if group[0].result.rule.traits.slower_when == 1]
    return _shifts(max(times, key=_is_step_time, default=[]))


def _is_step_time(group: list[_Timing]) -> tuple[int, bool]:
    return len(group), any(word in group[0].result.name.lower() for word in ("iteration", "step"))


def _memory_signal(result: MetricResult) -> None:
    curve = result.curve
    if curve is not None and len(curve.steps):
        change = relative_change(float(curve.golden.max()), float(curve.actual.max()))
        if result.rule.reduce == "max" and result.compared and not result.rule.window:
            change = result.change  # the run may peak between the golden's steps
        result.leak = _leak(curve.steps, curve.golden, curve.actual)
    else:
        change = result.change
    if result.leak or (change and abs(change) > MEMORY_STEP):
        result.signal = "worse" if result.leak or (change or 0) > 0 else "better"
        result.signal_change = change


def _leak(steps: Array, golden: Array, actual: Array) -> float | None:
    """Return the climb per step. The first point is left out: optimizer state arrives after it."""
    steps, golden, actual = steps[1:], golden[1:], actual[1:]
    if len(steps) < 5:
        return None
    climb, rises = actual[-1] - actual[0], np.diff(actual) > 0
    steady = rises.mean() >= 0.8 and climb > 0.001 * abs(actual[0])
    flat = np.ptp(golden) <= climb / 4
    return float(climb / (steps[-1] - steps[0])) if steady and flat else None


def _timing(golden_path: str | None, result: MetricResult) -> _Timing | None:
    curve, sign = result.curve, result.rule.traits.slower_when
    # A resume check has no golden, and says nothing of the cluster.
    if curve is None or golden_path is None or sign is None:
        return None
    kept = (curve.steps >= FIRST_STEADY_STEP) & (curve.golden > 0) & (curve.actual > 0)
    if kept.sum() < 3:
        return None
    old, new = np.log(curve.golden[kept]), np.log(curve.actual[kept])
    slowdown = sign * float(np.median(new - old))
    platform = posixpath.basename(golden_path).replace("_2nd", "")
    return _Timing(result, platform, slowdown, max(spread(old), spread(new)))


def _time_signals(group: Sequence[_Timing]) -> None:
    """A job is slower when it stands out from its own noise and from its peers."""
    slowdowns = np.array([timing.slowdown for timing in group])
    _, platforms = np.unique([timing.platform for timing in group], return_inverse=True)
    for index, timing in enumerate(group):
        others = np.arange(len(group)) != index
        alike = others & (platforms == platforms[index])
        peers = slowdowns[alike if alike.sum() >= LEAST_PEERS else others]
        shift, scatter = 0.0, 0.0
        if len(peers) >= LEAST_PEERS:
            shift, scatter = float(np.median(peers)), spread(peers)
        excess = timing.slowdown - shift
        if timing.slowdown and abs(excess) > max(TIME_FLOOR + timing.noise / 2, scatter):
            sign = timing.result.rule.traits.slower_when or 1
            timing.result.signal = "worse" if excess > 0 else "better"
            timing.result.signal_change = float(np.expm1(min(sign * excess, 700)))


def _shifts(group: Sequence[_Timing]) -> Shifts:
    """Peers hide what they share, so that is reported by itself."""

    def shared(timings: Sequence[_Timing]) -> float:
        return float(np.expm1(min(np.median([timing.slowdown for timing in timings]), 700)))

    by_platform: dict[str, list[_Timing]] = defaultdict(list)
    for timing in group:
        by_platform[timing.platform].append(timing)
    platforms = {
        platform: shared(alike)
        for platform, alike in sorted(by_platform.items())
        if LEAST_PEERS < len(alike) < len(group)
    }
    levels = [
        shared(alike) for alike in by_platform.values() if len(alike) >= _LEAST_FOR_A_PLATFORM
    ]
    disagree = bool(levels) and max(levels) - min(levels) > 2 * TIME_FLOOR
    return Shifts(shared(group) if len(group) > LEAST_PEERS and not disagree else None, platforms)


def _gate_on_signal(result: MetricResult) -> None:
    if result.rule.gate_signal and result.signal == "worse" and not result.failed:
        if result.passed:
            result.status, result.note = "regressed", "its rule gates on the signal"
        result.passed, result.gate = False, True
