"""The goldens that a commit holds."""

from collections.abc import Collection

from bot.config import Config, suites
from bot.gitlab import Project
from bot.gitlab.cache import Kind
from bot.pipelines.jobs import PipelineJobs
from bot.readers import locate

MOST_FILES = 20_000  # in one folder of goldens
PATHS = Kind[list[str]](200_000, lambda paths: 1 + len(paths))


def goldens_at(project: Project, sha: str, config: Config) -> list[str]:
    """List every file that a suite calls golden, apart from stored copies of second runs."""
    paths = (
        path for root in _outermost(config.golden_roots) for path in _under(project, sha, root)
    )
    return [
        path
        for path in paths
        if config.suites_of(path) and suites.may_be_golden(path) and not locate.is_second_run(path)
    ]


def goldens_of(listing: PipelineJobs, config: Config) -> list[str]:
    """List those that a pipeline's results are judged against."""
    tested, carried = goldens_at(listing.project, listing.pipeline.sha, config), listing.carried
    if carried is None:
        return tested
    later = carried.goldens.intersection(goldens_at(listing.project, carried.to, config))
    return sorted(later.union(path for path in tested if path not in carried.goldens))


def changed_between(project: Project, old: str, new: str, roots: Collection[str]) -> set[str]:
    """List the files that differ, in those folders and on the way to them."""

    def read() -> list[str]:
        difference = project.repository.difference(old, new, lambda f: may_hold_goldens(f, roots))
        return sorted(difference.paths)

    return set(project.cache.get(PATHS, (old, new, frozenset(roots)), read))


def too_large_to_list(project: Project, sha: str, config: Config) -> list[str]:
    roots = _outermost(config.golden_roots)
    return [root for root in roots if len(_under(project, sha, root)) == MOST_FILES]


def _under(project: Project, sha: str, root: str) -> list[str]:
    def read() -> list[str]:
        entries = project.repository.entries(sha, root, recursive=True, most=MOST_FILES)
        return [entry.path for entry in entries]

    return project.cache.get(PATHS, (sha, root), read)


def _outermost(roots: set[str]) -> list[str]:
    plain = {root for root in roots if not root or suites.is_plain_path(root)}
    return sorted(
        r for r in plain if not any(r != other and is_inside(r, other) for other in plain)
    )


def is_inside(path: str, folder: str) -> bool:
    return not folder or f"{path}/".startswith(f"{folder}/")


def may_hold_goldens(folder: str, roots: Collection[str]) -> bool:
    return any(is_inside(folder, root) or is_inside(root, folder) for root in roots)
