"""`mrbot install`: one merge request that sets a project up, and a token for the bot."""

from collections.abc import Iterator

from bot.config import CONFIG_PATH
from bot.errors import Forbidden, UsageError
from bot.gitlab import Commit, MergeRequest, Project
from bot.render import escape
from bot.setup import bot_token, doctor, first_commit
from bot.setup.doctor import VARIABLE, Diagnosis
from bot.setup.first_commit import FirstCommit
from bot.text import one_line

BRANCH = "mrbot/install"
_SUBJECT = "ci: set up mrbot"  # push rules often ask for this form
_ABOUT = (
    "mrbot compares each pipeline's metrics with the golden files, and reports in one comment."
    f" `{CONFIG_PATH}` says which jobs it compares."
)


def install(project: Project, pipeline_id: int | None, *, dry_run: bool) -> Iterator[Diagnosis]:
    """The token comes last, so that no other failure can leave one behind."""
    project.look_up()
    if (version := doctor.examine_version(project.connection)).exit_code:
        yield version
        return
    try:
        stored = project.ci_settings.variable(VARIABLE)
    except Forbidden:
        raise Forbidden(
            f"`mrbot install` takes the token of a Maintainer of `{project.full_path}`, with CI/CD"
            f" turned on. Set {project.connection.token_variable} to your own for this one command;"
            " it is not stored.",
            403,
        ) from None
    yield from _propose(project, pipeline_id, dry_run=dry_run)
    yield from bot_token.provide(project, stored, dry_run=dry_run)
    if project.pipelines_must_succeed:
        yield Diagnosis('"Pipelines must succeed" is on, so a report that fails blocks the merge.')
    else:
        yield Diagnosis(
            '"Pipelines must succeed" is off, so a report that fails blocks no merge. Turn it on'
            " under Settings > Merge requests.",
            remark=True,
        )


def _propose(project: Project, pipeline_id: int | None, *, dry_run: bool) -> Iterator[Diagnosis]:
    target = project.default_branch
    base = project.repository.branch(target) if target else None
    if target is None or base is None:
        raise UsageError(f"`{project.full_path}` is empty. Push your code, and run a pipeline.")
    if mr := _open_merge_request(project):
        yield Diagnosis(f"The merge request is open already: {mr.url}")
        return
    commit = first_commit.plan(project, target, base.head, pipeline_id)
    if not commit.files or not commit.pipeline:
        yield Diagnosis(f"`{target}` has mrbot's files already.")
        yield from commit.said
        return
    # An earlier run may have ended between its commit and its merge request.
    made = _own_commit(project, base.head, commit)
    if project.repository.branch(BRANCH) and (
        not made or project.merge_requests.from_branch(BRANCH)
    ):
        raise UsageError(
            f"The branch `{BRANCH}` exists, and has no open merge request. Open one for it, or"
            " delete the branch to start again."
        )
    existing = project.repository.files(base.head, commit.files)
    yield Diagnosis(f"The results come from {commit.pipeline.url}")
    yield from commit.said
    if dry_run:
        yield from _shown(commit, project.ci_config_path)
        yield Diagnosis(
            f"It would open a merge request from a new branch `{BRANCH}` to `{target}`."
        )
        return

    def create_commit() -> Commit:
        new = [path for path in commit.files if path not in existing]
        return project.repository.create_commit(
            BRANCH, base.head, f"{_SUBJECT}\n\n{_ABOUT}", commit.files, new, new_branch=True
        )

    def create_merge_request() -> MergeRequest:
        return project.merge_requests.create(BRANCH, target, "Set up mrbot", _description(commit))

    if not made:
        project.connection.write_once(
            lambda: _own_commit(project, base.head, commit), create_commit
        )
    mr = project.connection.write_once(lambda: _open_merge_request(project), create_merge_request)
    yield Diagnosis(f"Review and merge {mr.url}")


def _open_merge_request(project: Project) -> MergeRequest | None:
    listed = project.merge_requests.from_branch(BRANCH)
    return next((mr for mr in listed if mr.state == "opened"), None)


def _own_commit(project: Project, base: str, commit: FirstCommit) -> Commit | None:
    """Anybody can push to that branch, so go by what the commit holds."""
    repository = project.repository
    branch = repository.branch(BRANCH)
    head = repository.commit(branch.head) if branch else None
    if head is None or head.parents != (base,):
        return None
    files = repository.files(head.sha, repository.difference(base, head.sha).paths)
    return head if {path: file.data for path, file in files.items()} == commit.files else None


def _shown(commit: FirstCommit, ci_path: str) -> Iterator[Diagnosis]:
    for path, data in commit.files.items():
        what = "add the include to" if path == ci_path else "commit"
        yield Diagnosis(f"It would {what} `{path}`.")
        if path == CONFIG_PATH:
            yield from (Diagnosis(f"  {line}", remark=True) for line in data.decode().splitlines())


def _description(commit: FirstCommit) -> str:
    """The remarks hold names from jobs and files, so they stand in a block of code."""
    assert commit.pipeline
    remarks = "\n".join(f"    {one_line(each.text)}" for each in commit.said)
    source = f"The first goldens come from [pipeline {commit.pipeline.id}]({commit.pipeline.url})."
    return escape.in_a_description(f"{_ABOUT} {source}\n\n{remarks}")
