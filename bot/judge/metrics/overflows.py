"""With fp16, a step whose gradients overflow is skipped, and training goes on."""

from dataclasses import replace

import numpy as np

from bot.model import Metric
from bot.model.defaults import is_gradient_norm
from bot.model.packed import Array, Packed, arrays, last_step

_MOST_SKIPPED = 0.25  # as a share of the steps


def without_skipped_steps(
    name: str, golden: Metric | None, run: Metric | None
) -> tuple[Metric | None, Metric | None]:
    """Take the steps that either side skipped out of both sides of a gradient norm."""
    sides = [side for side in (golden, run) if side and side.values]
    if not sides or any(side.shape != "series" for side in sides) or not is_gradient_norm(name):
        return golden, run
    skipped = np.concatenate([_skipped(side) for side in sides])
    if len(sides) == 2:
        steps = arrays(sides[1].values)[0]
        later = steps[steps > last_step(sides[0].values)]
        if len(later) == 1 and np.isfinite(sides[1].values[int(later[0])]):
            skipped = np.append(skipped, later)  # the golden's run may have skipped its last step
    if not len(skipped):
        return golden, run
    return golden and _without(golden, skipped), run and _without(run, skipped)


def _skipped(metric: Metric) -> Array:
    """There are none if the norm is often NaN or infinite, or does not recover."""
    steps, numbers = arrays(metric.values)
    bad = ~np.isfinite(numbers)
    is_rare = len(bad) > 2 and bad.sum() <= max(1, _MOST_SKIPPED * len(bad))
    return steps[bad] if is_rare and not bad[-2:].all() else steps[:0]


def _without(metric: Metric, skipped: Array) -> Metric:
    steps, numbers = arrays(metric.values)
    gone = np.isin(steps, skipped)
    gaps = steps[gone].tolist() if metric.positional else []  # a list keeps their places
    values = Packed(steps[~gone], numbers[~gone])
    return replace(metric, values=values, unlogged=(*metric.unlogged, *gaps))
