"""A refresh that ends in one commit on the merge request's branch."""

import logging
from contextlib import suppress
from pathlib import PurePosixPath

from bot.config import Config
from bot.errors import ConfigError, GitLabError, Refusal, TokenError, UsageError
from bot.gitlab import Commit, MergeRequest, Pipeline, Project
from bot.gitlab.transport import TRIES, backoff
from bot.model.outcome import Outcome
from bot.pipelines import find, golden_changes
from bot.pipelines.cache import RunCache
from bot.pipelines.reporting import Target
from bot.pipelines.survey import Survey, config_at, survey
from bot.refresh import guards, message
from bot.refresh.gather import Gathered, gather
from bot.refresh.guards import Asker
from bot.refresh.syntax import Request
from bot.text import listed

log = logging.getLogger(__name__)


def refresh(project: Project, iid: int, request: Request, asker: Asker, cache: RunCache) -> Outcome:
    """Raises `Refusal` if nothing may be committed."""
    mr = project.merge_requests.get(iid)
    if mr is None or mr.state != "opened":
        state = mr.state if mr else "gone"
        raise Refusal(f"The merge request is {state}. Reopen it, or refresh in a new one.")
    target = Target.of(project, mr)
    guards.check_asker(target, asker.user)
    pipelines = project.merge_requests.pipelines(iid)
    try:
        surveyed = _chosen_pipeline(project, mr, pipelines, request)
    except (Refusal, GitLabError):
        # Having no right to push is the better explanation, and a fork may be unreadable.
        guards.writable_head(
            project, mr, request.pipeline or (pipelines[0].id if pipelines else None), request
        )
        raise
    head = guards.writable_head(project, mr, surveyed.pipeline.id, request)
    guards.check_tested(surveyed, find.source_commit(project, surveyed.pipeline), head)
    gathered = gather(surveyed, request, asker.asked_at, cache)
    # An older pipeline was asked for by name, and the report will not come back to it.
    if (shown := asker.shown) and shown.commit == head and shown.pipeline <= surveyed.pipeline.id:
        _drop_unseen(gathered, shown.until)
    new = _keep_what_may_be_written(gathered, target, head)
    outcome = gathered.outcome()
    outcome.dry_run = request.dry_run
    if request.dry_run or not gathered.plan.files:
        return outcome
    results = [result for path in gathered.plan.files for result in gathered.results_for(path)]
    settings = (target.config or Config()).refresh
    text = message.write(
        outcome,
        requester=asker.user,
        command=asker.command,
        pipeline_url=surveyed.pipeline.url,
        head=head,
        jobs=[(result.evidence[0].subject.name, result.job.url) for result in results],
        subject=settings.subject,
        signer=project.connection.me if settings.signoff else None,
    )
    try:
        commit = _commit(project, mr, head, text, gathered.plan.files, new, asker)
    except GitLabError as error:
        if error.transient or isinstance(error, TokenError):
            raise
        branch = project.repository.branch(mr.source_branch)
        if branch and branch.head != head:
            raise _overtaken(head, branch.head) from None
        reason = f"GitLab did not take the commit. {error}"
        if "commit message" in str(error).lower():
            reason += " If a push rule wants another subject, set `refresh.subject`."
        raise guards.cannot_push(reason, project, surveyed.pipeline.id, request) from None
    log.info("Committed %s to %s.", commit.sha[:8], mr.source_branch)
    return _committed(project, commit, outcome)


def _chosen_pipeline(
    project: Project, mr: MergeRequest, pipelines: list[Pipeline], request: Request
) -> Survey:
    if request.pipeline:
        with suppress(UsageError):
            asked = find.pipeline_by_id(project, request.pipeline, mr.iid)
            if any(asked.id == pipeline.id for pipeline in pipelines):
                return survey(project, asked)
        raise Refusal(
            f"Pipeline {request.pipeline} is not of this merge request. Check `--pipeline`."
        )
    surveys = (survey(project, pipeline) for pipeline in pipelines)
    if newest := next((found for found in surveys if found.relevant or found.waiting), None):
        return newest
    raise Refusal(
        "No pipeline of this merge request has a job that matches a suite. Run one first."
    )


def _drop_unseen(gathered: Gathered, until: int) -> None:
    """The report offered one set of numbers, and a retry or a late job has brought another."""
    for path in list(gathered.plan.files):
        if any(result.job.finished_ms > until for result in gathered.results_for(path)):
            gathered.plan.skip(
                path,
                "the report did not show these results yet when you asked;"
                " read it as it is now, then ask again",
            )


def _keep_what_may_be_written(gathered: Gathered, target: Target, head: str) -> set[str]:
    """Drop from the plan what must not be written. Returns the paths that are new."""
    plan, project = gathered.plan, target.project
    folders = {p: [str(f) for f in PurePosixPath(p).parents[:-1]] for p in plan.files}
    at_head = project.repository.files(
        head, [*plan.files, *(f for fs in folders.values() for f in fs)]
    )
    for path in list(plan.files):
        results, file = gathered.results_for(path), at_head.get(path)
        config, ci_path = target.config or gathered.config, project.ci_config_path
        tested = results[0].golden_file
        if reason := guards.why_not_golden(
            path, [result.job for result in results], config, ci_path
        ):
            plan.skip(path, reason)
        elif links := [f for f in folders[path] if f in at_head and not at_head[f].is_folder]:
            plan.skip(path, f"`{links[0]}` is a link, a submodule or a file, not a folder")
        elif file and file.problem:
            plan.skip(path, file.problem.rstrip("."))
        elif (file and file.oid) != (tested and tested.oid):
            reason = f"`{path}` differs between the branch and the merge result, so a commit would"
            plan.skip(path, f"{reason} bring a conflict; rebase, or merge the target branch, first")
    return plan.files.keys() - at_head.keys()


def _overtaken(head: str, now: str) -> Refusal:
    return Refusal(
        f"The branch moved from `{head[:8]}` to `{now[:8]}` during the refresh, and that push is"
        " untouched. Wait for its pipeline, then ask again."
    )


def _commit(
    project: Project,
    mr: MergeRequest,
    head: str,
    text: str,
    files: dict[str, bytes],
    new: set[str],
    asker: Asker,
) -> Commit:
    attempt = 0
    while True:
        branch = project.repository.branch(mr.source_branch)
        if branch is None or branch.head != head:
            if landed := _commit_for(project, mr, asker):
                return landed
            raise _overtaken(head, branch.head if branch else "deleted")
        try:
            return project.repository.create_commit(mr.source_branch, head, text, files, new)
        except GitLabError as error:
            attempt += 1
            if error.transient:  # the answer was lost, and the commit may still land
                project.connection.sleep(backoff(attempt - 1))
            if landed := _commit_for(project, mr, asker):
                return landed
            if not error.transient or attempt == TRIES:
                raise


def _commit_for(project: Project, mr: MergeRequest, asker: Asker) -> Commit | None:
    if mr.from_fork:
        return None
    commits = project.repository.recent_commits(f"refs/heads/{mr.source_branch}")
    commits = commits or project.merge_requests.commits(mr.iid)  # the branch is deleted
    return next((commit for commit in commits if message.is_for(commit, asker.command)), None)


def already_done(project: Project, mr: MergeRequest, asker: Asker) -> Outcome | None:
    """The outcome of a commit whose reply never got out, from the commit itself."""
    commit = _commit_for(project, mr, asker)
    if commit is None:
        return None
    if not commit.parents:  # an older GitLab leaves them out of a merge request's list
        commit = project.repository.commit(commit.sha)
    config = None
    with suppress(ConfigError):
        config = config_at(project, commit.sha) or Target.of(project, mr).config
    paths = sorted(project.repository.difference(commit.parents[0], commit.sha).paths)
    changes = golden_changes.between(
        project, commit.parents[0], commit.sha, [(p, p) for p in paths], [config or Config()], None
    )
    stale = message.trailers(commit, "stale")
    return _committed(
        project, commit, Outcome(changes=changes, skipped=message.skipped(commit), stale=stale)
    )


def _committed(project: Project, commit: Commit, outcome: Outcome) -> Outcome:
    outcome.commit, outcome.commit_url = commit.sha, commit.url
    head, parent = next(iter(message.trailers(commit, "head")), ""), commit.parents[0]
    if head and parent != head:
        remark = f"A push (`{parent[:8]}`) slipped in under this commit:"
        remark += f" the numbers are those of `{head[:8]}`."
        # GitLab checks its guard before it writes, so a push can land between the two.
        paths = [check.name for check in outcome.changes]
        before, after = (project.repository.files(sha, paths) for sha in (head, parent))
        if lost := [path for path in paths if before.get(path) != after.get(path)]:
            remark += f" That push changed {listed(lost)} too; revert this commit to restore it."
        else:
            remark += " That push is kept, and the next pipeline tests both together."
        outcome.remarks.append(remark)
    return outcome
