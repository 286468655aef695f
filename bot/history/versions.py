"""`mrbot history`: golden files over the local git history."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from bot import patterns
from bot.config import Config
from bot.disk import folders, trees
from bot.errors import ConfigError, ReadError, UsageError
from bot.history.repository import Commit, Repository
from bot.history.trends import History, Version, trends
from bot.judge.comparison import read_golden
from bot.readers import Source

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
