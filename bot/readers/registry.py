"""List every format, and pick the one that reads a file."""

import logging
from collections.abc import Sequence
from functools import cache

from bot.errors import NoMetrics, ReadError
from bot.limits import MB
from bot.model import Run
from bot.readers import events, omissions, tools
from bot.readers.base import Format, ReadOptions, Source, open_document
from bot.readers.document import Document, decoded
from bot.readers.json import inference, json_tree, step_series, trainer_state
from bot.readers.logs import megatron_log
from bot.readers.tables import json_records, sheet
from bot.readers.tools import dvclive, mlflow, mlperf
from bot.text import listed

log = logging.getLogger(__name__)

# The first that detects a file reads it, so the specific come before the general.
_BUILT_IN = (
    *tools.FORMATS,
    json_records.JSON_LINES,
    inference.FORMAT,
    step_series.FORMAT,
    trainer_state.FORMAT,
    mlperf.RECORDS,
    json_tree.FORMAT,
    mlperf.SUMMARY,
    megatron_log.FORMAT,
    sheet.FORMAT,
)
FOLDER_TOOLS = (mlflow, dvclive)
_FOLDER_FORMATS = (events.NAME, mlflow.NAME, dvclive.NAME)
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
    """Read one file, or the files of one folder that make a run."""
    source = sources[0]
    if options.format not in (None, *_FOLDER_FORMATS) and options.format not in formats():
        known = listed([*_FOLDER_FORMATS, *formats()], 30)
        raise ReadError(f"There is no format `{options.format}`. Set `format` to one of {known}.")
    for each in sources:
        if each.size > options.limits.stream_mb * MB:
            raise ReadError(f"`{each.name}` {options.limits.explain('stream_mb')}.")
    for tool in FOLDER_TOOLS:
        if tool.runs_in([each.name for each in sources]):
            run: Run = tool.read(sources, options)
            omissions.settle(run)
            return run
        if options.format == tool.NAME and not source.name.endswith(mlflow.DATABASES):
            raise ReadError(f"`{source.name}` is no folder of {tool.NAME}. Name the whole folder.")
    if options.format == events.NAME or len(sources) > 1:
        return events.read(sources, options)
    with source.open() as stream:
        head = stream.read(_STREAM_FROM if source.size <= _STREAM_FROM else 4096)
    _refuse_lfs_pointer(source.name, head)
    _refuse_wandb(source.name, head)
    if head.startswith(b"SQLite format 3\0"):
        from bot.readers.tools import mlflow_db  # it imports SQLite

        return mlflow_db.read(source, options)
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


def _refuse_conflict_markers(name: str, data: bytes) -> None:
    """A log may quote them, and a table would read both sides as its rows."""
    starts = data.startswith(b"<<<<<<< ") or b"\n<<<<<<< " in data
    if starts and b"\n>>>>>>> " in data and name.endswith(_DATA_SUFFIXES):
        raise ReadError(
            f"`{name}` holds git's conflict markers. Take the target branch's version of it, run"
            " the pipeline, and refresh again."
        )


def _refuse_wandb(name: str, head: bytes) -> None:
    """Only wandb's own Go program reads these."""
    if head.startswith(b":W&B"):
        raise NoMetrics(
            f"`{name}` is a Weights & Biases log, which mrbot does not read. Name the run's"
            " `files/wandb-summary.json`, or have the job save what it logs as JSON Lines."
        )


def _is_long_log(source: Source, head: bytes, options: ReadOptions) -> bool:
    if options.format:
        return options.format == megatron_log.FORMAT.name
    encoding = decoded(head).encoding
    if head.decode(encoding, "ignore").lstrip("\ufeff \r\n\t").startswith(("{", "[{", "[\n")):
        return False
    with source.open() as stream:
        chunks = (stream.read(MB).decode(encoding, "replace") for _ in range(_LOG_PROBE // MB))
        return any(map(megatron_log.looks_like_log, chunks))


def _detected(document: Document, options: ReadOptions) -> Format:
    for known in formats().values():
        if not (options.plain and known.name in tools.NAMES) and known.detect(document):
            return known
    return json_tree.FORMAT


def _read_whole(name: str, data: bytes, options: ReadOptions) -> Run:
    _refuse_conflict_markers(name, data)
    try:
        document = open_document(name, data, options)
        if document.text.strip() in ("", "{}", "[]"):
            return Run(source=name, content=data)
        chosen = formats()[options.format] if options.format else _detected(document, options)
        run = chosen.read(document, options)
    except NoMetrics as error:
        # Unreadable bytes under such a name are damage; JSON without numbers is only a config.
        damaged = name.endswith(_DATA_SUFFIXES) and not data.lstrip().startswith((b"{", b"["))
        raise ReadError(str(error)) if damaged else error from None
    omissions.settle(run)
    run.format, run.source, run.content = chosen.name, name, data
    return run
