"""`/refresh-golden` in comments: which are waiting, and their one reply each."""

import logging
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, Protocol

from bot.errors import GitLabError, MrbotError, Refusal, TokenError, shortage
from bot.gitlab import Conversation, Note, Project
from bot.model.outcome import Outcome
from bot.publish import own_notes
from bot.publish.own_notes import Marked
from bot.refresh import syntax
from bot.refresh.guards import Asker
from bot.render import markdown

log = logging.getLogger(__name__)
TOO_OLD = timedelta(days=7)
# A thread that is open for longer after its answer may have been opened again by a person.
_JUST_ANSWERED = timedelta(minutes=2)


class Command(NamedTuple):
    note: Note
    lines: list[str]  # the arguments on each line of the note that is a command
    mistake: str | None = None  # why it has no such line, though it was meant to


class Refresher(Protocol):
    def refresh(self, request: syntax.Request, asker: Asker) -> Outcome: ...

    def already_done(self, asker: Asker) -> Outcome | None:
        """Return the outcome of a commit whose reply never got out."""


class Commands:
    """The commands in one conversation, of a merge request or an issue."""

    def __init__(self, project: Project, conversation: Conversation, url: str) -> None:
        self._project, self._conversation, self._url = project, conversation, url

    def unanswered(self, notes: list[Note]) -> list[Command]:
        """Also tidy up after a bot that was killed just after replying."""
        ours = {marked.note.id for marked in own_notes.own(self._project.connection, notes)}
        waiting, now = [], datetime.now(UTC)
        for note in notes:
            if note.system or note.id in ours or note.created_at < now - TOO_OLD:
                continue
            lines = syntax.commands_in(note.body)
            mistake = None if lines else syntax.mistake_in(note.body)
            if not (lines or mistake):
                continue
            if replies := self._replies(notes, note):
                self._keep_one(replies)
                if replies[-1].note.created_at > now - _JUST_ANSWERED:
                    self._resolve(notes, note)
            else:
                waiting.append(Command(note, lines, mistake))
        return waiting

    def answer(self, command: Command, refresher: Refresher, *, last_try: bool) -> None:
        note = command.note
        asker = Asker(note.author, f"{self._url}#note_{note.id}", note.created_at, note.id)
        availability = self._project.connection.availability
        outages = availability.outages
        outcome = refresher.already_done(asker) or _carry_out(command, refresher, asker, last_try)
        if not outcome.commit and availability.outages != outages:  # which may be the only reason
            raise GitLabError("GitLab was away during a command, which waits for the next visit.")
        if len(command.lines) > 1:
            outcome.remarks.append("Only the first command of a comment is carried out.")
        fields = {"to": note.id, "commit": outcome.commit}
        body = own_notes.marked("reply", fields, markdown.reply(outcome))
        replies = self._replies(self._conversation.notes(), note)
        owned_up = any("commit" in reply.fields for reply in replies)
        if not replies or (outcome.commit and not owned_up):
            replies = own_notes.post_once(
                self._conversation, body, note.thread, lambda notes: self._replies(notes, note)
            )
        self._keep_one(replies)
        self._resolve(self._conversation.notes(), note)
        log.info("%s: answered %s: %s", self._url, note.author.username, outcome.headline)

    def _replies(self, notes: list[Note], to: Note) -> list[Marked]:
        """Count another token's too, or a new token would carry out the week's refused commands."""
        return [
            reply
            for reply in own_notes.by_anyone(notes, "reply")
            if own_notes.number(reply.fields, "to") == to.id
            and own_notes.may_be_a_bot(self._project, reply.note.author)
        ]

    def _keep_one(self, replies: list[Marked]) -> None:
        """Of two bots' replies, the one that owns up to a commit stays."""
        own_notes.keep_one(
            self._conversation, replies, lambda r: ("commit" not in r.fields, r.note.id)
        )

    def _resolve(self, notes: list[Note], command: Note) -> None:
        """A reply turns a comment into a thread, which can block the merge."""
        thread = [note for note in notes if note.thread == command.thread and not note.system]
        replies = {reply.note.id for reply in own_notes.by_anyone(thread, "reply")}
        people = [note.body for note in thread if note.id not in replies]
        if any(note.unresolved for note in thread) and all(map(syntax.is_for_the_bot, people)):
            try:
                self._conversation.resolve(command.thread)
            except GitLabError as error:
                log.warning("%s: the command's thread stays open: %s", self._url, error)


def _carry_out(command: Command, refresher: Refresher, asker: Asker, last_try: bool) -> Outcome:
    if command.mistake:
        return Outcome(refusal=command.mistake, usage=syntax.USAGE)
    try:
        request = syntax.parse(command.lines[0])
    except Refusal as refusal:
        return Outcome(refusal=str(refusal), usage=syntax.USAGE)
    try:
        return refresher.refresh(request, asker)
    except TokenError:
        raise
    except GitLabError as error:
        if error.transient and not last_try:
            raise
        reason = f"{error} Post the command again when GitLab has recovered."
    except MrbotError as refusal:
        reason = str(refusal)
    except Exception as error:
        if lacking := shortage(error):
            return refresher.already_done(asker) or Outcome(refusal=f"{lacking} Post it again.")
        log.error("A bug in mrbot: %r", error, exc_info=log.isEnabledFor(logging.DEBUG))
        reason = f"mrbot met a bug of its own (`{type(error).__name__}`). Tell whoever runs it."
    # What stopped us may be another bot's commit for this very command.
    return refresher.already_done(asker) or Outcome(refusal=reason)
