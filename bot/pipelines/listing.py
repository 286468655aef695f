"""A branch's own pipelines, without those of the schedule that only runs `mrbot poll`."""

from bot.errors import Forbidden, NotFound
from bot.gitlab import Pipeline, Project

POLL_SCHEDULE = "mrbot-poll"
_MANY_SCHEDULED = 5  # from which on it is worth asking whose they are


def pipelines_of(project: Project, branch: str, most: int, **filters: str) -> list[Pipeline]:
    """List them newest first. A poll every five minutes must not crowd out the tests."""
    listed = _listed(project, branch, most, **filters)
    if sum(pipeline.is_scheduled for pipeline in listed) < _MANY_SCHEDULED:
        return listed
    try:
        schedules = [schedule for schedule in project.schedules() if schedule.branch == branch]
    except (Forbidden, NotFound):
        return listed
    of_tests = [schedule for schedule in schedules if schedule.description != POLL_SCHEDULE]
    if of_tests == schedules:
        return listed
    pipelines = [pipeline for pipeline in listed if not pipeline.is_scheduled]
    if "source" not in filters:
        pipelines += _listed(project, branch, most, source="push", **filters)
    for schedule in of_tests:
        pipelines += project.pipelines_of_schedule(schedule, most)
    own = {each.id: each for each in pipelines if each.ref == branch and not each.is_child}
    by_update = filters.get("order_by") == "updated_at"
    newest_first = sorted(own.values(), key=lambda p: p.updated_ms if by_update else p.id)[::-1]
    return newest_first[:most]


def _listed(project: Project, branch: str, most: int, **filters: str) -> list[Pipeline]:
    """The filter `ref` may also bring pipelines of merge requests from that branch."""
    return [each for each in project.pipelines(most, ref=branch, **filters) if each.ref == branch]
