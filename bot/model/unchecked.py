"""What was in reach, and was not judged."""

from dataclasses import dataclass
from typing import Literal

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
