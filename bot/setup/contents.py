"""For `mrbot init`, tell a job's results from the other files in its archive."""

import posixpath
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from bot.disk import folders
from bot.errors import NoMetrics, ReadError
from bot.judge.metrics.pairing import picks_default
from bot.limits import MB, Limits
from bot.model import Metric, Run, default_rule
from bot.model.defaults import words_of
from bot.patterns import numeric_order
from bot.readers import ReadOptions, events, locate
from bot.readers.locate import Files
from bot.readers.tools import dvclive, mlflow
from bot.setup.goldens import named_as_golden

RESULT_WORDS = re.compile(r"(?i)metric|result|summary|trainer_state|bench|perf|tensorboard")
_SUMMARY = re.compile(r"(?i)summary|final|(all|train|eval)_results")
_NO_RESULT = re.compile(
    r"(?i)\.(pth?|bin|ckpt|safetensors|distcp|np[yz]|pkl|onnx|png|jpe?g|svg|pdf|html|xml|zip|gz)$"
    r"|(^|/)(tokenizer|vocab|merges|added_tokens|samples_|(\w+_)?predictions)[^/]*$|\.index\.json$"
)
_SAVED_BENCHMARKS = ".benchmarks/"  # hidden, but pytest-benchmark saves its runs there
_SHAPES = ("json", "jsonl", "table")  # formats that fit any file, so the names must speak for it
_MOST_TRIED = 100  # places of one job
_LARGEST = 64 * MB
_ROUNDING = 1e-4  # a log prints fewer digits than a file of the same run


class Place(NamedTuple):
    """A file or a folder that holds one run."""

    path: str
    files: list[str]


class LeftOut(NamedTuple):
    name: str
    reason: str  # it ends a sentence that starts with the name


class Contents(NamedTuple):
    results: dict[str, frozenset[str]]  # the names of the metrics by path, the richest first
    left_out: list[LeftOut]


def examine(archive: Files, committed: Collection[str], limits: Limits) -> Contents:
    runs: dict[str, Run] = {}
    left_out = []
    places = _places(archive, [name for name in archive.names if name not in committed])
    for place in places[:_MOST_TRIED]:
        if len(place.files) == 1 and archive.source(place.files[0]).size > _LARGEST:
            left_out.append(LeftOut(place.path, "is too large to look into"))
            continue
        try:
            runs[place.path] = locate.read_run(archive, place.files, ReadOptions(limits=limits))
        except ReadError as error:
            is_meant = RESULT_WORDS.search(place.path) or place.path.endswith(".wandb")
            if is_meant or not isinstance(error, NoMetrics):
                left_out.append(LeftOut(place.path, f"cannot be read: {str(error).rstrip('.')}"))
    for place in places[_MOST_TRIED:]:
        left_out.append(LeftOut(place.path, f"was not opened, being past the first {_MOST_TRIED}"))
    results, passed_over = _sort_out({path: run for path, run in runs.items() if run.metrics})
    return Contents(results, left_out + passed_over)


def _places(archive: Files, names: Sequence[str]) -> list[Place]:
    """List the folders that hold a run, and then the other files, the likeliest first."""
    places = _folder_places(names)
    taken = {name for place in places for name in place.files}
    files = [
        name
        for name in names
        if folders.may_hold_metrics(name.replace(_SAVED_BENCHMARKS, ""))
        and not (name in taken or _NO_RESULT.search(name) or locate.is_second_run(name))
    ]
    files.sort(key=lambda name: (not RESULT_WORDS.search(name), archive.source(name).size))
    return places + [Place(name, [name]) for name in files]


def _folder_places(names: Sequence[str]) -> list[Place]:
    homes = {posixpath.dirname(name) for name in names if events.is_event_file(name)}
    for training in [home for home in homes if posixpath.basename(home) == "train"]:
        homes.add(posixpath.dirname(training))  # Keras' `train` and `validation` are one run
    homes.update(dvclive.runs_in(names))
    # An MLflow run lies under two ids, which differ in the next run.
    homes.update(posixpath.dirname(posixpath.dirname(run)) for run in mlflow.runs_in(names))
    places: list[Place] = []
    taken: set[str] = set()
    for home in sorted(homes, key=numeric_order):
        files = locate.find(names, re.compile(re.escape(home)))
        if files and taken.isdisjoint(files):
            places.append(Place(home, files))
            taken.update(files)
    return places


def _sort_out(runs: dict[str, Run]) -> tuple[dict[str, frozenset[str]], list[LeftOut]]:
    likely = [path for path, run in runs.items() if _is_result(path, run)]
    likely = likely or [path for path in runs if RESULT_WORDS.search(path) or _known(runs[path])]
    # A copy of the golden would always pass.
    own = [path for path in likely if not named_as_golden(path)] or likely
    left_out = [LeftOut(path, "is named like a golden") for path in likely if path not in own]
    left_out += [
        LeftOut(path, "has few or no metrics that mrbot knows by name")
        for path in runs
        if path not in likely
    ]
    kept: list[str] = []
    for path in sorted(own, key=lambda path: _richness(path, runs[path]), reverse=True):
        if original := next((other for other in kept if _repeats(path, other, runs)), None):
            left_out.append(LeftOut(path, f"repeats what `{original}` holds"))
        else:
            kept.append(path)
    results = {path: frozenset(m.name for m in runs[path].metrics.values()) for path in kept}
    return results, left_out


def _known(run: Run) -> list[Metric]:
    return [m for m in run.metrics.values() if m.values and picks_default(m.name)]


def _is_result(path: str, run: Run) -> bool:
    if run.selective:
        return bool(_known(run))
    if run.format not in _SHAPES or RESULT_WORDS.search(posixpath.basename(path)):
        return True
    return len(_known(run)) * 4 >= len(run.metrics)  # a file of settings may have one such name


def _longest_curve(run: Run) -> int:
    return max((len(m.values) for m in run.metrics.values() if m.shape == "series"), default=0)


def _richness(path: str, run: Run) -> tuple[bool, bool, int, int, int]:
    """A curve beats a summary, and a file of chosen metrics beats a log of everything."""
    steps = _longest_curve(run)
    return steps > 1, not run.selective, steps, len(_known(run)), -path.count("/")


def _repeats(path: str, original: str, runs: dict[str, Run]) -> bool:
    """Tell whether it is a summary, an earlier checkpoint or another logger's copy of a run."""
    run, other = runs[path], runs[original]
    if run.format == other.format and _richness(path, run) == _richness(original, other):
        return False  # two results of one kind may well agree
    metrics = [metric for metric in _known(run) if not _is_incidental(metric.name)]
    metrics = metrics or [metric for metric in run.metrics.values() if metric.values]
    beside = posixpath.dirname(path) == posixpath.dirname(original)
    if beside and _SUMMARY.search(posixpath.basename(path)) and _longest_curve(other) > 1:
        metrics = [metric for metric in metrics if metric.label not in other.metrics]
    numbers = np.array([value for m in other.metrics.values() for value in m.values.values()])
    last_values = (list(metric.values.values())[-1] for metric in metrics)
    return all(np.isclose(numbers, value, rtol=_ROUNDING, atol=0).any() for value in last_values)


def _is_incidental(name: str) -> bool:
    """Two records of one run differ in these, as when it is evaluated once more at the end."""
    return default_rule(name).traits.is_speed or "delta" in words_of(name)
