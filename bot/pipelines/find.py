"""Find a pipeline's root and merge requests, and a branch's own pipelines."""

from bot.errors import Forbidden, NotFound, UsageError
from bot.gitlab import MergeRequest, Pipeline, Project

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


def pipeline_by_id(project: Project, pipeline_id: int, iid: int | None = None) -> Pipeline:
    """Find the whole pipeline, also when given a child's id, or that of a pipeline in a fork."""
    project.look_up()
    pipeline = project.pipeline(pipeline_id)
    if pipeline is None:
        api = project.merge_requests
        candidates = filter(None, [api.get(iid)]) if iid else api.open()
        forks = {mr.source_project_id for mr in candidates if mr.from_fork}
        in_forks = (project.of(fork).pipeline(pipeline_id) for fork in forks if fork)
        pipeline = next(filter(None, in_forks), None)
    if pipeline is None:
        raise UsageError(
            f"There is no pipeline {pipeline_id} in `{project.name}` that the token can see."
            " Use the id from the pipeline's address."
        )
    return root_of(project.of(pipeline.project_id), pipeline)


def root_of(project: Project, pipeline: Pipeline) -> Pipeline:
    """A child has its parent's commit and ref, so walk down from that commit's pipelines."""
    if not pipeline.is_child:
        return pipeline

    for candidate in project.pipelines(sha=pipeline.sha, ref=pipeline.ref):
        if any(child.id == pipeline.id for child in project.descendants(candidate)):
            return candidate
    raise UsageError(
        f"Pipeline {pipeline.id} is a child that no trigger job leads to any more; it may have"
        " been retried. Give the id of the top pipeline."
    )


def merge_requests_of(
    project: Project, pipeline: Pipeline, iid: int | None = None
) -> list[tuple[Project, MergeRequest]]:
    """List each with the project that it is in: for a pipeline in a fork, that is upstream."""
    named = iid or pipeline.merge_request_iid
    for target in (project, project.upstream()):
        if target is None:
            continue
        try:
            if named:
                mr = target.merge_requests.get(named)
                owners = [mr] if mr and _owns(target, mr, pipeline) else []
            else:
                on_branch = target.merge_requests.open(source_branch=pipeline.ref)
                owners = [mr for mr in on_branch if mr.source_project_id == pipeline.project_id]
        except (Forbidden, NotFound):
            if target is project:
                raise
            owners = []
        if owners:
            return [(target, mr) for mr in owners]
    if iid:
        raise UsageError(f"Pipeline {pipeline.id} is not of merge request !{iid}. Check --mr.")
    return []


def _owns(target: Project, mr: MergeRequest, pipeline: Pipeline) -> bool:
    if pipeline.merge_request_iid is None:
        return (mr.source_project_id, mr.source_branch) == (pipeline.project_id, pipeline.ref)
    if pipeline.merge_request_iid != mr.iid:
        return False
    if pipeline.project_id == target.id and not target.upstream():
        return True
    # A fork has merge requests of its own, numbered like those of its upstream.
    return any(other.id == pipeline.id for other in target.merge_requests.pipelines(mr.iid))
