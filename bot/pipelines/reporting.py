"""A surveyed pipeline -> its report."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from bot.compare import Evidence, Subject, report_of
from bot.config import CONFIG_PATH, Config
from bot.errors import ConfigError, GitLabError, TokenError
from bot.gitlab import Job, MergeRequest, Project
from bot.model import PipelineInfo, Report
from bot.pipelines import golden_changes
from bot.pipelines.cache import RunCache
from bot.pipelines.find import source_commit
from bot.pipelines.results import read_jobs
from bot.pipelines.survey import Survey, config_at
from bot.text import listed

Progress = Callable[[int, int], None]  # jobs read, of how many


@dataclass
class Reported:
    report: Report
    survey: Survey
    complete: bool = True  # False if GitLab failed on some part, so it is worth making again


def make_report(survey: Survey, cache: RunCache, progress: Progress | None = None) -> Reported:
    pipeline, names = survey.pipeline, survey.names()
    sha = source_commit(survey.home, pipeline)
    evidence, not_compared, complete = [], [], True
    if survey.config_error:
        evidence.append(Evidence(Subject(CONFIG_PATH), error=str(survey.config_error)))
    ran = survey.ran
    for done, result in enumerate(read_jobs(survey, ran, cache), 1):
        evidence += result.evidence
        if not result.evidence:
            not_compared.append(names[result.job.id])
        complete = complete and not result.transient
        if progress:
            progress(done, len(ran))
    evidence += [_without_child(t, names[t.id]) for t in survey.childless if not t.not_run]
    report = report_of(evidence)
    report.pipeline = PipelineInfo(pipeline.id, pipeline.url, sha, sha != pipeline.sha)
    report.not_run = not_compared
    report.not_run += [names[job.id] for job in survey.reported if job.not_run]
    if survey.own_config:
        report.notes.append("This is judged by a config given with `--config`.")
    if survey.elsewhere:
        triggers = listed(trigger.name for trigger in survey.elsewhere)
        report.notes.append(f"Pipelines in other projects are not read: {triggers}.")
    if not report.checks and not report.not_run:
        jobs = f"It has {listed(job.name for job in survey.jobs)}." if survey.jobs else ""
        report.notes.append(
            f"No job of the pipeline matches a suite in `{CONFIG_PATH}`. {jobs}".strip()
        )
    return Reported(report, survey, complete)


def _without_child(trigger: Job, name: str) -> Evidence:
    subject = Subject(name, trigger.name, url=trigger.url)
    no_tests = "If it runs no tests, put it in the suite's `exclude`."
    if trigger.downstream and not trigger.downstream.is_child:
        problem = "Its pipeline is in another project, which is not read."
    elif trigger.pending:
        waiting = "The trigger job has not started its pipeline yet."
        return Evidence(subject, pending=f"{waiting} {no_tests}")
    else:
        problem = "The trigger job ended without starting any job. Run it again."
    return Evidence(subject, error=f"{problem} {no_tests}")


@dataclass
class Target:
    """A merge request, with the settings that only its target branch may decide."""

    project: Project
    mr: MergeRequest
    config: Config | None
    config_error: ConfigError | None = None

    @classmethod
    def of(cls, project: Project, mr: MergeRequest) -> "Target":
        try:
            return cls(project, mr, config_at(project, f"refs/heads/{mr.target_branch}"))
        except ConfigError as error:
            return cls(project, mr, None, error)


def for_merge_request(reported: Reported, target: Target) -> Report:
    """The report, with what the merge request itself does to the goldens and the config."""
    report = replace(reported.report, notes=list(reported.report.notes))
    if target.config_error:
        report.notes.append(f"The target branch's config is broken: {target.config_error}")
    try:
        _add_own_changes(report, reported.survey, target)
    except TokenError:
        raise
    except GitLabError as error:  # the verdict must get out all the same
        report.notes.append(f"What this merge request does to the goldens is not known. {error}")
        reported.complete = False
    return report


def _add_own_changes(report: Report, survey: Survey, target: Target) -> None:
    project = target.project
    mr = project.merge_requests.get(target.mr.iid) or target.mr
    tested = report.pipeline.sha if report.pipeline else survey.pipeline.sha
    head = mr.sha or tested
    # A train's commit may be squashed, and then names no head.
    if tested != head and not survey.pipeline.on_train:
        report.notes.append("This pipeline did not test the merge request's latest commit.")
    configs = [config for config in (survey.config, target.config) if config]
    base = project.merge_requests.base_of(mr, head)
    paths = golden_changes.changed_paths(project, mr, base, head, configs)
    changed = {path for pair in paths for path in pair}
    if CONFIG_PATH in changed:
        report.notes.append(
            f"This merge request changes `{CONFIG_PATH}`, and is judged by its own version."
        )
    if configs:
        matches = [match for _, match in survey.matched]
        beside = {configs[0].test_config_path(match.suite, match.golden) for match in matches}
        if own_rules := sorted(changed & beside):
            report.notes.append(
                f"This merge request changes how tests are judged, in {listed(own_rules, 3)}."
            )
        report.golden_changes = golden_changes.between(project, base, head, paths, configs, matches)
