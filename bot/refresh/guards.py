"""Who may refresh, and when. Each refusal says why, and what to do."""

import shlex
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from bot.config import CONFIG_PATH, Config, suites
from bot.errors import Refusal
from bot.gitlab import Job, MergeRequest, Project, User
from bot.model.shown import ShownJobs
from bot.pipelines.carry import only_goldens
from bot.pipelines.select import Selection
from bot.pipelines.target import Target
from bot.refresh.syntax import Request
from bot.text import count, listed

ROLES = {"developer": 30, "maintainer": 40, "owner": 50}


class Asker(NamedTuple):
    user: User
    command: str  # the note's address, or something as unique for a command from a shell
    asked_at: datetime | None = None
    note: int | None = None
    shown: ShownJobs | None = None  # by the report, when the command was given


def check_asker(target: Target, user: User) -> None:
    if target.config_error:
        raise Refusal(
            "The target branch's config, which says who may refresh, is broken:"
            f" {target.config_error}"
        )
    check_role(target.project, target.settings, user)


def check_role(project: Project, config: Config, user: User) -> None:
    role = config.refresh.role
    if project.role(user.id) < ROLES[role]:
        raise Refusal(
            f"A refresh takes the role {role.title()} or higher in this project, which"
            f" `{user.username}` does not have. Ask someone who does to post the command."
        )


def cannot_push(
    reason: str, project: Project, pipelines: Sequence[int], request: Request
) -> Refusal:
    words = ["mrbot", "refresh", "--local"]
    for pipeline in list(map(str, pipelines)) or ["N"]:
        words += ["--pipeline", pipeline]
    words += ["--url", project.connection.url, "--project", project.full_path]
    return Refusal(
        f"{reason} To make the same change yourself, run"
        f" `{shlex.join([*words, *request.arguments()])}` in a checkout of the branch, with a token"
        " of your own in `MRBOT_TOKEN`, then commit and push."
    )


def writable_head(
    project: Project, mr: MergeRequest, pipelines: Sequence[int], request: Request
) -> str:
    """The branch itself is read: the merge request may not know of a push yet."""
    name = f"`{mr.source_branch}`"
    if mr.from_fork:
        reason = (
            f"The branch {name} is in a fork, to which mrbot pushes for nobody. If the report"
            " links to `refresh.patch`, `git apply` takes that with no token."
        )
        raise cannot_push(reason, project, pipelines, request)
    branch = project.repository.branch(mr.source_branch)
    if branch is None:
        raise Refusal(f"The branch {name} no longer exists. Push it again.")
    if branch.protected:
        reason = f"The branch {name} is protected, and mrbot lends nobody its right to push."
        raise cannot_push(reason, project, pipelines, request)
    if not branch.can_push:
        raise cannot_push(f"mrbot's token may not push to {name}.", project, pipelines, request)
    return branch.head


def not_tested(selection: Selection, head: str) -> Refusal:
    return Refusal(
        f"Pipeline {selection.newest.pipeline.id} tested commit `{selection.commit[:8]}`, but the"
        f" branch is at `{head[:8]}`. Wait for a pipeline of that commit with jobs that a suite"
        " takes, then ask again."
    )


def is_of(selection: Selection, head: str) -> bool:
    return head == selection.commit or any(head == s.pipeline.sha for s in selection.listings)


def check_tested(target: Target, selection: Selection, head: str) -> None:
    """A pipeline is still good if only goldens changed since: a second run can cost hours."""
    if is_of(selection, head):
        return
    config = target.config or selection.config or target.settings
    difference = only_goldens(target, config, selection.commit, head)
    if not (difference and difference.paths):
        raise not_tested(selection, head)


def why_unseen(
    asker: Asker, request: Request, pipeline: int, job: Job, *, is_one_of_several: bool = False
) -> str | None:
    """Only a pipeline that is named, and that the report has not come to, is taken unseen."""
    shown = asker.shown
    if shown is None or (pipeline in request.pipelines and pipeline > shown.reached):
        return None
    # Jobs are remembered, and a newer pipeline may have replaced one result before it was shown.
    newer = (other for other in shown.pipelines if other > pipeline)
    if is_one_of_several and request.pipelines and any(p not in request.pipelines for p in newer):
        return "the report has a newer pipeline too; read it as it is now, then ask as it says"
    if shown.showed(pipeline, job.id, job.finished_ms):
        return None
    return (
        "the report did not show these results yet when you asked;"
        " read it as it is now, then ask again as it says"
    )


def check_finished(jobs: Sequence[Job], asked_at: datetime | None) -> None:
    if waiting := [job.name for job in jobs if job.pending]:
        raise Refusal(
            f"Still unfinished: {count(len(waiting), 'job')}, {listed(waiting)}. Ask again when"
            " they are done, or name only jobs that are."
        )
    if late := [j.name for j in jobs if asked_at and j.finished_at and j.finished_at > asked_at]:
        raise Refusal(
            f"The command is older than the results of {listed(late)}, so you cannot have seen"
            " them. Read the current report, then ask again."
        )


def why_never_written(path: str, *reserved: str | None) -> str | None:
    if not suites.may_be_golden(path) or path in reserved:
        return f"`{path}` is a config or CI file, which a refresh never writes"
    return None


def why_not_golden(path: str, jobs: Sequence[Job], config: Config, ci_path: str) -> str | None:
    """Go by the target branch's suites, so that a merge request cannot name any file golden."""
    if reason := why_never_written(path, ci_path, config.comment.template):
        return reason
    if any(config.calls_golden(path, job.name, job.stage, job.triggers) for job in jobs):
        return None
    return (
        f"`{path}` is no golden by the target branch's `{CONFIG_PATH}`; merge the new suite"
        " first, or use `mrbot refresh --local`"
    )
