"""What a file holds, whatever its format."""

from collections.abc import Mapping, MutableMapping
from dataclasses import dataclass, field
from typing import Any, Literal

UncheckedKind = Literal["golden", "job", "file", "metric", "steps", "rule", "new"]
# A merge request may well run only some of the jobs, or add a metric.
STRICT_BY_DEFAULT: tuple[UncheckedKind, ...] = ("file", "steps", "metric", "rule")


@dataclass(frozen=True, slots=True)
class Unchecked:
    kind: UncheckedKind
    name: str
    reason: str  # it ends a sentence that starts with the name; names in it stand in backticks
    check: str | None = None
    strict: bool = False  # the config lets no report pass while this is unchecked
    in_view: bool = False  # it is likely a mistake, so the comment never folds it
    maybe_elsewhere: bool = False  # a rule that may be meant for a golden that was not compared


Key = Any  # a step (int) in a series or a sequence, a label (str) in a table
SCALAR = ""  # the label of a number that stands alone


@dataclass(slots=True)
class Metric:
    """A series has steps, a table has rows, and a sequence (tokens) is compared whole."""

    name: str
    values: MutableMapping[Key, float] = field(default_factory=dict)
    shape: Literal["series", "table", "sequence"] = "series"
    row: str | None = None  # for a series that belongs to one row, such as one request
    unlogged: tuple[Key, ...] = ()  # steps at which the file says "nan"
    float32: bool = False
    positional: bool = False  # its keys count a run's logged points, not its steps
    ranked: bool = False  # a table whose labels end in a rank
    rule: Mapping[str, Any] = field(default_factory=dict)  # what its format knows of it
    units: dict[str, str] = field(default_factory=dict)  # as stated, by row; `SCALAR` for a series
    resettled: frozenset[str] = frozenset()  # in a refresh, rows that take the run's settings

    @property
    def label(self) -> str:
        """Its name in `Run.metrics`."""
        return self.name if self.row is None else f"{self.name}/{self.row}"


@dataclass(slots=True)
class Row:
    """What a file says about one row, beyond its numbers."""

    record: Mapping[str, Any] = field(default_factory=dict)
    settings: dict[str, str] = field(default_factory=dict)
    invalid: str | None = None
    bounds: dict[str, float] = field(default_factory=dict)
    gated: frozenset[str] = frozenset()


@dataclass(slots=True)
class Run:
    """The metrics of one run or one golden. With none, it is a placeholder."""

    metrics: dict[str, Metric] = field(default_factory=dict)
    rows: dict[str, Row] = field(default_factory=dict)
    keys: tuple[str, ...] = ()  # the columns that name a row
    format: str = ""
    source: str = ""  # its path, for messages
    content: bytes | None = None  # None for event files and logs, which are streamed
    selective: bool = False  # it has far more metrics than anyone wants to see
    own_rules: bool = False  # its format says what gates, under every preset
    damage: list[str] = field(default_factory=list)
    cut_off: list[str] = field(default_factory=list)
    broken: list[str] = field(default_factory=list)  # sentences: the file itself says it went wrong
    unchecked: list[Unchecked] = field(default_factory=list)  # what its reader had to pass over
    unfinished: str | None = None  # the sentence of `broken` that only says where it stopped
    left_out: dict[str, str] = field(default_factory=dict)  # each name that is no metric, and why
    random_ids: set[str] = field(default_factory=set)  # they could name rows, but look made up
    # A sentence for each row and field that says it failed. The golden may say the same.
    failures: dict[tuple[str, str], str] = field(default_factory=dict)

    @property
    def last_step(self) -> int | None:
        from bot.model.packed import last_step  # it imports NumPy

        series = (m.values for m in self.metrics.values() if m.shape == "series" and m.values)
        return max(map(last_step, series), default=None)

    def add(self, metric: Metric) -> Metric:
        """The metric of that label, which is `metric` if there was none."""
        return self.metrics.setdefault(metric.label, metric)
