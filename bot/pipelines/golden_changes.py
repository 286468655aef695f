"""What changed in the goldens between two commits, judged as runs are."""

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import NamedTuple

from bot import cpu_budget
from bot.config import Config, Match, Suite
from bot.config.suites import may_be_golden
from bot.errors import GitLabError, OverLimit, shortage
from bot.gitlab import MergeRequest, Project
from bot.gitlab.lazy_files import LazyFiles
from bot.gitlab.workers import large_files
from bot.judge.check import Subject
from bot.judge.comparison import compare_versions, unreadable
from bot.model import Check
from bot.model.severity import worst_first
from bot.pipelines.goldens import may_hold_goldens
from bot.pipelines.replaced import is_golden, replacements


class _Golden(NamedTuple):
    old: str
    new: str | None  # None if it has moved to where no suite looks
    config: Config
    suites: Sequence[Suite | None]

    def test_config(self, suite: Suite | None) -> str:
        return self.config.test_config_path(suite, self.new) or ""


def changed_paths(
    project: Project, mr: MergeRequest, base: str, head: str, configs: Sequence[Config]
) -> list[tuple[str, str]]:
    """List the old and new path of each changed file, at the root and in the goldens' folders."""
    folders = {".mrbot", *(root for config in configs for root in config.golden_roots)}
    difference = project.repository.difference(base, head, lambda f: may_hold_goldens(f, folders))
    deleted, added = (
        [path for path in paths if is_golden(path, configs)]
        for paths in (difference.removed, difference.added)
    )
    renamed = replacements(project, base, deleted, head, added, configs)
    taken = set(renamed.values())
    if (removed := difference.removed - renamed.keys()) and difference.added - taken:
        with suppress(GitLabError):  # such a golden then shows as one deleted and one new
            by_git = project.merge_requests.renames(mr.iid, removed)
            renamed |= {old: new for old, new in by_git.items() if new not in taken}
    paths = sorted(difference.paths - set(renamed.values()))
    return [(path, renamed.get(path, path)) for path in paths]


def between(
    project: Project,
    old_sha: str,
    new_sha: str,
    paths: Sequence[tuple[str, str]],
    configs: Sequence[Config],
    matches: Sequence[Match] | None,
) -> list[Check]:
    """`paths` are (old, new), and `matches` are of the first config. With None, all are goldens."""
    used: dict[str | None, dict[int, Suite]] = {}
    for match in matches or []:
        used.setdefault(match.golden, {})[id(match.suite)] = match.suite

    def owners(path: str) -> tuple[Config, Sequence[Suite | None]] | None:
        if path in used:
            return configs[0], list(used[path].values())
        for config in configs:
            if (owning := config.suites_of(path)) and may_be_golden(path):
                return config, owning
        return (configs[0], [None]) if matches is None else None

    goldens = []
    for old, new in paths:
        if owner := owners(new):
            goldens.append(_Golden(old, new, *owner))
        elif owner := owners(old):
            goldens.append(_Golden(old, None, *owner))
    tests = [golden.test_config(suite) for golden in goldens for suite in golden.suites]
    before = project.repository.files(old_sha, filter(None, [*(g.old for g in goldens), *tests]))
    new_tests = [path for path in tests if path not in before]
    after = project.repository.files(new_sha, filter(None, [*(g.new for g in goldens), *new_tests]))
    with cpu_budget.CpuBudget(project.connection.limits).spending():
        return worst_first(_within_limits(golden, before, after) for golden in goldens)


def _within_limits(golden: _Golden, before: LazyFiles, after: LazyFiles) -> Check:
    is_large = before.is_large(golden.old) or after.is_large(golden.new)
    try:
        cpu_budget.check()
        with large_files if is_large else nullcontext():
            return _judged(golden, before, after)
    except (OverLimit, MemoryError) as error:
        path = golden.new or golden.old
        return unreadable(Subject(path, golden=path), shortage(error) or str(error)).check


def _judged(golden: _Golden, before: LazyFiles, after: LazyFiles) -> Check:
    """Where several suites could own the golden, the harshest verdict stands."""
    path, files = golden.new or golden.old, (before.get(golden.old), after.get(golden.new or ""))
    if problem := next((file.problem for file in files if file and file.problem), None):
        return unreadable(Subject(path, golden=path), problem).check
    old, new = (file.data if file else None for file in files)
    # By the test's settings from before, unless the test is new.
    tests = [before.get(path) or after.get(path) for path in map(golden.test_config, golden.suites)]
    check = worst_first(
        compare_versions(path, old, new, golden.config, suite, test.data if test else None)
        for suite, test in zip(golden.suites, tests, strict=True)
    )[0]
    if path != golden.old:
        note = f"It takes the place of `{golden.old}`, which is gone."
        return replace(check, notes=[*check.notes, note], replaces=golden.old)
    return check
