"""A refresh from the issue of a watched branch: what had its asker seen?"""

from dataclasses import dataclass, replace

from bot.errors import Refusal
from bot.gitlab import Pipeline, Project
from bot.model.outcome import Outcome
from bot.pipelines import find
from bot.pipelines.branch_failures import check_of
from bot.pipelines.part import Part
from bot.pipelines.results import Result
from bot.publish.issue import OpenedIssue
from bot.refresh.guards import Asker
from bot.refresh.new_branch import Proposal
from bot.refresh.syntax import Request


@dataclass
class InIssue:
    """A command in the issue of a watched branch."""

    project: Project
    branch: str
    kept: OpenedIssue  # as it was before this visit wrote anything
    part: Part

    def refresh(self, request: Request, asker: Asker) -> Outcome:
        if not self.kept.issue.is_open:
            raise Refusal("The issue is closed. Reopen it, or run `mrbot refresh --open-mr`.")
        if request.name not in (None, self.part.name):
            raise Refusal(f"This issue is not about `{request.name}`. Check `--name`.")
        proposal = Proposal(self.project, self._pipeline(request), self.part)
        return proposal.refresh(replace(request, name=self.part.name), asker, self._why_unseen)

    def already_done(self, asker: Asker) -> Outcome | None:
        """Only the request names the branch to look at, so `refresh` finds an earlier commit."""
        return None

    def _pipeline(self, request: Request) -> Pipeline:
        numbers = request.pipelines or self.kept.marker.pipelines
        if len(numbers) != 1:
            raise Refusal("Name one pipeline, with `--pipeline`. Each gets its own merge request.")
        pipeline = find.pipeline_by_id(self.project, numbers[0])
        if pipeline.ref != self.branch:
            raise Refusal(f"Pipeline {numbers[0]} is not of `{self.branch}`. Check `--pipeline`.")
        if not request.pipelines and self.kept.marker.shown_until != self.kept.marker.until:
            raise Refusal("The issue has changed since you asked. Read it, then ask again.")
        return pipeline

    def _why_unseen(self, result: Result) -> str | None:
        """The issue shows only checks that fail, so a refresh from it takes no others."""
        marker, job, pipeline = self.kept.marker, result.job, result.assignment.listing.pipeline
        if job.finished_ms > marker.shown_until:
            return "the issue did not show these results yet; read it as it is now, then ask again"
        is_shown = pipeline.id in marker.pipelines
        # A command from an earlier text holds for what still fails, if it can mean only one run.
        if not is_shown and job.earlier:
            return "its job was retried, and the issue now shows another pipeline; ask as it says"
        if not is_shown and not pipeline.is_branchs_own:
            return "the issue does not show this pipeline, which may be an experiment"
        fails = any(metric.failed for each in result.evidence for metric in each.metrics)
        if self._still_fails(result) and (job.id in marker.jobs if is_shown else fails):
            return None
        if fails:
            return "the issue does not show this failure, since a newer pipeline has run the job"
        return (
            "the issue does not show it, since it does not fail; to take it, run"
            f" `mrbot refresh --pipeline {pipeline.id} --open-mr`"
        )

    def _still_fails(self, result: Result) -> bool:
        failing = {check_of(key) for key in self.kept.marker.began}
        return result.id_of(result.evidence[0]).key in failing
