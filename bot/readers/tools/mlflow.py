"""Read MLflow's file store, in which each metric of a run is a file of `time value step` lines."""

import posixpath
import re
from collections.abc import Sequence

from bot.errors import ReadError
from bot.model import Metric, Run
from bot.readers import omissions, values
from bot.readers.base import ReadOptions, Source, load_document
from bot.readers.tools import gating
from bot.text import listed

NAME = "mlflow"
_META = "meta.yaml"
_METRICS = re.compile(r"(?<![^/])metrics/")
_FIELD = re.compile(r"(?m)^(\w+): *'?(.*?)'?\r?$")
_MADE_UP_NAME = re.compile(r"[a-z]+-[a-z]+-\d+|")
_ENDINGS = {"4": "failed", "5": "was killed"}
_RUNNING = "1"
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
    names = [about[home].get("run_name", "") for home in homes]
    if len(homes) > 1 and (
        len(set(names)) < len(names) or any(map(_MADE_UP_NAME.fullmatch, names))
    ):
        raise ReadError(
            f"There are several MLflow runs: {listed(homes, 3)}. Start the job with an empty store,"
            " or give each run a `run_name` of its own."
        )
    run = Run(format=NAME, source=posixpath.commonpath(list(by_name)) or ".")
    for home, run_name in zip(homes, names, strict=True):
        prefix = f"{run_name}/" if len(homes) > 1 else ""
        for path in runs[home][1:]:
            name = posixpath.relpath(path, posixpath.join(home, "metrics"))
            _add(run, prefix, name, by_name[path], options)
        status = about[home].get("status", "")
        if status in _ENDINGS:
            run.broken.append(f"MLflow says that the run {_ENDINGS[status]}. Run it again.")
        elif status == _RUNNING:
            run.cut_off.append("MLflow says that the run never ended, as when a job is killed.")
    return run


def _add(run: Run, prefix: str, name: str, source: Source, options: ReadOptions) -> None:
    if values.is_clock(name):
        omissions.leave_out(run, prefix + name, omissions.CLOCK)
        return
    if name.startswith("system/") and not gating.is_named(prefix + name, options):
        omissions.leave_out(run, prefix + name, gating.ONLY_IF_NAMED)
        return
    document, metric = load_document(source, options), run.add(Metric(prefix + name))
    points = []
    for number, line in enumerate(document.text.splitlines(), 1):
        if not (words := line.split()):
            continue
        # The oldest stores have no step, and the newest add a data set's name.
        step = values.step(words[2]) if len(words) > 2 else 0
        if len(words) < 2 or step is None or not values.NUMBER.fullmatch(words[1]):
            raise document.error("expected a time, a value and a step", number)
        points.append((step, float(words[1])))
    if any(step for step, _ in points):
        metric.values = dict(points)
    else:  # `log_metric` with no step writes 0 each time
        metric.values = dict(enumerate(value for _, value in points))
