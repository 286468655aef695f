"""A watched branch's recent pipelines, and which of their jobs it still has."""

from collections.abc import Collection

from bot.config import Config
from bot.gitlab import Project
from bot.pipelines.branch_runs import list_jobs_of
from bot.pipelines.find import pipelines_of
from bot.pipelines.goldens import goldens_at
from bot.pipelines.jobs import PipelineJobs
from bot.pipelines.part import Part
from bot.pipelines.select import Assignment, Selection

RECENT = 10  # pipelines of any kind, as many scheduled ones, and as many by their last change


def recent_listings(
    project: Project,
    branch: str,
    also: Collection[int],
    given: list[PipelineJobs],
    part: Part,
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
    listings = list_jobs_of(project, list(by_id.values()), part)
    listings = [each for each in listings if each.pipeline.id in also or not _is_on_first_run(each)]
    return sorted([*listings, *given], key=lambda each: each.pipeline.id, reverse=True)


def _is_on_first_run(listing: PipelineJobs) -> bool:
    """Its results count once they are all in, so that a nightly makes one piece of news."""
    if listing.pipeline.status == "manual":
        return False
    return bool(listing.waiting) and not any(job.earlier for job in listing.waiting)


def still_wanted(selection: Selection, project: Project, head: str, config: Config) -> Selection:
    """Leave out jobs that no suite takes any more, and those whose golden has been deleted."""
    sha, own = selection.commit, selection.config
    if sha == head or own is None:
        return selection
    deleted = set(goldens_at(project, sha, own)) - set(goldens_at(project, head, own))

    def is_wanted(assignment: Assignment) -> bool:
        job = assignment.job
        is_taken = config.matches(job.name, job.stage, job.triggers)
        return bool(is_taken) and assignment.match.golden not in deleted

    return selection.only(is_wanted)
