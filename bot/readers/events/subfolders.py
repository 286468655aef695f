"""Event files in several folders: those of one run, as Keras writes, or several runs."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import replace

from bot.errors import ReadError
from bot.model import Run
from bot.readers.base import ReadOptions, Source
from bot.readers.events import folder
from bot.text import listed

_HPARAMS = re.compile(r"\d{9,}\.\d+")  # `add_hparams` names a folder by the clock
_DATE = r"[A-Z][a-z]{2}\d\d_\d\d-\d\d|(19|20)\d\d[-_.]?[01]\d[-_.]?[0-3]\d|\d{10}"
_RUN = re.compile(rf"(version|run)[_-]?\d+|\d+|.*({_DATE}).*")
_INDEX = re.compile(r"\d{1,4}")
_NO_SCALARS = 100  # bytes; a file this small only states its version


def is_run(name: str) -> bool:
    """Tell whether a folder of this name holds a run of its own."""
    return bool(_RUN.fullmatch(name)) and not _HPARAMS.fullmatch(name)


def of_one_run(top: str, names: Sequence[str]) -> list[str]:
    """Of the files under `top`, leave out other runs, if `top` has files of its own."""
    if not any(posixpath.dirname(name) == top for name in names):
        return list(names)
    return [name for name in names if not _has_run(_steps_down(top, name), beside_events=True)]


def _has_run(path: Sequence[str], *, beside_events: bool) -> bool:
    """Below a run's own files, tensorboardX's `add_scalars` makes folders such as `acc/class/0`."""
    if beside_events:
        path = [*path[:1], *(name for name in path[1:] if not _INDEX.fullmatch(name))]
    return any(map(is_run, path))


def _steps_down(top: str, name: str) -> list[str]:
    return [step for step in posixpath.dirname(name).removeprefix(top).split("/") if step]


def read(sources: Sequence[Source], options: ReadOptions) -> Run:
    """A sub-folder's name goes before its tags, unless it is the only one that has any."""
    top = posixpath.commonpath([posixpath.dirname(source.name) for source in sources])
    folders: dict[tuple[str, ...], list[Source]] = {}
    for source in sources:
        folders.setdefault(tuple(_steps_down(top, source.name)), []).append(source)
    if len(folders) == 1:
        return folder.read(sources, options)
    if any(_has_run(path, beside_events=() in folders) for path in folders):
        names = sorted(posixpath.join(top, *path) for path in folders)
        raise ReadError(f"There are event files of several runs: {listed(names)}. Name one folder.")
    prefixes = {
        path: "".join(f"{n}/" for n in path if not _HPARAMS.fullmatch(n)) for path in folders
    }
    filled = {
        prefixes[p] for p, files in folders.items() if any(f.size > _NO_SCALARS for f in files)
    }
    run = Run(format=folder.NAME, source=top or ".", selective=True)
    for path in sorted(folders, key=lambda path: (len(path), path)):
        prefix = prefixes[path] if len(filled) > 1 else ""
        wanted = replace(options.wanted, prefix=prefix) if options.wanted else None
        own = folder.read(folders[path], replace(options, wanted=wanted))
        for metric in own.metrics.values():
            run.add(replace(metric, name=prefix + metric.name))  # a curve beats its `hparams` copy
        run.left_out |= {prefix + tag: why for tag, why in own.left_out.items()}
        run.damage += own.damage
        run.cut_off += own.cut_off
        run.unchecked += [
            entry if entry.kind == "file" else replace(entry, name=prefix + entry.name)
            for entry in own.unchecked
        ]
    return run
