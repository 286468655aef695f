"""These are the numbers of one picture. `plots` chooses them and `drawing` draws them."""

from dataclasses import dataclass, field
from typing import Literal

LARGEST_DRAWN = 1e300  # an axis beyond it overflows


@dataclass
class PlotData:
    kind: Literal["curve", "ranks", "percentiles"]
    title: str
    unit: str
    x: list[float] | list[str]
    golden: list[float]
    actual: list[float]
    band: list[float] = field(default_factory=list)  # the tolerance at each step
    band_label: str = "tolerance"
    on_target: list[tuple[float, float, float]] = field(default_factory=list)  # step, low, high
    first_step: int | None = None
    bound: float | None = None
    marked: list[bool] = field(default_factory=list)  # the ranks that failed
    gap: str = ""  # why the run has no number at some steps
