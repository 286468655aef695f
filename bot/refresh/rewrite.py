"""Old golden bytes + new numbers -> new golden bytes. Pure."""

from collections.abc import Mapping
from dataclasses import replace

from bot import readers
from bot.errors import ReadError, Refusal
from bot.model import Metric, Run
from bot.readers import Document, Edit, ReadOptions, Source, json_edit, step_series


def updated(golden: Run, metrics: Mapping[str, Metric], run: Run, options: ReadOptions) -> bytes:
    """`golden`, with `metrics` in place of its own. A metric with no values is removed."""
    file_format = readers.formats().get(golden.format)
    if golden.content is None or file_format is None or file_format.write is None:
        raise Refusal(
            f"a golden in the format `{golden.format}` cannot be rewritten;"
            " replace it with the output of `mrbot extract`"
        )
    options = replace(options, format=golden.format)
    document = Document(golden.source, golden.content, options.limits)
    try:
        data = document.encode(file_format.write(document, Edit(dict(metrics), run), options))
    except (ReadError, UnicodeEncodeError) as error:
        raise Refusal(str(error).rstrip(".")) from None
    return _verified(golden.source, data, golden.metrics | dict(metrics), options)


def created(
    path: str, metrics: Mapping[str, Metric], run: Run, neighbour: Run | None, options: ReadOptions
) -> bytes:
    """A first golden: in the run's own format if it has one that fits, else as step series."""
    run_text = None if run.selective or run.content is None else _text(run, options)
    is_json = (
        run_text is not None and run_text.lstrip().startswith(("{", "[")) and run.format != "jsonl"
    )
    writable = run.format in readers.formats() and readers.formats()[run.format].write
    if run_text is not None and writable and (is_json or not path.endswith(".json")):
        unchosen = {label: replace(m, values={}) for label, m in run.metrics.items()}
        same = {label for label, m in metrics.items() if _same(m, run.metrics.get(label))}
        changes = {k: m for k, m in (unchosen | dict(metrics)).items() if k not in same}
        for label in () if is_json else metrics.keys() - run.metrics.keys():
            # A column keeps its own name, by which its `alias` finds it in the golden too.
            spare = (k for k in run.metrics if k in changes and k not in metrics)
            if logged := next((k for k in spare if _same(metrics[label], run.metrics[k])), None):
                del changes[label], changes[logged]
        data = updated(replace(run, source=path), changes, run, options)
        if not is_json:
            return data
        document, options = (
            Document(path, data, options.limits),
            replace(options, format=run.format),
        )
        content, style = document.json, json_edit.Style.of(document.text)
    else:
        content = {label: step_series.entry_for(metric) for label, metric in metrics.items()}
        data, style = None, json_edit.Style(indent="    ", ending="\n")
        options = replace(options, format=step_series.FORMAT.name)
    if neighbour and (model := _text(neighbour, options)).lstrip().startswith(("{", "[")):
        data, style = None, json_edit.Style.of(model)
        if isinstance(content, dict):
            content = {key: content[key] for key in neighbour.metrics if key in content} | content
    return _verified(path, data or (style.dump(content) + style.ending).encode(), metrics, options)


def _text(run: Run, options: ReadOptions) -> str:
    return Document(run.source, run.content or b"", options.limits).text


def _same(one: Metric, other: Metric | None) -> bool:
    def plain(metric: Metric) -> dict[str, str]:
        return {str(key): repr(value + 0.0) for key, value in metric.values.items()}

    return other is not None and plain(one) == plain(other)


def _verified(path: str, data: bytes, wanted: Mapping[str, Metric], options: ReadOptions) -> bytes:
    """Nothing is written that does not read back as exactly the numbers meant."""
    try:
        found = readers.read([Source.of(path, data)], replace(options, wanted=None)).metrics
    except ReadError as error:
        raise Refusal(f"the new golden would not be readable: {str(error).rstrip('.')}") from None
    for label in {*wanted, *found}:
        meant = wanted.get(label, Metric(label))
        if not _same(meant, found.get(label, Metric(label))):
            raise Refusal(f"`{path}` cannot hold the new `{label}` in its own format")
    return data
