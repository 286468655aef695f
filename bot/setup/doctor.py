"""`mrbot doctor`: what is right and wrong in a set-up. It writes nothing."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from bot import patterns
from bot.compare import conclude
from bot.config import CONFIG_PATH, Config, Suite
from bot.config.resolve import OWN_JOBS
from bot.errors import ConfigError, GitLabError, MrbotError, ReadError, TokenError
from bot.gitlab import Connection, Job, Project
from bot.gitlab.connection import OLDEST_VERSION
from bot.limits import MB, Limits
from bot.local import trees
from bot.pipelines import find
from bot.pipelines.cache import RunCache
from bot.pipelines.results import JobResult, read_jobs
from bot.pipelines.survey import config_at, survey
from bot.refresh.guards import ROLES
from bot.text import count, listed

_SOON = 14  # days


class Finding(NamedTuple):
    text: str
    exit_code: int = 0  # not 0 if it must be fixed
    remark: bool = False


def examine(
    connect: Callable[[], Project], config: Path | None, pipeline_id: int | None, limits: Limits
) -> Iterator[Finding]:
    """One fault does not hide the others."""
    project, loaded = None, None
    try:
        project = connect()
        yield from examine_token(project)
    except MrbotError as error:
        project = None
        yield Finding(str(error), error.exit_code)
    try:
        loaded, where = _config(project, config, limits)
        yield Finding(f"The config {where} has {count(len(loaded.suites), 'suite')}.")
        if not loaded.suites:
            yield Finding("With no suite, no job is compared. Add one, or a `preset`.", 2)
    except MrbotError as error:
        if not (project and pipeline_id and isinstance(error, _NoConfig)):
            yield Finding(str(error), error.exit_code)
    try:
        if project:
            yield from _default_branch(project, parsed=not (config or Path(CONFIG_PATH).is_file()))
        if project and pipeline_id:
            yield from _pipeline(project, pipeline_id, loaded, given=config is not None)
    except MrbotError as error:
        yield Finding(str(error), error.exit_code)


def examine_token(project: Project) -> Iterator[Finding]:
    connection, refused = project.connection, TokenError.exit_code
    me, variable = connection.me, connection.token_variable
    yield Finding(f"{connection.url} knows {variable} as `{me.username}`.")
    yield _version(connection)
    if (token := connection.token()) is None:
        yield Finding("GitLab does not tell this token's scopes or expiry.", remark=True)
    else:
        if "api" in token.scopes:
            yield Finding("The token has the scope api.")
        else:
            problem = f"{variable} has {listed(token.scopes)}, so it cannot comment."
            yield Finding(f"{problem} Make one with the scope api.", refused)
        days = (token.expires - datetime.now(UTC).date()).days if token.expires else None
        if days is None:
            yield Finding("The token does not expire.")
        else:
            text = f"The token expires on {token.expires}, in {count(days, 'day')}."
            yield Finding(
                text + " Rotate it." * (days <= _SOON), refused * (days < 1), days <= _SOON
            )
    name, level = project.full_path, project.role(me.id)
    if roles := [role for role, least in ROLES.items() if level >= least]:
        yield Finding(f"`{me.username}` has the role {roles[-1].title()} in `{name}`.")
    else:
        problem = f"`{me.username}` is not a Developer in `{name}`, so it cannot commit a refresh."
        yield Finding(f"{problem} Give it the role Developer.", GitLabError.exit_code)


def _version(connection: Connection) -> Finding:
    oldest = ".".join(map(str, OLDEST_VERSION))
    if connection.version == "unknown":
        return Finding(f"GitLab does not tell its version. mrbot needs {oldest}.", remark=True)
    text = f"It is GitLab {connection.version}."
    if not connection.is_at_least(OLDEST_VERSION):
        return Finding(f"{text} mrbot needs {oldest} or later.", GitLabError.exit_code)
    if not connection.is_at_least((17, 0)):
        cost = "Before 17.0, a poll costs more requests, and members of a private invited group"
        return Finding(f"{text} {cost} cannot refresh.", remark=True)
    return Finding(text)


class _NoConfig(ConfigError):
    pass


def _config(project: Project | None, given: Path | None, limits: Limits) -> tuple[Config, str]:
    if given or Path(CONFIG_PATH).is_file():
        return trees.load_config(given, None, limits), f"`{given or CONFIG_PATH}`"
    branch = project and project.default_branch
    if project and branch and (config := config_at(project, f"refs/heads/{branch}")):
        return config, f"on `{branch}`"
    raise _NoConfig(f"There is no `{CONFIG_PATH}`. `mrbot init` writes one.")


def _default_branch(project: Project, *, parsed: bool) -> Iterator[Finding]:
    """`refresh` and `comment` are read there, whatever the checkout holds."""
    branch = project.default_branch
    try:
        config = config_at(project, f"refs/heads/{branch}") if branch else None
    except ConfigError as error:
        if not parsed:
            yield Finding(f"The config on `{branch}` is broken: {error}", error.exit_code)
        return
    template = config and config.comment.template
    if template and project.repository.read(f"refs/heads/{branch}", template, MB) is None:
        yield Finding(f"`comment.template` is `{template}`, which `{branch}` does not have.", 2)


def _pipeline(
    project: Project, pipeline_id: int, loaded: Config | None, *, given: bool
) -> Iterator[Finding]:
    pipeline, incomplete = find.pipeline_by_id(project, pipeline_id), ReadError.exit_code
    found = survey(project, pipeline, loaded if given else None)
    at = f"the pipeline's commit {pipeline.sha[:8]}"
    if found.config is None:
        problem = found.config_error or "commit it, and run a new pipeline."
        yield Finding(f"There is no usable `{CONFIG_PATH}` at {at}: {problem}", 2)
        found = survey(project, pipeline, loaded) if loaded else found
    elif loaded and not given and loaded.file != found.config.file:
        differs = f"The config at {at} differs, and is the one used below."
        yield Finding(f"{differs} `--config {CONFIG_PATH}` tries the other.", remark=True)
    if (config := found.config) is None:
        return
    if merge_requests := find.merge_requests_of(project, pipeline):
        yield Finding(f"Pipeline {pipeline.id} is reported on {merge_requests[0][1].url}")
    else:
        yield Finding(f"Pipeline {pipeline.id} has no open merge request.", remark=True)
    names, taken = found.names(), {job.id for job, _ in found.matched}
    for result in read_jobs(found, found.ran, RunCache(0)):
        yield _job(names[result.job.id], result, config)
    for job in (*found.jobs, *found.childless):
        if job.not_run:
            yield Finding(f"`{job.name}` is {job.status}, so it is not compared.", remark=True)
        elif job in found.childless:
            yield Finding(f"`{job.name}` has started no job.", incomplete * (not job.pending), True)
        elif job.id not in taken:
            yield Finding(f"`{job.name}` matches no suite: {_why_not(job, config)}.", remark=True)
    if not found.ran:
        yield Finding("No job that ran matches a suite. Check `jobs` and `bridges`.", incomplete)


def _job(name: str, result: JobResult, config: Config) -> Finding:
    match, comparison = result.match, result.comparison
    number = next(i for i, suite in enumerate(config.suites, 1) if suite is match.suite)
    artifact = (comparison and comparison.run.source) or match.artifact
    golden = f"golden `{match.golden}`" if match.golden else "no golden"
    text = f"`{name}`: suite {number}, artifact `{artifact}`, {golden}"
    if not result.evidence:
        return Finding(f"{text}: its test's config switches comparison off.", remark=True)
    for check in map(conclude, result.evidence):
        if check.status not in ("pass", "fail"):
            waits = check.status in ("pending", "no-golden")
            return Finding(f"{text}: {check.problem}", ReadError.exit_code * (not waits), waits)
    metrics = result.evidence[0].metrics
    if compared := sum(bool(metric.compared) for metric in metrics):
        return Finding(f"{text}: {count(compared, 'value')} compared.")
    lost = listed(dict.fromkeys(metric.name for metric in metrics if not metric.passed))
    problem = (
        f"nothing was compared, for the run has no sound {lost}. Check `artifact` and `alias`."
    )
    return Finding(f"{text}: {problem}", ReadError.exit_code)


def _why_not(job: Job, config: Config) -> str:
    if patterns.matches(OWN_JOBS, job.name):
        return f"jobs named `{OWN_JOBS}` never do"
    reasons = (f"suite {i} {_objection(suite, job)}" for i, suite in enumerate(config.suites, 1))
    return "; ".join(reasons) or "there is none"


def _objection(suite: Suite, job: Job) -> str:
    if any(patterns.matches_any(suite.exclude or (), name) for name in (job.name, *job.triggers)):
        return "excludes it"
    if patterns.capture(suite.jobs, job.name) is None:
        return f"takes {listed(suite.jobs)}"
    return f"takes only jobs under {listed(suite.bridges or ())}"
