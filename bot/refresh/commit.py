"""The one commit of a refresh: what may go into it, making it once, and owning up to it."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import PurePosixPath

from bot.config import Config
from bot.errors import ConfigError, GitLabError, Refusal
from bot.gitlab import Commit, File, MergeRequest, Project
from bot.judge.causes import cause_of_metric
from bot.model import MetricResult
from bot.model.outcome import Outcome
from bot.pipelines import golden_changes
from bot.pipelines.part import WHOLE
from bot.pipelines.results import Result
from bot.refresh import guards, message
from bot.refresh.guards import Asker
from bot.refresh.prepare import Refresh
from bot.text import listed

WhyNot = Callable[[Result], str | None]


def apply_guards(
    refresh: Refresh,
    project: Project,
    target_config: Config | None,
    head: str,
    asker: Asker,
    why_not: WhyNot,
) -> set[str]:
    """Drop from the plan what must not be committed. Return the paths that are new.

    `why_not` knows what the asker has not seen: a retry or a late job may bring other numbers.
    """
    for path in list(refresh.plan.files):
        if reason := next(filter(None, map(why_not, refresh.results_for(path))), None):
            refresh.plan.skip(path, reason)
    _drop_regressions(refresh, project, target_config or Config(), asker)
    return keep_what_may_be_written(refresh, project, target_config, head)


def _drop_regressions(refresh: Refresh, project: Project, config: Config, asker: Asker) -> None:
    """Hold back what takes a role or a reason that the command lacks."""
    policy = config.refresh.regressions
    if not policy.demands:
        return
    has_role = project.role(asker.user.id) >= guards.ROLES[policy.role]
    if has_role and (refresh.request.reason or not policy.reason):
        return
    selection = refresh.facts.selection
    pipelines = {listing.pipeline.id for listing in selection.contributing}
    has_same_peers = not any(each.job.pending for each in selection.ran) and (
        asker.shown is None or pipelines.issuperset(asker.shown.pipelines)
    )
    for path in list(refresh.plan.files):
        # By the new golden itself, so that no excuse or broken metric hides a regression in it.
        change = refresh.change_of(path)
        # And by the report, where a signal may rest on the other jobs, and a speed on other runs.
        changed = {metric.name for metric in change.metrics if metric.status != "identical"}
        checks = (check for check in refresh.facts.report.checks if check.golden == path)
        reported = [metric for check in checks for metric in check.at_fault]
        by_others = (m for m in reported if (m.signal or m.fails_by_spread) and m.name in changed)
        failed = [*change.at_fault, *by_others]
        regressed = any(cause_of_metric(m) == "regression" and m.compared for m in failed)
        if regressed or (not has_same_peers and any(map(_may_signal, change.metrics))):
            refresh.plan.skip(path, f"accepting a regression takes {policy.demands}")


def _may_signal(result: MetricResult) -> bool:
    """Beside other jobs, any speed that is slower than its golden may fail."""
    slower_when = result.rule.traits.slower_when or 0
    return result.rule.gate_signal and slower_when * (result.change or 0) > 0


def keep_what_may_be_written(
    refresh: Refresh, project: Project, target_config: Config | None, head: str
) -> set[str]:
    """Drop from the plan what must not be written. Return the paths that are new."""
    plan, config = refresh.plan, target_config or refresh.config
    above = {path: [str(each) for each in PurePosixPath(path).parents[:-1]] for path in plan.files}
    folders = [folder for each in above.values() for folder in each]
    at_head = project.repository.files(head, [*plan.files, *folders])
    for path in list(plan.files):
        results, file = refresh.results_for(path), at_head.get(path)
        jobs = [result.job for result in results]
        links = [f for f in above[path] if f in at_head and not at_head[f].is_folder]
        if reason := guards.why_not_golden(path, jobs, config, project.ci_config_path):
            plan.skip(path, reason)
        elif links:
            plan.skip(path, f"`{links[0]}` is a link, a submodule or a file, not a folder")
        elif file and file.problem:
            plan.skip(path, file.problem.rstrip("."))
        elif not all(_was_tested(file, result) for result in results):
            plan.skip(path, _why_another_version(path, refresh, head))
    return plan.files.keys() - at_head.keys()


def _was_tested(file: File | None, result: Result) -> bool:
    return (file and file.oid) == (result.golden_file and result.golden_file.oid)


def _why_another_version(path: str, refresh: Refresh, head: str) -> str:
    if head != refresh.facts.selection.commit:
        return f"`{path}` is not the version that the pipeline tested; it takes a new pipeline"
    return (
        f"`{path}` differs between the branch and the merge result, so a commit would bring a"
        " conflict; rebase, or merge the target branch, first"
    )


def message_for(refresh: Refresh, outcome: Outcome, asker: Asker, head: str, config: Config) -> str:
    written = refresh.written
    connection = refresh.facts.selection.newest.project.connection
    return message.write(
        outcome,
        requester=asker.user,
        command=asker.command,
        pipeline_urls=dict.fromkeys(result.assignment.listing.pipeline.url for result in written),
        head=head,
        jobs=[(result.name, result.job.url) for result in written],
        subject=config.refresh.subject,
        signer=connection.me if config.refresh.signoff else None,
    )


def why_refused(error: GitLabError) -> str:
    reason = f"GitLab did not take the commit. {error}"
    if "commit message" in str(error).lower():
        reason += " If a push rule wants another subject, set `refresh.subject`."
    return reason


def overtaken(head: str, now: str) -> Refusal:
    return Refusal(
        f"The branch moved from `{head[:8]}` to `{now[:8]}` during the refresh, and that push is"
        " untouched. Wait for its pipeline, then ask again."
    )


def commit_once(
    project: Project,
    branch: str,
    head: str,
    text: str,
    files: dict[str, bytes],
    new: set[str],
    find: Callable[[], Commit | None],
    *,
    new_branch: bool = False,
) -> Commit:
    """GitLab builds on whatever the head is by then, so each try looks at the branch first."""

    def write() -> Commit:
        now = project.repository.branch(branch)
        if now and new_branch:
            raise Refusal(f"The branch `{branch}` changed during the refresh. Ask again.")
        if not new_branch and (now is None or now.head != head):
            raise overtaken(head, now.head if now else "deleted")
        return project.repository.create_commit(
            branch, head, text, files, new, new_branch=new_branch
        )

    return project.connection.write_once(find, write)


def commit_for(project: Project, mr: MergeRequest, asker: Asker) -> Commit | None:
    if mr.from_fork:
        return None
    commits = project.repository.recent_commits(f"refs/heads/{mr.source_branch}")
    commits = commits or project.merge_requests.commits(mr.iid)  # the branch is deleted
    return next((commit for commit in commits if message.is_for(commit, asker.command)), None)


def already_done(project: Project, mr: MergeRequest, asker: Asker) -> Outcome | None:
    """Return the outcome of a commit whose reply never got out."""
    commit = commit_for(project, mr, asker)
    return outcome_of(project, commit, mr.target_branch) if commit else None


def outcome_of(project: Project, commit: Commit, target_branch: str) -> Outcome:
    """Tell what a refresh did, from its commit alone."""
    if not commit.parents:  # an older GitLab leaves them out of a merge request's list
        commit = project.repository.commit(commit.sha)
    config, parent = None, commit.parents[0]
    with suppress(ConfigError):
        config = WHOLE.config_at(project, commit.sha)
        config = config or WHOLE.config_at(project, f"refs/heads/{target_branch}")
    paths = [
        (path, path) for path in sorted(project.repository.difference(parent, commit.sha).paths)
    ]
    changes = golden_changes.between(project, parent, commit.sha, paths, [config or Config()], None)
    outcome = Outcome(changes, message.skipped(commit), message.trailers(commit, "stale"))
    outcome.reason = next(iter(message.trailers(commit, "reason")), None)
    return committed(project, commit, outcome)


def committed(project: Project, commit: Commit, outcome: Outcome) -> Outcome:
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
