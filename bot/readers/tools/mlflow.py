"""Read MLflow's file store, in which each metric of a run is a file of `time value step` lines."""

import posixpath
import re
from collections.abc import Mapping, Sequence

import numpy as np

from bot.errors import ReadError
from bot.model import Metric, Run
from bot.model.packed import series_of
from bot.readers import bookkeeping, omissions, repeats, values
from bot.readers.base import ReadOptions, Source, load_document
from bot.readers.tools import gating
from bot.text import listed

NAME = "mlflow"
DATABASES = (".db", ".sqlite", ".sqlite3")
_META = "meta.yaml"
_METRICS = re.compile(r"(?<![^/])metrics/")
_FIELD = re.compile(r"(?m)^(\w+): *'?(.*?)'?\r?$")
_MADE_UP_NAME = re.compile(r"[a-z]+-[a-z]+-\d+|")
_STATUSES = {"1": "RUNNING", "4": "FAILED", "5": "KILLED"}
_ENDINGS = {"FAILED": "failed", "KILLED": "was killed"}
_NOT_A_RUN = re.compile(r"(^|/)(\.trash/|models/m-\w+$)")


def runs_in(names: Sequence[str]) -> dict[str, list[str]]:
    """Return the files of each run that has metrics, by its folder. Its `meta.yaml` is first."""
    homes = {posixpath.dirname(name): name for name in names if posixpath.basename(name) == _META}
    if not homes:
        return {}
    runs: dict[str, list[str]] = {}
    for name in names:
        for folder in _METRICS.finditer(name):
            home = name[: folder.start()].removesuffix("/")
            if home in homes and not _NOT_A_RUN.search(home):
                runs.setdefault(home, [homes[home]]).append(name)
                break
    return runs


def read(sources: Sequence[Source], options: ReadOptions) -> Run:
    by_name = {source.name: source for source in sources}
    runs = runs_in(list(by_name))
    about = {
        home: dict(_FIELD.findall(load_document(by_name[files[0]], options).text))
        for home, files in runs.items()
    }
    homes = [home for home in runs if about[home].get("lifecycle_stage") != "deleted"]
    run = Run(format=NAME, source=posixpath.commonpath(list(by_name)) or ".")
    for home, prefix in prefixes({home: about[home].get("run_name", "") for home in homes}).items():
        for path in runs[home][1:]:
            name = posixpath.relpath(path, posixpath.join(home, "metrics"))
            if is_read(run, prefix, name, options):
                add(run, prefix, name, _points(by_name[path], options))
        note_ending(run, _STATUSES.get(about[home].get("status", ""), ""))
    return run


def prefixes(names: Mapping[str, str]) -> dict[str, str]:
    """Given each run's name, return what goes before its metrics."""
    if len(names) < 2:
        return dict.fromkeys(names, "")
    if len(set(names.values())) < len(names) or any(map(_MADE_UP_NAME.fullmatch, names.values())):
        raise ReadError(
            f"There are several MLflow runs: {listed(names, 3)}. Start the job with an empty store,"
            " or give each run a `run_name` of its own."
        )
    return {run: f"{name}/" for run, name in names.items()}


def note_ending(run: Run, status: str) -> None:
    if status in _ENDINGS:
        run.broken.append(f"MLflow says that the run {_ENDINGS[status]}. Run it again.")
    elif status == "RUNNING":
        run.cut_off.append("MLflow says that the run never ended, as when a job is killed.")


def is_read(run: Run, prefix: str, name: str, options: ReadOptions) -> bool:
    if name.startswith("system/") and not gating.is_named(prefix + name, options):
        omissions.leave_out(run, prefix + name, gating.ONLY_IF_NAMED)
        return False
    return True


def add(run: Run, prefix: str, name: str, points: Sequence[tuple[int, float]]) -> None:
    steps = np.array([step for step, _ in points], np.int64)
    numbers = np.array([number for _, number in points])
    if values.is_clock(name, numbers) or bookkeeping.is_bookkeeping(name):
        omissions.pass_over(run, name, None)
        return
    if not steps.any():  # `log_metric` with no step writes 0 each time
        steps = np.arange(len(steps))
    for index, own in enumerate(repeats.series_in(steps, numbers) or [np.arange(len(steps))]):
        series = series_of(steps[own], numbers[own])
        run.add(Metric(prefix + name, series, row=repeats.row_of(None, index)))


def _points(source: Source, options: ReadOptions) -> list[tuple[int, float]]:
    document, points = load_document(source, options), []
    for number, line in enumerate(document.text.splitlines(), 1):
        if not (words := line.split()):
            continue
        # The oldest stores have no step, and the newest add a data set's name.
        step = values.step(words[2]) if len(words) > 2 else 0
        if len(words) < 2 or step is None or not values.NUMBER.fullmatch(words[1]):
            raise document.error("expected a time, a value and a step", number)
        points.append((step, float(words[1])))
    return points
