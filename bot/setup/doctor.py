"""`mrbot doctor`: what is right and wrong in a set-up. It writes nothing."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, date, datetime
from pathlib import Path
from typing import NamedTuple

from bot import patterns
from bot.config import CONFIG_PATH, Config, Suite, suites
from bot.config.resolve import OWN_JOBS
from bot.disk import trees
from bot.errors import (
    ConfigError,
    Forbidden,
    GitLabError,
    MrbotError,
    NotFound,
    ReadError,
    TokenError,
)
from bot.gitlab import Connection, Job, Project
from bot.gitlab.ci_settings import DEVELOPER, Variable
from bot.gitlab.connection import OLDEST_VERSION
from bot.gitlab.issues import TURNED_OFF
from bot.judge.check import JOB_FAILED, conclude
from bot.limits import MB, Limits
from bot.pipelines import find
from bot.pipelines.facts import facts_of, read
from bot.pipelines.jobs import PipelineJobs, list_jobs
from bot.pipelines.part import WHOLE, Part
from bot.pipelines.results import Result, read_results
from bot.pipelines.select import select_one
from bot.refresh.guards import ROLES
from bot.render import account
from bot.text import count, listed
from bot.visits.watch import watched_branches

VARIABLE = "MRBOT_TOKEN"
_SOON = 14  # days


class Diagnosis(NamedTuple):
    text: str
    exit_code: int = 0  # not 0 if it must be fixed
    remark: bool = False


def examine(
    connect: Callable[[], Project], config: Path | None, pipeline_id: int | None, limits: Limits
) -> Iterator[Diagnosis]:
    """One fault does not hide the others."""
    project, loaded = None, None
    try:
        project = connect()
        yield from examine_token(project)
    except MrbotError as error:
        project = None
        yield Diagnosis(str(error), error.exit_code)
    try:
        loaded, where = _config(project, config, limits)
        yield Diagnosis(f"The config {where} has {count(len(loaded.suites), 'suite')}.")
        yield from _shadowed(loaded)
        if not loaded.suites:
            yield Diagnosis("With no suite, no job is compared. Add one, or a `preset`.", 2)
    except MrbotError as error:
        if not (project and pipeline_id and isinstance(error, _NoConfig)):
            yield Diagnosis(str(error), error.exit_code)
    try:
        if project:
            yield from _default_branch(project, parsed=not (config or Path(CONFIG_PATH).is_file()))
            yield from _watch(project, loaded)
            yield from _schedules(project)
            yield from _stored_token(project)
        if project and pipeline_id:
            yield from _pipeline(project, pipeline_id, loaded, given=config is not None)
    except MrbotError as error:
        yield Diagnosis(str(error), error.exit_code)


def examine_token(project: Project, *, is_stored: bool = False) -> Iterator[Diagnosis]:
    """A person may try mrbot with their own token, whatever their role, but not store it."""
    connection, refused = project.connection, TokenError.exit_code
    me, variable = connection.me, connection.token_variable
    yield Diagnosis(f"{connection.url} knows {variable} as `{me.username}`.")
    yield examine_version(connection)
    if (token := connection.token()) is None:
        yield Diagnosis("GitLab does not tell this token's scopes or expiry.", remark=True)
    else:
        if "api" in token.scopes:
            yield Diagnosis("The token has the scope api.")
        else:
            problem = f"{variable} has {listed(token.scopes)}, so it cannot comment."
            yield Diagnosis(f"{problem} Make one with the scope api.", refused)
        yield _expiry(token.expires)
    name, level = project.full_path, project.role(me.id)
    if roles := [role for role, least in ROLES.items() if level >= least]:
        text = f"`{me.username}` has the role {roles[-1].title()} in `{name}`."
        if level <= DEVELOPER:
            yield Diagnosis(text)
        elif me.is_bot or is_stored:
            risk = "Developers can read a token in a CI variable, and would gain that role."
            yield Diagnosis(f"{text} {risk} Give the bot a token of role Developer.", refused)
        else:
            yield Diagnosis(f"{text} The bot needs a token of its own, as Developer.", remark=True)
    else:
        problem = f"`{me.username}` is not a Developer in `{name}`, so it cannot commit a refresh."
        yield Diagnosis(f"{problem} Give it the role Developer.", GitLabError.exit_code)


def as_holder_of(project: Project, stored: Variable) -> Project | None:
    """Return None if the variable is hidden, or only refers to another."""
    if not stored.value or "$" in stored.value:
        return None
    connection = project.connection.with_token(stored.value, f"the variable {VARIABLE}")
    return Project(connection, project.id)


def examine_variable(project: Project, stored: Variable) -> Iterator[Diagnosis]:
    """Say only what is wrong with it."""
    about, refused = f"The variable {VARIABLE}", TokenError.exit_code
    if not stored.masked:
        yield Diagnosis(f"{about} is not masked, so a job's log may show it. Mask it.", refused)
    if stored.protected:
        problem = f"{about} is protected, so a merge request's pipeline does not get it."
        yield Diagnosis(f"{problem} Delete it, and run `mrbot install`.", refused)
    try:
        as_bot = as_holder_of(project, stored)
        faults = [d for d in examine_token(as_bot, is_stored=True) if d.exit_code] if as_bot else []
    except MrbotError as error:
        faults = [Diagnosis(str(error), error.exit_code)]
    for fault in faults:
        yield fault._replace(text=f"{about} needs another token. {fault.text}")


def _stored_token(project: Project) -> Iterator[Diagnosis]:
    """Only a Maintainer can read it."""
    if project.role(project.connection.me.id) > DEVELOPER:
        with suppress(Forbidden, NotFound):
            if stored := project.ci_settings.variable(VARIABLE):
                yield from examine_variable(project, stored)


def _schedules(project: Project) -> Iterator[Diagnosis]:
    try:
        schedules = project.schedules()
    except (Forbidden, NotFound):
        return
    for schedule in schedules:
        if schedule.is_frequent and schedule.branch == project.default_branch:
            polls = schedule.description == find.POLL_SCHEDULE
            yield Diagnosis(
                f"The schedule `{schedule.description}` runs often on `{schedule.branch}`, where"
                " its pipelines set the badge and release the kept artifacts. A schedule that"
                " polls for mrbot belongs in a project of its own.",
                ConfigError.exit_code if polls else 0,
                remark=True,
            )


def _expiry(expires: date | None) -> Diagnosis:
    if expires is None:
        return Diagnosis("The token does not expire.")
    days = (expires - datetime.now(UTC).date()).days
    text = f"The token expires on {expires}, in {count(days, 'day')}."
    if days > _SOON:
        return Diagnosis(text)
    advice = "Rotate it; or, if `mrbot install` made it, revoke it and run that again."
    return Diagnosis(f"{text} {advice}", TokenError.exit_code)


def examine_version(connection: Connection) -> Diagnosis:
    oldest = ".".join(map(str, OLDEST_VERSION))
    if connection.version == "unknown":
        return Diagnosis(f"GitLab does not tell its version. mrbot needs {oldest}.", remark=True)
    text = f"It is GitLab {connection.version}."
    if not connection.is_at_least(OLDEST_VERSION):
        return Diagnosis(f"{text} mrbot needs {oldest} or later.", GitLabError.exit_code)
    if not connection.is_at_least((17, 0)):
        cost = "Before 17.0, a poll costs more requests, and members of a private invited group"
        return Diagnosis(f"{text} {cost} cannot refresh.", remark=True)
    return Diagnosis(text)


class _NoConfig(ConfigError):
    pass


def _config(project: Project | None, given: Path | None, limits: Limits) -> tuple[Config, str]:
    if given or Path(CONFIG_PATH).is_file():
        return trees.load_config(given, None, limits), f"`{given or CONFIG_PATH}`"
    branch = project and project.default_branch
    if project and branch and (config := WHOLE.config_at(project, f"refs/heads/{branch}")):
        return config, f"on `{branch}`"
    raise _NoConfig(f"There is no `{CONFIG_PATH}`. `mrbot install` or `mrbot init` writes one.")


def _default_branch(project: Project, *, parsed: bool) -> Iterator[Diagnosis]:
    """`refresh` and `comment` are read there, whatever the checkout holds."""
    branch = project.default_branch
    try:
        config = WHOLE.config_at(project, f"refs/heads/{branch}") if branch else None
    except ConfigError as error:
        if not parsed:
            yield Diagnosis(f"The config on `{branch}` is broken: {error}", error.exit_code)
        return
    template = config and config.comment.template
    if template and project.repository.read(f"refs/heads/{branch}", template, MB) is None:
        yield Diagnosis(f"`comment.template` is `{template}`, which `{branch}` does not have.", 2)


def _watch(project: Project, loaded: Config | None) -> Iterator[Diagnosis]:
    wanted = loaded.watch.branches if loaded else []
    watched = watched_branches(project, WHOLE)
    if waiting := [name for name in wanted if name not in watched]:
        where = f"`watch` is read from `{project.default_branch}`"
        yield Diagnosis(f"{where}. Merge it, to have {listed(waiting)} watched.", remark=True)
    if (wanted or watched) and not project.has_issues():
        yield Diagnosis(TURNED_OFF, GitLabError.exit_code)
        return
    for name in dict.fromkeys([*watched, *wanted]):
        if project.repository.branch(name) is None:
            problem = f"`watch` names `{name}`, which is no branch. It takes plain names."
            yield Diagnosis(problem, ConfigError.exit_code)
        elif name in watched:
            yield Diagnosis(f"`{name}` is watched: it has an issue while it fails.")


def _shadowed(config: Config) -> Iterator[Diagnosis]:
    """Name each suite whose every job an earlier one takes first."""
    own = config.file.suites
    for number, suite in enumerate(own, 1):
        earlier = own[: number - 1]
        if any(suites.take_the_same_jobs(other, suite) for other in earlier):
            continue
        for other in earlier:
            everywhere = not other.exclude and other.bridges in (None, suite.bridges)
            if everywhere and all(patterns.capture(other.jobs, g) is not None for g in suite.jobs):
                yield Diagnosis(
                    f"Suite {number} is shadowed: suite {own.index(other) + 1} takes all its jobs"
                    " first. Move it up; or give both the same `jobs`, and both apply.",
                    ConfigError.exit_code,
                )
                break


def _pipeline(
    project: Project, pipeline_id: int, loaded: Config | None, *, given: bool
) -> Iterator[Diagnosis]:
    pipeline = find.pipeline_by_id(project, pipeline_id)
    listing = list_jobs(project, pipeline, Part(given_config=loaded if given else None))
    at = f"the pipeline's commit {pipeline.sha[:8]}"
    if listing.config is None:
        problem = listing.config_error or "commit it, and run a new pipeline."
        yield Diagnosis(f"There is no usable `{CONFIG_PATH}` at {at}: {problem}", 2)
        if loaded:
            listing = list_jobs(project, pipeline, Part(given_config=loaded))
    elif loaded and not given and loaded.file != listing.config.file:
        differs = f"The config at {at} differs, and is the one used below."
        yield Diagnosis(f"{differs} `--config {CONFIG_PATH}` tries the other.", remark=True)
    if listing.config is None:
        return
    if merge_requests := find.merge_requests_of(project, pipeline):
        yield Diagnosis(f"Pipeline {pipeline.id} is reported on {merge_requests[0][1].url}")
    else:
        yield Diagnosis(f"Pipeline {pipeline.id} has no open merge request.", remark=True)
    yield from _jobs(listing, listing.config)


def _jobs(listing: PipelineJobs, config: Config) -> Iterator[Diagnosis]:
    selection, known = select_one(listing), []
    for results in read_results(selection.ran, keeps_numbers=lambda assignment: True):
        yield from (_result(result, config) for result in results)
        known += [result.without_numbers() for result in results]
    for job in listing.jobs:
        applied = [match.suite for other, match in listing.matched if other is job]
        if job.not_run:
            yield Diagnosis(f"`{job.name}` is {job.status}, so it is not compared.", remark=True)
        elif not applied:
            yield Diagnosis(f"`{job.name}` matches no suite: {_why_not(job, config)}.", remark=True)
        else:
            yield from _shadowed_for(job, applied, config)
    for trigger in listing.childless:
        exit_code = ReadError.exit_code if trigger.ended else 0
        yield Diagnosis(f"`{trigger.name}` has started no job.", exit_code, remark=True)
    if not listing.ran:
        problem = "No job that ran matches a suite. Check `jobs` and `bridges`."
        yield Diagnosis(problem, ReadError.exit_code)
    unchecked = account.sort_out(facts_of(selection, read(selection, known=known)).report)
    for entry in unchecked.shown:
        yield Diagnosis(account.sentence(entry), remark=True)
    if unchecked.folded:
        yield Diagnosis(f"Not checked in all: {unchecked.summary}.", remark=True)
    if blocking := [entry.name for entry in (*unchecked.shown, *unchecked.folded) if entry.strict]:
        problem = f"No report passes while this is unchecked: {listed(dict.fromkeys(blocking))}."
        yield Diagnosis(problem, ReadError.exit_code)


def _shadowed_for(job: Job, applied: list[Suite], config: Config) -> Iterator[Diagnosis]:
    for number, suite in enumerate(config.file.suites, 1):
        if suite not in applied and suites.match_job(suite, job.name, job.stage, job.triggers):
            yield Diagnosis(
                f"`{job.name}`: suite {number} is shadowed by an earlier one.", remark=True
            )


def _result(result: Result, config: Config) -> Diagnosis:
    match, comparison = result.match, result.comparison
    number = next(i for i, suite in enumerate(config.suites, 1) if suite is match.suite)
    artifact = (comparison and comparison.run.source) or match.artifact
    golden = f"golden `{match.golden}`" if match.golden else "no golden"
    text = f"`{result.name}`: suite {number}, artifact `{artifact}`, {golden}"
    if not result.evidence:
        return Diagnosis(f"{text}: its test's config switches comparison off.", remark=True)
    for check in map(conclude, result.evidence):
        if check.status in ("pending", "no-golden") or check.problem == JOB_FAILED:
            return Diagnosis(f"{text}: {check.problem}", remark=True)
        if check.status == "error":
            return Diagnosis(f"{text}: {check.problem}", ReadError.exit_code)
    metrics = result.evidence[0].metrics
    if compared := sum(bool(metric.compared) for metric in metrics):
        return Diagnosis(f"{text}: {count(compared, 'value')} compared.")
    lost = listed(dict.fromkeys(metric.name for metric in metrics if not metric.passed))
    problem = (
        f"nothing was compared, for the run has no sound {lost}. Check `artifact` and `alias`."
    )
    return Diagnosis(f"{text}: {problem}", ReadError.exit_code)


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
