"""The results that stand for a watched branch: of each job, that of its newest pipeline."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace

from bot.config import Config, Match
from bot.gitlab import Job, Project
from bot.pipelines.branch_runs import last_result, list_jobs_of
from bot.pipelines.cache import RunCache
from bot.pipelines.find import pipelines_of
from bot.pipelines.goldens import goldens_at
from bot.pipelines.jobs import PipelineJobs
from bot.pipelines.part import Part

RECENT = 10  # pipelines of any kind, as many scheduled ones, and as many by their last change


def recent_listings(
    project: Project,
    branch: str,
    also: Collection[int],
    given: list[PipelineJobs],
    part: Part,
    cache: RunCache,
) -> list[PipelineJobs]:
    """List them newest first. Those in `also` and `given` count however old they are."""
    # Neither a day's pushes nor a frequent schedule must crowd out a nightly that runs for hours.
    recent = [
        *pipelines_of(project, branch, RECENT),
        *pipelines_of(project, branch, RECENT, source="schedule"),
        *pipelines_of(project, branch, RECENT, order_by="updated_at"),
    ]
    by_id = {pipeline.id: pipeline for pipeline in recent}
    for number in set(also) - by_id.keys():
        if (pipeline := project.pipeline(number)) and pipeline.ref == branch:
            by_id[number] = pipeline
    for listing in given:
        by_id.pop(listing.pipeline.id, None)
    listings = list_jobs_of(project, list(by_id.values()), part, cache)
    listings = [each for each in listings if each.pipeline.id in also or not _is_on_first_run(each)]
    return sorted([*listings, *given], key=lambda each: each.pipeline.id, reverse=True)


def _is_on_first_run(listing: PipelineJobs) -> bool:
    """Its results count once they are all in, so that a nightly makes one piece of news."""
    if listing.pipeline.status == "manual":
        return False
    return bool(listing.waiting) and not any(job.earlier for job in listing.waiting)


def standing_in(listings: list[PipelineJobs], failing_jobs: Collection[int]) -> list[PipelineJobs]:
    """Cut each listing down to the results that no newer pipeline has replaced."""
    replaced: set[object] = set()
    cut = []
    for listing in listings:
        results, ran = {}, set[object]()
        namesakes = Counter(_test_of(job, match) for job, match in listing.matched)
        for job, match in listing.matched:
            result, test = last_result(job), _test_of(job, match)
            key = (test, job.key) if namesakes[test] > 1 else test
            # What has expired is too old to be news, and ends no failure that is known.
            if result is None or (has_expired(result) and result.id not in failing_jobs):
                continue
            ran |= {test, (test, job.key)}
            # A newer run may give other parts, and so say nothing of one that is known to fail.
            if key not in replaced or (match.open_captures and failing_jobs):
                results[result.id] = result
        replaced |= ran
        if results:
            cut.append(replace(listing, jobs=list(results.values()), triggers=[]))
    return cut


def _test_of(job: Job, match: Match) -> tuple[object, ...]:
    """It stays the same when a job moves under another trigger job and keeps its golden."""
    return job.name, match.golden or job.triggers, match.artifact


def has_expired(job: Job) -> bool:
    return job.archive_size is None and job.is_past_expiry


def still_wanted(
    listings: list[PipelineJobs], project: Project, head: str, config: Config, cache: RunCache
) -> list[PipelineJobs]:
    """Leave out jobs that no suite takes any more, and those whose golden has been deleted."""
    kept = []
    for listing in listings:
        if listing.pipeline.sha != head and listing.config:
            before = goldens_at(project, listing.pipeline.sha, listing.config, cache)
            deleted = set(before) - set(goldens_at(project, head, listing.config, cache))
            jobs = {
                job.id: job
                for job, match in listing.matched
                if match.golden not in deleted and config.matches(job.name, job.stage, job.triggers)
            }
            listing = replace(listing, jobs=list(jobs.values()))
        if listing.jobs:
            kept.append(listing)
    return kept
