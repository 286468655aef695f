"""List every format, and pick the one that reads a file."""

import logging
from collections.abc import Sequence
from functools import cache

from bot.errors import NoMetrics, ReadError
from bot.limits import MB
from bot.model import Run
from bot.readers import (
    delimited,
    events,
    inference,
    json_records,
    json_tree,
    megatron_log,
    mlperf,
    omissions,
    step_series,
    trainer_state,
)
from bot.readers.base import Format, ReadOptions, Source
from bot.readers.document import Document, encoding_of
from bot.text import listed

log = logging.getLogger(__name__)

# The first that detects a file reads it, so the specific come before the general.
_BUILT_IN = (
    json_records.JSON_LINES,
    inference.FORMAT,
    step_series.FORMAT,
    trainer_state.FORMAT,
    mlperf.RECORDS,
    json_tree.FORMAT,
    mlperf.SUMMARY,
    megatron_log.FORMAT,
    delimited.FORMAT,
)
_STREAM_FROM = 4 * MB
_LOG_PROBE = 64 * MB  # Megatron prints its arguments, once for each rank, before the first step
_DATA_SUFFIXES = (".json", ".jsonl", ".csv", ".tsv")


@cache
def formats() -> dict[str, Format]:
    """Return the formats by name. Those of the entry point group `mrbot.formats` come first."""
    from importlib.metadata import entry_points

    plugins = {}
    for point in entry_points(group="mrbot.formats"):
        try:
            plugin = point.load()
            plugins[plugin.name] = plugin
        except Exception as error:
            log.warning("The format %s cannot be loaded: %s", point.name, error)
    return plugins | {known.name: known for known in _BUILT_IN if known.name not in plugins}


def read(sources: Sequence[Source], options: ReadOptions) -> Run:
    """Read one file, or the event files of one folder."""
    source = sources[0]
    if options.format not in (None, events.NAME) and options.format not in formats():
        known = listed([events.NAME, *formats()], 30)
        raise ReadError(f"There is no format `{options.format}`. Set `format` to one of {known}.")
    for each in sources:
        if each.size > options.limits.stream_mb * MB:
            raise ReadError(f"`{each.name}` {options.limits.explain('stream_mb')}.")
    if options.format == events.NAME or len(sources) > 1:
        return events.read(sources, options)
    with source.open() as stream:
        head = stream.read(_STREAM_FROM if source.size <= _STREAM_FROM else 4096)
    _refuse_lfs_pointer(source.name, head)
    if not options.format and (events.is_event_file(source.name) or events.starts_record(head)):
        return events.read(sources, options)
    if source.size > _STREAM_FROM:
        if _is_long_log(source, head, options):
            with source.open() as stream:
                run = megatron_log.read_stream(stream, head, options)
            run.format, run.source = megatron_log.FORMAT.name, source.name
            return run
        if source.size > options.limits.file_mb * MB:
            raise ReadError(f"`{source.name}` {options.limits.explain('file_mb')}.")
        with source.open() as stream:
            head = stream.read(source.size)
    return _read_whole(source.name, head, options)


def is_step_series(sources: Sequence[Source], options: ReadOptions) -> bool:
    try:
        return read(sources, options).format == step_series.FORMAT.name
    except ReadError:
        return False


def _refuse_lfs_pointer(name: str, head: bytes) -> None:
    if head.startswith(b"version https://git-lfs.github.com/spec/"):
        raise ReadError(
            f"`{name}` is a Git LFS pointer, not the file itself. Keep goldens in plain git,"
            " or run `git lfs pull` before comparing on disk."
        )


def _is_long_log(source: Source, head: bytes, options: ReadOptions) -> bool:
    if options.format:
        return options.format == megatron_log.FORMAT.name
    encoding = encoding_of(head)[1]
    if head.decode(encoding, "ignore").lstrip("\ufeff \r\n\t").startswith(("{", "[{", "[\n")):
        return False
    with source.open() as stream:
        chunks = (stream.read(MB).decode(encoding, "replace") for _ in range(_LOG_PROBE // MB))
        return any(map(megatron_log.looks_like_log, chunks))


def _read_whole(name: str, data: bytes, options: ReadOptions) -> Run:
    try:
        document = Document(name, data, options.limits)
        if document.text.strip() in ("", "{}", "[]"):
            return Run(source=name, content=data)
        if options.format:
            chosen = formats()[options.format]
        else:
            chosen = next((f for f in formats().values() if f.detect(document)), json_tree.FORMAT)
        run = chosen.read(document, options)
    except NoMetrics as error:
        # Unreadable bytes under such a name are damage; JSON without numbers is only a config.
        damaged = name.endswith(_DATA_SUFFIXES) and not data.lstrip().startswith((b"{", b"["))
        raise ReadError(str(error)) if damaged else error from None
    omissions.settle(run)
    run.format, run.source, run.content = chosen.name, name, data
    return run
