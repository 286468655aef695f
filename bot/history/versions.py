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
from bot.judge.metrics.tolerance import judged_steps, reduced, relative_change, spread
from bot.model import Key, Rule, Rules, Run
from bot.readers import Source

LEAST_TOLERANCE = 0.01
_SIGMAS = 3
Points = dict[Key, float]


class Version(NamedTuple):
    commit: str
    date: str
    subject: str


class Move(NamedTuple):
    version: Version
    old: float
    new: float

    @property
    def change(self) -> float | None:
        return relative_change(self.old, self.new)


@dataclass
class Trend:
    name: str  # with its row
    metric: str
    rule: Rule
    total: Move | None  # from its first version to its last; None if they share no step
    moves: list[Move]
    suggested: float | None  # a tolerance; None if there is too little to tell noise from


class History(NamedTuple):
    path: Path
    versions: list[Version]
    trends: list[Trend]
    problems: list[str]


def trends(versions: Iterable[tuple[Version, Run]], rules: Rules) -> Iterator[Trend]:
    """`versions` are oldest first. A metric's history starts where it first has numbers."""
    tracks: dict[str, tuple[str, Rule, list[tuple[Version, Points]]]] = {}
    for version, golden in versions:
        for metric in golden.metrics.values():
            rule = rules.for_metric(metric.name, metric.rule)
            finite = {key: value for key, value in metric.values.items() if math.isfinite(value)}
            curves = {metric.label: finite}
            if metric.shape == "table":
                curves = {f"{metric.name} {row}".strip(): {1: v} for row, v in finite.items()}
            for name, points in curves.items():
                if points and not rule.ignore and rule.traits.has_distance:
                    tracks.setdefault(name, (metric.name, rule, []))[2].append((version, points))
    for name, (of_metric, rule, track) in tracks.items():
        steps = (_move(new[0], old[1], new[1], rule) for old, new in pairwise(track))
        moves = [move for move in steps if move]
        total = _move(track[-1][0], track[0][1], track[-1][1], rule)
        moved = [move for move in moves if move.old != move.new]
        yield Trend(name, of_metric, rule, total, moved, _suggested(moves, track[-1][1], rule))


def _move(version: Version, old: Points, new: Points, rule: Rule) -> Move | None:
    """The two numbers that the rule would set side by side: reduced, or at the worst step."""
    shared = np.array(sorted(old.keys() & new.keys()))
    steps = shared[judged_steps(shared, rule)].tolist() if len(shared) else []
    if not steps:
        return None
    if rule.reduce != "steps":
        before, after = (reduced([side[s] for s in steps], rule.reduce) for side in (old, new))
        return Move(version, before, after)
    worst = max(reversed(steps), key=lambda s: abs(new[s] - old[s]) / (abs(old[s]) or 1))
    return Move(version, old[worst], new[worst])


def _suggested(moves: list[Move], latest: Points, rule: Rule) -> float | None:
    """Noise is how the refreshes scatter around their own trend, so a steady creep is none."""
    changes = np.array([move.change for move in moves if move.change is not None])
    noises = [spread(changes)] if len(changes) >= 3 else []
    steps = np.array(sorted(latest))
    values = np.array([latest[step] for step in steps[judged_steps(steps, rule)].tolist()])
    if rule.reduce in ("median", "mean") and len(values) >= 3 and np.median(values):
        # The standard error of the difference of two medians.
        error = 1.2533 * spread(values) * math.sqrt(2 / len(values))
        noises.append(error / abs(float(np.median(values))))
    if not noises or not math.isfinite(max(noises)):
        return None
    return max(LEAST_TOLERANCE, math.ceil(round(100 * _SIGMAS * max(noises), 6)) / 100)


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
    commits = repository.commits(names, within)
    with repository.blobs() as read:
        for name in names:
            history = _of_file(folder / name, commits[name], read, globs, config)
            if repository.is_shallow:
                history.problems.append(_SHALLOW)
            yield history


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
        source = Source.of(f"{commit}:{path.name}", read(blob))
        try:
            golden = read_golden([source], settings, config.limits)
            versions.append((Version(commit, date, subject), golden))
        except ReadError as error:
            problems.append(f"Left out: {error}")
    every = trends(versions, settings.rules)
    kept = [trend for trend in every if patterns.chooses(globs, (trend.name, trend.metric))]
    return History(path, [version for version, _ in versions], kept, problems)
