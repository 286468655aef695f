"""`mrbot run`: one pipeline's report, published on its merge requests."""

import logging
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

from bot.config import CONFIG_PATH, Config
from bot.errors import ConfigError, GitLabError, UsageError
from bot.gitlab import Pipeline, Project
from bot.model import Report
from bot.pipelines import find
from bot.pipelines.cache import RunCache
from bot.pipelines.reporting import Progress, Reported, Target, for_merge_request, make_report
from bot.pipelines.survey import Survey, survey
from bot.publish import comment, commit_status
from bot.publish.marker import Marker, stamp_of
from bot.render.sections import headline
from bot.text import count, listed

log = logging.getLogger(__name__)
STALLED = 120  # seconds with nothing running, after which the rest is taken to wait for us


@dataclass(frozen=True)
class RunOptions:
    iid: int | None = None
    config: Config | None = None  # in place of the repository's
    own_job: int | None = None
    own_tags: frozenset[str] = frozenset()  # of the runner of `own_job`
    patience: float = 0  # seconds to wait for unfinished jobs
    dry_run: bool = False
    full_report: str | None = None  # the address of `report.html`
    progress: Callable[[], AbstractContextManager[Progress | None]] = nullcontext
    show: Callable[[Report, str], None] = lambda report, refresh_command: None


def run_pipeline(project: Project, pipeline_id: int, asked: RunOptions) -> Reported:
    pipeline = find.pipeline_by_id(project, pipeline_id, asked.iid)
    merge_requests = find.merge_requests_of(project, pipeline, asked.iid)
    found, stamp = _survey_when_ready(project, pipeline, asked)
    with asked.progress() as progress:
        reported = make_report(found, RunCache(0), progress)
    reports, targets, unsaved = [], [], None
    try:
        for home, mr in merge_requests:
            targets.append(Target(home, mr, asked.config) if asked.config else Target.of(home, mr))
            reports.append(for_merge_request(reported, targets[-1]))
    finally:  # a report already made is shown, whatever GitLab does next
        command = "/refresh-golden" if merge_requests else "mrbot refresh --local"
        try:
            asked.show(next(iter(reports), reported.report), f"{command} --pipeline {pipeline.id}")
        except UsageError as error:  # `--output` cannot be written, but the comment can
            unsaved = error
    if not merge_requests:
        log.info("Pipeline %d has no open merge request, so nothing is posted.", pipeline.id)
    for target, report in [] if asked.dry_run else zip(targets, reports, strict=True):
        publish(
            target,
            reported,
            report,
            stamp,
            commit_status.wanted(target, reported),
            asked.full_report,
        )
        log.info("The report is on %s", target.mr.url)
    if problem := found.config_error or unsaved:
        raise problem
    return reported


def _stamped_survey(
    project: Project, pipeline: Pipeline, config: Config | None = None, own_job: int | None = None
) -> tuple[Survey, str]:
    stamp = stamp_of(project.of(pipeline.project_id), pipeline)
    return survey(project, pipeline, config, own_job), stamp


def _survey_when_ready(
    project: Project, pipeline: Pipeline, asked: RunOptions
) -> tuple[Survey, str]:
    deadline, pause, said, config = time.monotonic() + asked.patience, 1.0, "", asked.config
    stalled = 0.0
    while True:
        found, stamp = _stamped_survey(project, pipeline, config, asked.own_job)
        found.own_config = asked.config is not None
        if found.config is None and not found.config_error:
            raise ConfigError(
                f"There is no `{CONFIG_PATH}` at the pipeline's commit {pipeline.sha[:8]}."
                " Commit one (`mrbot init` writes it), or give --config."
            )
        # A pipeline that waits for a person, or for this job, would keep us here for ever.
        stalled = stalled + pause if found.stalled(asked.own_job, asked.own_tags) else 0
        stuck = pipeline.status == "manual" or stalled > STALLED
        if found.waiting and stalled > STALLED:
            log.warning(
                "No other job has run for %d s, so this one may hold the only runner slot, or be"
                " what they wait for. `strategy: depend` on a trigger job avoids the first.",
                STALLED,
            )
        if not found.waiting or stuck or time.monotonic() >= deadline:
            return found, stamp
        names = listed((job.name for job in found.waiting), 3)
        if (news := f"Waiting for {count(len(found.waiting), 'job')}: {names}.") != said:
            log.info(said := news)
        project.connection.sleep(pause)
        pause, config = min(pause * 1.5, 30), found.config
        pipeline = found.home.pipeline(pipeline.id) or pipeline


def publish(
    target: Target,
    reported: Reported,
    report: Report,
    stamp: str,
    state: str,
    full_report: str | None = None,
) -> None:
    """The status first: it touches the pipeline, and the comment's stamp must know of that."""
    found, failure = reported.survey, None
    try:
        latest = state and not _overtaken(target, Marker.of(reported, stamp, state))
        if latest and commit_status.put(target.project, target.mr, found, state, headline(report)):
            pipeline = found.home.pipeline(found.pipeline.id) or found.pipeline
            again, later = _stamped_survey(target.project, pipeline, found.config)
            stamp = later if again.jobs_digest == found.jobs_digest else stamp
    except GitLabError as error:
        failure, stamp = error, ""  # with no stamp, the next pass looks at the status again
    comment.publish(target, report, Marker.of(reported, stamp, state), full_report)
    if failure:
        raise failure


def _overtaken(target: Target, marker: Marker) -> bool:
    """Whether the comment has later results of this pipeline, or has the ones that it lacks."""
    notes = target.project.merge_requests.conversation(target.mr.iid).notes()
    stored = map(Marker.read, comment.comments_in(target.project, notes))
    return any(
        other.pipeline == marker.pipeline
        or (marker.verdict, marker.commit) == ("empty", other.commit)
        for other in stored
        if other.beats(marker)
    )
