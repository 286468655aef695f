"""These types say what a format is given, and what it must provide."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from io import BytesIO
from typing import IO, NamedTuple

from bot import patterns
from bot.errors import ReadError
from bot.limits import MB, Limits
from bot.model import Metric, Run, default_rule
from bot.model.rules import loosely, names_metric
from bot.readers.document import Document
from bot.readers.redaction import redacted
from bot.text import listed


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
    others: Callable[[str], bool] | None = None  # also these, unless the run is Megatron-LM's

    everything: bool = False
    in_rules: tuple[str, ...] = ()  # the names and globs of rules
    with_own_rule: tuple[str, ...] = ()  # those of them whose rule is not just for some rows
    prefix: str = ""  # what goes before a tag, in a sub-folder of event files

    def __call__(self, name: str) -> bool:
        name = self.prefix + name
        plain = loosely(name)
        if self.everything or plain in self.names or patterns.matches_any(self.globs, plain):
            return True
        return self.defaults and default_rule(name).kind != "other"

    def is_named(self, name: str) -> bool:
        """Tell whether the user asked for it. A tool's lesser numbers are read only then."""
        return any(names_metric(pattern, name) for pattern in (*self.in_rules, *self.globs))

    def has_rule(self, name: str) -> bool:
        return any(names_metric(pattern, name) for pattern in self.with_own_rule)


@dataclass(frozen=True)
class ReadOptions:
    format: str | None = None
    keys: tuple[str, ...] = ()  # from `table.keys`
    likely_keys: tuple[str, ...] = ()  # the golden's, so that both sides name rows alike
    wanted: Wanted | None = None
    limits: Limits = field(default_factory=Limits)
    select: str | None = None  # a dotted path to the section of a JSON file that holds the metrics
    must_select: bool = False  # a run must have that section; a golden without it is read whole
    plain: bool = False  # read a tool's file as any other JSON or table


def open_document(name: str, data: bytes, options: ReadOptions) -> Document:
    """Return the file's text with no credentials, or the section of it that `select` names."""
    document = redacted(Document(name, data, options.limits))
    if options.select is None:
        return document
    section = document.section(options.select)
    if section is None and options.must_select:
        has = f"; it has {listed(document.json, 12)}" if isinstance(document.json, dict) else ""
        raise document.error(
            f"`select` names `{options.select}`, which is no JSON object or list in it{has}"
        )
    return section or document


def load_document(source: Source, options: ReadOptions) -> Document:
    if source.size > options.limits.file_mb * MB:
        raise ReadError(f"`{source.name}` {options.limits.explain('file_mb')}.")
    with source.open() as stream:
        return redacted(Document(source.name, stream.read(source.size), options.limits))


class Edit(NamedTuple):
    """An edit has the whole new content of some metrics. One with no values is removed.

    A step with no number stays "nan" only if the metric's `unlogged` has it. The settings in the
    rows of `run` are written too.
    """

    metrics: dict[str, Metric]
    run: Run


@dataclass(frozen=True)
class Format:
    """`read` and `write` raise `ReadError`. What `write` returns is read back and checked.

    `trim` gives the text of a first golden: the run's file, with nothing but its metrics.
    """

    name: str
    detect: Callable[[Document], bool]
    read: Callable[[Document, ReadOptions], Run]
    write: Callable[[Document, Edit, ReadOptions], str] | None = None
    trim: Callable[[Document, ReadOptions], str] | None = None
