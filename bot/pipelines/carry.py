"""No second run: results carry over to a later commit if only goldens have changed since."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import PurePosixPath

from bot.config import Config, suites
from bot.errors import ConfigError, Forbidden, NotFound, UsageError
from bot.gitlab import Job, Note, Pipeline
from bot.gitlab.repository import Difference
from bot.pipelines.attempts import unless_attempts_disagree
from bot.pipelines.commits import MergeRequestPipelines
from bot.pipelines.goldens import may_hold_goldens
from bot.pipelines.jobs import Carried, PipelineJobs
from bot.pipelines.merges import select_among, without_replaced
from bot.pipelines.part import Part
from bot.pipelines.results import Result
from bot.pipelines.select import Selection
from bot.pipelines.staleness import staleness
from bot.pipelines.target import Target
from bot.text import listed

MOST_COMMITS = 10  # with a pipeline, that results carry over


def selection_with_carried(
    pipelines: MergeRequestPipelines, target: Target, notes: Sequence[Note], head: str
) -> Selection | None:
    """Select as the comment does. Return None if nothing carries over to the head."""
    own = without_replaced(target.project, target.mr, notes, pipelines.of_commit(head))
    carried = carried_to(head, own, pipelines, target, notes)
    return select_among(head, [*own, *carried]) if carried else None


def carried_among(
    named: Sequence[Pipeline], pipelines: MergeRequestPipelines, target: Target, head: str
) -> Selection | None:
    """For a refresh: select among the `named` pipelines, or all, if one of them carries over."""
    if all(pipelines.commit_of(each) == head for each in named or pipelines.pipelines):
        return None
    notes = target.project.merge_requests.conversation(target.mr.iid).notes()
    whole = selection_with_carried(pipelines, target, notes, head)
    if whole is None or not named:
        return whole
    ids = {pipeline.id for pipeline in named}
    listings = [listing for listing in whole.listings if listing.pipeline.id in ids]
    return select_among(head, listings) if len(listings) == len(ids) else None


def carried_to(
    head: str,
    own: Sequence[PipelineJobs],
    pipelines: MergeRequestPipelines,
    target: Target,
    notes: Sequence[Note],
) -> list[PipelineJobs]:
    """List the earlier pipelines that speak for the jobs which the head's `own` do not run."""
    if any(_bars_carrying(each) or (each.waiting and not each.relevant) for each in own):
        return []
    carried: list[PipelineJobs] = []
    earlier = dict(_same_code(head, pipelines, target))
    every = [*own, *(each for commit in earlier for each in pipelines.of_commit(commit))]
    for commit, difference in earlier.items():
        listings = without_replaced(target.project, target.mr, notes, pipelines.of_commit(commit))
        if any(map(_bars_carrying, listings)):
            break
        if any(each.ran for each in listings) and _has_strays(difference, every, target):
            break
        taken = _taken([*own, *carried])
        if any(each.ran for each in (*own, *carried)):  # a test that was given up is not missed
            taken |= _given_up(listings, difference.removed)
        over = Carried(commit, head, frozenset(difference.paths), taken)
        carried = [_with_attempts_in(listings, each) for each in carried]
        carried += [replace(each, carried=over) for each in listings]
    carried = [each for each in carried if each.reported]
    if not any(each.ran or each.stopped for each in carried):
        return []
    stale = staleness(target.project, target.mr, notes, select_among(head, carried))
    return [] if stale.voids_a_pass else carried


def unless_in_doubt(results: Sequence[Result], selection: Selection) -> list[Result]:
    """Hold back the carried results of which only reading shows that they need a real run."""
    had = {result.match.golden for result in results}

    def unless_beside_strays(result: Result) -> Result:
        listing, _, match, *_ = result.assignment
        fitting = match.goldens_among(listing.carried.goldens) if listing.carried else []
        strays = sorted(path for path in fitting if path not in had)
        if not (strays and result.evidence) or result.evidence[0].error:
            return result
        return result.in_doubt(
            f"The tests may read {listed(strays, 3)}, which has changed and is no result's golden."
            " Run the job on this commit."
        )

    return list(map(unless_beside_strays, unless_attempts_disagree(results, selection)))


def _bars_carrying(listing: PipelineJobs) -> bool:
    return listing.pipeline.on_train or listing.switched_off or bool(listing.config_error)


def _same_code(
    head: str, pipelines: MergeRequestPipelines, target: Target
) -> Iterator[tuple[str, Difference]]:
    """Go back from the head, for as long as only goldens have changed."""
    earlier = (commit for commit in pipelines.commits() if commit != head)
    with suppress(ConfigError, Forbidden, NotFound):  # a commit that was pushed away may be gone
        for age, commit in enumerate(islice(earlier, MOST_COMMITS)):
            config = target.config or target.part.config_at(target.project, commit)
            difference = only_goldens(target, config, commit, head) if config else None
            # An empty commit asks for a new run. Further back, no difference means a revert.
            if difference is None or not (age or difference.paths):
                return
            if target.project.repository.merge_base(commit, head) != commit:
                return
            yield commit, difference


def only_goldens(target: Target, config: Config, old: str, new: str) -> Difference | None:
    """Return None if anything else has changed."""
    configs, other_folders = [config, *configs_of_other_parts(target)], []
    roots = {root for each in configs for root in each.golden_roots}

    def holds_goldens(folder: str) -> bool:
        if not may_hold_goldens(folder, roots):
            other_folders.append(folder)
        return not other_folders

    difference = target.project.repository.difference(old, new, holds_goldens)
    are_goldens = all(is_golden(path, *configs) for path in difference.paths)
    return difference if are_goldens and not other_folders else None


def is_golden(path: str, *configs: Config) -> bool:
    """A test's own config lies beside its golden, and may fit the same pattern."""
    tests = [c.test_config_path(suite, path) for c in configs for suite in c.suites_of(path)]
    return bool(tests) and path not in tests and suites.may_be_golden(path)


def configs_of_other_parts(target: Target) -> list[Config]:
    project, ref, configs = target.project, f"refs/heads/{target.mr.target_branch}", []
    files = (PurePosixPath(entry.path) for entry in project.repository.entries(ref, ".mrbot"))
    for name in {None, *(file.stem for file in files if file.suffix == ".yml")}:
        with suppress(ConfigError, UsageError):  # a broken part vouches for no file
            if name != target.part.name and (config := Part(name).config_at(project, ref)):
                configs.append(config)
    return configs


def _has_strays(difference: Difference, listings: list[PipelineJobs], target: Target) -> bool:
    """A wide pattern also fits files that the tests read. A golden is one that a job has."""
    changed = difference.paths
    matches = (match for each in listings for _, match in each.matched)
    strays = changed.difference(*(match.goldens_among(changed) for match in matches))
    others = configs_of_other_parts(target) if strays else []
    return not all(is_golden(path, *others) for path in strays)


def _taken(listings: Sequence[PipelineJobs]) -> frozenset[tuple[str, ...]]:
    """List the jobs that these pipelines run, or meant to, by their keys."""
    return frozenset(
        job.key
        for each in listings
        for job in each.reported
        if each.blocker_of(job) or not (job.not_run or each.is_held(job))
    )


def _given_up(listings: Sequence[PipelineJobs], deleted: set[str]) -> set[tuple[str, ...]]:
    """List the jobs that have no golden left."""
    matched = [pair for each in listings for pair in each.matched]
    kept = {job.key for job, match in matched if match.golden not in deleted}
    return {job.key for job, _ in matched} - kept


def _with_attempts_in(older: Collection[PipelineJobs], listing: PipelineJobs) -> PipelineJobs:
    """A job's run on an earlier commit with the same code is one more attempt."""
    runs: dict[tuple[str, ...], list[Job]] = {}
    for each in older:
        if each.pipeline.is_merged_result == listing.pipeline.is_merged_result:
            for job in each.jobs:
                runs.setdefault(job.key, []).extend([*job.earlier, job])
    jobs = [replace(job, earlier=(*runs.get(job.key, ()), *job.earlier)) for job in listing.jobs]
    return replace(listing, jobs=jobs)
