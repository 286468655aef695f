"""Runs and goldens on disk, and which of two trees' files go together."""

import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO

from bot import patterns, readers
from bot.config import Config
from bot.errors import NoMetrics, ReadError, UsageError
from bot.model import Run
from bot.readers import ReadOptions, Source, events, locate
from bot.readers.tools import mlflow

_NOT_METRICS = re.compile(
    r"(?i)(^|/)\.|\.(ya?ml|toml|ini|cfg|py|sh|lock)$|(^|/)readme[^/]*$"
    r"|\.trace\.json$|\.profile-empty$"
)
_MLFLOW_RUN = re.compile(r"(^|/)(\d+/)?[0-9a-f]{32}$")
_CONFIG = re.compile(r"(?i)(^|[/_-])(config|hparams|args|arguments)\.json$")


def may_hold_metrics(name: str) -> bool:
    return not (_NOT_METRICS.search(name) or _CONFIG.search(name))


class Folder:
    def __init__(self, root: Path) -> None:
        self.root = root

    @cached_property
    def names(self) -> Sequence[str]:
        names = []
        for folder, inner, files in os.walk(self.root, onerror=_unreadable, followlinks=True):
            inner[:] = [
                name for name in inner if not (name[0] == "." or self._repeats(Path(folder, name)))
            ]
            names += [Path(folder, name).relative_to(self.root).as_posix() for name in files]
        return sorted(names, key=patterns.numeric_order)

    def _repeats(self, folder: Path) -> bool:
        """Whether it is a link, such as `latest`, to what the walk covers anyway."""
        if not folder.is_symlink():
            return False
        target, above = folder.resolve(), folder.absolute().parents
        loops = any(parent.resolve().is_relative_to(target) for parent in above)
        return loops or target.is_relative_to(self.root.resolve())

    def source(self, name: str) -> Source:
        return source(self.root / name)


def _unreadable(error: OSError) -> None:
    raise UsageError(f"`{error.filename}` cannot be read: {error.strerror}.")


def source(path: Path) -> Source:
    @contextmanager
    def opened() -> Iterator[IO[bytes]]:
        try:
            with path.open("rb") as stream:
                yield stream
        except OSError as error:
            raise ReadError(f"`{path}` cannot be read: {error.strerror}.") from None

    if path.is_fifo():  # as from `<(git show ...)`: it can be read only once
        return Source.of(str(path), path.read_bytes())
    return Source(str(path), path.stat().st_size if path.is_file() else 0, opened)


@dataclass
class Entry:
    """One run or one golden: a file, or the event files of a folder."""

    files: Folder
    names: list[str]

    @classmethod
    def at(cls, path: Path) -> "Entry":
        if not path.is_dir():
            return cls(Folder(path.parent), [path.name])
        folder = Folder(path)
        if names := locate.find(folder.names, re.compile("")):
            return cls(folder, names)
        raise UsageError(
            f"`{path}` holds no event files, MLflow store or dvclive run. Name a file in it,"
            " or give two folders."
        )

    def sources(self) -> list[Source]:
        return [self.files.source(name) for name in self.names]

    def read(self, options: ReadOptions) -> Run:
        return locate.read_run(self.files, self.names, options)


def _entries(folder: Folder) -> dict[str, Entry]:
    entries: dict[str, Entry] = {}
    for home, files in mlflow.runs_in(folder.names).items():
        store = _MLFLOW_RUN.sub("", home) or "."  # the ids below it differ from run to run
        entries.setdefault(store, Entry(folder, [])).names.extend(files)
    stored = {name for entry in entries.values() for name in entry.names}
    for name in folder.names:
        if name in stored:
            continue
        if events.is_event_file(name):
            entries.setdefault(posixpath.dirname(name) or ".", Entry(folder, [])).names.append(name)
        elif may_hold_metrics(name) or (  # a test may be called `default_config`
            _CONFIG.search(name) and readers.is_step_series([folder.source(name)], ReadOptions())
        ):
            entries[name] = Entry(folder, [name])
    return entries


def paired(
    goldens: Folder, runs: Folder, config: Config
) -> Iterator[tuple[str, Path, Entry | None, Entry | None]]:
    """By relative path. The rest pair across formats: `a.json` with `a.csv`, or a folder `a`."""
    old, new = _entries(goldens), _entries(runs)

    def stem(name: str) -> str:
        return posixpath.splitext(name)[0] if new[name].names == [name] else name

    spare = {n: stem(n) for n, entry in new.items() if n not in old and _has_metrics(entry, config)}
    by_stem = {stem: name for name, stem in spare.items()}
    for name, entry in old.items():
        other = name if name in new else by_stem.pop(posixpath.splitext(name)[0], "")
        spare.pop(other, None)
        partner = new.get(other)
        if _has_metrics(entry, config) or (partner and _has_metrics(partner, config)):
            yield name, goldens.root / name, entry, partner
    for name in spare:
        streamed = new[name].names != [name] or name.endswith((".log", ".out", *mlflow.DATABASES))
        yield name, goldens.root / (f"{stem(name)}.json" if streamed else name), None, new[name]


def _has_metrics(entry: Entry, config: Config) -> bool:
    """Damage counts, so that it is reported. An empty file counts if it is named as data."""
    name = entry.names[0]
    if events.is_event_file(name):
        return True
    try:
        run = entry.read(ReadOptions(limits=config.limits))
    except NoMetrics:
        return False
    except ReadError:
        return True
    return bool(run.metrics) or name.endswith((".json", ".jsonl", ".csv", ".tsv"))
