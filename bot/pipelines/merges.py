"""A commit's pipelines may have tested different merges. A newer one outweighs an older."""

from collections.abc import Sequence

from bot.gitlab import MergeRequest, Note, Project
from bot.pipelines.commits import merge_parents
from bot.pipelines.goldens import goldens_at
from bot.pipelines.jobs import PipelineJobs
from bot.pipelines.select import Merge, Merges, Selection, select
from bot.pipelines.target import merged_with_former_target, predates_target


def select_among(commit: str, listings: Sequence[PipelineJobs]) -> Selection:
    return select(commit, listings, merges_of(commit, listings))


def merges_of(commit: str, listings: Sequence[PipelineJobs]) -> Merges:
    merged = [each for each in listings if each.pipeline.is_merged_result]
    if len(listings) == 1:
        return {}
    merged.sort(key=lambda each: each.pipeline.id)
    bases = {each: merge_parents(each.project, each.pipeline)[0] for each in merged}
    newest_on = {base: each.pipeline.id for each, base in bases.items()}
    head_ran = any(each.ran for each in listings if each not in merged)
    newest = next((each for each in reversed(merged) if each.ran), None)
    merges = {}
    for each, base in bases.items():
        merge = Merge(newest_on[base])
        if head_ran and (each.ran or each.stopped):
            merge_base = each.project.repository.merge_base(base, commit)
            merge = merge._replace(tested_more=merge_base != base)
        if newest and merge.order < newest_on[bases[newest]]:
            merge = merge._replace(dropped=_dropped_jobs(each, newest))
        merges[each.pipeline.id] = merge
    return merges


def _dropped_jobs(older: PipelineJobs, newer: PipelineJobs) -> frozenset[int]:
    """Find the jobs that the target has since taken out of the suites, or left with no golden."""
    if older.config is None or newer.config is None:
        return frozenset()
    still_there = {job.key for job, _ in newer.matched}
    absent = [(job, match) for job, match in older.matched if job.key not in still_there]
    if not absent:
        return frozenset()
    before = set(goldens_at(older.project, older.pipeline.sha, older.config))
    after = set(goldens_at(newer.project, newer.pipeline.sha, newer.config))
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
) -> list[PipelineJobs]:
    """Leave out a merge with a former target or a broken config, once a sound pipeline follows."""

    def with_former_target(listing: PipelineJobs) -> bool:
        return merged_with_former_target(project, mr, listing.pipeline, notes)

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
