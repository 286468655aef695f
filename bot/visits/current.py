"""The part of a pass that makes a merge request's comment current."""

import logging
from dataclasses import dataclass, replace

from bot.errors import GitLabError
from bot.gitlab import MergeRequest, Note, Pipeline, Project
from bot.pipelines.cache import RunCache
from bot.pipelines.find import source_commit
from bot.pipelines.reporting import Target, for_merge_request, make_report
from bot.pipelines.survey import Survey, survey
from bot.publish import comment, commit_status
from bot.publish.marker import Marker, stamp_of
from bot.visits.pipeline import publish

log = logging.getLogger(__name__)
MOVED_ON = (
    "> ⚠️ The report below is about an earlier commit."
    " The latest pipeline has no job that matches a suite, so nothing of it was compared."
)


@dataclass
class _Choice:
    survey: Survey | None = None  # None if the comment is current
    stamp: str = ""
    settled: bool = True  # nothing more is to come
    passed_over: Pipeline | None = None  # the newest that has no matching job
    on_train: bool = False  # the comment's pipeline is, so its commit may be a squashed one


def keep_current(project: Project, mr: MergeRequest, found: list[Note], cache: RunCache) -> bool:
    """Report the newest pipeline that has a matching job. True if nothing more is to come."""
    comments = comment.comments_in(project, found)
    stored = Marker.read(comments[0]) if comments else None
    if stored and len(comments) > 1:
        comment.write(project, mr.iid, stored, comments[0].text)
    chosen = _choose(project, mr, stored, cache)
    if chosen.survey:
        commit_status.rerun_report_jobs(chosen.survey)
    if stored and (chosen.survey is None or chosen.survey.results_digest == stored.results):
        _tend(project, mr, stored, comments[0].text, chosen)
    elif chosen.survey:
        reported, target = make_report(chosen.survey, cache), Target.of(project, mr)
        judged = chosen.survey.relevant or chosen.survey.matched
        state = commit_status.wanted(target, reported) if judged else ""
        publish(target, reported, for_merge_request(reported, target), chosen.stamp, state)
        number = chosen.survey.pipeline.id
        log.info("!%d: pipeline %d: %s.", mr.iid, number, reported.report.verdict)
        if not reported.complete:
            raise GitLabError(
                f"GitLab did not give all that the report of pipeline {number} needs."
            )
    return chosen.settled


def _tend(project: Project, mr: MergeRequest, stored: Marker, text: str, chosen: _Choice) -> None:
    """The results are the same, but what is around them may not be."""
    marker = stored
    if found := chosen.survey:
        # It may have been refused, or a slow reader may have put its own over it.
        wrote = commit_status.put(
            project, mr, found, stored.status, "See the merge request's comment."
        )
        unstamped = found.jobs_digest != stored.jobs or not stored.stamp
        if found.settled and unstamped and not wrote:  # so that later passes are cheap
            marker = stored.current_for(found, chosen.stamp)
    later = chosen.passed_over
    green = stored.verdict == "pass" and stored.commit != mr.sha and not chosen.on_train
    green &= chosen.settled
    if green and later and later.id > stored.pipeline and _tested(project, later) == mr.sha:
        marker, text = replace(marker, verdict="old"), f"{MOVED_ON}\n\n{text}"
    if marker != stored:
        comment.write(project, mr.iid, marker, text, restamp=True)


def _tested(project: Project, pipeline: Pipeline) -> str:
    return source_commit(project.of(pipeline.project_id), pipeline)


def _choose(project: Project, mr: MergeRequest, stored: Marker | None, cache: RunCache) -> _Choice:
    """A pipeline whose matching jobs did not run gives way to one of its commit where some did."""
    choice, commit = _Choice(), ""
    for pipeline in project.merge_requests.pipelines(mr.iid):
        if stored and pipeline.id < stored.pipeline:
            if stored.verdict != "empty":
                break
            commit = commit or stored.commit
        try:
            if commit and _tested(project, pipeline) != commit:
                break
            own = stored is not None and pipeline.id == stored.pipeline
            if cache.is_barren(pipeline) and not own:
                choice.passed_over = choice.passed_over or pipeline
                continue
            stamp = stamp_of(project.of(pipeline.project_id), pipeline)
            choice.on_train |= own and pipeline.on_train
            if stored and own and stamp == stored.stamp:
                if stored.verdict == "empty":
                    continue
                return replace(choice, survey=None)
            found = survey(project, pipeline)
        except GitLabError as error:
            if pipeline.project_id == project.id or error.status not in (403, 404):
                raise
            log.info(
                "Pipeline %d of !%d ran in a fork that the token cannot read.", pipeline.id, mr.iid
            )
            continue
        choice.settled &= found.settled
        if found.relevant:
            return replace(choice, survey=found, stamp=stamp)
        # A trigger that no suite names may be about anything, so it opens no comment.
        broken = stored and any(job.status == "failed" for job in found.childless)
        if (found.matched or broken or own) and not found.waiting:
            if choice.survey is None:
                choice.survey, choice.stamp, commit = found, stamp, _tested(project, pipeline)
        elif not found.matched:
            choice.passed_over = choice.passed_over or pipeline
            if found.settled and not found.triggers:  # a child can change without its parent
                cache.mark_barren(pipeline)
    return choice
