"""A refresh of a merge request's branch, from a comment or a shell: what had its asker seen?"""

import uuid
from dataclasses import dataclass, replace
from pathlib import Path

from bot.errors import Refusal, UsageError
from bot.gitlab import MergeRequest, Note, Pipeline, Project
from bot.model.outcome import Outcome
from bot.pipelines import find
from bot.pipelines.carry import carried_among
from bot.pipelines.commits import MergeRequestPipelines, source_commit
from bot.pipelines.jobs import list_jobs
from bot.pipelines.merges import select_among
from bot.pipelines.part import Part
from bot.pipelines.select import Selection
from bot.pipelines.target import Target, head_of
from bot.publish import own_notes
from bot.publish.marker import Marker
from bot.refresh import branch, commit, disk
from bot.refresh.guards import Asker
from bot.refresh.new_branch import Proposal
from bot.refresh.syntax import Request
from bot.text import listed


@dataclass
class OnBranch:
    project: Project
    mr: MergeRequest
    notes: list[Note]  # as they were before this visit wrote anything
    part: Part

    def refresh(self, request: Request, asker: Asker) -> Outcome:
        """A command from a shell has no note, and goes by the report as it is now."""
        note = asker.note or max((note.id for note in self.notes), default=0) + 1
        reports = own_notes.own(self.project.connection, self.notes, "report")
        markers = [Marker.read(report.fields) for report in reports if report.note.id < note]
        part = self._part(request, markers)
        marker = next((marker for marker in markers if marker.name == part.name), None)
        if marker and marker.name and marker.by_given_config and not part.given_config:
            self._require_own_config(part)
        asker = asker._replace(shown=marker.shown_at(note) if marker else None)
        request = replace(request, name=part.name)
        return branch.refresh(self.project, self.mr.iid, request, asker, part)

    def already_done(self, asker: Asker) -> Outcome | None:
        return commit.already_done(self.project, self.mr, asker)

    def _part(self, request: Request, markers: list[Marker]) -> Part:
        names = {marker.name for marker in markers}
        name = request.name
        if name is None and None not in names:
            if len(names) > 1:
                known = listed(sorted(filter(None, names)))
                raise Refusal(f"There are several reports: {known}. Say which, with `--name`.")
            name = next(iter(names), self.part.name)
        if name == self.part.name:
            return self.part
        if name and name not in names:
            raise Refusal(f"There is no report named `{name}` here. Check `--name`.")
        try:
            return Part(name)
        except UsageError as error:
            raise Refusal(str(error)) from None

    def _require_own_config(self, part: Part) -> None:
        """By another config, the refresh would take what the report did not show."""
        config = part.config_at(self.project, f"refs/heads/{self.mr.target_branch}")
        if config is None or config.path != part.config_paths[0]:
            raise Refusal(
                f"The report `{part.name}` was made with `--config`, which this bot was not given."
                f" Commit that file as `{part.config_paths[0]}`, or give it to `mrbot poll` too."
            )


def into_new_merge_request(
    project: Project, iid: int | None, request: Request, part: Part
) -> Outcome:
    if iid or len(request.pipelines) > 1:
        raise UsageError("--open-mr takes one --pipeline, which is a branch's, and no --mr.")
    proposal = Proposal(project, find.pipeline_by_id(project, request.pipelines[0]), part)
    return proposal.refresh(request, _own_asker(project), why_unseen=lambda result: None)


def from_shell(project: Project, iid: int | None, request: Request, part: Part) -> Outcome:
    pipeline = find.pipeline_by_id(project, request.pipelines[0], iid)
    merge_requests = find.merge_requests_of(project, pipeline, iid)
    if not merge_requests:
        raise Refusal(
            f"Pipeline {pipeline.id} has no open merge request. --open-mr opens one, and --local"
            " writes the files here."
        )
    if len(merge_requests) > 1:  # their targets may differ in who may refresh
        numbers = " and ".join(f"!{mr.iid}" for _, mr in merge_requests)
        raise UsageError(f"The branch has the merge requests {numbers}. Say which, with --mr.")
    owner, mr = merge_requests[0]
    notes = owner.merge_requests.conversation(mr.iid).notes()
    return OnBranch(owner, mr, notes, part).refresh(request, _own_asker(owner))


def _own_asker(project: Project) -> Asker:
    return Asker(project.connection.me, f"mrbot refresh {uuid.uuid4()}")


def into_checkout(project: Project, iid: int | None, request: Request, part: Part) -> Outcome:
    pipelines = [find.pipeline_by_id(project, number, iid) for number in request.pipelines]
    owners = find.merge_requests_of(project, pipelines[0], iid)
    target = Target.of(*owners[0], part) if owners else None
    selection = _as_in_the_report(pipelines, target) if target else None
    if selection is None:
        listings = [list_jobs(project, pipeline, part) for pipeline in pipelines]
        commits = {source_commit(each.project, each.pipeline) for each in listings}
        if len(commits) > 1:
            raise Refusal("Those pipelines tested different commits. Ask for one at a time.")
        selection = select_among(commits.pop(), listings)
    return disk.refresh_checkout(selection, request, Path(), part, target)


def _as_in_the_report(named: list[Pipeline], target: Target) -> Selection | None:
    """In a checkout of the head, results that carry over are set against its goldens."""
    project, head = target.project, head_of(target.project, target.mr)
    if head is None or head != disk.checkout_at(Path()).head:
        return None
    listed = project.merge_requests.pipelines(target.mr.iid)
    pipelines = MergeRequestPipelines(project, listed, head, target.part)
    return carried_among(named, pipelines, target, head)
