"""The verdict as a commit status."""

import logging

from bot.errors import Forbidden, GitLabError
from bot.gitlab import MergeRequest, Project
from bot.pipelines.find import source_commit
from bot.pipelines.reporting import Reported, Target
from bot.pipelines.survey import Survey, survey

log = logging.getLogger(__name__)
NAME = "mrbot/golden-values"


def wanted(target: Target, reported: Reported) -> str:
    """Empty if there is to be none. A broken config on the target does not open the gate."""
    config = reported.survey.config if target.config_error else target.config
    if not (config and config.comment.commit_status):
        return ""
    if reported.report.pending:
        return "pending"
    return "success" if reported.report.verdict == "pass" else "failed"


def put(project: Project, mr: MergeRequest, found: Survey, state: str, text: str) -> bool:
    """Whether it wrote to `found`. A status causes a pipeline event, so it is never repeated."""
    if not state:
        return False
    try:
        wrote = _put_on(found, mr, state, text)
        if gate := _gate_without_results(project, mr, found):
            _put_on(gate, mr, state, text)
    except GitLabError as error:
        if found.home.id == project.id or error.status not in (403, 404):
            raise
        log.info("!%d gets no status: the token may not write to its fork.", mr.iid)
        return False
    return wrote


def rerun_report_jobs(found: Survey) -> None:
    """GitLab does not run a finished job again when an earlier one is retried."""
    for job in found.stale_report_jobs:
        try:
            found.home.retry(job)
            log.info("`%s` of pipeline %d runs again.", job.name, found.pipeline.id)
        except Forbidden as error:
            log.warning("`%s` keeps an outdated answer: %s", job.name, error)


def _gate_without_results(project: Project, mr: MergeRequest, found: Survey) -> Survey | None:
    """GitLab gates on the merge request's pipeline, also when the tests ran in the branch's."""
    if found.pipeline.merge_request_iid:
        return None
    own = (p for p in project.merge_requests.pipelines(mr.iid) if p.merge_request_iid)
    if (gate := next(own, None)) is None or gate.project_id != found.pipeline.project_id:
        return None
    if source_commit(found.home, gate) != found.pipeline.sha:
        return None
    surveyed = survey(project, gate)
    return None if surveyed.matched or surveyed.childless else surveyed


def _put_on(found: Survey, mr: MergeRequest, state: str, text: str) -> bool:
    name, taken = NAME, {job.name for job in (*found.jobs, *found.triggers)}
    while name in taken:  # a status cannot share a job's name
        name += "+"
    present = found.home.status(found.pipeline, name)
    # `pending` holds the pipeline until mrbot is back, so it only ever takes back a `success`.
    if present == state or (state == "pending" and present != "success"):
        return False
    found.home.set_status(found.pipeline, name, state, text, mr.url)
    return True
