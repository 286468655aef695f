"""A comment that another token wrote cannot be edited, so it gets a reply and is folded."""

import logging

from bot.errors import GitLabError, TokenError
from bot.gitlab import Conversation, Note
from bot.publish import comment, own_notes
from bot.publish.marker import Marker
from bot.publish.own_notes import Marked
from bot.visits.look import UNPOSTED, Visit

log = logging.getLogger(__name__)
_OUT_OF_DATE = "⚠️ **Out of date.** mrbot now runs with another token, and cannot edit this report."


def fold_former_comments(visit: Visit) -> None:
    """Call it once this token's own report is current. It usually costs no request."""
    project = visit.project
    former = [
        report
        for report in comment.of_other_tokens(project.connection, visit.notes, visit.part.name)
        if not _is_folded(visit.notes, report)
        and own_notes.may_be_a_bot(project, report.note.author)
    ]
    if not former:
        return
    conversation = project.merge_requests.conversation(visit.mr.iid)
    notes = conversation.notes()
    own = comment.comments_in(project.connection, notes, visit.part.name)
    marker = Marker.read(own[0].fields) if own else project.cache.recall(UNPOSTED, visit.key)
    # If both tokens are in use, one of the two comments must stay in view.
    if marker is None or (own and comment.replacements(notes, own[0])):
        return
    instead = "The newest results pass, and need no comment."
    if own:
        instead = f"Read [the current one]({visit.mr.url}#note_{own[0].note.id})."
    for report in former:
        if not comment.is_later(visit.target, Marker.read(report.fields), marker):
            try:
                _fold(conversation, notes, report, f"{_OUT_OF_DATE} {instead}")
            except TokenError:
                raise
            except GitLabError as error:  # the next visit tries again
                log.warning("!%d keeps another token's comment in view: %s", visit.mr.iid, error)


def _fold(conversation: Conversation, notes: list[Note], report: Marked, text: str) -> None:
    def find(notes: list[Note]) -> list[Marked]:
        return comment.replacements(notes, report)

    if not find(notes):
        body = own_notes.marked("replaced", {}, text)
        replies = own_notes.post_once(conversation, body, report.note.thread, find)
        own_notes.keep_one(conversation, replies, lambda reply: reply.note.id)
    if not _people_wrote(notes, report):
        conversation.resolve(report.note.thread)


def _is_folded(notes: list[Note], report: Marked) -> bool:
    replies = comment.replacements(notes, report)
    return bool(replies) and (not replies[0].note.unresolved or _people_wrote(notes, report))


def _people_wrote(notes: list[Note], report: Marked) -> bool:
    """A reviewer's objection must stay open."""
    thread = (note for note in notes if note.thread == report.note.thread and not note.system)
    return any(note.unresolved and own_notes.fields_of(note.body) is None for note in thread)
