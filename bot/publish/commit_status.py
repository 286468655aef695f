"""The gates on a merge: the commit status, and the component's report job."""

import logging
from collections.abc import Sequence

from bot.errors import Forbidden, GitLabError, NotFound
from bot.pipelines.survey import Survey
from bot.pipelines.target import Target
from bot.publish.marker import State

log = logging.getLogger(__name__)
NAME = "mrbot/golden-values"


def set_commit_status(target: Target, surveys: Sequence[Survey], state: State, text: str) -> bool:
    """Set it on one commit's pipelines. Return False if they all had that state already.

    GitLab gates on the newest pipeline, or the merge request's newest, wherever the tests ran.
    """
    of_merge_request = [survey for survey in surveys if survey.pipeline.merge_request_iid]
    gates = [*surveys[:1], *of_merge_request[:1]]
    wrote = False
    for survey in reversed(surveys):
        if survey in gates or survey.matched or survey.relevant:
            try:
                wrote = _set_on(target, survey, state, text) or wrote
            except (Forbidden, NotFound):
                if survey.home.id == target.project.id:
                    raise
                log.info("!%d gets no status: the token may not write to its fork.", target.mr.iid)
    return wrote


def _set_on(target: Target, survey: Survey, state: State, text: str) -> bool:
    """A status causes a pipeline event, so it is never repeated."""
    name = f"{NAME}/{target.part.name}" if target.part.name else NAME
    taken = {job.name for job in (*survey.jobs, *survey.triggers)}
    while name in taken:  # a status cannot share a job's name
        name += "+"
    present = survey.home.status(survey.pipeline, name)
    # `pending` holds the pipeline until mrbot is back, so it only ever takes back a `success`.
    if present == state or (state == "pending" and present != "success"):
        return False
    survey.home.set_status(survey.pipeline, name, state, text, target.mr.url)
    return True


def rerun_report_jobs(surveys: Sequence[Survey]) -> bool:
    """GitLab does not run a finished job again when an earlier one is retried.

    Return True if a pipeline was touched, or should be at the next visit.
    """
    touched = False
    for survey in surveys:
        for job in survey.stale_report_jobs:
            try:
                survey.home.retry(job)
            except GitLabError as error:
                log.warning("`%s` keeps an outdated answer: %s", job.name, error)
                touched = touched or error.transient
            else:
                log.info("`%s` of pipeline %d runs again.", job.name, survey.pipeline.id)
                touched = True
    return touched
