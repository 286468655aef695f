"""Read the earlier versions of the goldens whose numbers fail or are changed."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from bot import cpu_budget
from bot.config import Config
from bot.errors import GitLabError, OverBudget, OverLimit, TokenError, is_worth_another_look_up
from bot.gitlab import Project
from bot.gitlab.cache import Kind
from bot.gitlab.facts import Commit
from bot.judge.comparison import compare_versions
from bot.judge.creep import Number, Version, numbers_to_trace, points_of
from bot.limits import MB
from bot.model import Check
from bot.model.severity import worst_first
from bot.pipelines.branch_runs import BUDGET
from bot.pipelines.facts import Facts
from bot.text import count

MOST_REQUESTS = 100  # one lists a golden's versions, and one reads each
MOST_VERSIONS = 25  # of one golden
_MOST_MB = 32  # of all versions together
_YEAR = timedelta(days=365)
_COMMITS = Kind[list[Commit]](2_000)
_CONTENTS = Kind[bytes](32 * MB, lambda data: 200 + len(data))


def with_versions(
    facts: Facts,
    checks: Sequence[Check],
    project: Project,
    commit: str,
    former_paths: Mapping[str, str],
) -> Facts:
    """Go back from `commit`, the worst golden first. `checks` have their final status."""
    wanted = numbers_to_trace(worst_first(checks), facts.context.golden_changes)
    requests = min(MOST_REQUESTS, (BUDGET - facts.context.other_runs.requests_spent) // 3)
    reader, versions = _Reader(project, commit, requests), {}
    try:
        with cpu_budget.CpuBudget(project.connection.limits).spending():
            for path, numbers in wanted.items():
                contents = reader.contents(former_paths.get(path, path))
                versions[path] = list(_versions(facts, path, contents, numbers))
    except TokenError:
        raise
    except (GitLabError, OverLimit) as error:  # the verdict does not rest on them
        unread = count(len(wanted) - len(versions), "golden")
        facts = facts.with_notes(f"The earlier versions of {unread} were not read. {error}")
        if is_worth_another_look_up(error):
            facts = replace(facts, causes_known=False)
    return replace(facts, context=replace(facts.context, versions=versions))


class _Reader:
    """What is remembered counts too, so that a look-up goes equally far in every process."""

    def __init__(self, project: Project, commit: str, requests: int) -> None:
        self._project, self._commit = project, commit
        self._requests, self._bytes = requests, _MOST_MB * MB

    def contents(self, path: str) -> list[tuple[Commit, bytes]]:
        """List the versions newest first, back to the one that held a year ago."""
        commits, contents = self._commits(path), list[tuple[Commit, bytes]]()
        if len(commits) < 2:
            return []
        with suppress(OverBudget):  # the newest versions tell a shorter story, but a true one
            for commit in commits:
                if (data := self._content(commit.sha, path)) is None:
                    return contents  # it had another name then, or was deleted
                contents.append((commit, data))
        if len(contents) < 2:
            raise self._spent()
        return contents

    def _commits(self, path: str) -> list[Commit]:
        self._spend()
        listed = self._project.cache.get(
            _COMMITS,
            (self._commit, path),
            lambda: self._project.repository.commits_of(self._commit, path, MOST_VERSIONS),
        )
        start = datetime.now(UTC) - _YEAR
        older = (index for index, each in enumerate(listed) if each.date and each.date < start)
        return listed[: next(older, len(listed)) + 1]

    def _content(self, sha: str, path: str) -> bytes | None:
        self._spend()
        cache = self._project.cache
        data = cache.recall(_CONTENTS, (sha, path))
        data = data or self._project.repository.download(sha, path, self._bytes)
        if data is None:
            return None
        self._bytes -= len(data)
        if self._bytes < 0:  # so it may be cut
            raise self._spent()
        cache.keep(_CONTENTS, (sha, path), data)
        return data

    def _spend(self) -> None:
        if self._requests <= 0 or self._bytes <= 0:
            raise self._spent()
        self._requests -= 1

    def _spent(self) -> OverBudget:
        return OverBudget("The look-up has used its budget.")


def _versions(
    facts: Facts, path: str, contents: list[tuple[Commit, bytes]], wanted: set[Number]
) -> Iterator[Version]:
    """Each is read as a run of the newest, which gives all the same names, steps and units."""
    config = facts.selection.config or Config()
    result = next((each for each in facts.results if each.match.golden == path), None)
    suite = result.match.suite if result else config.suite_of_golden(path)
    test_config = result.test_config if result else None
    for commit, data in contents:
        cpu_budget.check()
        check = compare_versions(path, contents[0][1], data, config, suite, test_config)
        numbers = {
            (metric.name, metric.row): points
            for metric in check.metrics
            if (metric.name, metric.row) in wanted and (points := points_of(metric))
        }
        if commit.date:
            yield Version(commit.sha, commit.date, numbers)
