"""A refresh that ends in one commit on a merge request's branch."""

import logging
from dataclasses import replace
from functools import partial

from bot.errors import GitLabError, Refusal, TokenError, UsageError
from bot.gitlab import MergeRequest, Pipeline, Project
from bot.model.outcome import Outcome
from bot.pipelines import find
from bot.pipelines.carry import carried_among
from bot.pipelines.commits import MergeRequestPipelines
from bot.pipelines.merges import select_among, without_replaced
from bot.pipelines.part import Part
from bot.pipelines.results import Result
from bot.pipelines.select import Selection
from bot.pipelines.staleness import changed_on_target
from bot.pipelines.target import Target, head_of, merged_with_former_target
from bot.refresh import commit, guards
from bot.refresh.guards import Asker
from bot.refresh.prepare import prepare
from bot.refresh.syntax import Request

log = logging.getLogger(__name__)


def refresh(project: Project, iid: int, request: Request, asker: Asker, part: Part) -> Outcome:
    """Raise `Refusal` if nothing may be committed."""
    mr = project.merge_requests.get(iid)
    if mr is None or mr.state != "opened":
        state = mr.state if mr else "gone"
        raise Refusal(f"The merge request is {state}. Reopen it, or refresh in a new one.")
    # Who may write where is the repository's to say, whatever config the bot was given.
    target = Target.of(project, mr, Part(part.name))
    listed = project.merge_requests.pipelines(iid)
    try:
        guards.check_asker(target, asker.user)
        selection = _chosen(project, mr, listed, request, asker, part)
    except (Refusal, GitLabError):
        # Having no right to push is the better explanation, and a fork may be unreadable.
        guards.writable_head(project, mr, request.pipelines or [p.id for p in listed[:1]], request)
        raise
    if request.pipelines:  # a child's id stands for its whole pipeline
        request = replace(request, pipelines=tuple(each.pipeline.id for each in selection.listings))
    pipelines = [listing.pipeline for listing in selection.contributing]
    ids = [pipeline.id for pipeline in pipelines]
    head = guards.writable_head(project, mr, ids, request)
    guards.check_tested(target, selection, head)
    _check_target(project, mr, pipelines)
    prepared = prepare(selection, request, asker.asked_at, part, target)
    changed = changed_on_target(project, mr, selection)

    def why_not(result: Result) -> str | None:
        listing, path = result.assignment.listing, result.match.golden
        unseen = guards.why_unseen(
            asker,
            request,
            listing.pipeline.id,
            result.job,
            is_one_of_several=bool(result.assignment.match.open_captures),
        )
        if unseen or path not in changed.get(listing, ()):
            return unseen
        reason = f"`{mr.target_branch}` has changed `{path}` since the merge was tested"
        return f"{reason}; rebase, and wait for the new pipeline"

    new = commit.apply_guards(prepared, project, target.config, head, asker, why_not)
    outcome, files = prepared.outcome(), prepared.plan.files
    if request.dry_run or not files:
        return outcome
    text = commit.message_for(prepared, outcome, asker, head, target.settings)
    find_commit = partial(commit.commit_for, project, mr, asker)
    try:
        made = commit.commit_once(project, mr.source_branch, head, text, files, new, find_commit)
    except GitLabError as error:
        if error.transient or isinstance(error, TokenError):
            raise
        branch = project.repository.branch(mr.source_branch)
        if branch and branch.head != head:
            raise commit.overtaken(head, branch.head) from None
        raise guards.cannot_push(commit.why_refused(error), project, ids, request) from None
    log.info("Committed %s to %s.", made.sha[:8], mr.source_branch)
    return commit.committed(project, made, outcome)


def _chosen(
    project: Project,
    mr: MergeRequest,
    listed: list[Pipeline],
    request: Request,
    asker: Asker,
    part: Part,
) -> Selection:
    """Take the pipelines that are named, or else the ones that a report would show."""
    head = head_of(project, mr)
    pipelines = MergeRequestPipelines(project, listed, head, part)
    named = [_named(project, mr, listed, number) for number in request.pipelines]
    # Only who saw the results beside the head's goldens may write over those.
    reached = (p for p in listed if asker.shown and p.id == asker.shown.reached)
    if head and any(pipelines.commit_of(pipeline) == head for pipeline in reached):
        target = Target.of(project, mr, part)
        if selection := carried_among(named, pipelines, target, head):
            return selection
    if named:
        commits = {pipelines.commit_of(pipeline) for pipeline in named}
        listings = [listing for pipeline in named if (listing := pipelines.listing(pipeline))]
        if len(commits) > 1:
            raise Refusal("Those pipelines tested different commits. Ask for one at a time.")
        if listings and (tested := commits.pop()):
            return select_among(tested, listings)
    else:
        for tested, listings in pipelines.by_commit():
            if with_results := [
                listing for listing in listings if listing.relevant or listing.waiting
            ]:
                if len(with_results) > 1:
                    notes = project.merge_requests.conversation(mr.iid).notes()
                    with_results = without_replaced(project, mr, notes, with_results)
                return select_among(tested, with_results)
    raise Refusal(
        "No pipeline of this merge request has a job that matches a suite. Run one first."
    )


def _named(project: Project, mr: MergeRequest, listed: list[Pipeline], number: int) -> Pipeline:
    try:
        pipeline = find.pipeline_by_id(project, number, mr.iid)
    except UsageError:
        pipeline = None
    if pipeline is None or all(pipeline.id != other.id for other in listed):
        raise Refusal(f"Pipeline {number} is not of this merge request. Check `--pipeline`.")
    return pipeline


def _check_target(project: Project, mr: MergeRequest, pipelines: list[Pipeline]) -> None:
    merged = [pipeline for pipeline in pipelines if pipeline.is_merged_result]
    notes = project.merge_requests.conversation(mr.iid).notes() if merged else []
    for pipeline in merged:
        if merged_with_former_target(project, mr, pipeline, notes):
            raise Refusal(
                f"Pipeline {pipeline.id} tested a merge with a former target, not with"
                f" `{mr.target_branch}` as it is. Run a new pipeline, then ask again."
            )
