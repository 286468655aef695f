"""The results that stand for a watched branch: of each job, that of its newest pipeline."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace

from bot.config import Config, Match
from bot.gitlab import Job, Project
from bot.pipelines.branch_runs import last_result, surveys_of
from bot.pipelines.cache import RunCache
from bot.pipelines.goldens import goldens_at
from bot.pipelines.listing import pipelines_of
from bot.pipelines.part import Part
from bot.pipelines.survey import Survey

RECENT = 10  # pipelines of any kind, as many scheduled ones, and as many by their last change


def recent_surveys(
    project: Project,
    branch: str,
    also: Collection[int],
    given: list[Survey],
    part: Part,
    cache: RunCache,
) -> list[Survey]:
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
    for survey in given:
        by_id.pop(survey.pipeline.id, None)
    surveys = surveys_of(project, list(by_id.values()), part, cache)
    surveys = [each for each in surveys if each.pipeline.id in also or not _is_on_first_run(each)]
    return sorted([*surveys, *given], key=lambda each: each.pipeline.id, reverse=True)


def _is_on_first_run(survey: Survey) -> bool:
    """Its results count once they are all in, so that a nightly makes one piece of news."""
    if survey.pipeline.status == "manual":
        return False
    return bool(survey.waiting) and not any(job.earlier for job in survey.waiting)


def standing_in(surveys: list[Survey], failing_jobs: Collection[int]) -> list[Survey]:
    """Cut each survey down to the results that no newer pipeline has replaced."""
    replaced: set[object] = set()
    cut = []
    for survey in surveys:
        results, ran = {}, set[object]()
        namesakes = Counter(_test_of(job, match) for job, match in survey.matched)
        for job, match in survey.matched:
            result, test = last_result(job), _test_of(job, match)
            key = (test, job.key) if namesakes[test] > 1 else test
            # What has expired is too old to be news, and ends no failure that is known.
            if result is None or (has_expired(result) and result.id not in failing_jobs):
                continue
            ran |= {test, (test, job.key)}
            # A newer run may give other parts, and so say nothing of one that is known to fail.
            if key not in replaced or (match.open_parts and failing_jobs):
                results[result.id] = result
        replaced |= ran
        if results:
            cut.append(replace(survey, jobs=list(results.values()), triggers=[]))
    return cut


def _test_of(job: Job, match: Match) -> tuple[object, ...]:
    """It stays the same when a job moves under another trigger job and keeps its golden."""
    return job.name, match.golden or job.triggers, match.artifact


def has_expired(job: Job) -> bool:
    return job.archive_size is None and job.is_past_expiry


def still_wanted(
    surveys: list[Survey], project: Project, head: str, config: Config, cache: RunCache
) -> list[Survey]:
    """Leave out jobs that no suite takes any more, and those whose golden has been deleted."""
    kept = []
    for survey in surveys:
        if survey.pipeline.sha != head and survey.config:
            before = goldens_at(project, survey.pipeline.sha, survey.config, cache)
            deleted = set(before) - set(goldens_at(project, head, survey.config, cache))
            jobs = {
                job.id: job
                for job, match in survey.matched
                if match.golden not in deleted and config.matches(job.name, job.stage, job.triggers)
            }
            survey = replace(survey, jobs=list(jobs.values()))
        if survey.jobs:
            kept.append(survey)
    return kept
