"""These types say what a format is given, and what it must provide."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from io import BytesIO
from typing import IO, NamedTuple

from bot import patterns
from bot.limits import Limits
from bot.model import Metric, Run, default_rule
from bot.model.rules import loosely
from bot.readers.document import Document


class Source(NamedTuple):
    """A source is a file on disk, in an archive or in memory."""

    name: str
    size: int
    open: Callable[[], AbstractContextManager[IO[bytes]]]

    @classmethod
    def of(cls, name: str, data: bytes) -> "Source":
        return cls(name, len(data), lambda: BytesIO(data))


@dataclass(frozen=True)
class Wanted:
    """It says which tags to keep from an event file or a log."""

    names: frozenset[str] = frozenset()
    globs: tuple[str, ...] = ()
    defaults: bool = False  # also those whose names pick a default rule

    def __call__(self, name: str) -> bool:
        plain = loosely(name)
        if plain in self.names or patterns.matches_any(self.globs, plain):
            return True
        return self.defaults and default_rule(name).kind != "other"


@dataclass(frozen=True)
class ReadOptions:
    format: str | None = None
    keys: tuple[str, ...] = ()  # from `table.keys`
    likely_keys: tuple[str, ...] = ()  # the golden's, so that both sides name rows alike
    wanted: Wanted | None = None
    limits: Limits = field(default_factory=Limits)
    select: str | None = None  # a dotted path to the part of a JSON file that holds the metrics


class Edit(NamedTuple):
    """An edit has the whole new content of some metrics. One with no values is removed.

    A step with no number stays "nan" only if the metric's `unlogged` has it. The settings in the
    rows of `run` are written too.
    """

    metrics: dict[str, Metric]
    run: Run


@dataclass(frozen=True)
class Format:
    """`read` and `write` raise `ReadError`. What `write` returns is read back and checked."""

    name: str
    detect: Callable[[Document], bool]
    read: Callable[[Document, ReadOptions], Run]
    write: Callable[[Document, Edit, ReadOptions], str] | None = None
