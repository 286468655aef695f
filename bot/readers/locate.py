"""Find a job's runs in an archive or a folder."""

import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol

from bot.model import Run, default_rule
from bot.patterns import Matcher, numeric_order
from bot.readers import events
from bot.readers.base import ReadOptions, Source
from bot.readers.registry import FOLDER_TOOLS, read


class Files(Protocol):
    @property
    def names(self) -> Sequence[str]: ...

    def source(self, name: str) -> Source: ...


def find(names: Sequence[str], glob: Matcher) -> list[str]:
    """Return the files of the last match, or none if nothing matches."""
    matches = find_all(names, glob)
    return matches[-1] if matches else []


def find_all(names: Sequence[str], glob: Matcher) -> list[list[str]]:
    """Return every match in numeric order. Each is one file, or the files of a run's folder."""
    events_under: dict[str, list[str]] = {}
    for name in filter(events.is_event_file, names):
        for folder in _folders_above(name):
            events_under.setdefault(folder, []).append(name)
    stores = _stores(names, events_under)
    matched = [path for path in {*names, *events_under, *stores} if glob.fullmatch(path)]
    matched_events: dict[str, list[str]] = {}
    matched.sort(key=numeric_order)
    for path in matched:
        if events.is_event_file(path) and path not in events_under:
            matched_events.setdefault(posixpath.dirname(path), []).append(path)

    def files_of(path: str) -> list[str]:
        if path in stores:
            return stores[path]
        if path in events_under:
            return events.of_one_run(path, events_under[path])
        if events.is_event_file(path):  # the newest may be a failed start, so take them all
            return matched_events[posixpath.dirname(path)]
        return [path]

    # A glob such as `logs/**` matches a folder and also what is in it. The deeper match stands.
    matches: list[list[str]] = []
    taken: set[str] = set()
    for path in reversed(matched):
        files = files_of(path)
        if taken.isdisjoint(files):
            matches.append(files)
            taken.update(files)
    return matches[::-1]


def _stores(names: Sequence[str], events_under: Mapping[str, list[str]]) -> dict[str, list[str]]:
    """Return the files of MLflow or dvclive under each folder. Event files take precedence."""
    stores: dict[str, list[str]] = {}
    for tool in FOLDER_TOOLS:
        own: dict[str, list[str]] = {}
        for files in tool.runs_in(names).values():
            for folder in _folders_above(files[0]):
                if not _has_own_events(events_under.get(folder, [])):
                    own.setdefault(folder, []).extend(files)
        stores = own | stores
    return stores


def _has_own_events(names: Sequence[str]) -> bool:
    """Keras' two folders among a run's MLflow artifacts are only copies."""
    folders = {posixpath.dirname(name) for name in names}
    are_copies = len(folders) > 1 and all("/artifacts/" in f"/{folder}/" for folder in folders)
    return bool(folders) and not are_copies


def _folders_above(name: str) -> Iterable[str]:
    while name := posixpath.dirname(name).rstrip("/"):
        yield name
    yield ""


def read_run(files: Files, names: Sequence[str], options: ReadOptions) -> Run:
    return read([files.source(name) for name in names], options)


def is_second_run(name: str) -> bool:
    return posixpath.splitext(name)[0].endswith("_2nd")


def read_first_run(files: Files, names: Sequence[str], options: ReadOptions) -> Run:
    """Read the run that a resumed job's golden is compared with."""
    if events.is_event_file(names[0]) and (both := _event_runs(files, names, options)):
        return both[0]
    return read_run(files, names, options)


def read_resumed(
    files: Files, names: Sequence[str], options: ReadOptions
) -> tuple[Run, Run] | None:
    """Read both runs of a job that resumed from its own checkpoint. `names` are its results."""
    stem, suffix = posixpath.splitext(names[0])
    top = posixpath.dirname(names[0])
    if events.is_event_file(names[0]):
        top = posixpath.commonpath([posixpath.dirname(name) for name in names])
        top = re.sub(r"(^|/)run_[12]$", "", top)
    under = [n for n in files.names if events.is_event_file(n) and top in _folders_above(n)]
    second = f"{stem}_2nd{suffix}"
    if events.is_event_file(names[0]) or second not in files.names:
        return _event_runs(files, under, options) if under else None
    both = read_run(files, names, options), read_run(files, [second], options)
    # Each repeat overwrites both files, and one that fails leaves the second of the repeat before.
    # Event files are kept for each repeat, but are large, so they are read only in doubt.
    repeats = {posixpath.dirname(name) for name in under if "/run_2/" in f"/{name}"}
    if len(repeats) > 1 and _losses_differ(*both):
        return _event_runs(files, under, options) or both
    return both


def _losses_differ(first: Run, second: Run) -> bool:
    for label, metric in second.metrics.items():
        if label in first.metrics and default_rule(metric.name).kind == "loss":
            before = first.metrics[label].values
            if any(before.get(step, value) != value for step, value in metric.values.items()):
                return True
    return False


def _event_runs(files: Files, names: Sequence[str], options: ReadOptions) -> tuple[Run, Run] | None:
    by_folder: dict[str, list[str]] = {}
    for name in names:
        by_folder.setdefault(posixpath.dirname(name), []).append(name)
    last = max(by_folder, key=numeric_order)  # of several repeats, the last
    top = posixpath.commonpath(list(by_folder))
    if top in by_folder and len(events.of_one_run(top, names)) == len(names):
        last = top  # its sub-folders belong to it, and are no repeats
    above, leaf = posixpath.split(last)
    if leaf in ("run_1", "run_2"):
        first, second = (by_folder.get(posixpath.join(above, f"run_{n}")) for n in (1, 2))
        if not first or not second:
            return None
        return read_run(files, first, options), read_run(files, second, options)
    sources = events.in_order([files.source(name) for name in by_folder[last]])
    for index, source in enumerate(sources[:-1]):
        run = events.read([source], options)
        if run.metrics or run.damage:  # a failed start leaves a file without scalars
            rest = events.read(sources[index + 1 :], options)
            return (run, rest) if rest.metrics or rest.damage else None
    return None
