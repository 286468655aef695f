"""The notes of a merge request or an issue."""

from contextlib import suppress

from gitlab.v4.objects import ProjectIssue, ProjectMergeRequest

from bot.errors import GitLabError, NotFound
from bot.gitlab.connection import Connection, reads_answer
from bot.gitlab.facts import Note


class Conversation:
    def __init__(self, connection: Connection, api: ProjectMergeRequest | ProjectIssue) -> None:
        self.connection = connection
        self._api = api

    @reads_answer
    def notes(self) -> list[Note]:
        """List them oldest first, replies included."""
        notes = {}  # by id: a thread can be on two pages if one is added meanwhile
        for thread in self._api.discussions.list(iterator=True):
            for note in thread.asdict()["notes"]:
                notes[note["id"]] = Note.parse(note, thread.id)
        return sorted(notes.values(), key=lambda note: note.id)

    @reads_answer
    def post(self, body: str, thread: str | None = None) -> None:
        if thread:
            self._api.discussions.get(thread, lazy=True).notes.create({"body": body})
        else:
            self._api.notes.create({"body": body})

    @reads_answer
    def edit(self, note: Note, body: str) -> None:
        self._api.notes.update(note.id, {"body": body})

    def delete(self, note: Note) -> None:
        with suppress(NotFound):  # another bot got there first
            self._api.notes.delete(note.id)

    @reads_answer
    def resolve(self, thread: str) -> None:
        """Only a merge request's threads can be resolved, and only once they have a reply."""
        if isinstance(self._api, ProjectMergeRequest):
            self._api.discussions.update(thread, {"resolved": True})

    @reads_answer
    def react(self, note: Note, emoji: str) -> None:
        """GitLab refuses the same emoji twice, with 404 (lib/api/award_emoji.rb)."""
        self._api.notes.get(note.id, lazy=True).awardemojis.create({"name": emoji})

    def acknowledge(self, note: Note) -> None:
        """Show that a note was seen. It is a courtesy, so it never stops the work."""
        with suppress(GitLabError):
            self.react(note, "eyes")

    @reads_answer
    def reactions(self, note: Note) -> list[str]:
        awards = self._api.notes.get(note.id, lazy=True).awardemojis.list(iterator=True)
        return [award.asdict()["name"] for award in awards]
