"""How one metric is judged."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypedDict

Kind = Literal["loss", "zeros", "memory", "time", "throughput", "score", "tokens", "other"]


class Traits(NamedTuple):
    has_distance: bool = True  # token ids have none: they are equal or not, and make no curve
    slower_when: Literal[1, -1] | None = None  # the sign of a slowdown, for a measure of speed
    is_memory: bool = False  # it repeats itself closely, and can leak
    stays_positive: bool = False  # a fall to zero is a broken run, and no improvement
    is_chaotic: bool = False  # single steps say nothing; only its level does
    repeats_on_resume: bool = False  # a resumed run must match the first, and may not beat it
    tells_of_training: bool = False  # where its curve starts to differ points to the cause
    starts_late: bool = False  # it is first logged a step after the others

    @property
    def is_speed(self) -> bool:
        return self.slower_when is not None


TRAITS: dict[Kind, Traits] = {
    "loss": Traits(stays_positive=True, repeats_on_resume=True, tells_of_training=True),
    "zeros": Traits(is_chaotic=True),
    "memory": Traits(is_memory=True, stays_positive=True),
    "time": Traits(slower_when=1, starts_late=True),
    "throughput": Traits(slower_when=-1),
    "score": Traits(),
    "tokens": Traits(has_distance=False),
    "other": Traits(),
}


Direction = Literal["lower", "higher", "none"]
Reduce = Literal["steps", "max", "min", "mean", "median", "last"]
Chooser = Literal["preset", "config"] | None  # None for a default, of the name or of the format


class Misses(NamedTuple):
    least: int = 0
    share: float = 0.0
    most: int | None = None

    def allowed(self, steps: int) -> int:
        """Never all of the steps, or the check could not fail."""
        by_share = steps * round(self.share * 10**9) // 10**9
        cap = steps if self.most is None else self.most
        return min(max(self.least, by_share), cap, steps - 1)


class Window(NamedTuple):
    first: int
    last: int
    if_ends_by: int | None = None
    or_next: int = 0


class RuleKeys(TypedDict, total=False):
    """The part of a `Rule` that one place sets. Keep it in step with `Rule`."""

    rtol: float
    atol: float
    floor: float
    direction: Direction
    gate: bool
    reduce: Reduce
    warmup: int | None
    misses: Misses
    min: float | None
    max: float | None
    required: bool
    ignore: bool
    alias: str | None
    unit: str | None
    two_sided: bool
    rtol_better: float | None
    relative_to: Literal["golden", "mean"]
    window: tuple[Window, ...]
    trim: tuple[int, int]
    guard: float | None
    drift: "RuleKeys | None"
    gate_signal: bool
    gate_bounds: bool
    bookkeeping: bool
    kind: Kind
    rows: Mapping[str, "RuleKeys"]


@dataclass(frozen=True, slots=True)
class Rule:
    rtol: float = 0.05
    atol: float = 0.0
    floor: float = 0.0  # the least tolerance; only the name of a metric in bytes sets one
    direction: Direction = "none"
    gate: bool = True
    reduce: Reduce = "steps"
    warmup: int | None = None
    misses: Misses = field(default_factory=Misses)
    min: float | None = None
    max: float | None = None
    required: bool = False
    ignore: bool = False
    alias: str | None = None
    unit: str | None = None
    two_sided: bool = False
    rtol_better: float | None = None
    relative_to: Literal["golden", "mean"] = "golden"
    window: tuple[Window, ...] = ()
    trim: tuple[int, int] = (0, 0)
    guard: float | None = None  # a factor that no single step may be off by
    drift: RuleKeys | None = None
    gate_signal: bool = False
    gate_bounds: bool = False  # `min` and `max` gate, although the metric's default does not
    bookkeeping: bool = False  # it is no measurement, so no default gates it
    kind: Kind = "other"
    rows: Mapping[str, RuleKeys] = field(default_factory=dict)  # further keys, by a glob over rows
    tolerance_by: Chooser = None
    gate_by: Chooser = None

    @property
    def is_chosen(self) -> bool:
        """Somebody said how much may change, so mrbot does not judge by the evidence."""
        return self.tolerance_by is not None or self.is_switched_off

    @property
    def watches_training(self) -> bool:
        """A loss for which nobody chose fails when it has moved, either way."""
        return self.traits.tells_of_training and not self.is_chosen

    @property
    def is_switched_off(self) -> bool:
        return not self.gate and self.gate_by is not None

    @property
    def traits(self) -> Traits:
        return TRAITS[self.kind]
