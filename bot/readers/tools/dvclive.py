"""Read a dvclive folder: a TSV file for each curve, and `metrics.json` for the rest."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import Any

from bot.errors import ReadError
from bot.model import SCALAR, Metric, Run
from bot.readers import omissions, values
from bot.readers.base import ReadOptions, Source, load_document
from bot.readers.tools import gating
from bot.text import listed

NAME = "dvclive"
_CURVE = re.compile(r"(?:(.*?)/)??plots/metrics/(.+)\.tsv")


def runs_in(names: Sequence[str]) -> dict[str, list[str]]:
    """Return the files of each run, by its folder. Its `metrics.json` is first."""
    present = set(names)
    runs: dict[str, list[str]] = {}
    for name in names:
        if name.endswith(".tsv") and (curve := _CURVE.fullmatch(name)):
            home = curve[1] or ""
            if (summary := posixpath.join(home, "metrics.json")) in present:
                runs.setdefault(home, [summary]).append(name)
    return runs


def read(sources: Sequence[Source], options: ReadOptions) -> Run:
    by_name = {source.name: source for source in sources}
    runs = runs_in(list(by_name))
    if len(runs) > 1:
        raise ReadError(f"There are several dvclive folders: {listed(runs)}. Name one.")
    [(home, (summary, *paths))] = runs.items()
    run = Run(format=NAME, source=home or ".")
    curves = {
        posixpath.relpath(path, posixpath.join(home, "plots/metrics")).removesuffix(".tsv"): path
        for path in paths
    }
    for name, path in curves.items():
        if _is_metric(run, name, options):
            _add_curve(run, name, by_name[path], options)
    for name, value in _leaves(load_document(by_name[summary], options).json):
        if name in curves or not _is_metric(run, name, options):
            continue
        if (number := values.number("NaN" if value == "nan" else value)) is None:
            omissions.pass_over(run, name, value)
        else:
            run.add(Metric(name, {SCALAR: number}, "table"))
    return run


def _is_metric(run: Run, name: str, options: ReadOptions) -> bool:
    if name == "step" or values.is_clock(name):
        run.left_out[name] = omissions.CLOCK
    elif name.startswith("system/") and not gating.is_named(name, options):
        run.left_out[name] = gating.ONLY_IF_NAMED
    return name not in run.left_out


def _add_curve(run: Run, name: str, source: Source, options: ReadOptions) -> None:
    """The columns are an optional timestamp, the step and the value."""
    document = load_document(source, options)
    points = {}
    for number, line in enumerate(document.text.splitlines()[1:], 2):
        cells = line.split("\t")
        if not line.strip():
            continue
        if len(cells) < 2 or (step := values.step(cells[-2])) is None:
            raise document.error("expected a step and a value", number)
        points[step] = "NaN" if cells[-1] == "nan" else cells[-1]
    if any(values.number(cell) is not None for cell in points.values()):
        run.add(values.fill(Metric(name), points.items(), document))
    else:
        omissions.pass_over(run, name, next(iter(points.values()), None))


def _leaves(node: Any, above: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(node, dict):
        for key, value in node.items():
            yield from _leaves(value, f"{above}/{key}" if above else key)
    elif above:
        yield above, node
