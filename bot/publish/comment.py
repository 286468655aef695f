"""The one comment on a merge request."""

import logging
import re

from bot.config import Config
from bot.errors import GitLabError
from bot.gitlab import Note, Project
from bot.limits import MB
from bot.model import Report
from bot.pipelines.reporting import Target
from bot.publish import own_notes
from bot.publish.marker import Marker
from bot.publish.own_notes import Marked
from bot.render import markdown, plots

log = logging.getLogger(__name__)


def comments_in(project: Project, found: list[Note]) -> list[Marked]:
    return own_notes.own(project, found, "report")


def publish(target: Target, report: Report, marker: Marker, full_report: str | None = None) -> None:
    """Make the comment say `report`."""
    project, iid = target.project, target.mr.iid
    comments = comments_in(project, project.merge_requests.conversation(iid).notes())
    settings = (target.config or Config()).comment
    if any(Marker.read(comment).beats(marker) for comment in comments):
        log.info("The comment on !%d is about later results, so it stays.", iid)
        return
    images = _plots(project, report, comments) if settings.plots else []
    template = None
    if settings.template:
        ref = f"refs/heads/{target.mr.target_branch}"
        data = project.repository.read(ref, settings.template, MB)
        template = (settings.template, None if data is None else data.decode(errors="replace"))
    command = f"/refresh-golden --pipeline {marker.pipeline}"
    write(project, iid, marker, markdown.comment(report, command, images, full_report, template))


def write(project: Project, iid: int, marker: Marker, text: str, *, restamp: bool = False) -> None:
    """An older report never replaces a newer one, and an unchanged one is not written again."""
    api = project.merge_requests.conversation(iid)
    comments = comments_in(project, found := api.notes())
    if comments:
        marker = marker.after(Marker.read(comments[0]), found[-1].id)
    body = own_notes.marked("report", vars(marker), text)
    if not comments:
        comments = own_notes.post_once(
            project, iid, body, None, lambda ns: comments_in(project, ns)
        )
    if not comments:
        return
    first, stored = comments[0], Marker.read(comments[0])
    if first.text == text.strip() and stored.results == marker.results and not restamp:
        body = first.note.body
    for other in comments:
        if Marker.read(other).beats(marker):
            marker, body = Marker.read(other), other.note.body
    if body != first.note.body:
        try:
            api.edit(first.note, body)
        except GitLabError as error:
            if error.status != 404:
                raise
            api.post(body)  # it was deleted just now
    own_notes.keep_one(project, iid, comments, lambda comment: comment.note.id)


def _plots(project: Project, report: Report, comments: list[Marked]) -> list[str]:
    """A plot's name is a digest of its data, so the comment shows which are uploaded already."""
    images, old = [], comments[0].text if comments else ""
    for plot in plots.choose(report):
        name = f"plot-{plot.digest}.png"
        known = re.search(rf"\]\(([^()\s]+/{re.escape(name)})\)", old)
        try:
            images.append(known[1] if known else project.upload(name, plot.png()))
        except GitLabError as error:
            log.warning("The comment goes without a plot: %s", error)
            break
    return images
