"""Make a merge request's comment and status current: look, decide, and apply."""

import logging
import re
from dataclasses import replace
from typing import NamedTuple

from bot.errors import GitLabError
from bot.gitlab import Pipeline
from bot.pipelines.facts import Facts, with_patch
from bot.pipelines.jobs import PipelineJobs, digest, list_jobs
from bot.pipelines.part import Part
from bot.pipelines.staleness import moved_on
from bot.pipelines.target import head_of
from bot.publish import comment, commit_status, fingerprint
from bot.publish.marker import Fingerprint, Marker
from bot.refresh import patch
from bot.render import markdown
from bot.render.account import is_clean
from bot.visits.decide import Status, Writes, decide
from bot.visits.look import UNPOSTED, NewReport, Situation, Visit, look

log = logging.getLogger(__name__)


class Updated(NamedTuple):
    listed: list[Pipeline]  # the merge request's pipelines, as they are now
    settled: bool = True  # nothing more is to come
    lacks_status: bool = False  # the head does not pass, and GitLab refused the status that says so


def update(visit: Visit, listed: list[Pipeline] | None = None) -> Updated:
    """`listed` are its pipelines, if they were listed a moment ago."""
    if visit.stored and len(visit.comments) > 1:
        comment.write(visit.target, visit.stored, visit.text)
    if listed is None:
        listed = visit.project.merge_requests.pipelines(visit.mr.iid)
    situation = look(visit, listed)
    if situation is None:
        return Updated(listed)
    updated = Updated(listed, all(each.settled for each in situation.listings))
    news = situation.news
    if visit.mr.from_fork and isinstance(news, NewReport) and not news.facts.report.patch_url:
        news = news._replace(facts=_with_uploaded_patch(visit, news.facts))
    if writes := decide(situation._replace(news=news)):
        updated = _apply(visit, situation, writes, updated)
    if isinstance(situation.news, NewReport) and not visit.asked:
        facts = situation.news.facts
        number = facts.selection.newest.pipeline.id
        log.info("!%d: pipeline %d: %s.", visit.mr.iid, number, facts.report.verdict)
        if not facts.complete:
            raise GitLabError(f"The report of pipeline {number} lacks what could not be read.")
    return updated


def warn_if_left_behind(visit: Visit) -> None:
    """This is all that can be said of a report whose config is not at hand."""
    stored = visit.stored
    if stored is None or stored.shows == "old" or stored.commit == visit.mr.sha:
        return
    head = head_of(visit.project, visit.mr)
    if head and head != stored.commit:
        text = markdown.outdated(visit.text, moved_on(head))
        comment.write(visit.target, replace(stored, shows="old", fingerprint=None), text)


def _apply(visit: Visit, situation: Situation, writes: Writes, updated: Updated) -> Updated:
    """The statuses go first: they touch the pipelines, and the fingerprint must know of that."""
    notes = visit.project.merge_requests.conversation(visit.mr.iid).notes()
    for other in comment.comments_in(visit.project.connection, notes, visit.part.name):
        if comment.is_later(visit.target, Marker.read(other.fields), writes.marker):
            log.info("The comment on !%d is about later results, so it stays.", visit.mr.iid)
            return updated
    failure, after = None, None
    try:
        updated, after = _set_statuses(visit, situation, writes.statuses, updated)
    except GitLabError as error:  # with no fingerprint, the next visit tries again
        failure = error
    marker = replace(writes.marker, fingerprint=after if writes.marker.seen else None)
    text = _text_of(visit, writes, marker)
    if text:
        comment.write(visit.target, marker, text, even_if_same=_is_worth_a_write(visit, marker))
    visit.project.cache.keep(UNPOSTED, visit.key, None if text else marker)
    if failure:
        raise failure
    return updated


def _text_of(visit: Visit, writes: Writes, marker: Marker) -> str:
    """Return no text if no comment is needed."""
    report, old = writes.report, visit.text
    if report is None:
        return markdown.outdated(old, writes.warning) if old and writes.warning else old
    if visit.target.settings.comment.when == "needed" and not old and is_clean(report):
        return ""
    full_report = visit.asked.full_report if visit.asked else None
    return comment.text_of(visit.target, report, marker, old, full_report)


def _with_uploaded_patch(visit: Visit, facts: Facts) -> Facts:
    """A fork's author may have no token, and a poller has no artifacts to keep the patch in."""
    try:
        data = patch.patch_of(facts)
        if not data:
            return facts
        # Its name is a digest, so the old text shows whether it is uploaded already.
        name = f"refresh-{digest(data)[:8]}.patch"
        uploaded = re.search(rf"/uploads/\w+/{re.escape(name)}", visit.text)
        path = uploaded[0] if uploaded else visit.project.upload(name, data)
    except GitLabError as error:
        log.warning("The comment goes without a patch: %s", error)
        return facts
    return with_patch(facts, path)


def _is_worth_a_write(visit: Visit, marker: Marker) -> bool:
    """The marker alone is, only if later visits need it or get cheaper."""
    stored = visit.stored
    if stored and marker.earlier.failures != stored.earlier.failures:
        return True
    if stored and marker.target_runs != stored.target_runs:
        return True
    if visit.asked or stored is None:
        return False
    return marker.fingerprint not in (None, stored.fingerprint) or marker.shows != stored.shows


def _set_statuses(
    visit: Visit, situation: Situation, statuses: list[Status], updated: Updated
) -> tuple[Updated, Fingerprint | None]:
    """Also return the fingerprint that holds afterwards, unless the next visit has work to do."""
    every = [listing for status in statuses for listing in status.listings]
    retried = not visit.asked and commit_status.rerun_report_jobs(every)
    required = situation.wants_status is True
    creates = required or not (visit.asked and visit.asked.may_fail)
    writer = commit_status.StatusWriter(visit.target, required, creates)
    touched: dict[int, PipelineJobs] = {}
    for listings, state, text in statuses:
        if state and writer.write(listings, state, text):
            touched |= {each.pipeline.id: each for each in listings}
        if state == "failed" and any(each in writer.refused for each in listings):
            updated = updated._replace(lacks_status=True)
    pipelines = list(situation.pipelines)
    if touched:
        updated = updated._replace(listed=visit.project.merge_requests.pipelines(visit.mr.iid))
        # A commit with no config has its jobs listed only by the target's.
        switched_off = any(each.switched_off for each in touched.values())
        part = Part(given_config=visit.target.config) if switched_off else visit.part
        again = {p.id: list_jobs(visit.project, p, part) for p in updated.listed if p.id in touched}
        if any(each.jobs_digest != touched[key].jobs_digest for key, each in again.items()):
            return updated, None
        pipelines = [again[p.id].pipeline if p.id in again else p for p in pipelines]
    if retried or not creates:
        return updated, None
    begun = situation.begun._replace(pipelines=visit.digest_of(pipelines))
    return updated, fingerprint.completed(begun, situation.listings)
