"""Goldens that both a merge request and its target have changed, and how to resolve that."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import replace

from bot.config import Config
from bot.errors import GitLabError, TokenError
from bot.pipelines.carry import is_golden
from bot.pipelines.facts import Facts
from bot.pipelines.goldens import changed_between
from bot.pipelines.select import Selection
from bot.pipelines.target import Target

_AT_ONCE = 80  # paths in one look-up


def roots_to_watch(facts: Facts, target: Target) -> tuple[str, ...]:
    """Only a merge request that changes a golden can come into conflict."""
    configs = _configs(facts.selection, target) if facts.context.golden_changes else []
    return tuple(sorted({root for config in configs for root in config.golden_roots}))


def conflicts_of(
    selection: Selection, target: Target, head: str | None, roots: Sequence[str]
) -> list[str]:
    project, head = target.project, head or selection.commit
    branch = project.repository.branch(target.mr.target_branch) if roots else None
    if branch is None:
        return []
    base = project.repository.merge_base(branch.head, head)
    both = changed_between(project, base, branch.head, roots)
    both = both and both & changed_between(project, base, head, roots)
    configs = _configs(selection, target)
    paths = sorted(path for path in both if is_golden(path, *configs))
    differing = set[str]()
    for start in range(0, len(paths), _AT_ONCE):
        some = paths[start : start + _AT_ONCE]
        ours, theirs = ({*project.repository.look_up(sha, some)} for sha in (head, branch.head))
        differing.update(entry.path for entry in ours ^ theirs)
    return sorted(differing)


def with_conflicts(facts: Facts, target: Target, head: str | None) -> Facts:
    try:
        paths = conflicts_of(facts.selection, target, head, roots_to_watch(facts, target))
    except TokenError:
        raise
    except GitLabError as error:  # the verdict must get out all the same
        note = f"It is not known whether the target branch has changed the same goldens. {error}"
        return replace(facts.with_notes(note), complete=False)
    commands = _commands(target, paths) if paths else []
    context = replace(facts.context, conflicts=paths, conflict_commands=commands)
    return replace(facts, context=context)


def _configs(selection: Selection, target: Target) -> list[Config]:
    return [config for config in (target.config, selection.config) if config]


def _commands(target: Target, paths: list[str]) -> list[str]:
    """Once both sides have the target's goldens, the merge has no conflict in them."""
    mr, project = target.mr, target.project
    remote = f"{project.connection.url}/{project.full_path}.git" if mr.from_fork else "origin"
    literally = ["--literal-pathspecs"] * any(re.search(r"[][*?\\:]", path) for path in paths)
    commands = [
        ["switch", mr.source_branch],
        ["pull", "--no-rebase", "--no-edit"],  # a refresh was committed on the server
        ["fetch", remote, mr.target_branch],
        [*literally, "restore", "--source=FETCH_HEAD", "--staged", "--worktree", "--", *paths],
        ["commit", "-m", "Take the goldens of the target branch"],
        ["merge", "--no-edit", "FETCH_HEAD"],
        ["push"],
    ]
    return [shlex.join(["git", *words]) for words in commands]
