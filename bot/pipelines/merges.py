"""A commit's pipelines may have tested different merges. A newer one outweighs an older."""

from collections.abc import Sequence

from bot.gitlab import MergeRequest, Note, Project
from bot.pipelines.cache import RunCache
from bot.pipelines.commits import merge_parents
from bot.pipelines.goldens import goldens_at
from bot.pipelines.survey import Survey
from bot.pipelines.target import merged_with_former_target, predates_target


def mark_merges(commit: str, surveys: Sequence[Survey], cache: RunCache) -> None:
    """Tell each survey how the code that it tested differs from that of the others."""
    merged = [each for each in surveys if each.pipeline.is_merged_result]
    if not merged or len(surveys) == 1:
        return
    merged.sort(key=lambda each: each.pipeline.id)
    bases = {each: merge_parents(each.home, each.pipeline, cache)[0] for each in merged}
    newest_on = {base: each.pipeline.id for each, base in bases.items()}
    head_ran = any(each.ran for each in surveys if each not in merged)
    newest = next((each for each in reversed(merged) if each.ran), None)
    for each, base in bases.items():
        each.merge_order = newest_on[base]
        if head_ran and (each.ran or each.stopped):
            each.tested_more = each.home.repository.merge_base(base, commit) != base
        if newest and each.merge_order < newest_on[bases[newest]]:
            each.dropped_since = _dropped_jobs(each, newest, cache)


def _dropped_jobs(older: Survey, newer: Survey, cache: RunCache) -> frozenset[int]:
    """Find the jobs that the target has since taken out of the suites, or left with no golden."""
    if older.config is None or newer.config is None:
        return frozenset()
    still_there = {job.key for job, _ in newer.matched}
    absent = [(job, match) for job, match in older.matched if job.key not in still_there]
    if not absent:
        return frozenset()
    before = set(goldens_at(older.home, older.pipeline.sha, older.config, cache))
    after = set(goldens_at(newer.home, newer.pipeline.sha, newer.config, cache))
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
    surveys: Sequence[Survey],
    cache: RunCache,
) -> list[Survey]:
    """Leave out a merge with a former target or a broken config, once a sound pipeline follows."""

    def with_former_target(survey: Survey) -> bool:
        return merged_with_former_target(project, mr, survey.pipeline, notes, cache)

    def is_replaced(survey: Survey) -> bool:
        later = [
            other
            for other in surveys
            if other.pipeline.id > survey.pipeline.id
            and other.ran
            and not predates_target(other.pipeline, notes)
        ]
        if not later or not survey.pipeline.is_merged_result:
            return False
        if survey.config_error and any(other.pipeline.is_merged_result for other in later):
            return True
        return with_former_target(survey) and not all(map(with_former_target, later))

    return [survey for survey in surveys if not is_replaced(survey)]
