"""Where a run ends, against where its golden does."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bot.judge.metrics.pairing import Pair
from bot.judge.metrics.tolerance import past_warmup
from bot.model import Metric
from bot.model.defaults import OTHER_AXIS
from bot.model.packed import arrays, last_step, look_up


class EarlyStop(NamedTuple):
    step: int
    golden_step: int

    def __str__(self) -> str:
        return f"stopped at step {self.step} of {self.golden_step}"


def early_stop(pairs: Iterable[Pair]) -> EarlyStop | None:
    """Tell a run that stopped in all its metrics from one that lacks the end of some."""
    reached, unfinished, finished = [], [], []
    for pair in pairs:
        if not _is_series(pair.run) or pair.name.endswith(OTHER_AXIS):
            continue
        assert pair.run
        last = last_step(pair.run.values)
        reached.append(last)
        if pair.golden and _is_series(pair.golden):
            end = last_step(pair.golden.values)
            # A run that logs at another interval may end a little before its golden.
            if last < end and last + _interval(sorted(pair.run.values)) <= end:
                unfinished.append(end)
            else:
                finished.append(last)
    if not unfinished or max(reached) in finished or max(reached) >= max(unfinished):
        return None
    return EarlyStop(max(reached), max(unfinished))


def steps_past_end(pair: Pair) -> list[int]:
    """List the run's steps after the golden's last, on its grid. An odd step or two are none."""
    golden, run = pair.golden, pair.run
    if not (golden and run and _is_series(golden) and _is_series(run)):
        return []
    if not pair.rule.traits.has_distance:  # such as routing, whose keys are no steps
        return []
    end, last = last_step(golden.values), last_step(run.values)
    if last <= end:
        return []
    grid = sorted({*golden.values, *golden.unlogged})
    interval = _interval(grid)
    if last < end + interval:
        return []
    offset = Counter(step % interval for step in grid).most_common(1)[0][0]
    later = sorted(step for step in run.values if step > end)
    on_grid = [step for step in later if step % interval == offset]
    return on_grid if on_grid and last < on_grid[-1] + interval else later


def peak_step(pair: Pair) -> int | None:
    """Return where the run's memory peaks, if its rule takes the peak over all of its steps.

    Steps past the golden's end do not count. A preset judges the golden's steps alone.
    """
    golden, run, rule = pair.golden, pair.run, pair.rule
    if not (rule.traits.is_memory and rule.reduce == "max" and run and _is_series(run)):
        return None
    if rule.tolerance_by == "preset" or rule.window or any(rule.trim):
        return None
    if golden and golden.positional:  # a list has no place for a step between its own
        return None
    steps, numbers = arrays(run.values)
    counts = past_warmup(steps, rule) & np.isfinite(numbers)
    if golden and steps_past_end(pair):
        counts &= steps <= last_step(golden.values)
    if not counts.any():
        return None
    peaks = steps[counts & (numbers == numbers[counts].max())]
    if golden and _is_series(golden) and look_up(golden.values, peaks)[0].any():
        peaks = peaks[look_up(golden.values, peaks)[0]]
    return int(peaks[-1])


def _is_series(metric: Metric | None) -> bool:
    return metric is not None and metric.shape == "series" and bool(metric.values)


def _interval(steps: Sequence[int]) -> int:
    """Return the most common gap. Megatron logs 1, 5, 10: of equally common gaps, the wider."""
    gaps = Counter(after - before for before, after in pairwise(steps))
    return max(gaps, key=lambda gap: (gaps[gap], gap), default=1)
