"""`mrbot run`: one pipeline's report, and a visit to its merge requests."""

import logging
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import NamedTuple

from bot.config import CONFIG_PATH
from bot.errors import ConfigError, Forbidden, GitLabError, UsageError
from bot.gitlab import MergeRequest, Pipeline, Project
from bot.model import Report
from bot.pipelines import find
from bot.pipelines.carry import selection_with_carried, unless_in_doubt
from bot.pipelines.commits import MergeRequestPipelines, source_commit
from bot.pipelines.conflicts import with_conflicts
from bot.pipelines.creep import with_versions
from bot.pipelines.facts import Facts, Progress, facts_of, read, with_local_command, with_patch
from bot.pipelines.jobs import PipelineJobs, list_jobs
from bot.pipelines.no_suite import with_jobs_of_no_suite
from bot.pipelines.other_runs import with_other_runs
from bot.pipelines.own_changes import for_merge_request
from bot.pipelines.part import WHOLE, Part
from bot.pipelines.results import Result
from bot.pipelines.select import Selection, select
from bot.pipelines.target import Target, head_of
from bot.refresh.patch import patch_of
from bot.text import count, listed
from bot.visits.former_token import fold_former_comments
from bot.visits.look import Asked, Visit
from bot.visits.update import update
from bot.visits.watch import Watcher, watched_branches

log = logging.getLogger(__name__)
STALLED = 120  # seconds with nothing running, after which the rest is taken to wait for us
NOT_THE_HEAD = "This pipeline did not test the merge request's latest commit."


@dataclass(frozen=True)
class RunOptions:
    iid: int | None = None
    part: Part = WHOLE
    own_job: int | None = None
    own_tags: frozenset[str] = frozenset()  # of the runner of `own_job`
    patience: float = 0  # seconds to wait for unfinished jobs
    dry_run: bool = False
    full_report: str | None = None  # the address of `report.html`
    progress: Callable[[], AbstractContextManager[Progress | None]] = nullcontext
    show: Callable[[Report], None] = lambda report: None
    save_patch: Callable[[bytes], None] | None = None
    patch_url: str | None = None  # where that will be


class Ran(NamedTuple):
    report: Report
    complete: bool  # False if GitLab failed on some of it
    lacks_status: bool  # the head does not pass, and GitLab refused the status that says so


def run_pipeline(project: Project, pipeline_id: int, options: RunOptions) -> Ran:
    """The report that is returned and shown is about this pipeline alone; the comment is not."""
    pipeline = find.pipeline_by_id(project, pipeline_id, options.iid)
    merge_requests = find.merge_requests_of(project, pipeline, options.iid)
    listing = _listing_when_ready(project, pipeline, options)
    selection = select(source_commit(listing.project, pipeline), [listing])
    passes: list[Result] = []
    if merge_requests and not listing.relevant:
        selection, passes = _with_carried(selection, *merge_requests[0], options.part)
    with options.progress() as progress:
        results = read(selection, known=passes, progress=progress)
    facts = facts_of(selection, unless_in_doubt(results, selection), options.part)
    if not merge_requests:
        facts = with_jobs_of_no_suite(with_other_runs(facts, None, options.part))
    shown = facts = with_local_command(facts)
    checks = [] if merge_requests else facts.weighed_checks
    if any(check.at_fault for check in checks):
        shown = with_versions(facts, checks, listing.project, pipeline.sha, {})
    visits: list[Asked] = []
    unsaved, patch_url = None, None
    try:
        for owner, mr in merge_requests:
            target, head = Target.of(owner, mr, options.part), head_of(owner, mr)
            own = for_merge_request(facts, target, head)
            if not visits:
                # A train's commit may be squashed, and then names no head.
                is_behind = head not in (None, selection.commit) and not pipeline.on_train
                shown = own.with_notes(NOT_THE_HEAD) if is_behind else own
                shown = with_conflicts(shown, target, head)
            may_fail = _may_fail(listing, options.own_job)
            visits.append(Asked(pipeline.id, own, target, options.full_report, may_fail))
    finally:  # what has been read is shown, whatever GitLab does next
        try:
            try:
                patch_url = _save_patch(shown, options)
            finally:
                options.show(with_patch(shown, patch_url).report if patch_url else shown.report)
        except UsageError as error:  # `--output` cannot be written, but the comment can
            unsaved = error
    is_watched = _is_watched(project, pipeline, options.part)
    if not merge_requests and not is_watched:
        log.info("Pipeline %d has no open merge request, so nothing is posted.", pipeline.id)
    lacks_status = False
    if not options.dry_run:
        for asked in visits:
            lacks_status = _visit(asked._replace(patch_url=patch_url)) or lacks_status
        if is_watched:
            _keep_issue(Watcher(project, pipeline.ref, options.part, facts))
    if problem := listing.config_error or unsaved:
        raise problem
    return Ran(shown.report, shown.complete, lacks_status)


def _with_carried(
    own: Selection, project: Project, mr: MergeRequest, part: Part
) -> tuple[Selection, list[Result]]:
    """For a pipeline with no compared job. Also return the passes that the comment remembers."""
    head = head_of(project, mr)
    if head != own.commit:
        return own, []
    visit = Visit(project, mr, project.merge_requests.conversation(mr.iid).notes(), part)
    listed = project.merge_requests.pipelines(mr.iid)
    pipelines = MergeRequestPipelines(project, listed, own.commit, part, own.listings)
    selection = selection_with_carried(pipelines, visit.target, visit.notes, own.commit)
    return (selection, visit.remembered_passes(selection)) if selection else (own, [])


def _save_patch(facts: Facts, options: RunOptions) -> str | None:
    """Return its address, if there is one."""
    if options.save_patch is None:
        return None
    try:
        patch = patch_of(facts)
    except GitLabError as error:  # the verdict must get out all the same
        log.warning("No patch is written. %s", error)
        patch = b""
    options.save_patch(patch)
    return options.patch_url if patch else None


def _keep_issue(watcher: Watcher) -> None:
    """The exit code is the verdict's, so a project with no issues does not turn its branch red."""
    try:
        watcher.keep_current()
    except Forbidden as error:
        log.warning("No issue is kept for `%s`. %s", watcher.branch, error)


def _is_watched(project: Project, pipeline: Pipeline, part: Part) -> bool:
    if pipeline.merge_request_iid or pipeline.project_id != project.id:
        return False
    return pipeline.ref in watched_branches(project, part)


def _may_fail(listing: PipelineJobs, own_job: int | None) -> bool:
    if own_job is None:
        return False
    jobs = listing.jobs or listing.project.jobs(listing.pipeline)  # a broken config lists none
    return any(job.id == own_job and job.allow_failure for job in jobs)


def _visit(asked: Asked) -> bool:
    """Return True if the merge request does not pass, and no status says so."""
    project, mr, part = asked.target.project, asked.target.mr, asked.target.part
    notes = project.merge_requests.conversation(mr.iid).notes()
    visit = Visit(project, mr, notes, part, asked=asked)
    lacks_status = update(visit).lacks_status
    fold_former_comments(visit)
    log.info("The report is on %s", mr.url)
    if lacks_status and asked.facts.report.verdict == "pass":
        log.warning(
            "This pipeline passes, but !%d does not. No commit status says so, so this run fails.",
            mr.iid,
        )
    return lacks_status


def _listing_when_ready(project: Project, pipeline: Pipeline, options: RunOptions) -> PipelineJobs:
    deadline = time.monotonic() + options.patience
    part, pause, stalled, said = options.part, 1.0, 0.0, ""
    while True:
        listing = list_jobs(project, pipeline, part, options.own_job)
        if listing.config is None and not listing.config_error:
            raise ConfigError(
                f"There is no `{CONFIG_PATH}` at the pipeline's commit {pipeline.sha[:8]}."
                " Commit one (`mrbot init` writes it), or give --config."
            )
        # A pipeline that waits for a person, or for this job, would keep us here for ever.
        if not listing.waiting or pipeline.status == "manual" or time.monotonic() >= deadline:
            return listing
        stalled = stalled + pause if listing.stalled(options.own_tags) else 0
        if stalled > STALLED:
            log.warning(
                "No other job has run for %d s, so this one may hold the only runner slot, or be"
                " what they wait for. `strategy: depend` on a trigger job avoids the first.",
                STALLED,
            )
            return listing
        names = listed((job.name for job in listing.waiting), 3)
        news = f"Waiting for {count(len(listing.waiting), 'job')}: {names}."
        if news != said:
            log.info("%s", news)
            said = news
        project.connection.sleep(pause)
        pause = min(pause * 1.5, 30)
        part = replace(part, given_config=listing.config)  # so that it is not read again
        pipeline = listing.project.pipeline(pipeline.id) or pipeline
