"""What `mrbot install` adds to a repository. It only reads."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import yaml

from bot.config import CONFIG_PATH, Config
from bot.errors import ConfigError, ReadError, Refusal, UsageError
from bot.gitlab import Pipeline, Project
from bot.gitlab.facts import Json
from bot.pipelines import find
from bot.pipelines.jobs import REPORT_JOB, PipelineJobs, list_jobs
from bot.pipelines.part import WHOLE, Part
from bot.pipelines.select import select_one
from bot.refresh import guards
from bot.refresh.prepare import prepare
from bot.refresh.syntax import Request
from bot.setup import checkout, include, init, wheel
from bot.setup.doctor import Diagnosis
from bot.text import listed

# Not `ci/`, where a wildcard in the project's own `include` would take the component too.
_FOLDER = ".mrbot/ci"
_COMPONENT = f"{_FOLDER}/mrbot.yml"
_AUTO_DEVOPS = {"template": "Auto-DevOps.gitlab-ci.yml"}
_PUSH_TO_DEFAULT = '$CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH && $CI_PIPELINE_SOURCE == "push"'
_SCHEDULE = '$CI_PIPELINE_SOURCE == "schedule"'
_MOST_PIPELINES = 20
_FINISHED = ("success", "failed", "canceled", "skipped", "manual")


@dataclass
class FirstCommit:
    files: dict[str, bytes] = field(default_factory=dict)
    said: list[Diagnosis] = field(default_factory=list)
    pipeline: Pipeline | None = None  # that the config and the goldens come from


def plan(project: Project, branch: str, head: str, pipeline_id: int | None) -> FirstCommit:
    """It has no files if the branch has both a config and the component."""
    commit, config = FirstCommit(), WHOLE.config_at(project, head)
    ci_file = project.repository.files(head, [project.ci_config_path]).get(project.ci_config_path)
    ci_data = ci_file.data if ci_file else b""
    is_included = _is_included(ci_data)
    if config and is_included:
        return commit
    if pipeline_id:
        pipelines = [find.pipeline_by_id(project, pipeline_id)]
    else:
        newest = find.pipelines_of(project, branch, _MOST_PIPELINES)
        own = [pipeline for pipeline in newest if pipeline.is_branchs_own]
        pipelines = sorted(own, key=lambda pipeline: pipeline.status not in _FINISHED)
    listing, proposed = _first_with_results(project, pipelines, config, named=bool(pipeline_id))
    commit.pipeline = listing.pipeline
    if proposed:
        commit.files[CONFIG_PATH] = proposed.text.encode()
        commit.said += [Diagnosis(remark, remark=True) for remark in proposed.remarks]
    _add_goldens(commit, project, head, listing)
    # The component may also come in through a file that the CI file includes.
    if not (is_included or any(job.name.startswith(REPORT_JOB) for job in listing.jobs)):
        rules = _rules(commit, project, branch, listing)
        _add_component(commit, project, rules, ci_file.problem if ci_file else None, ci_data)
    commit.said += _lost_on_failure(project, listing, ci_data)
    for path, file in project.repository.files(head, commit.files).items():
        if file.data == commit.files[path]:
            del commit.files[path]
    return commit


def _is_included(ci_data: bytes) -> bool:
    try:
        return include.has_mrbot(ci_data)
    except ConfigError:
        return False


def _first_with_results(
    project: Project, pipelines: list[Pipeline], config: Config | None, *, named: bool
) -> tuple[PipelineJobs, init.Proposed | None]:
    """A config that the project has is kept."""
    for pipeline in pipelines:
        try:
            proposed = None if config else init.from_pipeline(project, pipeline)
        except ReadError:
            if named:
                raise
            continue
        limits = project.connection.limits
        used = Config.parse(proposed.text.encode(), CONFIG_PATH, limits) if proposed else config
        listing = list_jobs(project, pipeline, Part(given_config=used))
        if named or any(job.archive_size is not None for job, _ in listing.ran):
            return listing, proposed
    raise UsageError(
        f"No recent push or schedule of `{project.default_branch}` has artifacts in which mrbot"
        " finds metrics. List the results under `artifacts:paths` and run one, or give"
        " --pipeline N."
    )


def _add_goldens(commit: FirstCommit, project: Project, head: str, listing: PipelineJobs) -> None:
    """Only a job that passed gives a first golden, and a golden that exists is never changed."""
    passed = replace(
        listing,
        jobs=[job for job in listing.jobs if job.status == "success"],
        triggers=[trigger for trigger in listing.triggers if trigger.downstream],
    )
    passed.childless = []
    try:
        made = prepare(select_one(passed), Request(), None, WHOLE, None).plan
    except Refusal as refusal:
        commit.said.append(Diagnosis(f"There are no first goldens. {refusal}", remark=True))
        return
    existing = project.repository.files(head, made.files)
    for path in list(made.files):
        if reason := guards.why_never_written(path):
            made.skip(path, reason)
        elif path not in existing:
            commit.files[path] = made.files[path]
    for name, reason in made.skipped:
        commit.said.append(Diagnosis(f"`{name}` gives no golden: {reason}.", remark=True))
    if others := dict.fromkeys(job.name for job, _ in listing.matched if job.status != "success"):
        text = (
            f"These jobs did not pass in this pipeline, so they give no golden: {listed(others)}."
        )
        commit.said.append(Diagnosis(f"{text} `/refresh-golden` makes one later.", remark=True))


def _rules(commit: FirstCommit, project: Project, branch: str, listing: PipelineJobs) -> Json:
    """A report that compared nothing fails, which must not turn the default branch red."""
    part = Part(given_config=listing.config)

    def compares(source: str, most: int) -> list[bool]:
        recent = find.pipelines_of(project, branch, _MOST_PIPELINES, source=source)
        finished = [each for each in recent if each.status in _FINISHED][:most]
        return [bool(list_jobs(project, each, part).relevant) for each in finished]

    never, remarks = [], []
    if compares("push", 1) == [False]:
        never.append(_PUSH_TO_DEFAULT)
        remarks.append(
            f"The last push to `{branch}` ran no compared job, so a push there gets no report."
            " If merge requests run none either, theirs fail until you narrow `rules`."
        )
    scheduled = compares("schedule", _MOST_PIPELINES)
    if scheduled and not any(scheduled):
        never.append(_SCHEDULE)
        remarks.append("No recent schedule ran a compared job, so a schedule gets no report.")
    elif not all(scheduled):
        remarks.append(
            "Some schedules run no compared job. Their report fails until you narrow `rules`."
        )
    commit.said += [Diagnosis(remark, remark=True) for remark in remarks]
    if not never:
        return {}
    usual = next(yaml.safe_load_all(wheel.component()))["spec"]["inputs"]["rules"]["default"]
    return {"rules": [*({"if": condition, "when": "never"} for condition in never), *usual]}


def _add_component(
    commit: FirstCommit, project: Project, rules: Json, problem: str | None, ci_data: bytes
) -> None:
    source = f"{_FOLDER}/{wheel.name()}"
    commit.files |= {_COMPONENT: wheel.component(), source: wheel.packed()}
    path, inputs = project.ci_config_path, {"inputs": {"source": f"./{source}", **rules}}
    entry = {"local": _COMPONENT, **inputs}
    if "@" in path or "://" in path:
        problem = "it is outside this repository"
        entry = {"project": project.full_path, "file": _COMPONENT, **inputs}
    elif not ci_data and not problem and project.uses_auto_devops:  # which a CI file turns off
        ci_data = include.as_block([_AUTO_DEVOPS]).encode()
    if not problem:
        try:
            commit.files[path] = include.added(ci_data, entry)
            return
        except ConfigError as error:
            problem = str(error)
    text = f"The CI file was not edited: {problem.rstrip('.')}. Add this to its `include`:"
    commit.said.append(Diagnosis(f"{text} `{include.inline(entry)}`", ConfigError.exit_code))


def _lost_on_failure(
    project: Project, listing: PipelineJobs, ci_data: bytes
) -> Iterator[Diagnosis]:
    names = dict.fromkeys(job.name for job, _ in listing.matched)
    when = checkout.uploads_when(ci_data, names, project.connection.limits)
    if lacking := [name for name in when if when[name] != "always"]:
        yield Diagnosis(
            "These jobs upload nothing when they fail, since they lack `artifacts: when: always`:"
            f" {listed(lacking, 20)}.",
            remark=True,
        )
    if unknown := [name for name in names if name not in when]:
        yield Diagnosis(
            "Check that these jobs, which another file defines, have `artifacts: when: always`:"
            f" {listed(unknown, 20)}.",
            remark=True,
        )
