"""The gates on a merge: the commit status, and the component's report job."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field

from bot.errors import Forbidden, GitLabError, NotFound, TokenError
from bot.gitlab import Connection
from bot.pipelines.survey import Survey
from bot.pipelines.target import Target
from bot.publish.marker import State

log = logging.getLogger(__name__)
NAME = "mrbot/golden-values"


@dataclass
class StatusWriter:
    """It serves one visit, and remembers what it could not do."""

    target: Target
    required: bool  # the config asks for the status, so a refusal is an error
    creates: bool  # if False, it only keeps a status that is there already in step
    refused: list[Survey] = field(default_factory=list)

    def write(self, surveys: Sequence[Survey], state: State, text: str) -> bool:
        """Set it on one commit's pipelines. Return False if none was changed."""
        wrote = False
        for survey in reversed(_gated(surveys)):
            try:
                wrote = self._set_on(survey, state, text) or wrote
            except GitLabError as error:
                self._put_up_with(error, survey)
        return wrote

    def _set_on(self, survey: Survey, state: State, text: str) -> bool:
        """A status causes a pipeline event, so it is never repeated."""
        name = f"{NAME}/{self.target.part.name}" if self.target.part.name else NAME
        taken = {job.name for job in (*survey.jobs, *survey.triggers)}
        while name in taken:  # a status cannot share a job's name
            name += "+"
        present = survey.home.status(survey.pipeline, name)
        # `pending` holds the pipeline until mrbot is back, so it only ever takes back a `success`.
        if present == state or (state == "pending" and present != "success"):
            return False
        if present is None and not self.creates:
            return False
        survey.home.set_status(survey.pipeline, name, state, text, self.target.mr.url)
        return True

    def _put_up_with(self, error: GitLabError, survey: Survey) -> None:
        iid = self.target.mr.iid
        if isinstance(error, Forbidden | NotFound) and survey.home.id != self.target.project.id:
            log.info("!%d gets no status: the token may not write to its fork.", iid)
        elif self.required or error.transient or isinstance(error, TokenError):
            raise error
        else:
            log.warning(
                "Pipeline %d of !%d gets no commit status. %s To do without one, set"
                " `comment.commit_status: false`.",
                survey.pipeline.id,
                iid,
                error,
            )
        self.refused.append(survey)


def _gated(surveys: Sequence[Survey]) -> list[Survey]:
    """GitLab gates on the newest pipeline, or the merge request's newest, wherever tests ran."""
    of_merge_request = [survey for survey in surveys if survey.pipeline.merge_request_iid]
    has_both = 0 < len(of_merge_request) < len(surveys)
    if has_both and _status_moves_the_gate(surveys[0].home.connection):
        surveys = of_merge_request
    newest = [*surveys[:1], *of_merge_request[:1]]
    return [each for each in surveys if each in newest or each.matched or each.relevant]


def _status_moves_the_gate(connection: Connection) -> bool:
    """Before 16.11, a branch's pipeline that gets a status decides the merge from then on."""
    return connection.version != "unknown" and not connection.is_at_least((16, 11))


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
