"""The one comment on a merge request."""

import logging
import re
from collections.abc import Sequence

from bot.errors import GitLabError, NotFound
from bot.gitlab import Connection, Note, Project
from bot.limits import MB
from bot.model import Report
from bot.pipelines.target import Target, head_of
from bot.publish import own_notes
from bot.publish.marker import Marker
from bot.publish.own_notes import Marked
from bot.render import markdown, plots

log = logging.getLogger(__name__)


def comments_in(connection: Connection, notes: Sequence[Note], name: str | None) -> list[Marked]:
    reports = own_notes.own(connection, notes, "report")
    return [report for report in reports if report.fields.get("name") == name]


def of_other_tokens(
    connection: Connection, notes: Sequence[Note], name: str | None
) -> list[Marked]:
    reports = (r for r in own_notes.by_anyone(notes, "report") if r.fields.get("name") == name)
    return [report for report in reports if not own_notes.is_own(connection, report)]


def replacements(notes: Sequence[Note], report: Marked) -> list[Marked]:
    """List the replies in which another token has called the report out of date."""
    replies = own_notes.by_anyone(notes, "replaced")
    return [reply for reply in replies if reply.note.thread == report.note.thread]


def _is_replaced(target: Target, notes: Sequence[Note], report: Marked) -> bool:
    authors = (reply.note.author for reply in replacements(notes, report))
    return any(own_notes.may_be_a_bot(target.project, author) for author in authors)


def is_later(target: Target, stored: Marker, marker: Marker) -> bool:
    """Tell whether `stored` must stay. After a force-push, the head's pipelines may be older."""
    if stored.order <= marker.order:
        return False
    return stored.commit == marker.commit or head_of(target.project, target.mr) != marker.commit


def text_of(
    target: Target, report: Report, marker: Marker, old_text: str, full_report: str | None
) -> str:
    project, settings = target.project, target.settings.comment
    images = upload_plots(project, report, old_text) if settings.plots else {}
    template = None
    if settings.template:
        data = project.repository.read(
            f"refs/heads/{target.mr.target_branch}", settings.template, MB
        )
        template = (settings.template, None if data is None else data.decode(errors="replace"))
    reserved = len(str(marker.fields()))
    limits = project.connection.limits
    return markdown.comment(report, images, full_report, template, reserved=reserved, limits=limits)


def write(target: Target, marker: Marker, text: str, *, even_if_same: bool = False) -> None:
    """An older report never replaces a newer one, and an unchanged one is not written again."""
    conversation = target.project.merge_requests.conversation(target.mr.iid)

    def find(notes: list[Note]) -> list[Marked]:
        return comments_in(conversation.connection, notes, marker.name)

    notes = conversation.notes()
    comments = find(notes)
    if comments:
        marker = marker.after(Marker.read(comments[0].fields), notes[-1].id)
    body = own_notes.marked("report", marker.fields(), text)
    if not comments:
        comments = own_notes.post_once(conversation, body, None, find)
    if not comments:  # somebody deleted it at once
        return
    first, stored = comments[0], Marker.read(comments[0].fields)
    if first.text == text.strip() and stored.seen == marker.seen and not even_if_same:
        body = first.note.body
    for other in comments:
        if is_later(target, Marker.read(other.fields), marker):
            marker, body = Marker.read(other.fields), other.note.body
    others = of_other_tokens(conversation.connection, notes, marker.name)
    is_ahead = all(Marker.read(other.fields).order < marker.order for other in others)
    if body != first.note.body and is_ahead and _is_replaced(target, notes, first):
        conversation.post(body)  # this token is in use after all, and its comment is folded away
        conversation.delete(first.note)
    elif body != first.note.body:
        try:
            conversation.edit(first.note, body)
        except NotFound:  # it was deleted just now
            conversation.post(body)
    own_notes.keep_one(conversation, comments, lambda comment: comment.note.id)


def upload_plots(project: Project, report: Report, old_text: str) -> dict[int, str]:
    """A plot's name is a digest of its data, so the old text shows which are uploaded already."""
    images = {}
    for index, plot in plots.for_findings(report).items():
        name = f"plot-{plot.digest}.png"
        uploaded = re.search(rf"\]\(([^()\s]+/{re.escape(name)})\)", old_text)
        try:
            images[index] = uploaded[1] if uploaded else project.upload(name, plot.png())
        except GitLabError as error:
            log.warning("The comment goes without a plot: %s", error)
            break
    return images
