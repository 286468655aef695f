"""A refresh that ends in one commit on a merge request's branch."""

import logging
from dataclasses import replace
from functools import partial

from bot.errors import GitLabError, Refusal, TokenError, UsageError
from bot.gitlab import MergeRequest, Pipeline, Project
from bot.model.outcome import Outcome
from bot.pipelines import find
from bot.pipelines.cache import RunCache
from bot.pipelines.commits import MergeRequestPipelines
from bot.pipelines.merges import mark_merges, without_replaced
from bot.pipelines.part import Part
from bot.pipelines.results import Result
from bot.pipelines.select import Selection
from bot.pipelines.staleness import changed_on_target
from bot.pipelines.target import Target, head_of, merged_with_former_target
from bot.refresh import commit, guards
from bot.refresh.gather import Gathered, gather
from bot.refresh.guards import Asker
from bot.refresh.syntax import Request

log = logging.getLogger(__name__)


def refresh(
    project: Project, iid: int, request: Request, asker: Asker, part: Part, cache: RunCache
) -> Outcome:
    """Raise `Refusal` if nothing may be committed."""
    mr = project.merge_requests.get(iid)
    if mr is None or mr.state != "opened":
        state = mr.state if mr else "gone"
        raise Refusal(f"The merge request is {state}. Reopen it, or refresh in a new one.")
    # Who may write where is the repository's to say, whatever config the bot was given.
    target = Target.of(project, mr, Part(part.name))
    guards.check_asker(target, asker.user)
    listed = project.merge_requests.pipelines(iid)
    try:
        selection = _chosen(project, mr, listed, request, part, cache)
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
    _check_target(project, mr, pipelines, cache)
    gathered = gather(selection, request, asker.asked_at, cache, part, target)
    commit.drop_unseen(gathered, partial(_why_unseen, asker, request))
    _drop_changed_on_target(gathered, project, mr, cache)
    commit.drop_regressions(gathered, project, target.settings, asker, request)
    new = commit.keep_what_may_be_written(gathered, project, target.config, head)
    outcome = gathered.outcome(request)
    if request.dry_run or not gathered.plan.files:
        return outcome
    text = commit.message_for(gathered, outcome, asker, request, head, target.settings)
    try:
        made = commit.commit_once(project, mr, head, text, gathered.plan.files, new, asker)
    except GitLabError as error:
        if error.transient or isinstance(error, TokenError):
            raise
        branch = project.repository.branch(mr.source_branch)
        if branch and branch.head != head:
            raise commit.overtaken(head, branch.head) from None
        raise guards.cannot_push(commit.why_refused(error), project, ids, request) from None
    log.info("Committed %s to %s.", made.sha[:8], mr.source_branch)
    return commit.committed(project, made, outcome)


def _why_unseen(asker: Asker, request: Request, result: Result) -> str | None:
    pipeline = result.assignment.listing.pipeline.id
    is_a_part = bool(result.assignment.match.open_captures)
    return guards.why_unseen(asker, request, pipeline, result.job, is_a_part=is_a_part)


def _chosen(
    project: Project,
    mr: MergeRequest,
    listed: list[Pipeline],
    request: Request,
    part: Part,
    cache: RunCache,
) -> Selection:
    """Take the pipelines that are named, or else the ones that a report would show."""
    pipelines = MergeRequestPipelines(project, listed, head_of(project, mr), part, cache)
    if request.pipelines:
        named = [_named(project, mr, listed, number) for number in request.pipelines]
        commits = {pipelines.commit_of(pipeline) for pipeline in named}
        listings = [listing for pipeline in named if (listing := pipelines.listing(pipeline))]
        if len(commits) > 1:
            raise Refusal("Those pipelines tested different commits. Ask for one at a time.")
        if listings and (tested := commits.pop()):
            mark_merges(tested, listings, cache)
            return Selection.of(tested, listings)
    else:
        for tested, listings in pipelines.by_commit():
            if with_results := [
                listing for listing in listings if listing.relevant or listing.waiting
            ]:
                if len(with_results) > 1:
                    notes = project.merge_requests.conversation(mr.iid).notes()
                    with_results = without_replaced(project, mr, notes, with_results, cache)
                mark_merges(tested, with_results, cache)
                return Selection.of(tested, with_results)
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


def _drop_changed_on_target(
    gathered: Gathered, project: Project, mr: MergeRequest, cache: RunCache
) -> None:
    changed = changed_on_target(project, mr, gathered.selection, cache)
    for path in list(gathered.plan.files):
        listings = (result.assignment.listing for result in gathered.results_for(path))
        if any(path in changed.get(listing, ()) for listing in listings):
            reason = f"`{mr.target_branch}` has changed `{path}` since the merge was tested"
            gathered.plan.skip(path, f"{reason}; rebase, and wait for the new pipeline")


def _check_target(
    project: Project, mr: MergeRequest, pipelines: list[Pipeline], cache: RunCache
) -> None:
    merged = [pipeline for pipeline in pipelines if pipeline.is_merged_result]
    notes = project.merge_requests.conversation(mr.iid).notes() if merged else []
    for pipeline in merged:
        if merged_with_former_target(project, mr, pipeline, notes, cache):
            raise Refusal(
                f"Pipeline {pipeline.id} tested a merge with a former target, not with"
                f" `{mr.target_branch}` as it is. Run a new pipeline, then ask again."
            )
