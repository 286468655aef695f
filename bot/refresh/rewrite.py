"""Make a golden's new bytes from its old ones and the new numbers. Nothing here does I/O."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from bot import readers
from bot.errors import ReadError, Refusal
from bot.model import Key, Metric, Run
from bot.model.packed import Packed, arrays, look_up, same_steps
from bot.readers import Document, Edit, ReadOptions, Source, settings
from bot.readers.base import open_document
from bot.readers.json import inference, json_edit, step_series
from bot.text import listed


def updated(golden: Run, metrics: Mapping[str, Metric], run: Run, options: ReadOptions) -> bytes:
    """Return `golden` with `metrics` in place of its own. A metric with no values is removed."""
    file_format = readers.formats().get(golden.format)
    if golden.content is None or file_format is None or file_format.write is None:
        raise Refusal(
            f"a golden in the format `{golden.format}` cannot be rewritten;"
            " replace it with the output of `mrbot extract`"
        )
    options = replace(options, format=golden.format)
    document = open_document(golden.source, golden.content, options)
    metrics = inference.with_companions(metrics, golden, run)
    edit = Edit(metrics, _with_moving_settings(run, golden, metrics))
    try:
        data = document.encode(file_format.write(document, edit, options))
    except (ReadError, UnicodeEncodeError) as error:
        raise Refusal(str(error).rstrip(".")) from None
    written = _verified(golden.source, data, golden.metrics | metrics, options)
    if stale := settings.differing(written, edit.run):
        where = f" in {listed(stale)}" if any(stale) else ""
        raise Refusal(
            f"`{golden.source}` would keep the old run's settings{where} beside the new numbers;"
            " edit them in the golden first"
        )
    return data


def _with_moving_settings(run: Run, golden: Run, metrics: Mapping[str, Metric]) -> Run:
    """Return the run with only those settings under which a refreshed number was measured."""
    refreshed: set[str] = set()
    for label, metric in metrics.items():
        refreshed |= metric.resettled
        if changed := _changed_keys(golden.metrics.get(label, Metric(label)), metric):
            refreshed |= settings.rows_of(metric, changed)
    moving = {
        label
        for label, reach in settings.differing(golden, run).items()
        if any(settings.covers(reach, row) for row in refreshed)
    }
    rows = {k: row if k in moving else replace(row, settings={}) for k, row in run.rows.items()}
    return replace(run, rows=rows)


def _changed_keys(old: Metric, new: Metric) -> Sequence[Key]:
    if isinstance(old.values, Packed) and isinstance(new.values, Packed):
        steps, numbers = arrays(new.values)
        changed: list[int] = steps[look_up(old.values, steps)[1] != numbers].tolist()
        return changed
    before = dict(old.values.items())
    return [key for key, value in new.values.items() if before.get(key) != value]


def created(
    path: str, metrics: Mapping[str, Metric], run: Run, neighbour: Run | None, options: ReadOptions
) -> bytes:
    """Make a first golden: in the run's own format if that fits the path, else as step series."""
    whole = replace(options, select=None)
    if _can_be_copied(run, path, options):
        run = _trimmed(run, options)
        data = _copy_of(run, path, metrics, whole)
        if not _is_json(run, whole):
            return data
        document = Document(path, data, options.limits)
        content = document.json
        if options.select:  # under the same path, where it is looked for first
            for key in reversed(options.select.split(".")):
                content = {key: content}
            data = _dumped(content, json_edit.Style(indent="  ", ending="\n"))
        options = replace(options, format=run.format)
    else:
        content = {label: step_series.entry_for(metric) for label, metric in metrics.items()}
        data = _dumped(content, json_edit.Style(indent="    ", ending="\n"))
        options = replace(whole, format=step_series.FORMAT.name)
    if neighbour and _text(neighbour, options).lstrip().startswith(("{", "[")):
        if isinstance(content, dict):
            content = {key: content[key] for key in neighbour.metrics if key in content} | content
        data = _dumped(content, json_edit.Style.of(_text(neighbour, options)))
    _verified(path, data, metrics, options)
    return data


def _can_be_copied(run: Run, path: str, options: ReadOptions) -> bool:
    file_format = readers.formats().get(run.format)
    if run.selective or run.content is None or file_format is None or file_format.write is None:
        return False
    return _is_json(run, options) or not path.endswith(".json")


def _trimmed(run: Run, options: ReadOptions) -> Run:
    """Return the run with only what a golden needs of its file."""
    trim = readers.formats()[run.format].trim
    if trim is None and options.select is None:
        return run
    document = open_document(run.source, run.content or b"", options)
    text = trim(document, options) if trim else document.text
    return replace(run, content=text.encode())


def _copy_of(run: Run, path: str, metrics: Mapping[str, Metric], options: ReadOptions) -> bytes:
    """Return the run's own file, holding just `metrics`."""
    changes = {label: replace(metric, values={}) for label, metric in run.metrics.items()}
    for label, metric in metrics.items():
        if _same(metric, run.metrics.get(label)):
            del changes[label]
        else:
            changes[label] = metric
    if not _is_json(run, options):
        # A column keeps its own name, by which its `alias` finds it in the golden too.
        for label in metrics.keys() - run.metrics.keys():
            unchosen = (name for name in run.metrics if name in changes and name not in metrics)
            column = next((n for n in unchosen if _same(metrics[label], run.metrics[n])), None)
            if column:
                del changes[label], changes[column]
    return updated(replace(run, source=path), changes, run, options)


def _is_json(run: Run, options: ReadOptions) -> bool:
    document = open_document(run.source, run.content or b"", options)
    return document.text.lstrip().startswith(("{", "[")) and not document.is_json_lines


def _dumped(content: object, style: json_edit.Style) -> bytes:
    return (style.dump(content) + style.ending).encode()


def _text(run: Run, options: ReadOptions) -> str:
    return Document(run.source, run.content or b"", options.limits).text


def _same(one: Metric, other: Metric | None) -> bool:
    def plain(metric: Metric) -> dict[str, str]:
        return {str(key): repr(value + 0.0) for key, value in metric.values.items()}

    if other and isinstance(other.values, Packed) and one.shape != "table":
        (steps, numbers), (other_steps, other_numbers) = arrays(one.values), arrays(other.values)
        return same_steps(steps, other_steps) and np.array_equal(
            numbers, other_numbers, equal_nan=True
        )
    return other is not None and plain(one) == plain(other)


def _verified(path: str, data: bytes, wanted: Mapping[str, Metric], options: ReadOptions) -> Run:
    """Nothing is written that does not read back as exactly the numbers meant."""
    everything = replace(options.wanted, everything=True) if options.wanted else None
    try:
        read_back = readers.read([Source.of(path, data)], replace(options, wanted=everything))
    except ReadError as error:
        raise Refusal(f"the new golden would not be readable: {str(error).rstrip('.')}") from None
    for label in {*wanted, *read_back.metrics}:
        meant = wanted.get(label, Metric(label))
        if not _same(meant, read_back.metrics.get(label, Metric(label))):
            raise Refusal(f"`{path}` cannot hold the new `{label}` in its own format")
    return read_back
