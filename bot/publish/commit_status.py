"""The gates on a merge: the commit status, and the component's report job."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field

from bot.errors import Forbidden, GitLabError, NotFound, TokenError
from bot.pipelines.jobs import PipelineJobs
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
    refused: list[PipelineJobs] = field(default_factory=list)

    def write(self, listings: Sequence[PipelineJobs], state: State, text: str) -> bool:
        """Set it on one commit's pipelines. Return False if none was changed."""
        wrote = False
        for listing in reversed(_gated(listings)):
            try:
                wrote = self._set_on(listing, state, text) or wrote
            except GitLabError as error:
                self._put_up_with(error, listing)
        return wrote

    def _set_on(self, listing: PipelineJobs, state: State, text: str) -> bool:
        """A status causes a pipeline event, so it is never repeated."""
        name = f"{NAME}/{self.target.part.name}" if self.target.part.name else NAME
        taken = {job.name for job in (*listing.jobs, *listing.triggers)}
        while name in taken:  # a status cannot share a job's name
            name += "+"
        present = listing.project.status(listing.pipeline, name)
        # `pending` holds the pipeline until mrbot is back, so it only ever takes back a `success`.
        if present == state or (state == "pending" and present != "success"):
            return False
        if present is None and not self.creates:
            return False
        listing.project.set_status(listing.pipeline, name, state, text, self.target.mr.url)
        return True

    def _put_up_with(self, error: GitLabError, listing: PipelineJobs) -> None:
        iid = self.target.mr.iid
        if isinstance(error, Forbidden | NotFound) and listing.project.id != self.target.project.id:
            log.info("!%d gets no status: the token may not write to its fork.", iid)
        elif self.required or error.transient or isinstance(error, TokenError):
            raise error
        else:
            log.warning(
                "Pipeline %d of !%d gets no commit status. %s To do without one, set"
                " `comment.commit_status: false`.",
                listing.pipeline.id,
                iid,
                error,
            )
        self.refused.append(listing)


def _gated(listings: Sequence[PipelineJobs]) -> list[PipelineJobs]:
    """GitLab gates on the newest pipeline, or the merge request's newest, wherever tests ran."""
    of_merge_request = [listing for listing in listings if listing.pipeline.merge_request_iid]
    newest = [*listings[:1], *of_merge_request[:1]]
    return [each for each in listings if each in newest or each.matched or each.relevant]


def rerun_report_jobs(listings: Sequence[PipelineJobs]) -> bool:
    """GitLab does not run a finished job again when an earlier one is retried.

    Return True if a pipeline was touched, or should be at the next visit.
    """
    touched = False
    for listing in listings:
        for job in listing.stale_report_jobs:
            try:
                listing.project.retry(job)
            except GitLabError as error:
                log.warning("`%s` keeps an outdated answer: %s", job.name, error)
                touched = touched or error.transient
            else:
                log.info("`%s` of pipeline %d runs again.", job.name, listing.pipeline.id)
                touched = True
    return touched
