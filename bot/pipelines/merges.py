"""A commit's pipelines may have tested different merges. A newer one outweighs an older."""

from collections.abc import Sequence

from bot.gitlab import MergeRequest, Note, Project
from bot.pipelines.cache import RunCache
from bot.pipelines.commits import merge_parents
from bot.pipelines.goldens import goldens_at
from bot.pipelines.jobs import PipelineJobs
from bot.pipelines.target import merged_with_former_target, predates_target


def mark_merges(commit: str, listings: Sequence[PipelineJobs], cache: RunCache) -> None:
    """Tell each listing how the code that it tested differs from that of the others."""
    merged = [each for each in listings if each.pipeline.is_merged_result]
    if not merged or len(listings) == 1:
        return
    merged.sort(key=lambda each: each.pipeline.id)
    bases = {each: merge_parents(each.project, each.pipeline, cache)[0] for each in merged}
    newest_on = {base: each.pipeline.id for each, base in bases.items()}
    head_ran = any(each.ran for each in listings if each not in merged)
    newest = next((each for each in reversed(merged) if each.ran), None)
    for each, base in bases.items():
        each.merge_order = newest_on[base]
        if head_ran and (each.ran or each.stopped):
            each.tested_more = each.project.repository.merge_base(base, commit) != base
        if newest and each.merge_order < newest_on[bases[newest]]:
            each.dropped_since = _dropped_jobs(each, newest, cache)


def _dropped_jobs(older: PipelineJobs, newer: PipelineJobs, cache: RunCache) -> frozenset[int]:
    """Find the jobs that the target has since taken out of the suites, or left with no golden."""
    if older.config is None or newer.config is None:
        return frozenset()
    still_there = {job.key for job, _ in newer.matched}
    absent = [(job, match) for job, match in older.matched if job.key not in still_there]
    if not absent:
        return frozenset()
    before = set(goldens_at(older.project, older.pipeline.sha, older.config, cache))
    after = set(goldens_at(newer.project, newer.pipeline.sha, newer.config, cache))
    kept = set()
    for job, match in absent:
        lost_its_goldens = match.goldens_among(before) and not match.goldens_among(after)
        if newer.config.matches(job.name, job.stage, job.triggers) and not lost_its_goldens:
            kept.add(job.id)
    return frozenset(job.id for job, _ in absent) - kept


def without_replaced(
    project: Project,
    mr: MergeRequest,
    notes: Sequence[Note],
    listings: Sequence[PipelineJobs],
    cache: RunCache,
) -> list[PipelineJobs]:
    """Leave out a merge with a former target or a broken config, once a sound pipeline follows."""

    def with_former_target(listing: PipelineJobs) -> bool:
        return merged_with_former_target(project, mr, listing.pipeline, notes, cache)

    def is_replaced(listing: PipelineJobs) -> bool:
        later = [
            other
            for other in listings
            if other.pipeline.id > listing.pipeline.id
            and other.ran
            and not predates_target(other.pipeline, notes)
        ]
        if not later or not listing.pipeline.is_merged_result:
            return False
        if listing.config_error and any(other.pipeline.is_merged_result for other in later):
            return True
        return with_former_target(listing) and not all(map(with_former_target, later))

    return [listing for listing in listings if not is_replaced(listing)]
