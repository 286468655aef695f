"""`/refresh-golden` in comments: which are waiting, and their one reply each."""

import logging
import re
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from bot.errors import GitLabError, MrbotError, Refusal, TokenError
from bot.gitlab import MergeRequest, Note, Project
from bot.model.outcome import Outcome
from bot.pipelines.cache import RunCache
from bot.publish import comment, own_notes
from bot.publish.marker import Marker
from bot.publish.own_notes import Marked
from bot.refresh import commit, guards, syntax
from bot.refresh.guards import Asker
from bot.render import markdown

log = logging.getLogger(__name__)
TOO_OLD = timedelta(days=7)
# A thread that is open for longer after its answer was opened again by a person.
_JUST_ANSWERED = timedelta(hours=2)
DEVELOPER = guards.ROLES["developer"]


class Command(NamedTuple):
    note: Note
    lines: list[str]  # the arguments on each line of the note that is a command
    shown: guards.Shown | None  # by the report, when the note was posted


def unanswered(project: Project, mr: MergeRequest, found: list[Note]) -> list[Command]:
    """Also removes the duplicate that a bot left when it was killed just after replying."""
    ours = {marked.note.id for marked in own_notes.own(project, found)}
    waiting, oldest = [], datetime.now(UTC) - TOO_OLD
    for note in found:
        if note.system or note.id in ours or note.created_at < oldest:
            continue
        if lines := syntax.commands_in(note.body):
            if replies := _replies(project, found, note):
                _keep_one(project, mr, replies)
                if replies[-1].note.created_at > datetime.now(UTC) - _JUST_ANSWERED:
                    _resolve(project, mr, found, note)
            else:
                waiting.append(Command(note, lines, _shown(project, found, note)))
    return waiting


def _shown(project: Project, found: list[Note], to: Note) -> guards.Shown | None:
    reports = [r for r in comment.comments_in(project, found) if r.note.id < to.id]
    if not reports:
        return None
    marker = Marker.read(reports[0])
    until = marker.offered_until(to.id)
    return guards.Shown(marker.pipeline, marker.commit, until) if until else None


def _replies(project: Project, found: list[Note], to: Note) -> list[Marked]:
    """Also another token's, or a new token would carry out the week's refused commands."""
    return [
        reply
        for reply in own_notes.by_anyone(found, "reply")
        if reply.number("to") == to.id and _may_answer(project, reply)
    ]


def _may_answer(project: Project, reply: Marked) -> bool:
    """The user of a revoked access token has no role any more, but is known by its name."""
    author = reply.note.author
    token_user = re.fullmatch(rf"(project_{project.id}|group_\d+)_bot\w*", author.username)
    return (
        own_notes.is_own(project, reply) or bool(token_user) or project.role(author.id) >= DEVELOPER
    )


def _keep_one(project: Project, mr: MergeRequest, replies: list[Marked]) -> None:
    """Of two bots' replies, the one that owns up to a commit stays."""
    own_notes.keep_one(project, mr.iid, replies, lambda r: ("commit" not in r.fields, r.note.id))


def _resolve(project: Project, mr: MergeRequest, found: list[Note], command: Note) -> None:
    """A reply turns a comment into a thread, which can block the merge. A reviewer's stays open."""
    thread = [note for note in found if note.thread == command.thread and not note.system]
    replies = {reply.note.id for reply in own_notes.by_anyone(thread, "reply")}
    only_commands = all(note.id in replies or syntax.commands_in(note.body) for note in thread)
    if only_commands and any(note.unresolved for note in thread):
        try:
            project.merge_requests.conversation(mr.iid).resolve(command.thread)
        except GitLabError as error:
            log.warning("!%d: the command's thread stays open: %s", mr.iid, error)


def answer(
    project: Project, mr: MergeRequest, command: Command, cache: RunCache, *, last_try: bool
) -> None:
    note = command.note
    asker = Asker(note.author, f"{mr.url}#note_{note.id}", note.created_at, command.shown)
    outcome = commit.already_done(project, mr, asker) or _carry_out(
        project, mr, command, asker, cache, last_try
    )
    if len(command.lines) > 1:
        outcome.remarks.append("Only the first command of a comment is carried out.")
    fields = {"to": note.id, "commit": outcome.commit}
    body = own_notes.marked("reply", fields, markdown.reply(outcome))
    replies = _replies(project, project.merge_requests.conversation(mr.iid).notes(), note)
    if not replies or (outcome.commit and not any("commit" in reply.fields for reply in replies)):
        replies = own_notes.post_once(
            project, mr.iid, body, note.thread, lambda ns: _replies(project, ns, note)
        )
    _keep_one(project, mr, replies)
    _resolve(project, mr, project.merge_requests.conversation(mr.iid).notes(), note)
    log.info("!%d: answered %s: %s", mr.iid, note.author.username, outcome.headline)


def _carry_out(
    project: Project,
    mr: MergeRequest,
    command: Command,
    asker: Asker,
    cache: RunCache,
    last_try: bool,
) -> Outcome:
    try:
        request = syntax.parse(command.lines[0])
    except Refusal as refusal:
        return Outcome(refusal=str(refusal), usage=syntax.USAGE)
    try:
        return commit.refresh(project, mr.iid, request, asker, cache)
    except TokenError:
        raise
    except GitLabError as error:
        if error.transient and not last_try:
            raise
        reason = f"{error} Post the command again when GitLab has recovered."
    except MrbotError as refusal:
        reason = str(refusal)
    except Exception as error:
        log.error(
            "!%d: a bug in mrbot: %r", mr.iid, error, exc_info=log.isEnabledFor(logging.DEBUG)
        )
        reason = f"mrbot met a bug of its own (`{type(error).__name__}`). Tell whoever runs it."
    # What stopped us may be another bot's commit for this very command.
    return commit.already_done(project, mr, asker) or Outcome(refusal=reason)
