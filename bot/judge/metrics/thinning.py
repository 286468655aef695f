"""Which steps of a long curve a new golden keeps, so that a person can review it."""

from itertools import count

import numpy as np

from bot.model.packed import Array

MOST_STEPS = 2000


def thinned(steps: Array, peaks: list[int]) -> Array:
    """Keep evenly spaced steps, the first, the last, and those at which memory peaks."""
    if len(steps) <= MOST_STEPS:
        return steps
    strides = (digit * 10**power for power in count() for digit in (1, 2, 5))
    stride = next(each for each in strides if len(steps) <= each * MOST_STEPS)
    is_round = steps[:stride] % (stride * int(steps[2] - steps[1])) == 0
    kept = np.isin(steps, peaks)
    kept[int(is_round.argmax()) :: stride] = kept[0] = kept[-1] = True
    return np.compress(kept, steps)
