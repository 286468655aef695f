"""`mrbot history`: golden files over the local git history."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bot import patterns
from bot.config import Config
from bot.disk import folders, trees
from bot.errors import ConfigError, ReadError, UsageError
from bot.history.repository import Commit, Repository
from bot.judge.comparison import read_golden
from bot.judge.creep import Points, side_by_side
from bot.judge.metrics.tolerance import relative_change
from bot.model import Metric, Rule, Rules, Run
from bot.model.packed import arrays
from bot.readers import Source


class Version(NamedTuple):
    commit: str
    date: str
    subject: str


class Move(NamedTuple):
    version: Version
    old: float
    new: float
    step: int | None

    @property
    def change(self) -> float | None:
        return relative_change(self.old, self.new)

    @property
    def size(self) -> float:
        return abs(self.change or 0)


class Level(NamedTuple):
    version: Version
    value: float


@dataclass
class Trend:
    name: str  # with its row
    metric: str
    rule: Rule
    track: list[tuple[Version, Points]]  # oldest first
    total: Move | None  # from its first version to its last; None if they share no step
    moves: list[Move]

    @property
    def size(self) -> float:
        return self.total.size if self.total else 0

    @property
    def step(self) -> int:
        """A curve is drawn at the step that has moved most."""
        return self.total.step if self.total and self.total.step is not None else self._steps[-1]

    @property
    def _steps(self) -> list[int]:
        return list(self.track[-1][1].steps.tolist())

    @property
    def which(self) -> str:
        """Say which number of a curve the levels are."""
        if len(self._steps) == 1:
            return ""
        return f"at step {self.step}" if self.rule.reduce == "steps" else f"the {self.rule.reduce}"

    @property
    def levels(self) -> list[Level]:
        """Give one number for each version, but for those that lack its steps."""
        newest = self.track[-1][1]
        if self.rule.reduce == "steps":
            step = self.step
            at_step = ((version, own.values[own.steps == step]) for version, own in self.track)
            return [Level(version, float(found[0])) for version, found in at_step if len(found)]
        moves = (_move(version, own, newest, self.rule) for version, own in self.track)
        return [Level(move.version, move.old) for move in moves if move]


class History(NamedTuple):
    path: Path
    versions: list[Version]
    trends: list[Trend]
    problems: list[str]
    commit_url: str | None = None  # a commit's page is this and its id


def trends(versions: Iterable[tuple[Version, Run]], rules: Rules) -> Iterator[Trend]:
    """`versions` are oldest first. A metric's history starts where it first has numbers."""
    tracks: dict[str, tuple[str, Rule, list[tuple[Version, Points]]]] = {}
    for version, golden in versions:
        for metric in golden.metrics.values():
            rule = rules.for_metric(metric.name, metric.rule)
            if not rule.ignore and rule.traits.has_distance:
                for name, points in _curves(metric):
                    tracks.setdefault(name, (metric.name, rule, []))[2].append((version, points))
    for name, (of_metric, rule, track) in tracks.items():
        moves = (_move(new[0], old[1], new[1], rule) for old, new in pairwise(track))
        total = _move(track[-1][0], track[0][1], track[-1][1], rule)
        yield Trend(name, of_metric, rule, track, total, [m for m in moves if m and m.old != m.new])


def _curves(metric: Metric) -> Iterator[tuple[str, Points]]:
    if metric.shape == "table":
        for row, value in metric.values.items():
            if math.isfinite(value):
                yield f"{metric.name} {row}".strip(), Points.of_one(value)
    elif metric.values:
        steps, values = arrays(metric.values)
        if (finite := np.isfinite(values)).any():
            yield metric.label, Points(steps[finite], values[finite])


def _move(version: Version, old: Points, new: Points, rule: Rule) -> Move | None:
    sides = side_by_side(old, new, rule)
    return Move(version, *sides) if sides else None


_SHALLOW = "The clone is shallow; `git fetch --unshallow` brings the older versions."


def of_paths(paths: Sequence[Path], globs: Sequence[str], config: Config) -> Iterator[History]:
    """In a folder, files that never held metrics are left out."""
    for path in paths:
        trees.require(path)
        any_shown = False
        for history in _under(path, globs, config):
            if history.versions or history.path == path:
                any_shown = True
                yield history
        if not any_shown:
            raise UsageError(f"git tracks no golden at `{path}`. Name one that is committed.")


def _under(path: Path, globs: Sequence[str], config: Config) -> Iterator[History]:
    folder, within = (path, ".") if path.is_dir() else (path.parent, path.name)
    repository = Repository(folder)
    names = repository.tracked(within)
    if path.is_dir():
        names = [name for name in names if folders.may_hold_metrics(Path(name).name)]
    commits, commit_url = repository.commits(names, within), repository.commit_url()
    with repository.blobs() as read:
        for name in names:
            history = _of_file(folder / name, commits[name], read, globs, config)
            if repository.is_shallow:
                history.problems.append(_SHALLOW)
            yield history._replace(commit_url=commit_url)


def _of_file(
    path: Path,
    commits: list[Commit],
    read: Callable[[str], bytes],
    globs: Sequence[str],
    config: Config,
) -> History:
    suite, test_config = trees.suite_and_test_config(path, config)
    settings = config.settings(suite)
    with suppress(ConfigError):
        settings = config.settings(suite, None, test_config)
    versions, problems = [], []
    for commit, date, subject, blob in commits:
        source = Source.of(f"{commit[:8]}:{path.name}", read(blob))
        try:
            golden = read_golden([source], settings, config.limits)
            versions.append((Version(commit, date, subject), golden))
        except ReadError as error:
            problems.append(f"Left out: {error}")
    every = trends(versions, settings.rules)
    kept = [trend for trend in every if patterns.chooses(globs, (trend.name, trend.metric))]
    return History(path, [version for version, _ in versions], kept, problems)
