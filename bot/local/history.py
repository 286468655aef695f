"""`mrbot history`: golden files over the local git history."""

import re
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from bot import checks, patterns
from bot.compare.history import Trend, Version, trends
from bot.config import Config
from bot.errors import ConfigError, ReadError, UsageError
from bot.local import folders, trees
from bot.readers import Source

_ENTRY = re.compile(r"(?m)^\0(\w+) (\S+) (.*)\n+:\d+ \d+ \w+ (\w+) ([A-Z])")


class History(NamedTuple):
    path: Path
    versions: list[Version]
    trends: list[Trend]
    problems: list[str]


def of_paths(paths: Sequence[Path], globs: Sequence[str], config: Config) -> Iterator[History]:
    """In a folder, files that never held metrics are left out."""
    for path in paths:
        trees.require(path)
        folder = path if path.is_dir() else path.parent
        names = _git(folder, "ls-files", "-z", "--", "." if path.is_dir() else path.name)
        files = [folder / name for name in names.decode(errors="surrogateescape").split("\0")[:-1]]
        files = [f for f in files if f == path or folders.may_hold_metrics(f.name)]
        any_shown = False
        for history in (_of_file(file, globs, config) for file in files):
            if history.versions or history.path == path:
                any_shown = True
                yield history
        if not any_shown:
            raise UsageError(f"git tracks no golden at `{path}`. Name one that is committed.")


def _of_file(path: Path, globs: Sequence[str], config: Config) -> History:
    suite, test_config = trees.suite_and_test_config(path, config)
    settings = config.settings(suite)
    with suppress(ConfigError):
        settings = config.settings(suite, None, test_config)
    versions, problems = [], []
    for commit, date, subject, blob in _commits(path):
        source = Source.of(f"{commit}:{path.name}", _git(path.parent, "cat-file", "blob", blob))
        try:
            golden = checks.read_golden([source], settings, config.limits)
            versions.append(Version(commit, date, subject, golden))
        except ReadError as error:
            problems.append(f"Left out: {error}")
    if _git(path.parent, "rev-parse", "--is-shallow-repository").strip() == b"true":
        problems.append("The clone is shallow; `git fetch --unshallow` brings the older versions.")
    every = trends(versions, settings.rules)
    kept = [trend for trend in every if patterns.chooses(globs, (trend.name, trend.metric))]
    return History(path, versions, kept, problems)


def _commits(path: Path) -> list[tuple[str, str, str, str]]:
    """Oldest first, through renames, and as this branch saw them: a merge is one change."""
    options = ["--follow", "--first-parent", "-m", "--root", "--raw", "--no-abbrev", "--no-color"]
    log = _git(path.parent, "log", *options, "--format=%x00%H %as %s", "--", path.name)
    commits = []
    for commit, date, subject, blob, status in _ENTRY.findall(log.decode(errors="replace")):
        if status != "D":
            commits.append((commit[:8], date, subject, blob))
        if status == "C":  # before that, it was another test's golden
            break
    return commits[::-1]


def _git(folder: Path, *arguments: str) -> bytes:
    try:
        command = ["git", "--literal-pathspecs", *arguments]
        return subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout
    except OSError:
        raise UsageError("`mrbot history` needs git. Install it.") from None
    except subprocess.CalledProcessError as error:
        said = error.stderr.decode(errors="replace").partition("\n")[0].removeprefix("fatal: ")
        raise UsageError(f"`{folder}` has no git history that can be read: {said}.") from None
