"""Event files hold float32, and goldens hold those numbers rounded."""

import math
from collections.abc import Iterable
from decimal import Decimal
from functools import cached_property

import numpy as np

from bot.model import Metric, Run

LEAST_DECIMALS = 5
_TINY = 0.5 * 10**-LEAST_DECIMALS
_LARGEST = float(np.finfo(np.float32).max)


class Precision:
    """How finely one golden file writes its numbers."""

    def __init__(self, golden: Run, runs: Iterable[Metric] = ()) -> None:
        """A first golden is not rounded at all, if that would cost `runs` a percent anywhere."""
        self._golden = golden
        numbers = (abs(value) for run in runs for value in run.values.values())
        self._whole = not golden.metrics and any(_TINY <= size < 100 * _TINY for size in numbers)

    @cached_property
    def _decimals(self) -> tuple[int, int]:
        """The most decimals among the ordinary numbers, and among all.

        A learning rate of 5e-9 has to be written in full. It says nothing of how the losses
        beside it were rounded.
        """
        of_ordinary = of_all = LEAST_DECIMALS
        for metric in self._golden.metrics.values():
            for value in set(metric.values.values()):
                if math.isfinite(value):
                    decimals = -int(Decimal(repr(value)).as_tuple().exponent)
                    of_all = max(of_all, decimals)
                    if abs(value) >= _TINY:
                        of_ordinary = max(of_ordinary, decimals)
        return of_ordinary, of_all

    def equal(self, value: float, golden: float) -> bool:
        if value == golden or (abs(golden) < _LARGEST and float(np.float32(golden)) == value != 0):
            return True
        rounded = math.isfinite(value) and golden != 0
        return rounded and any(round(value, decimals) == golden for decimals in self._decimals)

    def rounded(self, value: float) -> float:
        """A float32 as this file would write it. What is not zero never becomes zero."""
        if abs(value) < _TINY or self._whole:
            return float(str(np.float32(value)))
        return round(value, self._decimals[0])
