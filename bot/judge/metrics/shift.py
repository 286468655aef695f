"""Whether a loss has moved as a whole, by more than rounding and its own scatter explain."""

import math

import numpy as np

from bot.judge.metrics.tolerance import Array, changes_along, spread
from bot.model.report import Shift

# Container updates nearly always move a loss by under 0.2%, and a change of data by over 1%.
ROUNDING = 0.002
_STANDARD_ERRORS = 3.3
_FEW = 4  # a curve this short tells little of its scatter, so it gets twice the room
_ROBUST_ROOM = 2.5  # so that the robust estimate is the smaller only where it is far smaller


def shift_of(steps: Array | None, golden: Array, actual: Array) -> Shift | None:
    """Try the mean change of the whole curve, and then that of each quarter."""
    length = len(golden)
    if length < 2:
        return None
    changes = changes_along(golden, actual)
    # Taken from one step to the next, the scatter is blind to a shift and to a slow ramp.
    moves = np.diff(changes)
    scatter = math.sqrt(float((moves**2).sum()) / len(moves) / 2)
    if length > _FEW:  # one jump, or a steep ramp, must not pass for scatter
        scatter = min(scatter, _ROBUST_ROOM * spread(moves) / math.sqrt(2))
    room = _STANDARD_ERRORS * (1 + _FEW / length) * scatter
    steps = np.arange(length) if steps is None else steps

    def over(indexes: Array) -> Shift | None:
        change = float(changes[indexes].sum()) / len(indexes)
        limit = max(ROUNDING, float(f"{room / math.sqrt(len(indexes)):.2g}"))
        if abs(change) > limit:
            return Shift(change, limit, int(steps[indexes[0]]), int(steps[indexes[-1]]))
        return None

    whole = np.arange(length)
    if shift := over(whole):
        return shift
    quarters = filter(None, map(over, np.array_split(whole, 4 if length >= 4 else 1)))
    return max(quarters, key=lambda shift: abs(shift.change), default=None)
